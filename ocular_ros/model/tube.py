"""The calibrated region around the position at each step of a rollout.

One-step regions promise nothing further out, so each terrain and step has its own threshold. The
region is that step's shape, scaled by the mean drift of the steps that led to it.
"""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.conformal.ranks import conformal_threshold
from ocular_ros.model.regions import TERRAINS

_INDEPENDENT_STEPS = 15
_SLOWEST_GROWTH, _FASTEST_GROWTH = 1.0, 2.0
"""Powers of time: an error of velocity moves the position by the first, and of force the second."""


class StepScores(NamedTuple):
    """The sorted held-out scores of the windows that start on one terrain, at one step."""

    scores2: Floats
    design_effect: float


class Tube(NamedTuple):
    """What calibration learned about rollouts; empty if it saw none."""

    shapes: Floats
    """K x 2 x 2 in the predicted body frame, each with a longest axis of 1."""
    scores: dict[int, list[StepScores]]
    """By the code of the starting terrain, for up to K steps."""

    def thresholds2(self, alpha: float, confidence: float) -> Floats:
        """TERRAINS x K: the longest half-axis squared (m²) over the mean drift.

        A terrain with no scores gets the largest. With none at all, there are no columns.
        """
        found = {}
        for terrain, scores in self.scores.items():
            if calibrated := _calibrated(scores, alpha, joint_confidence(confidence)):
                found[terrain] = extended(np.array([calibrated]), len(self.shapes))[0]
        if not found:
            return np.zeros((TERRAINS, 0))
        table = np.tile(np.max(list(found.values()), axis=0), (TERRAINS, 1))
        table[list(found)] = list(found.values())
        return table

    def shapes_for(self, steps: int) -> Floats:
        """`steps` x 2 x 2; circles beyond the calibrated steps."""
        circles = np.tile(np.eye(2), (max(steps - len(self.shapes), 0), 1, 1))
        return np.concatenate([self.shapes[:steps], circles])


NO_TUBE = Tube(np.zeros((0, 2, 2)), {})


def joint_confidence(confidence: float) -> float:
    """The confidence at each step that gives `confidence` for the steps together (Bonferroni).

    Neighbouring steps share nearly all their error, so a longer tube is no more tests.
    """
    return confidence and 1 - (1 - confidence) / _INDEPENDENT_STEPS


def _calibrated(scores: list[StepScores], alpha: float, confidence: float) -> list[float]:
    thresholds = []
    for scores2, effect in scores:
        if (threshold := conformal_threshold(scores2, alpha, confidence, effect)) == math.inf:
            break
        thresholds.append(threshold)
    return thresholds


def extended(thresholds2: Floats, steps: int) -> Floats:
    """Rows of thresholds for `steps` steps. Past its last, each grows as over its later half."""
    known, half = thresholds2.shape[1], thresholds2.shape[1] // 2
    if steps <= known:
        return thresholds2[:, :steps]
    last, power = thresholds2[:, -1:], np.full((len(thresholds2), 1), _FASTEST_GROWTH)
    if half and thresholds2.min() > 0:
        power = np.log(last / thresholds2[:, half - 1 : half]) / math.log(known / half) / 2
    power = power.clip(_SLOWEST_GROWTH, _FASTEST_GROWTH)
    return np.hstack([thresholds2, last * (np.arange(known + 1, steps + 1) / known) ** (2 * power)])

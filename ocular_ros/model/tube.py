"""The calibrated region around the position at each step of a rollout.

One-step regions promise nothing further out, so each terrain and step has its own threshold. The
region is that step's shape, scaled by the mean drift of the steps that led to it.
"""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.conformal.ranks import conformal_threshold, smallest_alpha
from ocular_ros.model.regions import TERRAINS

AMPLE_WINDOWS = 50
"""At the default alpha and confidence, 48 are the fewest that give a threshold."""
_INDEPENDENT_STEPS = 15
"""How many tests a tube's steps count as. It is a judgement: neighbouring steps share nearly all
their error. More would widen every tube, and fewer would leave some step short more often."""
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

        A terrain with few scores or none gets the largest of any, its own included. With no scores
        at all, there are no columns.
        """
        if not self.scores:
            return np.zeros((TERRAINS, 0))
        own = {}
        for terrain, steps in self.scores.items():
            found = [_threshold2(each, alpha, joint_confidence(confidence)) for each in steps]
            own[terrain] = extended(np.array([found]), len(self.shapes))[0]
        table = np.tile(np.max(list(own.values()), axis=0), (TERRAINS, 1))
        for terrain, steps in self.scores.items():
            if len(steps[0].scores2) >= AMPLE_WINDOWS:
                table[terrain] = own[terrain]
        return table

    def shapes_for(self, steps: int) -> Floats:
        """`steps` x 2 x 2; circles beyond the calibrated steps."""
        circles = np.tile(np.eye(2), (max(steps - len(self.shapes), 0), 1, 1))
        return np.concatenate([self.shapes[:steps], circles])


NO_TUBE = Tube(np.zeros((0, 2, 2)), {})


def joint_confidence(confidence: float) -> float:
    """The confidence at each step that gives `confidence` for the steps together (Bonferroni)."""
    return confidence and 1 - (1 - confidence) / _INDEPENDENT_STEPS


def _threshold2(scores: StepScores, alpha: float, confidence: float) -> float:
    """Where the scores are too few for alpha, the largest is extrapolated as a Gaussian's would be.

    In the plane, the squared radius that a Gaussian leaves with the chance alpha is -2 ln(alpha).
    """
    scores2, effect = scores
    if (ranked := conformal_threshold(scores2, alpha, confidence, effect)) < math.inf:
        return ranked
    supported = smallest_alpha(len(scores2), confidence, effect)
    return float(scores2[-1]) * max(math.log(alpha) / math.log(supported), 1.0)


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

"""Rolls out the actions that a robot executed, to see how far it strayed from the prediction."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.conformal.ranks import (
    cautious_effect,
    design_effect,
    mahalanobis2,
    scores_needed,
)
from ocular_ros.model.predictor import Predictor
from ocular_ros.model.regions import TERRAINS
from ocular_ros.model.split import Split
from ocular_ros.model.stepping import advance, into_body, into_odom, position_errors, states_of
from ocular_ros.model.transitions import Transitions
from ocular_ros.model.tube import AMPLE_WINDOWS, NO_TUBE, StepScores, Tube, joint_confidence

_MOST_WINDOWS = 12_000
"""It bounds the time of a long calibration. Windows overlap, so that more would add little."""
_WINDOWS_OF_A_RARE_TERRAIN = 4 * AMPLE_WINDOWS
"""Half go to each side of the split, and some end at once."""
_FEWEST_WINDOWS = 10
"""At the defaults, the largest error of so few is already extrapolated to 1.6 times its size."""


class Windows(NamedTuple):
    """N rollouts under way."""

    states: Floats
    """One column each."""
    start: Ints
    """The caller's name for where each began."""
    steps: Ints
    terrain: Ints
    """The code of the terrain that each began on."""
    drift: Floats
    """Summed over its steps."""

    @classmethod
    def at(cls, states: Floats, start: Ints) -> "Windows":
        """Windows that have not taken a step."""
        zeros = np.zeros(len(start), dtype=np.int64)
        return cls(states, start, zeros, zeros, np.zeros(len(start)))

    def only(self, kept: Bools) -> "Windows":
        """Some of them."""
        return Windows._make(np.ascontiguousarray(part[..., kept]) for part in self)

    def joined(self, other: "Windows") -> "Windows":
        """These and the `other`."""
        return Windows._make(np.hstack(pair) for pair in zip(self, other, strict=True))

    def follow(
        self,
        predictor: Predictor,
        actions: Floats,
        poses: tuple[Floats, Floats],
        latents: Floats,
        ground: Ints,
    ) -> tuple["Windows", Floats, Bools]:
        """Take the step that the robot took, on the ground that it was on.

        Args:
            predictor: The model.
            actions: N x m, as sent.
            poses: N x 3 each: where the robot was before the step, and after it.
            latents: P x L.
            ground: The row of `latents` for each window.

        Returns:
            The windows; the true less the predicted position (N x 2, in the predicted body frame)
            over the root of the mean drift; and which of them have not met the fallback.
        """
        before, after = poses
        turned = np.array([np.cos(after[:, 2]), np.sin(after[:, 2])])
        states, step = advance(
            predictor,
            self.states,
            into_odom(before, actions) if predictor.dynamics.headingless else actions.T.copy(),
            (latents, ground, np.zeros(len(ground), dtype=np.int64)),
            heading=lambda states: into_body(states, turned),
        )
        terrain = np.where(self.steps, self.terrain, step.threshold % TERRAINS)
        steps, drift = self.steps + 1, self.drift + step.drift
        error = position_errors(states, after) / np.sqrt(drift / steps)[:, None]
        return Windows(states, self.start, steps, terrain, drift), error, step.leaf >= 0


def recorded_windows(
    predictor: Predictor,
    data: Transitions,
    latents: Floats,
    after: Ints,
    start: Ints,
    steps: int,
) -> Iterator[tuple[Windows, Floats]]:
    """The windows from the rows `start`, and their errors, after 1, 2, ... `steps` steps.

    A window ends where a row has no successor in `after`, and at the fallback.
    """
    row = start
    windows = Windows.at(states_of(data.pose[row], data.twist[row], data.history[row]), start)
    for _ in range(steps):
        windows, row = windows.only(going := after[row] >= 0), row[going]
        poses = data.pose[row], data.pose[after[row]]
        windows, error, promised = windows.follow(predictor, data.action[row], poses, latents, row)
        windows, row = windows.only(promised), after[row[promised]]
        yield windows, error[promised]


def calibrate_tube(
    predictor: Predictor,
    data: Transitions,
    latents: Floats,
    usable: Bools,
    split: Split,
    steps: int,
    confidence: float,
) -> Tube:
    """Shapes from the partition set and scores from the held-out set, as far as windows go."""
    if not np.isfinite(data.pose).all() or predictor.dynamics.state[:2] != ("x", "y"):
        return NO_TUBE
    usable = usable & (split.partition | split.held_out)
    after = data.successors(predictor.dynamics.step)
    after[~usable[after] | (split.partition != split.partition[after])] = -1
    alpha, shapes = predictor.regions.alpha, []
    needed = max(scores_needed(alpha, joint_confidence(confidence)), AMPLE_WINDOWS)
    scores: dict[int, list[StepScores]] = {}
    ample = set()
    start = _starts(usable, data.terrain)
    for windows, error in recorded_windows(predictor, data, latents, after, start, steps):
        learned = split.partition[windows.start]
        if np.count_nonzero(learned) < AMPLE_WINDOWS:
            break
        shapes.append(_shape_of(error[learned]))
        scores2 = mahalanobis2(error, shapes[-1])
        for terrain in np.unique(windows.terrain).tolist():
            fitted, held_out = (windows.terrain == terrain) & np.array([learned, ~learned])
            so_far = scores.setdefault(terrain, [])
            if len(so_far) + 1 < len(shapes):
                continue  # Its windows ran out at an earlier step.
            ranked = np.sort(scores2[held_out]).astype(np.float32)
            largest_effect = max(len(ranked) / needed, 1.0)
            if min(fitted.sum(), len(ranked)) >= needed:
                ample.add(terrain)
                block = split.block[windows.start[fitted]]
                missed = scores2[fitted] > np.quantile(scores2[fitted], 1 - alpha)
                seen = design_effect(missed, block)
                effect = cautious_effect(seen, len(np.unique(block)), confidence)
                so_far.append(StepScores(ranked, min(effect, largest_effect)))
            elif terrain not in ample and len(ranked) >= _FEWEST_WINDOWS:
                # Too few to rank, but they may show that ice needs more than asphalt's tube.
                so_far.append(StepScores(ranked, largest_effect))
    scores = {terrain: each for terrain, each in scores.items() if each}
    return Tube(np.array(shapes), scores) if ample else NO_TUBE


def _starts(usable: Bools, terrain: Ints) -> Ints:
    """The rows at which windows start: evenly spread, but closer on a terrain that is rare."""
    rows = np.flatnonzero(usable)
    stride = math.ceil(len(rows) / _MOST_WINDOWS)
    start = rows[::stride]
    for code in np.unique(terrain[rows]):
        own = rows[terrain[rows] == code]
        if (closer := max(len(own) // _WINDOWS_OF_A_RARE_TERRAIN, 1)) < stride:
            start = np.union1d(start[terrain[start] != code], own[::closer])
    return start


def _shape_of(errors: Floats) -> Floats:
    """Their scatter, with a longest axis of 1 and a shortest of at least about a tenth.

    The longest 5% are shortened, so that no collision decides it. Any shape is valid, since the
    held-out scores size it; a poor one only costs area.
    """
    length = np.linalg.norm(errors, axis=1, keepdims=True) + 1e-12
    capped = errors * np.minimum(1, np.quantile(length, 0.95) / length)
    shape = capped.T @ capped
    shape += (0.01 * np.trace(shape) + 1e-24) * np.eye(2)
    return np.asarray(shape / np.linalg.eigvalsh(shape)[-1])

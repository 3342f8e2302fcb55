"""Calibrates the predicted position at each step of a rollout, on multi-step windows.

One-step regions promise nothing further out, so each step gets its own threshold. Its region is
that step's shape, scaled by the mean typical xi of the leaves that the rollout has passed through.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.conformal.ranks import (
    cautious_effect,
    conformal_threshold,
    design_effect,
    mahalanobis2,
)
from ocular_ros.model.model import Model, Places, TubeStep
from ocular_ros.model.split import Split
from ocular_ros.model.stepping import Stepper, advance, position_errors, states_of
from ocular_ros.model.transitions import Transitions
from ocular_ros.motion.presets import regressors

TUBE_STEPS = 15
_MOST_WINDOWS = 6000
_FEWEST_WINDOWS = 50
_COMMON_SHARE = 0.1


class WindowErrors(NamedTuple):
    """Rollouts of recorded actions, at one step ahead."""

    start: Ints
    """The row at which each window starts."""
    error: Floats
    """N x 2 (m): true less predicted position, in the predicted body frame, over sqrt(mean xi)."""


def window_errors(
    model: Model, data: Transitions, places: Floats, usable: Bools, group: Ints, stride: int = 1
) -> Iterator[WindowErrors]:
    """Roll out the actions executed after every `stride`-th usable row, for 1, 2, ... steps.

    A window ends at a gap, at an unusable row and at the edge of its `group`. The ground under a
    predicted pose is taken from the nearest pose driven, since only those footprints were kept.
    """
    after = _successors(data, usable, group, model.dynamics.step)
    before = np.full(len(data), -1)
    before[after[after >= 0]] = np.flatnonzero(after >= 0)
    start: Ints = np.flatnonzero(usable)[::stride]
    row = start
    stepper, scales = Stepper.of(model), np.array([leaf.typical_scale for leaf in model.leaves])
    states, scale_sum = states_of(data.pose[row], data.twist[row]), np.zeros(len(row))
    for step in range(1, TUBE_STEPS + 1):
        alive = after[row] >= 0
        start, row, scale_sum = start[alive], row[alive], scale_sum[alive]
        states = np.ascontiguousarray(states[:, alive])
        nearby = np.stack([row, np.where(before[row] < 0, row, before[row]), after[row]])
        distance = np.linalg.norm(data.pose[nearby, :2] - states[:2].T, axis=2)
        under = nearby[distance.argmin(axis=0), np.arange(len(row))]
        actions = stepper.actions_of(data.action[row], data.pose[row])
        scale_sum += scales[advance(stepper, states, actions, places, under)]
        row = after[row]
        yield WindowErrors(
            start, position_errors(states, data.pose[row]) / np.sqrt(scale_sum / step)[:, None]
        )


def calibrate_tube(
    model: Model, data: Transitions, split: Split, places: Floats, usable: Bools
) -> list[TubeStep]:
    """Shapes from the partition set and scores from the held-out set, as far as windows reach."""
    if not np.isfinite(data.pose).all():
        return []
    usable = usable & (split.partition | split.held_out)
    stride = math.ceil(np.count_nonzero(usable) / (2 * _MOST_WINDOWS))
    motion = regressors(data.twist, data.action)
    leaf = model.predict_at(Places(places, np.zeros(len(data), dtype=np.int64)), motion).leaf
    terrain = np.array([each.terrain for each in model.leaves])[leaf]
    alpha, tube = model.settings.alpha, []
    for start, error in window_errors(model, data, places, usable, split.block, stride):
        learned, held_out = split.partition[start], split.held_out[start]
        if np.count_nonzero(learned) < _FEWEST_WINDOWS:
            break
        shape = _shape_of(error[learned])
        scores2 = mahalanobis2(error, shape)
        # Errors grow faster on some terrains, and a route may lie wholly on the worst of them.
        codes, counts = np.unique(terrain[start[learned]], return_counts=True)
        common = codes[counts >= min(_COMMON_SHARE * counts.sum(), counts.max())]
        strata = [terrain[start] == code for code in common]
        limits = [np.quantile(scores2[learned & each], 1 - alpha) for each in strata]
        worst = strata[int(np.argmax(limits))]
        if np.count_nonzero(held_out & worst) < _FEWEST_WINDOWS:
            break
        block = split.block[start[learned & worst]]
        effect = design_effect(scores2[learned & worst] > max(limits), block)
        effect = cautious_effect(effect, len(np.unique(block)), model.settings.confidence)
        tube.append(TubeStep(shape, np.sort(scores2[held_out & worst]).astype(np.float32), effect))
    return tube


def _shape_of(errors: Floats) -> Floats:
    """Their scatter, with a longest axis of 1; capped, so that no collision decides it."""
    length = np.linalg.norm(errors, axis=1, keepdims=True) + 1e-12
    capped = errors * np.minimum(1, np.quantile(length, 0.95) / length)
    shape = capped.T @ capped
    shape += (0.01 * np.trace(shape) + 1e-24) * np.eye(2)
    return np.asarray(shape / np.linalg.eigvalsh(shape)[-1])


def tube_thresholds2(model: Model) -> Floats:
    """For each step that can support the model's alpha: the longest axis squared, over xi."""
    thresholds, confidence = [], model.settings.confidence
    # The confidence is for all the steps together (Bonferroni).
    levels = model.settings.alpha, confidence and 1 - (1 - confidence) / TUBE_STEPS
    for step in model.tube:
        if (
            threshold := conformal_threshold(step.scores2, *levels, step.design_effect)
        ) == math.inf:
            break
        thresholds.append(threshold)
    return np.array(thresholds)


def _successors(data: Transitions, usable: Bools, group: Ints, step: int) -> Ints:
    """For each row, the usable row of its group that starts one step later, or -1."""
    after = np.full(len(data), -1)
    edges = np.flatnonzero((np.diff(group) != 0) | (np.diff(data.stamp) < 0)) + 1
    for rows in np.split(np.arange(len(data)), edges):
        stamps = data.stamp[rows]
        if stamps[0] == stamps[-1]:
            stamps = np.arange(len(rows)) * step
        later = np.minimum(np.searchsorted(stamps, stamps + step - step // 4), len(rows) - 1)
        found = (np.abs(stamps[later] - stamps - step) <= step // 4) & usable[rows[later]]
        after[rows[found]] = rows[later[found]]
    return after

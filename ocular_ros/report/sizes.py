"""A model's regions, tube, stops and range in physical units."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.conformal.ranks import mahalanobis2
from ocular_ros.errors import OcularError
from ocular_ros.model.evaluation import Evaluation
from ocular_ros.model.model import Model
from ocular_ros.model.tube import extended
from ocular_ros.model.windows import recorded_windows
from ocular_ros.planning.grading import stopping_distances

TUBE_SECONDS = 1.0
_MOST_WINDOWS, _MOST_ROWS = 3000, 5000
"""Longer recordings are thinned evenly. A median to two digits needs no more."""
_FEWEST_WINDOWS = 10
_ANY_SPEED = 1e6
"""m/s. The paper's baselines have no fallback, which they store as bounds beyond this."""


class Sizes(NamedTuple):
    """Median half-widths, along the region's longest axis; None where there is no such figure."""

    position_m: float | None
    speed_m_s: float | None
    turn_rate_rad_s: float | None
    fallback: float
    """The share of the regions that are the fallback. They count in the three sizes above."""
    tube_m: float | None = None
    tube_coverage: float | None = None
    tube_fallback: float | None = None
    """The share of the rollouts that met the fallback. They count in neither figure above."""


class Tubes(NamedTuple):
    """The recorded commands rolled out for TUBE_SECONDS, where no step met the fallback."""

    start: Ints
    radius: Floats
    held: Bools
    tried: Ints
    """The rows in `start`, and those whose rollouts did meet it."""


class Range(NamedTuple):
    """The lowest and highest motion that a terrain's leaves answer for."""

    speed_m_s: tuple[float, float]
    sideways_m_s: tuple[float, float]
    turn_rate_rad_s: tuple[float, float]


def sizes_of(evaluation: Evaluation, rows: Bools, tubes: Tubes | None = None) -> Sizes:
    """Of the answers to these `rows`, fallbacks included."""
    gaussians, state = evaluation.gaussians, evaluation.model.dynamics.state
    covariance = gaussians.covariance[np.flatnonzero(rows)[:: int(rows.sum()) // _MOST_ROWS + 1]]

    def half_width(*names: str) -> float | None:
        if not (axes := [state.index(name) for name in names if name in state]):
            return None
        longest2 = np.linalg.eigvalsh(covariance[:, axes][:, :, axes])[:, -1]
        return math.sqrt(gaussians.radius2 * np.median(longest2))

    fallback = float(evaluation.fell_back[rows].mean())
    sizes = Sizes(half_width("x", "y"), half_width("vx", "vy"), half_width("wz"), fallback)
    if not tubes or (tried := np.count_nonzero(rows[tubes.tried])) < _FEWEST_WINDOWS:
        return sizes
    here = rows[tubes.start]
    sizes = sizes._replace(tube_fallback=1 - int(here.sum()) / int(tried))
    if here.sum() < _FEWEST_WINDOWS:
        return sizes
    return sizes._replace(
        tube_m=float(np.median(tubes.radius[here])), tube_coverage=float(tubes.held[here].mean())
    )


def recorded_tubes(evaluation: Evaluation) -> Tubes | None:
    """None if the model has no calibrated tube, or the transitions have no poses."""
    model, data = evaluation.model, evaluation.transitions
    if not (model.tube_thresholds2.size and np.isfinite(data.pose).all()):
        return None
    steps, usable = max(round(TUBE_SECONDS / model.dynamics.dt), 1), ~evaluation.fell_back
    successors, stride = data.successors(model.dynamics.step), len(data) // _MOST_WINDOWS + 1
    start, refused = (np.flatnonzero(rows)[::stride] for rows in (usable, ~usable))
    tried = end = np.concatenate([start, refused])
    for _ in range(steps):  # Where the recording breaks off, no rollout could have been judged.
        end = np.where(end >= 0, successors[end], -1)
    data = replace(data, history=data.history[:, : model.history_width])
    *_, (windows, error) = recorded_windows(
        model.predictor, data, evaluation.latents, np.where(usable, successors, -1), start, steps
    )
    threshold2 = extended(model.tube_thresholds2, steps)[windows.terrain, -1]
    held = mahalanobis2(error, model.tube.shapes_for(steps)[-1]) <= threshold2
    return Tubes(windows.start, np.sqrt(threshold2 * windows.drift / steps), held, tried[end >= 0])


def calibrated_ranges(model: Model) -> dict[str, Range]:
    """By terrain. A baseline that answers for any motion has none."""
    ranges = {}
    for code, name in model.driven_terrains.items():
        shared = (model.known_ground.counts_as[code], 0)
        bounds = np.array([leaf.bounds for leaf in model.leaves if leaf.terrain in shared])
        if len(bounds) and bounds.max() < _ANY_SPEED:
            low, high = bounds[:, 0, :3].min(axis=0), bounds[:, 1, :3].max(axis=0)
            ranges[name] = Range(*zip(low.tolist(), high.tolist(), strict=True))
    return ranges


def stops(model: Model) -> dict[str, dict[float, float | None]]:
    """By terrain and speed (m/s), the `stopping_distances`; None where none was calibrated."""
    top = max((each.speed_m_s[1] for each in calibrated_ranges(model).values()), default=0)
    ticks = np.array(MaxNLocator(7, steps=[1, 2.5, 5, 10]).tick_values(0, top)).round(6)
    speeds = ticks[(ticks > model.settings.planner.rest_speed) & (ticks <= top)].tolist()
    try:
        return {
            name: {
                speed: far if math.isfinite(far) else None
                for speed, far in zip(
                    speeds, stopping_distances(model, code, speeds).tolist(), strict=True
                )
            }
            for code, name in model.driven_terrains.items()
            if speeds
        }
    except OcularError:  # It is not known how to stop this kind of robot.
        return {}

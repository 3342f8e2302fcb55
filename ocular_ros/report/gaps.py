"""What a calibration lacks, as sentences that say what to record."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ocular_ros.arrays import Bools, Floats
from ocular_ros.conformal.ranks import conformal_rank
from ocular_ros.model.model import Model
from ocular_ros.model.split import BLOCK_SECONDS
from ocular_ros.model.transitions import Transitions
from ocular_ros.motion.history import SLOPE
from ocular_ros.planning.commands import moves
from ocular_ros.report.terrains import leaf_terrain_name, rows_by_terrain
from ocular_ros.terrain.looks import UNFAMILIAR

_WASTEFUL_MARGIN = 0.25
"""A leaf wants more data if its threshold spends this share of alpha on being confident."""
_FEWEST_SECONDS = 2.0
"""Of a manoeuvre on a terrain. Less is about one try, which reaches only one side of the split."""
_SHORTEST_STOP = 0.3
"""Seconds. A command that is taken back at once, or a stray row at an edge, shows no stop."""
_MOVING, _TURNING, _LEVEL = 0.1, 0.1, 0.01
"""m/s, rad/s and the sine of a slope: a little over the noise of odometry."""
_STILL, _SHARP = 0.02, 0.35
"""Changes of command in one step, as shares of the largest command."""
_WAVERING_SHARE = 0.3
"""Of the steps. Noise turns a command back at two in three, and a driver at few."""
_ONE_STYLE = 0.85
"""Of the blocks. It is short of all, since a few blocks of any driver pass for another's."""
STOP_REACH = 1.25
"""A stop that was driven speaks for those from up to this many times its speed."""


def gaps_in(model: Model, data: Transitions | None) -> list[str]:
    """Those that the model shows, and those in the `data` that it was calibrated on, if known.

    `data` has the model's own class codes.
    """
    found = []
    if data is not None:
        found += [
            *_missing_stops(model, data),
            *_missing_manoeuvres(model, data),
            *_one_style(data, model.dynamics.dt),
        ]
    return [*found, *_thin_terrains(model)]


def fastest_stops(model: Model, data: Transitions) -> dict[str, float]:
    """By terrain, the highest speed (m/s) at which the robot was told to stop; 0 if never."""
    speed, action = np.hypot(*data.twist[:, :2].T), data.action[:, moves(model.dynamics)]
    if model.dynamics.command == "accel":
        against = -(action * data.twist[:, : action.shape[1]]).sum(axis=1)
        braking = against > np.abs(action).max(initial=0) / 2 * speed
    else:
        braking = np.linalg.norm(action, axis=1) < speed / 4
    enough = math.ceil(_SHORTEST_STOP / model.dynamics.dt)
    return {
        name: float(np.sort(np.r_[np.zeros(enough), speed[rows & braking]])[-enough])
        for name, rows in _driven_rows(model, data).items()
    }


def _driven_rows(model: Model, data: Transitions) -> dict[str, Bools]:
    names = model.driven_terrains
    return {names[c]: rows for c, rows in rows_by_terrain(model, data).items() if c in names}


def _missing_stops(model: Model, data: Transitions) -> Iterator[str]:
    if not moves(model.dynamics).any():
        return
    speed, terrains = np.hypot(*data.twist[:, :2].T), _driven_rows(model, data)
    for name, fastest in fastest_stops(model, data).items():
        if (top := np.quantile(speed[terrains[name]], 0.99)) > max(STOP_REACH * fastest, _MOVING):
            above = f" from over {fastest:.1f} m/s" if fastest > _MOVING else ""
            yield (
                f"No hard braking{above} on {name}, which is driven at {top:.1f} m/s. "
                f"{_guard_without_stops(model)}"
            )


def _guard_without_stops(model: Model) -> str:
    """What the guard makes of stops that were never driven."""
    known = model.known_motion
    if known and not model.settings.terrain.has_camera:
        if not known.weakest_braking:
            return "Until there is some, the guard allows only a creep."
        return (
            f"The guard counts on the weakest hard braking that was met, "
            f"{known.weakest_braking:.1f} m/s², which may be too much on other ground."
        )
    if known and len(known.grip_limits):
        return (
            "The guard counts on no more grip than this ground has shown, so it may hold the "
            "robot back there."
        )
    return "This model cannot check grip, so the guard may take those stops for too short."


def _missing_manoeuvres(model: Model, data: Transitions) -> Iterator[str]:
    dynamics, terrains = model.dynamics, _driven_rows(model, data)
    fewest, forward, turn = _FEWEST_SECONDS / dynamics.dt, data.twist[:, 0], data.twist[:, 2]
    wanted = {}
    if moves(dynamics).any() and not dynamics.headingless:
        wanted["reversing"] = forward < -_MOVING
    if {"angular.z", "steering_angle"} & set(dynamics.action):
        wanted |= {"turning left": turn > _TURNING, "turning right": turn < -_TURNING}
    for manoeuvre, done in wanted.items():
        if lacking := [name for name, rows in terrains.items() if (done & rows).sum() < fewest]:
            where = f" on {', '.join(lacking)}" if len(lacking) < len(terrains) else ""
            yield f"Little or no {manoeuvre}{where}."
    if data.history.size and np.hypot(*data.history.T[SLOPE : SLOPE + 2]).max() < _LEVEL:
        yield "No slopes: all of it is on level ground."


def _one_style(data: Transitions, dt: float) -> Iterator[str]:
    changes = np.diff(data.action, axis=0) / (np.abs(data.action).max(axis=0) + 1e-9)
    changes[np.abs(changes) < _STILL] = 0
    blocks = np.array_split(changes, max(round(len(changes) * dt / BLOCK_SECONDS), 1))
    styles = Counter(_style(block) for block in blocks if len(block) > 1 and block.any())
    for style, count in styles.most_common(1):
        if count >= _ONE_STYLE * styles.total():
            yield f"One style of driving: {style}. Add the driver that will be used, if it differs."


def _style(changes: Floats) -> str:
    if (changes[1:] * changes[:-1] < 0).any(axis=1).mean() > _WAVERING_SHARE:
        return "commands that waver, as a sampling planner's do"
    if np.abs(changes).max() > _SHARP:
        return "commands that are held and then jump"
    return "commands that change smoothly"


def _thin_terrains(model: Model) -> Iterator[str]:
    settings = model.settings
    for code, name in model.terrain_names.items():
        is_never_driven = name in settings.classes.obstacles or (model.looks and code == UNFAMILIAR)
        counts_as = model.known_ground.counts_as[code]
        if counts_as and not (model.known_ground.driven[code] or is_never_driven):
            yield f"Too little driving on {name}: there the model gives the fallback."
    if model.known_motion and not model.network:
        yield "The model keeps its affine leaves, since no network did better on this much driving."
    thin: Counter[int] = Counter()
    for leaf in model.leaves:
        count = len(leaf.scores2)
        rank = conformal_rank(count, settings.alpha, settings.confidence, leaf.design_effect)
        spent = 1 - (rank or count) / (count + 1)
        thin[leaf.terrain] += spent < (1 - _WASTEFUL_MARGIN) * settings.alpha
    if names := [leaf_terrain_name(model, code) for code in +thin]:
        yield f"More driving would tighten the regions on {', '.join(names)}."

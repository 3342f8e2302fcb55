"""The commands that may be sent in place of a wish, and how far each is from it."""

import math

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.model.model import Model
from ocular_ros.planning.commands import calibrated_range, moves
from ocular_ros.settings.planner import PlannerSettings

WISH, IN_RANGE, BRAKE = range(3)
"""The first columns of `Alternatives.to`."""
_FROM_STOP, _FROM_SIDE = np.linspace(0, 1, 11)[:-1], np.linspace(0, 1, 6)[:-1]
_FROM_LAST = np.array([-0.15, 0.0, 0.08, 0.2, 0.4])
_TURN_SHARES = (0.0, -1.0)
_BACKING_OFF = (-1.0, -0.4, 0.4, 1.0)
_LEVER = 0.15
"""Metres for each radian. It is short, so that the robot would rather give up a turn than stop."""
_AS_COMMANDED = 0.003
"""The weight of the commands themselves: on ice, many of them have the same effect."""


class Alternatives:
    """For a velocity, none is faster than the wish or turns harder."""

    def __init__(self, model: Model, settings: PlannerSettings) -> None:
        self._dynamics, self._creep = model.dynamics, settings.creep_speed
        self._moves, self._range = moves(model.dynamics), calibrated_range(model)
        self._velocity = self._moves * np.where(np.isin(model.dynamics.action, "linear.y"), 1j, 1)
        if not model.dynamics.headingless:  # Any robot may creep and turn, calibrated or not.
            turn = 0.0 if model.dynamics.steers else settings.max_turn_rate
            slow = np.where(self._moves, self._creep, turn)
            self._range = np.array([self._range[0].clip(max=-slow), self._range[1].clip(min=slow)])

    def to(self, wish: Floats, brake: Floats, last: Floats, has_slid: bool) -> Floats:
        """m x N: the wish, the same within the calibrated range, braking, and what lies between.

        `last` is the action in force. A robot that `has_slid` toward an obstacle may back off.
        """
        if self._dynamics.headingless:
            known = wish * min(1, self._range[1].min() / (math.hypot(*wish) + 1e-12))
            actions = _between(known, brake, np.zeros(2), last)
            length = np.linalg.norm(actions, axis=1, keepdims=True) + 1e-12
            actions *= np.minimum(1, max(math.hypot(*known), math.hypot(*brake)) / length)
            return np.vstack([wish, known, actions]).T.copy()
        known, creep = wish.clip(*self._range), self._creep
        turn, travel = known * ~self._moves, known * self._moves
        crept = travel * min(creep / (math.hypot(*travel) + 1e-12), 1)
        box = np.minimum(known, 0), np.maximum(known, 0)
        actions = _between(known, brake, turn, last).clip(*box)
        travels = travel, last.clip(*box) * self._moves, crept, crept / 2
        others = [turn + crept, turn + crept / 2]
        others += [each + share * turn for each in travels for share in _TURN_SHARES]
        if has_slid and wish.any():  # On an icy slope, it takes a command to stand still.
            ahead = creep * np.eye(len(wish))[0]
            others += [share * ahead + each for share in _BACKING_OFF for each in (turn, 0 * turn)]
        return np.vstack([wish, known, actions, *others]).T.copy()

    def velocities(self, actions: Floats) -> Floats:
        """The body-frame velocity that each action commands, as a complex number; else NaN."""
        if self._dynamics.headingless:
            return np.full(actions.shape[1], complex(math.nan))
        return np.asarray(self._velocity @ actions)

    def distances(self, actions: Floats, states: Floats, seconds: float) -> Floats:
        """The squared distance of each from the wish, given the `states` (7 x N) that they lead to.

        For a base that turns, it is mostly in how they move it when held for `seconds`: a car that
        is told to turn on the spot does nothing, which is far from any wish to drive.
        """
        distance = np.square(actions - actions[:, IN_RANGE, None]).sum(axis=0)
        if self._dynamics.headingless:
            return np.asarray(distance)
        x, y, cos, sin = np.square((states[:4] - states[:4, IN_RANGE, None]) / seconds)
        return np.asarray(x + y + _LEVER**2 * (cos + sin) + _AS_COMMANDED * distance)


def _between(wish: Floats, brake: Floats, side: Floats, last: Floats) -> Floats:
    """Actions (N x m) on the lines from three others to the `wish`; `brake` is the first."""
    lines = (brake, _FROM_STOP), (side, _FROM_SIDE), (last, _FROM_LAST)
    return np.vstack([start + np.outer(shares, wish - start) for start, shares in lines])

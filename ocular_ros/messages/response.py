"""What messages show of how a base answers commands: how late, whether sideways, how sharply."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Bools, Floats
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.base_odometry import BaseOdometry
from ocular_ros.messages.motion import action_from
from ocular_ros.motion.presets import PLANAR_COMMAND, Dynamics, build_dynamics, curvature
from ocular_ros.readings import LARGEST_VALUE, SECOND
from ocular_ros.settings import DynamicsSettings
from ocular_ros.settings.robot import OdometrySettings

HOLONOMIC = build_dynamics(DynamicsSettings(model="omnidirectional"))
"""Its action holds all that a Twist can ask in the plane."""
_DELAYS = np.arange(151) / 100
_SHORTEST_PERIOD, _LONGEST_PERIOD = 0.015, 1.0
_FEWEST_ROWS, _MOST_ROWS = 40, 10_000
_BLOCKS, _RESAMPLINGS = 20, 200
"""Errors come in runs, so the doubt about a delay comes from resampling whole stretches."""
_WIDEST_DOUBT = 0.06
"""Seconds between the delays that nine resamplings in ten lie within."""
_LEAST_EVIDENCE = 50.0
"""Twice the log likelihood that the best delay must gain over the median one."""
_SATURATIONS = (0.1, 0.4)
"""Two gaps of speed at which the response may level off, so that a limit does not pass for
delay."""
_JUST_BEFORE = 0.04
"""Seconds. A ramp looks alike at any delay, but odometry faster than this shows its steps."""
_MOVING = 0.05


class Response(NamedTuple):
    """N odometry readings and K commands, on one clock that leaves out any gaps and jumps."""

    dynamics: Dynamics
    times: Floats
    """N (s)."""
    poses: Floats
    """N x 3."""
    twists: Floats
    """N x 3."""
    sent: Floats
    """K (s)."""
    actions: Floats
    """K x m."""

    @classmethod
    def read(
        cls,
        messages: Iterable[tuple[str, str, int, bytes | memoryview]],
        dynamics: Dynamics,
        frames: OdometrySettings | None = None,
    ) -> "Response":
        """From odometry, commands and transforms, skipping what is unusable.

        Each message is its input's name, its type, its time of arrival (ns) and its bytes.
        """
        readings: list[tuple[float, ...]] = []
        commands: list[tuple[float, ...]] = []
        now, newest, base = 0.0, 0, BaseOdometry(frames or OdometrySettings())
        for name, typename, log_time, raw in messages:
            if typename not in cdr.INPUT_TYPES[name] or (name == "tf" and not base.wants_tf):
                continue
            try:
                message = cdr.decode(raw, typename)
                if typename == cdr.TF:
                    base.add_transforms(message, name == "tf")
                    continue
                reading = base.read(message) if name == "odom" else None
            except OcularError:
                continue  # The stream reports it.
            if reading is None:
                if math.hypot(*(action := action_from(message, dynamics))) < LARGEST_VALUE:
                    commands.append((log_time / SECOND, *action))
            elif (
                reading.is_finite
                and abs(gap := (reading.stamp - newest) / SECOND) >= _SHORTEST_PERIOD
            ):
                now, newest = (
                    now + (gap if 0 < gap < _LONGEST_PERIOD else _LONGEST_PERIOD),
                    reading.stamp,
                )
                readings.append((log_time / SECOND, now, *reading.planar_pose, *reading.twist))
        odometry = np.reshape(readings, (-1, 8))
        given = np.reshape(commands if readings else [], (-1, 1 + len(dynamics.action)))
        sent = np.interp(given[:, 0], *odometry.T[:2]) if readings else given[:, 0]
        return cls(dynamics, odometry[:, 1], odometry[:, 2:5], odometry[:, 5:], sent, given[:, 1:])

    def delay(self) -> float | None:
        """Seconds from a command to the start of the response, or None if that does not show.

        Each change of the twist is regressed on the one before it and on the delayed command, so
        that neither a motor's lag nor a filter's counts as delay.
        """
        commanded = self._is_commanded()
        rows = np.flatnonzero(commanded[1:] & commanded[:-1])
        rows = rows[:: len(rows) // _MOST_ROWS + 1] + 1
        if len(rows) < _FEWEST_ROWS:
            return None
        rates = np.diff(self.twists, axis=0) / np.diff(self.times)[:, None]
        twist, asked = self.twists[rows], self.asked()
        known = np.c_[twist, twist[:, :2] * twist[:, 2:], rates[rows - 1], np.ones(len(rows))]
        axes = np.flatnonzero((np.ptp(asked, axis=0) > _MOVING) & (np.ptp(twist, axis=0) > 0))
        block, costs = (
            np.arange(len(rows)) * _BLOCKS // len(rows),
            np.zeros((len(_DELAYS), _BLOCKS)),
        )
        jolt = _JUST_BEFORE * (np.median(np.diff(self.times)) < _JUST_BEFORE)
        for cost, delay in zip(costs, _DELAYS, strict=True):
            acting, before = (self._mean_of(asked, delay + age)[rows] for age in (0, jolt))
            for axis in axes:
                gap = acting[:, axis] - twist[:, axis] * (self.dynamics.command != "accel")
                inputs = np.c_[
                    known, gap, before[:, axis], np.tanh(np.divide.outer(gap, _SATURATIONS))
                ]
                weights = np.linalg.lstsq(inputs.T @ inputs, inputs.T @ rates[rows, axis], 1e-12)[0]
                error2 = (rates[rows, axis] - inputs @ weights) ** 2 + 1e-9
                cost += np.bincount(block) * np.log(np.bincount(block, error2))
        totals = costs.sum(axis=1)
        counts = np.random.default_rng(0).multinomial(
            _BLOCKS, [1 / _BLOCKS] * _BLOCKS, _RESAMPLINGS
        )
        low, high = np.quantile(_DELAYS[(costs @ counts.T).argmin(axis=0)], (0.05, 0.95))
        shows = np.median(totals) - totals.min() > _LEAST_EVIDENCE and high - low <= _WIDEST_DOUBT
        return float(_DELAYS[totals.argmin()]) if shows and high < _DELAYS[-1] else None

    def strafes(self) -> bool:
        """Whether the base is told to move sideways, and its pose follows."""
        asked = self.asked()
        if not (self._is_commanded().any() and np.any(np.abs(asked[:, 1]) > _MOVING)):
            return False
        moved = np.diff(self.poses[:, :2] @ (1, 1j)) * np.exp(-1j * self.poses[:-1, 2])
        fastest = 2 * np.abs(asked[:, 1]).max()  # A teleport must not decide it.
        speed = (moved.imag / np.diff(self.times)).clip(-fastest, fastest)
        told = (self._mean_of(asked, delay)[:, 1] for delay in _DELAYS[::10])
        return any(each @ speed > 0.25 * each @ each for each in told)

    def wheelbase(self, delay: float) -> float | None:
        """The one (m) that explains how sharply a car turned, or None if it hardly did."""
        if not (commanded := self._is_commanded()).any():
            return None
        turn = self.twists[1:, 0] * self._mean_of(curvature(self.actions[:, 1:], 1.0), delay)[:, 0]
        wz = self.twists[1:, 2]
        turning = commanded & (np.abs(turn) > _MOVING) & (np.abs(wz) > _MOVING)
        if np.count_nonzero(turning) < _FEWEST_ROWS:
            return None
        length = float(np.median(turn[turning] / wz[turning]))
        return length if length > 0 else None

    def asked(self) -> Floats:
        """K x 3: what each command asks of vx, vy and wz."""
        asked = np.zeros((len(self.actions), 3))
        if self.dynamics.steers:
            asked[:, 0] = self.actions[:, 0]
            asked[:, 2] = self.actions[:, 0] * curvature(self.actions[:, 1], 1.0)
        for column, field in enumerate(self.dynamics.action):
            if field in PLANAR_COMMAND:
                asked[:, PLANAR_COMMAND.index(field)] = self.actions[:, column]
        return asked

    def _is_commanded(self) -> Bools:
        """For each of the N - 1 intervals: whether it is unbroken, and soon after a command."""
        starts = self.times[:-1]
        last = np.append(-np.inf, self.sent)[np.searchsorted(self.sent, starts, side="right")]
        return np.asarray(
            (starts - last < _DELAYS[-1]) & (np.diff(self.times) < 0.99 * _LONGEST_PERIOD)
        )

    def _mean_of(self, values: Floats, delay: float) -> Floats:
        """Over each interval, the mean of `values` (K x n) that act after `delay` and then hold."""
        knots = np.append(self.sent, self.times[-1] + 1)
        integral = np.cumsum(np.r_[0 * values[:1], values * np.diff(knots)[:, None]], axis=0)
        reached = np.array([np.interp(self.times - delay, knots, each) for each in integral.T])
        return np.asarray((np.diff(reached) / np.diff(self.times)).T)

"""Decides whether the inputs allow motion and how to stop, for whatever drives the robot."""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.model.tracking import Widening
from ocular_ros.motion.history import MotionHistory
from ocular_ros.planning.braking import Brakes, DeadReckoning
from ocular_ros.planning.rollouts import LONGEST_STOP
from ocular_ros.readings import SECOND, Odometry
from ocular_ros.settings.planner import PlannerSettings
from ocular_ros.status import Fault, Status
from ocular_ros.stream.faults import Faults
from ocular_ros.stream.motion_watch import MotionWatch
from ocular_ros.stream.odometry import Break, OdometryHistory
from ocular_ros.terrain.map import Grid

_CLEARED_BY_DRIVING = (
    Fault.WRONG_TWIST | Fault.NO_RESPONSE | Fault.BAD_COMMAND | Fault.FROZEN_CAMERA
)
_RETRY_SECONDS = 1.3
_RETRY_SPEED = 0.4
"""In m/s, and in rad/s."""


class CalibratorState(NamedTuple):
    """What the calibrator's newest row says of its inputs."""

    stamp: int
    status: Status
    fault: Fault


class Inputs(NamedTuple):
    """What a driver may plan from."""

    odometry: Odometry
    grid: Grid
    widening: Widening
    history: Floats


class Supervisor:
    """Give it every input. When a tick `is_due`, call `check`, and then `permit` or `stop`.

    `now` is any steady clock (s). The base is taken to hold its last command for ever.
    """

    def __init__(self, brakes: Brakes, settings: PlannerSettings) -> None:
        self.brakes, self.settings = brakes, settings
        dynamics = brakes.dynamics
        self.objections: dict[str, str] = {}
        """Reasons to stop that only the caller can know, under names of its own."""
        self.silences = {
            "odom": "the odometry is silent, not finite or its stamp stands still",
            "gaussians": "the calibrator is silent",
            "terrain": "no map is coming",
        }
        """The reason to give when each input is."""
        self.engaged = False
        """Whether the robot may be moving by a command that went through here."""
        self._faults, self._history = Faults(), OdometryHistory(dynamics.step)
        self.widening = Widening.uniform()
        """The calibrator's newest."""
        self._motion = MotionHistory(dynamics)
        self._watch = MotionWatch(self._faults, dynamics, math.inf)
        self._reckoning = DeadReckoning(np.zeros(len(dynamics.action)))
        self._reckoned_from: tuple[Odometry | None, bool] = (None, False)
        self._odometry: Odometry | None = None
        self._calibrator: CalibratorState | None = None
        self._grid: Grid | None = None
        self._advanced_at = dict.fromkeys(self.silences, -math.inf)
        self._ticked_at, self._ticked_stamp, self._time = -math.inf, -math.inf, 0.0
        self._state: Odometry | None = None
        self._excused = Fault.NONE
        self._retry_ends: float | None = None
        self._stop_by, self._postponed = math.inf, 0.0

    @property
    def held(self) -> Floats:
        """The last command sent."""
        return self._reckoning.held

    def add_odometry(self, reading: Odometry, now: float) -> None:
        """Take in a reading, of any quality."""
        if not reading.is_finite:
            self._odometry = None
        elif self._history.is_repeat(reading):
            if self._watch.add_repeat():
                self._odometry = None
        else:
            broken = self._history.add(reading)
            self._motion.add_odometry(reading)
            self._watch.add_odometry(reading, broken is not None)
            if broken or self._is_silent("odom", now):
                self._reckoning.forget_times()
            if broken in (Break.CLOCK_JUMP, Break.TELEPORT):
                self._grid = None
            if broken is Break.CLOCK_JUMP:
                self._excused = Fault.NONE
            self._odometry, self._advanced_at["odom"] = reading, now

    def add_calibrator_state(self, state: CalibratorState, now: float) -> None:
        """Take in the newest row. It counts as fresh only if its stamp has advanced."""
        if self._calibrator is None or state.stamp != self._calibrator.stamp:
            self._advanced_at["gaussians"] = now
        self._calibrator = state

    def add_grid(self, grid: Grid, now: float) -> None:
        """Take in the calibrator's map."""
        self._grid, self._advanced_at["terrain"] = grid, now

    def fresh_odometry(self, now: float) -> Odometry | None:
        """The newest reading, if it is finite and time has lately advanced."""
        return None if self._is_silent("odom", now) else self._odometry

    def retry(self) -> None:
        """Once at rest, creep for a moment despite the present faults that only driving clears."""
        if not self._excused:
            self._excused, self._retry_ends = self._fault() & _CLEARED_BY_DRIVING, None

    def is_due(self, now: float) -> bool:
        """Whether a step has passed: by the odometry's stamps, or without them by `now`."""
        dynamics = self.brakes.dynamics
        if odometry := self.fresh_odometry(now):
            return (
                abs(odometry.stamp - self._ticked_stamp) >= (0.95 + self._postponed) * dynamics.step
            )
        return now - self._ticked_at >= (0.9 + self._postponed) * dynamics.dt

    def postpone(self, steps: float) -> None:
        """Let the next tick be due so many steps later."""
        self._postponed = steps

    def check(self, now: float) -> Inputs | str:
        """Begin a tick. Returns the inputs if they allow motion, else the reason to stop."""
        odometry, fault = self.fresh_odometry(now), self._fault()
        self._ticked_at, self._postponed = now, 0.0
        if newest := self._history.newest:
            self._ticked_stamp = newest.stamp
            self._time = newest.stamp / SECOND + (
                0 if odometry else now - self._advanced_at["odom"]
            )
        self._state = self._estimate(odometry, fault)
        excused = self._update_retry(fault)
        if self.objections:
            return "; ".join(self.objections.values())
        if unexcused := fault & ~excused:
            own = "; ".join(self._faults.active.values())
            if unexcused & self._faults.kinds:
                return f"{unexcused.words}: {own}"
            if odometry and not self._is_silent("gaussians", now):
                return f"the calibrator reports {unexcused.words}"
        if odometry is None or self._state is None:
            return self.silences["odom"]
        if self._calibrator is None or self._is_silent("gaussians", now):
            return self.silences["gaussians"]
        if self._grid is None or self._is_silent("terrain", now):
            return self.silences["terrain"]
        if self._calibrator.status == Status.STALE_IMAGES and Fault.FROZEN_CAMERA not in excused:
            return "the calibrator's images are stale"
        return Inputs(self._state, self._grid, self.widening, self._motion.row())

    def permit(self, command: Floats) -> Floats:
        """End a tick whose inputs allow motion. Returns what to send for `command`."""
        self.engaged, self._stop_by = True, math.inf
        if self._excused and self._state:
            if self.brakes.dynamics.command == "twist":
                command = command * _RETRY_SPEED / max(np.abs(command).max(), _RETRY_SPEED)
            elif math.hypot(*self._state.twist[:2]) > _RETRY_SPEED:
                command = self.brakes.command(self._state)
        return self._sent(command)

    def stop(self, stay: bool = False) -> Floats | None:
        """End a tick by braking. Returns what to send, or None to leave the base to others.

        The last command of a stop is zero. With `stay`, a robot that then drifts is braked again.
        """
        if not self.engaged or self._state is None:
            return None
        command = self.brakes.command(self._state)
        self._stop_by = math.inf if stay else min(self._stop_by, self._ticked_at + LONGEST_STOP)
        if self._ticked_at >= self._stop_by:
            command = np.zeros_like(command)
        self.engaged = stay or bool(command.any())
        return self._sent(command) if command.any() or self.held.any() else None

    def _sent(self, command: Floats) -> Floats:
        self._reckoning.add_command(self._time, command)
        self._motion.add_command(command)
        self._watch.add_command(command)
        return command

    def _is_silent(self, name: str, now: float) -> bool:
        timeout = max(self.settings.input_timeout, 3 * self.brakes.dynamics.dt)
        return now - self._advanced_at[name] > timeout

    def _fault(self) -> Fault:
        return self._faults.kinds | (self._calibrator.fault if self._calibrator else Fault.NONE)

    def _estimate(self, odometry: Odometry | None, fault: Fault) -> Odometry | None:
        """The robot's state, from no part of the odometry that is in doubt."""
        live, wrong_twist = self._watch.last_live, Fault.WRONG_TWIST in fault
        if live and (live, wrong_twist) != self._reckoned_from:
            self._reckoned_from = (live, wrong_twist)
            self._reckoning.start_from(
                live._replace(twist=self._watch.twist_by_pose()) if wrong_twist else live
            )
        if odometry and not fault & (Fault.FROZEN_ODOMETRY | Fault.NO_RESPONSE):
            return odometry._replace(twist=self._watch.twist_by_pose()) if wrong_twist else odometry
        return self._reckoning.state_at(self._time, self.brakes, self._grid)

    def _update_retry(self, fault: Fault) -> Fault:
        """The faults that are excused at this tick."""
        self._excused &= fault
        if not self._excused or self._state is None:
            return Fault.NONE
        if self._retry_ends is None:
            if self.engaged and math.hypot(*self._state.twist[:2]) > self.settings.rest_speed:
                return Fault.NONE
            self._retry_ends = self._time + _RETRY_SECONDS
            if Fault.NO_RESPONSE in fault and self._odometry:
                # Most likely a stop was engaged, and the robot is where its odometry says.
                self._state = self._odometry
                self._reckoning.start_from(self._odometry)
        if self._time >= self._retry_ends - 1e-3:
            self._excused = Fault.NONE
        return self._excused

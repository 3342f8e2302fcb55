"""Watches odometry against itself and against the commands, for the faults that blind a robot."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.motion.presets import Dynamics
from ocular_ros.readings import SECOND, Odometry
from ocular_ros.status import Fault
from ocular_ros.stream.checks import check_rate, check_response, check_twist_frame, check_upright
from ocular_ros.stream.faults import Faults
from ocular_ros.stream.twist_windows import (
    CLEAR_MOTION,
    Sample,
    agrees,
    denied_speed,
    last_window,
    may_deny,
    share_shown,
)

_SAMPLE_PERIOD = SECOND * 19 // 200
"""A little under 0.1 s, so that odometry at 10 Hz gives a sample each time despite jitter."""
_SAMPLES_KEPT = 21
"""Two seconds, the longest stretch that a check reads."""
_FIELDS = ("linear.x", "linear.y", "angular.z")
# Speeds and distances hold for m and for rad alike.
_MOVING = 0.1
_MISSED_DISTANCE = 0.1
"""A pose that has missed less of the twist's motion may only be coarsely rounded."""
_VERDICTS_IN_A_ROW = 3
_LONGEST_START = 1.2
"""Seconds that a base may take to answer a command at all."""
_LONGEST_STANDSTILL = 0.4
"""Seconds for which a source may send the same message again."""
_SHORTEST_FREEZE, _LONGEST_FREEZE, _LONGEST_HABIT = 0.35, 1.1, 0.5
"""Seconds. A pose is frozen after three of its usual holds, but no sooner than three missed updates
at 10 Hz, and no later than two at 2 Hz, the slowest source that is allowed for."""
_WINDOWS = (0.3, 0.5, 0.8, 1.1)
"""Seconds. A fast robot shows a clear motion in the first, and one at 0.15 m/s only in the last."""
_MOSTLY_SHOWN = 0.6
"""Of the pose's speed: more than half, so that the robot was surely up to speed."""
_TWIST_SLACK, _TWIST_SLACK_SHARE = 0.2, 0.25
"""A steady twist may differ from the pose by so much, through slip or a wrong wheel radius."""


class _Hold:
    """How long a part of the pose has stood still while the twist says that it moves."""

    def __init__(self) -> None:
        self.seconds = self._distance = 0.0
        self._usual = 0.25

    def is_frozen(self, changed: bool, speed: float, seconds: float) -> bool:
        """A source may repeat values between its updates, so its own habit sets the limit."""
        if speed > _MOVING:
            self._usual *= math.exp(-seconds / 3)
        if changed or speed <= _MOVING:
            self._usual = max(self._usual, min(self.seconds, _LONGEST_HABIT))
            self.seconds = self._distance = 0.0
            return False
        self.seconds += seconds
        self._distance += speed * seconds
        patience = min(max(3 * self._usual, _SHORTEST_FREEZE), _LONGEST_FREEZE)
        return self._distance > _MISSED_DISTANCE and self.seconds > patience


class MotionWatch:
    """Reports to `faults`. Only evidence clears a fault: a robot that stands still gives none."""

    def __init__(self, faults: Faults, dynamics: Dynamics, command_timeout: float) -> None:
        self._faults, self._topic = faults, dynamics.command_input
        self._command_timeout = command_timeout * SECOND
        # A base that cannot strafe need not report its sideslip.
        self._axes = (0, 1, 2) if "vy" in dynamics.state and not dynamics.steers else (0, 2)
        self._moves = np.array([field != "steering_angle" for field in dynamics.action])
        self._turns = np.array([field == "angular.z" for field in dynamics.action])
        self._no_action: Floats = np.zeros(len(dynamics.action))
        self._command: tuple[int, Floats] = (0, self._no_action)
        self._newest: Odometry | None = None
        self.last_live: Odometry | None = None
        """The newest reading whose pose was not held over from the one before."""
        self._repeats = 0
        self._message_period: float | None = None
        self._dt = dynamics.dt
        self._stamp_periods: deque[float] = deque([0.0], maxlen=9)
        self._holds = {"position": _Hold(), "orientation": _Hold()}
        self._commanded_for = 0.0
        self._twist_changes: deque[int] = deque(maxlen=4)
        self._samples: deque[Sample] = deque(maxlen=_SAMPLES_KEPT)
        self._sampled, self._has_moved = 0, False
        self._runs = [0, 0, 0]
        """For each axis: the verdicts in a row for the twist, or if negative against it."""

    @property
    def pose_is_frozen(self) -> bool:
        """Whether the robot may be somewhere else than its unchanging pose says."""
        found = "odom at rest" in self._faults.active or Fault.FROZEN_ODOMETRY in self._faults.kinds
        return found or self._stopped_dead

    @property
    def _stopped_dead(self) -> bool:
        """Whether a fast robot has just come to rest without going any farther."""
        live, newest = self.last_live, self._newest
        if live is None or newest is None or not 0 < newest.stamp - live.stamp < SECOND:
            return False
        return not any(newest.twist) and math.hypot(*live.twist[:2]) > 0.5

    def add_command(self, action: Floats) -> None:
        """Note a finite command. Steering alone moves nothing."""
        if self._newest:
            self._command = (self._newest.stamp, action * self._moves)

    def add_repeat(self) -> bool:
        """Note a message whose stamp did not advance. Returns whether time now stands still.

        With no clock but the stamps, the messages are counted at their usual rate.
        """
        self._repeats += 1
        period = min(self._message_period or 0.01, _LONGEST_STANDSTILL / 3)
        if stands_still := self._repeats * period >= _LONGEST_STANDSTILL:
            self._report_standstill()
        return stands_still

    def add_timeout(self) -> None:
        """Note that a clock finds the next stamp overdue. A few extra repeats then suffice."""
        if (self._repeats - 1) * (self._message_period or 1.0) > self._stamp_periods[-1]:
            self._report_standstill()

    def _report_standstill(self) -> None:
        self._faults.report(
            "odom stamp",
            "Odometry.header.stamp stands still while messages keep coming: their source has "
            "hung, or its clock has stopped",
            certain=True,
        )

    def add_odometry(self, reading: Odometry, broken: bool) -> None:
        """Take a finite reading with a new stamp; `broken` if it does not continue the last."""
        before, self._newest = self._newest, reading
        repeats, self._repeats = self._repeats, 0
        self._faults.report("odom stamp", None, certain=True)
        if before is None:
            self.last_live = reading
        else:
            seconds = 0.0 if broken else (reading.stamp - before.stamp) / SECOND
            if seconds:
                self._stamp_periods.append(seconds)
                period, usual = seconds / (repeats + 1), self._message_period
                self._message_period = period if usual is None else usual + 0.2 * (period - usual)
            self._watch_values(before, reading, seconds)
        if broken or before is None:
            self._samples.clear()
            self._samples.append(Sample(reading, 0.0, (0.0, 0.0, 0.0), self._no_action))
            self._sampled = 0
        elif reading.stamp - self._samples[-1].odometry.stamp >= _SAMPLE_PERIOD:
            self._sample(reading)

    def twist_by_pose(self) -> tuple[float, float, float]:
        """vx, vy (m/s) and wz (rad/s) as the newest change of pose shows them."""
        samples = list(self._samples)[1:][-4:]
        changes = [number for number, each in enumerate(samples) if any(each.moved)]
        if not changes:
            return 0.0, 0.0, 0.0
        # A pose that is held between updates has taken that much longer to change.
        first = changes[-2] + 1 if len(changes) > 1 else 0
        seconds = sum(each.seconds for each in samples[first : changes[-1] + 1])
        ahead, left, turn = samples[changes[-1]].moved
        return ahead / seconds, left / seconds, turn / seconds

    def _action_at(self, stamp: int) -> Floats:
        sent, action = self._command
        return action if 0 <= stamp - sent <= self._command_timeout else self._no_action

    def _watch_values(self, before: Odometry, reading: Odometry, seconds: float) -> None:
        vx, vy, wz = reading.twist
        for part, speed in (("position", math.hypot(vx, vy)), ("orientation", abs(wz))):
            changed = getattr(reading, part) != getattr(before, part)
            if self._holds[part].is_frozen(changed, speed, seconds):
                problem = (
                    f"Odometry.pose.pose.{part} is frozen under new stamps while Odometry.twist "
                    "says that the robot moves: its source has hung"
                )
                self._faults.report(f"odom {part}", problem, certain=True)
            elif changed:
                self._faults.report(f"odom {part}", None, certain=True)
        if reading.twist != before.twist:
            self._twist_changes.append(reading.stamp)
            self._faults.report("twist frozen", None, certain=True)
        held = any(hold.seconds for hold in self._holds.values())
        if not held and reading.planar_pose != before.planar_pose:
            self.last_live = reading
        if reading[1:] != before[1:]:
            self._commanded_for = 0.0
            self._faults.report("odom at rest", None, certain=True)
        elif not held:
            self._watch_rest(reading.stamp, seconds)

    def _watch_rest(self, stamp: int, seconds: float) -> None:
        """Odometry that froze at rest denies nothing but the commands."""
        if math.hypot(*self._action_at(stamp).tolist()) <= CLEAR_MOTION:
            self._commanded_for = max(min(self._commanded_for, _LONGEST_START) - seconds, 0.0)
            return
        self._commanded_for += seconds
        patience = _LONGEST_STANDSTILL if self._stopped_dead else _LONGEST_START
        if self._commanded_for >= patience - 1e-3:
            problem = (
                f"the commands on {self._topic} do not move the robot, or its odometry is "
                "frozen: no value in Odometry changes. Release any stop, and point "
                f"topics.{self._topic} at the command that reaches the base"
            )
            self._faults.report("odom at rest", problem, certain=True)

    def _sample(self, reading: Odometry) -> None:
        before = self._samples[-1].odometry
        (x0, y0, yaw0), (x1, y1, yaw1) = before.planar_pose, reading.planar_pose
        turn = math.remainder(yaw1 - yaw0, math.tau)
        cos, sin = math.cos(yaw0 + turn / 2), math.sin(yaw0 + turn / 2)
        moved = (cos * (x1 - x0) + sin * (y1 - y0), cos * (y1 - y0) - sin * (x1 - x0), turn)
        seconds = (reading.stamp - before.stamp) / SECOND
        self._samples.append(Sample(reading, seconds, moved, self._action_at(reading.stamp)))
        self._sampled += 1
        samples = list(self._samples)[1:]
        windows = [last_window(samples, span) for span in _WINDOWS]
        for axis in self._axes:
            self._check_axis(axis, samples, windows)
        self._check_frozen_twist(windows[2])
        self._has_moved |= max(map(abs, reading.twist)) > _MOVING
        if self._sampled % 3 == 0:
            check_rate(self._faults, self._stamp_periods, self._dt)
            check_upright(self._faults, reading)
        if self._sampled % 10 == 0:
            check_twist_frame(self._faults, [each.odometry for each in samples[-11:]])
        if self._sampled % 20 == 0:
            actions = np.array([each.action for each in samples])
            twists = np.array([each.odometry.twist for each in samples])
            # A car ignores a command to turn on the spot, so a base that has moved may do so.
            check_response(
                self._faults, actions * ~(self._turns & self._has_moved), twists, self._topic
            )
        if "commands" in self._faults.active and max(map(abs, reading.twist)) > _MOVING:
            self._faults.report("commands", None)

    def _check_axis(
        self, axis: int, samples: Sequence[Sample], windows: Sequence[Sequence[Sample]]
    ) -> None:
        """The twist may exceed the pose's motion, as when wheels spin, but may not deny it."""
        check, (short, *longer) = f"twist {_FIELDS[axis]}", windows
        # A filter's lag can deny a motion that has just begun, but not one that it already showed.
        is_suspect = may_deny(axis, short, samples[-max(map(len, windows)) :])
        speed = is_suspect and denied_speed(axis, short)
        sudden = (
            speed != 0
            and len(samples) > len(short)
            and samples[-len(short) - 1].odometry.twist[axis] / speed > _MOSTLY_SHOWN
            and short[-1].moved[axis] / short[-1].seconds / speed > _MOSTLY_SHOWN
        )
        denials = (each for each in longer if is_suspect and denied_speed(axis, each))
        denied = short if sudden else next(denials, None)
        if denied:
            opposed = share_shown(axis, denied) < -0.25
            problem = (
                f"Odometry.twist {'has the wrong sign' if opposed else 'is zero'} in "
                f"{_FIELDS[axis]} while Odometry.pose moves: fix its source, or point topics.odom "
                "at one that fills in the twist"
            )
            self._runs[axis] = min(self._runs[axis], 0) - 1
        elif agrees(axis, longer[0]):
            problem, self._runs[axis] = None, max(self._runs[axis], 0) + 1
        else:
            problem, self._runs[axis] = None, 0
        if sudden or abs(self._runs[axis]) >= _VERDICTS_IN_A_ROW:
            # A source that has mended one field need not be driven along each of the others.
            mended = not problem and check in self._faults.active
            for field in _FIELDS if mended else (_FIELDS[axis],):
                self._faults.report(f"twist {field}", problem, certain=True)

    def _check_frozen_twist(self, window: Sequence[Sample]) -> None:
        """A twist that used to change all the time has stopped, and the pose has parted from it."""
        changes = self._twist_changes
        if not window or len(changes) < 4 or changes[-1] - changes[0] > SECOND:
            return
        twist, seconds = window[-1].odometry.twist, sum(each.seconds for each in window)
        if changes[-1] > window[0].odometry.stamp or not any(twist) or not any(window[-1].moved):
            return
        for axis in self._axes:
            speed = sum(each.moved[axis] for each in window) / seconds
            if abs(speed - twist[axis]) > _TWIST_SLACK + _TWIST_SLACK_SHARE * abs(twist[axis]):
                problem = "Odometry.twist is frozen while Odometry.pose moves otherwise"
                self._faults.report("twist frozen", problem, certain=True)

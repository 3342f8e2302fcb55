"""Turns readings, in arrival order, into ticks to predict and transitions to learn from."""

import math
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import ClassCodes, Floats
from ocular_ros.errors import OcularError
from ocular_ros.motion.history import MotionHistory
from ocular_ros.motion.presets import build_dynamics
from ocular_ros.readings import LARGEST_VALUE, SECOND, DepthImage, LabelTable, MaskImage, Odometry
from ocular_ros.settings import Settings
from ocular_ros.status import Fault, Status
from ocular_ros.stream.faults import Faults
from ocular_ros.stream.frames import FramePairer, Freshness
from ocular_ros.stream.mapper import Mapper
from ocular_ros.stream.motion_watch import MotionWatch
from ocular_ros.stream.odometry import Break, OdometryHistory
from ocular_ros.terrain.footprint import crop_footprints

_AT_REST = 0.05
"""m/s and rad/s."""
_JOINT_WAIT = SECOND // 4


class Tick(NamedTuple):
    """Everything that one prediction is made from."""

    start: Odometry
    history: Floats
    action: Floats
    footprint: ClassCodes
    status: Status
    """CALIBRATED, or the fallback that the state of the inputs already calls for."""
    commanded: bool
    """False for the zero-action ticks after the command has timed out, which are not data."""
    fault: Fault = Fault.NONE


class Transition(NamedTuple):
    """A commanded tick and the state (d; starting body frame) reached one step later."""

    tick: Tick
    """Its `fault` includes any that was found by the end of the step."""
    outcome: Floats


class Stream:
    """Time is the newest odometry stamp, and nothing here looks ahead of it."""

    def __init__(
        self,
        settings: Settings,
        on_tick: Callable[[Tick], object] = lambda _: None,
        on_transition: Callable[[Transition], object] = lambda _: None,
    ) -> None:
        if settings.terrain.has_camera and not settings.classes.names:
            raise OcularError(
                "classes.names is empty: list the terrain classes in the masks, or set "
                "terrain.source to none"
            )
        self.settings = settings
        self.dynamics = build_dynamics(settings.dynamics)
        self.faults = Faults()
        self._step = self.dynamics.step
        self._poses = OdometryHistory(self._step)
        self.mapper = Mapper(settings, self.faults, self._poses)
        self.pairer = FramePairer(settings.camera, self.mapper.classes.needs_table)
        self.dropped: Counter[str] = Counter()
        """Readings and transitions that were not used, by cause."""
        self.jumps: Counter[Break] = Counter()
        """How often the map has been cleared, by cause."""
        self.odometry: Odometry | None = None
        """The newest reading; None while none is finite, or while their stamps stand still."""
        self._on_tick, self._on_transition = on_tick, on_transition
        self.history = MotionHistory(self.dynamics, settings.command_timeout)
        self._pending: dict[int, Tick] = {}
        self._command: tuple[int, Floats] | None = None
        self._next_held_tick = 0
        self._freshness, self._in_other_frame = Freshness(), False
        self._watch = MotionWatch(self.faults, self.dynamics, settings.command_timeout)

    def add_odometry(self, reading: Odometry) -> None:
        """Advance time: complete transitions, project waiting frames and tick a held command."""
        if not reading.is_finite:
            self.dropped["odometry that is not finite"] += 1
            self.faults.report(
                "odom", "Odometry.pose or Odometry.twist is not finite", certain=True
            )
            self.odometry = None
            return
        if self._poses.is_repeat(reading):
            self.dropped["repeated or reordered odometry"] += 1
            if self._watch.add_repeat():
                self.odometry = None
            return
        self.faults.report("odom", None, certain=True)
        first = self._poses.newest is None
        self.odometry = reading
        broken, self._in_other_frame = self._poses.add(reading, self._in_other_frame), False
        if broken:
            self._restart(broken, reading)
        if first or broken:
            self._next_held_tick = reading.stamp + self._step * 3 // 2
        self.history.add_odometry(reading)
        self._watch.add_odometry(reading, broken is not None)
        self._complete_transitions(reading.stamp)
        self._project_frames()
        if reading.stamp >= self._next_held_tick:
            self._tick_held_command(reading)

    def change_frame(self) -> None:
        """Note that the next odometry cannot be compared with the last."""
        self._in_other_frame = True

    def expire_odometry(self) -> None:
        """Predict nothing until a new stamp comes: by the caller's clock, it is overdue."""
        self.odometry = None
        self._watch.add_timeout()

    def add_command(self, action: Floats) -> None:
        """Predict the outcome of `action` (m) from the newest odometry."""
        finite = math.hypot(*action.tolist()) < LARGEST_VALUE
        problem = None if finite else f"a command on {self.dynamics.command_input} is not finite"
        self.faults.report("command value", problem, certain=True)
        if not finite:
            # Nobody knows what the base makes of it, so the older command no longer holds.
            self.dropped["command that is not finite"] += 1
            self._command = None
        elif self.odometry is None:
            self.dropped["command without odometry"] += 1
        else:
            self._command = (self.odometry.stamp, action)
            self.history.add_command(action)
            self._watch.add_command(action)
            self._next_held_tick = self.odometry.stamp + self._step * 3 // 2
            self._tick(self.odometry, action, commanded=True)

    def add_depth(self, image: DepthImage) -> None:
        """Buffer a depth image until its mask and pose are known."""
        self.pairer.add_depth(image, self._now)
        self._project_frames()

    def add_mask(self, image: MaskImage) -> None:
        """Buffer a mask until its depth, labels and pose are known."""
        self.pairer.add_mask(image, self._now)
        self._project_frames()

    def add_labels(self, table: LabelTable) -> None:
        """Buffer a label table for the mask of the same stamp."""
        self.pairer.add_table(table)
        self._project_frames()

    def tick_at(self, start: Odometry, action: Floats, commanded: bool = False) -> Tick:
        """What is known now, at the newest odometry `start`, for predicting `action`."""
        footprint, status = self.footprint_at(start), self.status_at(start.stamp)
        history = self.history.row()
        return Tick(start, history, action, footprint, status, commanded, self.faults.kinds)

    def footprint_at(self, start: Odometry) -> ClassCodes:
        """The footprint (cells x cells) at a pose, from the map as it is now; 0 x 0 with no map."""
        if not self.settings.terrain.has_camera:
            return np.zeros((0, 0), dtype=np.uint8)
        poses = np.array([start.planar_pose])
        return np.asarray(
            crop_footprints(self.mapper.terrain.grid, poses, self.settings.footprint)[0]
        )

    def status_at(self, stamp: int) -> Status:
        """The fallback that stale images or a faulty input call for, else CALIBRATED."""
        fault = self.faults.kinds
        stale = self._freshness.is_stale(stamp)
        if (stale and self.settings.terrain.has_camera) or Fault.FROZEN_CAMERA in fault:
            return Status.STALE_IMAGES
        return Status.NOVEL_INPUT if fault else Status.CALIBRATED

    @property
    def _now(self) -> int | None:
        return self._poses.newest.stamp if self._poses.newest else None

    def _tick(self, start: Odometry, action: Floats, commanded: bool) -> None:
        tick = self.tick_at(start, action, commanded)
        if commanded:
            self._pending[start.stamp] = tick
        elif not tick.status and max(map(abs, start.twist)) > _AT_REST:
            # It may be braking, or it may hold its command for longer than we were told.
            tick = tick._replace(status=Status.NOVEL_INPUT)
        self._on_tick(tick)

    def _tick_held_command(self, start: Odometry) -> None:
        # A little early, so that jitter in the stamps cannot skip a whole odometry period.
        self._next_held_tick = start.stamp + self._step * 19 // 20
        timeout = self.settings.command_timeout * SECOND
        if self._command and start.stamp - self._command[0] <= timeout:
            self._tick(start, self._command[1], commanded=True)
        else:
            self._tick(start, np.zeros(len(self.dynamics.action)), commanded=False)

    def _complete_transitions(self, now: int) -> None:
        while self._pending and (stamp := next(iter(self._pending))) + self._step <= now:
            tick = self._pending.pop(stamp)
            if end := self._poses.at(stamp + self._step):
                outcome = self.dynamics.outcome(tick.start.planar_pose, end.planar_pose, end.twist)
                if fault := self.faults.kinds:
                    tick = tick._replace(fault=tick.fault | fault)
                self._on_transition(Transition(tick, outcome))

    def _project_frames(self) -> None:
        if self.pairer.masks and (newest := self._poses.newest):
            now = until = newest.stamp
            if joint := self.mapper.moving_mount:
                until = min(now, max(joint.newest_stamp(), now - _JOINT_WAIT))
            for frame in self.pairer.ready(now, until):
                pose = self._poses.at(frame.depth.stamp)
                # At a frozen pose the frame would land in the wrong place, but the camera is live.
                if pose and (self._watch.pose_is_frozen or self.mapper.project(frame, pose)):
                    self._freshness.add(pose.stamp, now)

    def _restart(self, cause: Break, reading: Odometry) -> None:
        self.dropped[cause.value] += len(self._pending)
        self._pending.clear()
        if cause is not Break.GAP:
            self.jumps[cause] += 1
            self.mapper.terrain.clear()
            self.mapper.watch.restart(reading)
            self.pairer.clear()
            self.history.clear()
            self._command, self._freshness = None, Freshness()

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
from ocular_ros.readings import (
    LARGEST_VALUE,
    SECOND,
    ColourImage,
    DepthImage,
    LabelTable,
    MaskImage,
    Odometry,
)
from ocular_ros.settings import Settings
from ocular_ros.status import Fault, Status
from ocular_ros.stream.faults import Faults
from ocular_ros.stream.frames import FramePairer, Freshness
from ocular_ros.stream.mapper import Mapper
from ocular_ros.stream.motion_watch import MotionWatch
from ocular_ros.stream.odometry import Break, OdometryHistory
from ocular_ros.terrain.footprint import crop_footprints
from ocular_ros.terrain.looks import footprints_of

_AT_REST = 0.05
"""m/s and rad/s."""
_JOINT_WAIT = SECOND // 4
"""For so long a frame waits for /tf to tell where the camera's joint was."""
_NO_APPEARANCE = np.zeros((0, 0), dtype=np.float16)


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
    appearance: Floats = _NO_APPEARANCE
    """What the footprint was read from, if `terrain.source` is `rgb`."""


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
        if settings.terrain.source == "rgb":
            settings = settings.model_copy(update={"classes": settings.for_model_folder().classes})
        elif settings.terrain.has_camera and not settings.classes.names:
            raise OcularError(
                "classes.names is empty: list the terrain classes in the masks, or set "
                "terrain.source to rgb or none"
            )
        self.settings = settings
        self.dynamics = build_dynamics(settings.dynamics)
        self.faults = Faults()
        self._step = self.dynamics.step
        self._poses = OdometryHistory(self._step)
        self.mapper = Mapper(settings, self.faults, self._poses)
        self.pairer = (
            FramePairer(settings.camera, False, "rgb")
            if settings.terrain.source == "rgb"
            else FramePairer(settings.camera, self.mapper.classes.needs_table)
        )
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

    def add_mask(self, image: MaskImage | ColourImage) -> None:
        """Buffer a mask, or a colour image in its place, until its partners and pose are known."""
        self.pairer.add_mask(image, self._now)
        self._project_frames()

    def add_labels(self, table: LabelTable) -> None:
        """Buffer a label table for the mask of the same stamp."""
        self.pairer.add_table(table)
        self._project_frames()

    def tick_at(self, start: Odometry, action: Floats, commanded: bool = False) -> Tick:
        """What is known now, at the newest odometry `start`, for predicting `action`."""
        (footprint, appearance), status = self._ground_at(start), self.status_at(start.stamp)
        history, fault = self.history.row(), self.faults.kinds
        return Tick(start, history, action, footprint, status, commanded, fault, appearance)

    def footprint_at(self, start: Odometry) -> ClassCodes:
        """The footprint (cells x cells) at a pose, from the map as it is now; 0 x 0 with no map."""
        return self._ground_at(start)[0]

    def _ground_at(self, start: Odometry) -> tuple[ClassCodes, Floats]:
        if not self.settings.terrain.has_camera:
            return np.zeros((0, 0), dtype=np.uint8), _NO_APPEARANCE
        terrain, geometry = self.mapper.terrain, self.settings.footprint
        footprint = crop_footprints(terrain.grid, np.array([start.planar_pose]), geometry)[0]
        if not terrain.appearance:
            return footprint, _NO_APPEARANCE
        # From the appearance alone, as calibration will have to.
        appearance = terrain.appearance.around(start.planar_pose, footprint)
        (footprint,) = footprints_of(self.mapper.colour.looks, appearance[None], geometry.cells)
        return footprint, appearance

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
        self.mapper.colour.collect()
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
            self.mapper.restart(reading)
            self.pairer.clear()
            self.history.clear()
            self._command, self._freshness = None, Freshness()

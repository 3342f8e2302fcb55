"""The service that starts a calibration drive, and the checks that a guard stands behind it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.duration import Duration
from rclpy.node import Node
from std_srvs.srv import SetBool

from ocular_ros.arrays import Floats
from ocular_ros.calibrator import Calibrator
from ocular_ros.errors import OcularError
from ocular_ros.learning.drive import CalibrationDrive
from ocular_ros.messages import cdr
from ocular_ros.messages.motion import build_command
from ocular_ros.nodes.diagnostics import OK, WARN, Report
from ocular_ros.nodes.endpoints import NO_PUBLISHER_EVENTS, message_class
from ocular_ros.nodes.learning import Learning
from ocular_ros.nodes.spinning import create_steady_timer
from ocular_ros.planning.commands import command_limits
from ocular_ros.settings.topics import GUARDED

_GUARD = "ocular_guard"
_LAST_COMMAND_SECONDS = 0.2


class DriveService:
    """It publishes on the guard's input, and only while a drive lasts."""

    def __init__(
        self, node: Node, learning: Learning, active: Callable[[], Calibrator | None]
    ) -> None:
        self._node, self._learning, self._active = node, learning, active
        self._drive: CalibrationDrive | None = None
        self._report: Report | None = None
        self._publisher: Any = None
        node.create_service(SetBool, "~/calibration_drive", self._on_request)

    def report(self) -> dict[str, Report]:
        """Its part of the diagnostics, once there has been a drive."""
        report = self._report
        if self._drive:
            report = Report(OK, f"driving, for data on {self._drive.lacking}", {})
        return {"calibration drive": report} if report else {}

    def stop(self, reason: str, level: bytes = WARN) -> None:
        """End any drive. The guard brakes, as it does whenever commands stop coming."""
        if self._drive:
            self._drive, self._report = None, Report(level, f"ended: {reason}", {})
            self._send(np.zeros(len(self._calibrator.model.dynamics.action)))
            self._publisher.wait_for_all_acked(Duration(seconds=_LAST_COMMAND_SECONDS))
            self._node.destroy_timer(self._timer)
            self._node.destroy_publisher(self._publisher)

    def _on_request(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        try:
            if not request.data:
                self.stop("stopped on request", OK)
            elif not self._drive:
                self._start()
            response.success, response.message = True, "driving" if self._drive else "not driving"
        except OcularError as error:
            response.success, response.message = False, str(error)
        return response

    def _start(self) -> None:
        calibrator, learner = self._active(), self._learning.learner
        settings = self._settings = self._learning.settings
        if not (calibrator and learner):
            raise OcularError("the calibrator must be active, with learning.enabled")
        stream, dynamics = calibrator.stream, calibrator.model.dynamics
        self._calibrator, topics = calibrator, settings.topics
        self._base, self._wishes = (
            self._node.resolve_topic_name(getattr(topics, name))
            for name in (dynamics.command_input, GUARDED[dynamics.command_input])
        )
        if problem := self._wiring_problem() or (not learner.fits and learner.problem):
            raise OcularError(problem)
        command_limits(calibrator.model, settings)
        if (
            stream.odometry is None
            or stream.status_at(stream.odometry.stamp)
            or not stream.settings.terrain.has_camera
        ):
            raise OcularError("it needs sound odometry and images: see /diagnostics")
        bound = settings.bound_to(calibrator.model.settings)
        self._drive = CalibrationDrive(calibrator, learner.store, bound, stream.odometry)
        kind = message_class(cdr.INPUT_TYPES[dynamics.command_input][0])
        self._publisher = self._node.create_publisher(
            kind, self._wishes, 1, event_callbacks=NO_PUBLISHER_EVENTS
        )
        self._timer = create_steady_timer(
            self._node, min(dynamics.dt, settings.command_timeout / 2), self._on_timer
        )

    def _wiring_problem(self) -> str:
        node = self._node
        to_base, asking = (
            {each.node_name for each in node.get_publishers_info_by_topic(topic)}
            for topic in (self._base, self._wishes)
        )
        guards = {name for name in to_base if name.startswith(_GUARD)}
        if not guards or self._base == self._wishes:
            return f"no guard publishes on {self._base}: launch with guard:=true"
        if others := sorted(to_base - guards):
            return f"{', '.join(others)} can command the base past the guard, on {self._base}"
        odometry = node.resolve_topic_name(self._settings.topics.odom)
        robots = {each.node_name for each in node.get_publishers_info_by_topic(odometry)}
        hearing = {each.node_name for each in node.get_subscriptions_info_by_topic(self._wishes)}
        if others := sorted(robots & hearing):
            return f"{', '.join(others)} hears {self._wishes} itself, past the guard"
        if others := sorted(asking - {node.get_name()}):
            return f"{', '.join(others)} also publishes on {self._wishes}: stop it first"
        return ""

    def _on_timer(self) -> None:
        if not (drive := self._drive):
            return
        if problem := self._wiring_problem():
            self.stop(problem)
        elif (
            self._active() is not self._calibrator or self._learning.settings is not self._settings
        ):
            self.stop("the calibrator's settings or inputs have changed")
        elif (wish := drive.wish()) is None:
            self.stop(drive.outcome, OK if drive.has_enough else WARN)
        else:
            self._send(wish)

    def _send(self, action: Floats) -> None:
        self._publisher.publish(cdr.encode(build_command(action, self._calibrator.model.dynamics)))

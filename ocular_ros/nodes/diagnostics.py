"""A node's /diagnostics, and the same news in its log."""

import time
import traceback
from collections.abc import Mapping
from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from ocular_ros.errors import OcularError
from ocular_ros.nodes.endpoints import NO_PUBLISHER_EVENTS

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
_LOG_AGAIN_SECONDS = 10.0
_EXCEPTION_SHOWN_SECONDS = 10.0


class Report(NamedTuple):
    """The state of one part of a node."""

    level: bytes
    message: str
    values: Mapping[str, object]


def describe(error: Exception) -> str:
    """An exception in words. Only an OcularError is expected, and explains itself."""
    is_expected = isinstance(error, OcularError)
    return str(error) if is_expected else f"internal error: {type(error).__name__}: {error}"


class Diagnostics:
    """Publishes reports, and logs a problem when it appears and then every ten seconds."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(
            DiagnosticArray, "/diagnostics", 10, event_callbacks=NO_PUBLISHER_EVENTS
        )
        self._logged: dict[str, tuple[str, float]] = {}
        self._exception, self._raised_at = "", 0.0

    def note_exception(self, error: Exception) -> str:
        """Log an unexpected exception, report it for the next ten seconds, and return its words."""
        words = describe(error)
        self._node.get_logger().error(
            "".join(traceback.format_exception(error)), throttle_duration_sec=_LOG_AGAIN_SECONDS
        )
        self._exception, self._raised_at = words, time.monotonic()
        return words

    def publish(self, reports: Mapping[str, Report]) -> None:
        """Publish one status for each named part."""
        if self._exception:
            is_recent = time.monotonic() - self._raised_at < _EXCEPTION_SHOWN_SECONDS
            lately = (ERROR, self._exception) if is_recent else (OK, "no internal error lately")
            reports = {**reports, "callbacks": Report(*lately, {})}
        array = DiagnosticArray()
        array.header.stamp = self._node.get_clock().now().to_msg()
        for part, (level, message, values) in reports.items():
            pairs = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
            name = f"{self._node.get_name()}: {part}"
            array.status.append(
                DiagnosticStatus(level=level, name=name, message=message, values=pairs)
            )
            self._log(part, level, message)
        self._publisher.publish(array)

    def _log(self, part: str, level: bytes, message: str) -> None:
        # Figures in a message change all the time, and do not make it news.
        gist = "".join(character for character in message if not character.isdigit())
        last_gist, logged_at = self._logged.get(part, ("", 0.0))
        if gist != last_gist or (level != OK and time.monotonic() - logged_at > _LOG_AGAIN_SECONDS):
            self._logged[part] = (gist, time.monotonic())
            if level == OK:
                self._node.get_logger().info(f"{part}: {message}")
            else:
                self._node.get_logger().warning(f"{part}: {message}")

"""What people look at: diagnostics, the log, and markers for RViz or Foxglove."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point
from rclpy.node import Node
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from ocular_ros.arrays import Floats
from ocular_ros.readings import SECOND

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
GREEN, ORANGE, GREY = (0.1, 0.8, 0.3), (1.0, 0.5, 0.0), (0.6, 0.6, 0.6)
_LOG_AGAIN_SECONDS = 10.0


class Report(NamedTuple):
    """The state of one part of a node."""

    level: bytes
    message: str
    values: Mapping[str, object]


class Diagnostics:
    """Publishes reports, and logs a problem when it appears and then every ten seconds."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._logged: dict[str, tuple[str, float]] = {}

    def publish(self, reports: Mapping[str, Report]) -> None:
        """Publish one status for each named part."""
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
        gist = "".join(letter for letter in message if not letter.isdigit())
        last_gist, logged_at = self._logged.get(part, ("", 0.0))
        if gist != last_gist or (level != OK and time.monotonic() - logged_at > _LOG_AGAIN_SECONDS):
            self._logged[part] = (gist, time.monotonic())
            if level == OK:
                self._node.get_logger().info(f"{part}: {message}")
            else:
                self._node.get_logger().warning(f"{part}: {message}")


def outline_markers(
    stamp: int,
    frame: str,
    groups: Mapping[str, tuple[Sequence[Floats], tuple[float, float, float]]],
) -> MarkerArray:
    """One marker for each named group of outlines (each K x 2, in `frame`) and its colour."""
    markers = []
    for name, (outlines, (red, green, blue)) in groups.items():
        marker = Marker(
            ns=name, type=Marker.LINE_LIST, color=ColorRGBA(r=red, g=green, b=blue, a=1.0)
        )
        marker.header.frame_id, marker.header.stamp = (
            frame,
            Time(sec=stamp // SECOND, nanosec=stamp % SECOND),
        )
        marker.scale.x, marker.lifetime.sec = 0.005, 1
        ends = np.concatenate([outline.repeat(2, axis=0)[1:-1] for outline in outlines])
        marker.points = [Point(x=x, y=y, z=0.02) for x, y in ends.tolist()]
        markers.append(marker)
    return MarkerArray(markers=markers)

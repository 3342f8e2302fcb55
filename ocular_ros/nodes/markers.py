"""Outlines as markers, for RViz or Foxglove."""

from collections.abc import Mapping, Sequence

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from ocular_ros.arrays import Floats
from ocular_ros.readings import SECOND

GREEN, ORANGE, GREY = (0.1, 0.8, 0.3), (1.0, 0.5, 0.0), (0.6, 0.6, 0.6)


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

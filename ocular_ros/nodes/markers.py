"""Outlines as serialised markers, for RViz or Foxglove. rclpy's classes build them too slowly."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.ellipses import ellipse
from ocular_ros.messages import cdr
from ocular_ros.messages.interface import MARKERS
from ocular_ros.messages.motion import build_pose, build_vector
from ocular_ros.readings import Odometry

Colour = tuple[float, float, float]
GREEN, ORANGE, GREY = (0.1, 0.8, 0.3), (1.0, 0.5, 0.0), (0.6, 0.6, 0.6)

_MARKER: Any = cdr.TYPESTORE.types["visualization_msgs/msg/Marker"]
_POINT: Any = cdr.TYPESTORE.types["geometry_msgs/msg/Point"]
_LINE_LIST, _ADD = 5, 0


def outline_markers(
    stamp: int, frame: str, groups: Mapping[str, tuple[Sequence[Floats], Colour]]
) -> bytes:
    """One marker for each named group of outlines (each K x 2, in `frame`) and its colour."""
    header = cdr.build_header(stamp, frame)
    markers = [_marker(header, name, *group) for name, group in groups.items()]
    return cdr.encode(cdr.build(MARKERS, markers))


def tube_markers(stamp: int, frame: str, poses: Floats, spreads: Floats, colour: Colour) -> bytes:
    """The regions of `spreads` (N x 2 x 2, body frame) around `poses` (N x 3, in `frame`)."""
    steps = zip(poses, spreads, strict=True)
    outlines = [ellipse(pose, np.zeros(2), spread) for pose, spread in steps]
    return outline_markers(stamp, frame, {"tube": (outlines, colour)})


def _marker(header: Any, name: str, outlines: Sequence[Floats], colour: Colour) -> Any:
    ends = np.concatenate([outline.repeat(2, axis=0)[1:-1] for outline in outlines])
    nothing = np.zeros(0, np.uint8)
    return _MARKER(
        header=header,
        ns=name,
        id=0,
        type=_LINE_LIST,
        action=_ADD,
        pose=build_pose(Odometry.planar(0, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0))),
        scale=build_vector((0.005, 0.0, 0.0)),
        color=cdr.build("std_msgs/msg/ColorRGBA", *colour, 1.0),
        lifetime=cdr.build("builtin_interfaces/msg/Duration", 1, 0),
        frame_locked=False,
        points=[_POINT(x, y, 0.02) for x, y in ends.tolist()],
        colors=[],
        texture_resource="",
        texture=cdr.build(cdr.COMPRESSED_IMAGE, header, "", nothing),
        uv_coordinates=[],
        text="",
        mesh_resource="",
        mesh_file=cdr.build("visualization_msgs/msg/MeshFile", "", nothing),
        mesh_use_embedded_materials=False,
    )

"""Grids as nav_msgs/OccupancyGrid."""

import math
from typing import Any

import numpy as np

from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.motion import build_pose
from ocular_ros.readings import Odometry
from ocular_ros.settings.robot import MAX_MAP_CELLS
from ocular_ros.terrain.map import Grid


def encode_grid(grid: Grid, stamp: int, frame: str) -> bytes:
    """A serialised, axis-aligned OccupancyGrid whose values are the grid's codes."""
    rows, columns = grid.codes.shape
    corner = build_pose(Odometry.planar(stamp, (*grid.origin, 0.0), (0.0, 0.0, 0.0)))
    info = cdr.build(
        "nav_msgs/msg/MapMetaData", cdr.build_time(stamp), grid.resolution, columns, rows, corner
    )
    values = grid.codes.reshape(-1).view(np.int8)
    return cdr.encode(cdr.build(cdr.OCCUPANCY_GRID, cdr.build_header(stamp, frame), info, values))


def grid_from(message: Any) -> Grid:
    """The terrain map in a `~/terrain` message, from rosbags or rclpy.

    Raises:
        OcularError: It is not a square grid of a size that the calibrator could have sent.
    """
    info, corner = message.info, message.info.origin.position
    side = info.width
    sized = (
        8 <= side == info.height <= MAX_MAP_CELLS and side % 2 == 0 and len(message.data) == side**2
    )
    if not (sized and info.resolution > 0 and math.isfinite(corner.x + corner.y + info.resolution)):
        raise OcularError("OccupancyGrid.info does not describe a terrain map")
    codes = np.frombuffer(message.data, dtype=np.uint8).reshape(side, side).copy()
    return Grid(codes, (corner.x, corner.y), round(info.resolution, 6))  # It travels as float32.

"""Gaussians on the wire: whole, as rows of a PointCloud2, and as an Odometry for other tools."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ocular_ros.arrays import Array, Floats
from ocular_ros.calibrator import Prediction
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.motion import build_odometry
from ocular_ros.model.model import Model
from ocular_ros.model.regions import TERRAINS
from ocular_ros.model.tracking import Widening
from ocular_ros.readings import Odometry
from ocular_ros.terrain.mount import quaternion_product

MAX_CANDIDATES = 50_000
UNMODELLED_VARIANCE = 1e6
_FIELD_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
_FLOAT64 = 8
_SPATIAL_INDEX = np.array([0, 1, 5, 6, 7, 11])
"""Where x, y, yaw, vx, vy and wz lie among the six axes of a pose and the six of a twist."""
_SHARED_FIELDS = (
    *("radius2", "alpha", "start_x", "start_y", "start_yaw"),
    *("widening", "confidence", "model_id", "fault"),
)


def gaussian_fields(model: Model) -> tuple[str, ...]:
    """The columns of `~/gaussians` and `~/candidate_gaussians`."""
    states = range(len(model.dynamics.state))
    return (
        *(f"action_{i}" for i in range(len(model.dynamics.action))),
        *(f"mean_{i}" for i in states),
        *(f"cov_{i}_{j}" for i in states for j in states),
        *("scale", "leaf", "status", *_SHARED_FIELDS),
    )


def gaussian_rows(prediction: Prediction, model: Model) -> Floats:
    """One row of `gaussian_fields` for each action."""
    tick, actions, _, step, gaussians = prediction
    mean, covariance, scale, leaf, status, radius2, alpha = gaussians
    shared = (
        radius2,
        alpha,
        *tick.start.planar_pose,
        1.0,
        model.settings.confidence,
        model.fingerprint,
        int(tick.fault),
    )
    count = len(actions)
    own = (actions, mean, covariance.reshape(count, mean.shape[1] ** 2), scale, leaf, status)
    rows = np.column_stack((*own, np.full((count, len(shared)), shared)))
    rows[:, _SHARED_FIELDS.index("widening") - len(shared)] = step.widening
    return rows


def encode_widening(widening: Widening, stamp: int) -> bytes:
    """A table with a row for each terrain that is widened at all."""
    factors = np.column_stack((widening.step.reshape(2, TERRAINS).T, widening.tube))
    (terrains,) = np.nonzero(factors.max(axis=1) > 1)
    tube = (f"tube_{step}" for step in range(widening.tube.shape[1]))
    rows = np.column_stack((terrains, factors[terrains]))
    return encode_table(stamp, "", ("terrain", "gaussian", "fallback", *tube), rows)


def widening_from(cloud: Any) -> Widening:
    """The inverse of `encode_widening`, from rosbags or rclpy.

    Raises:
        OcularError: It is no such table.
    """
    table = table_from(cloud)
    if (table.dtype.names or ())[:4] != ("terrain", "gaussian", "fallback", "tube_0"):
        raise OcularError("PointCloud2.fields are not those of ~/widening")
    rows = columns_of(table, "")
    if not (np.isin(rows[:, 0], range(TERRAINS)).all() and np.all(rows[:, 1:] >= 1)):
        raise OcularError("a terrain or a factor in PointCloud2.data is out of range")
    factors = np.ones((TERRAINS, rows.shape[1] - 1))
    factors[rows[:, 0].astype(int)] = rows[:, 1:]
    return Widening(factors[:, :2].T.ravel(), factors[:, 2:].copy())


def encode_table(stamp: int, frame: str, names: tuple[str, ...], rows: Floats) -> bytes:
    """A serialised PointCloud2 of float64 columns."""
    header = cdr.encode(cdr.build_header(stamp, frame))
    # The last fields are the data and `is_dense`, which need no padding before them.
    data = np.ascontiguousarray(rows, dtype="<f8").reshape(-1).view(np.uint8).data
    return b"".join((header, _layout(frame, names, len(rows))[len(header) :], data, b"\x01"))


@lru_cache(maxsize=16)
def _layout(frame: str, names: tuple[str, ...], count: int) -> bytes:
    """A table's bytes up to its data. Serialising its fields takes longer than a prediction."""
    fields = [
        cdr.build("sensor_msgs/msg/PointField", name, 8 * i, _FLOAT64, 1)
        for i, name in enumerate(names)
    ]
    data = np.zeros(8 * len(names) * count, np.uint8)
    layout = (1, count, fields, False, 8 * len(names), len(data))
    whole = cdr.encode(cdr.build(cdr.POINT_CLOUD, cdr.build_header(0, frame), *layout, data, True))
    return whole[: -len(data) - 1]


def table_from(cloud: Any) -> Array:
    """The rows of a PointCloud2, as a structured array.

    Raises:
        OcularError: Its layout contradicts itself, or it is past the limit of rows.
    """
    if cloud.width * cloud.height > MAX_CANDIDATES:
        raise OcularError(f"PointCloud2.width x height is over the limit of {MAX_CANDIDATES} rows")
    order = ">" if cloud.is_bigendian else "<"
    try:
        layout = {f.name: (order + _FIELD_TYPES[f.datatype], f.offset) for f in cloud.fields}
        formats, offsets = zip(*layout.values(), strict=True)
        dtype = np.dtype(
            {
                "names": list(layout),
                "formats": formats,
                "offsets": offsets,
                "itemsize": cloud.point_step,
            }
        )
        strides = (cloud.row_step, cloud.point_step)
        if cloud.height > 1 and cloud.row_step < cloud.width * cloud.point_step:
            raise ValueError("row_step is less than width x point_step")
        if len(cloud.data) < cloud.width * cloud.height * cloud.point_step:
            raise ValueError("data is too short")
        return np.ndarray((cloud.height, cloud.width), dtype, cloud.data, strides=strides).ravel()
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise OcularError(f"PointCloud2.fields do not describe its data: {error}") from error


def columns_of(table: Array, prefix: str) -> Floats:
    """The columns whose names start with `prefix`, in their order, as N x k."""
    names = [name for name in table.dtype.names or () if name.startswith(prefix)]
    return np.ascontiguousarray(structured_to_unstructured(table[names], dtype=np.float64))


def encode_next_state(
    prediction: Prediction, model: Model, stamp: int, frames: tuple[str, str]
) -> bytes:
    """The first Gaussian as a serialised Odometry: pose in `odom`, twist in the body frame."""
    start, gaussians = prediction.tick.start, prediction.gaussians
    index = model.dynamics.planar_index
    planar = np.array([0.0, 0.0, 0.0, *start.twist])
    planar[index] = gaussians.mean[0]
    forward, left, turn, vx, vy, wz = planar.tolist()
    covariance = UNMODELLED_VARIANCE * np.eye(12)
    covariance[_SPATIAL_INDEX[index, None], _SPATIAL_INDEX[index]] = gaussians.covariance[0]
    cos, sin = math.cos(start.planar_pose[2]), math.sin(start.planar_pose[2])
    to_odom = np.array([[cos, -sin], [sin, cos]])
    covariance[:2] = to_odom @ covariance[:2]
    covariance[:, :2] = covariance[:, :2] @ to_odom.T
    covariance[1, 0] = covariance[0, 1]
    (x, y, z), length = start.position, math.hypot(*start.orientation)
    about_z = 0.0, 0.0, math.sin(turn / 2) / length, math.cos(turn / 2) / length
    end = Odometry(
        stamp,
        (x + cos * forward - sin * left, y + sin * forward + cos * left, z),
        quaternion_product(about_z, start.orientation),
        (vx, vy, wz),
        start.off_plane_twist,
    )
    return cdr.encode(build_odometry(end, *frames, covariance))

"""Gaussians on the wire: whole, as rows of a PointCloud2, and as an Odometry for other tools."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ocular_ros.arrays import Array, Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.motion import ODOMETRY_NUMBERS, build_odometry
from ocular_ros.model.model import Model
from ocular_ros.model.regions import Prediction
from ocular_ros.readings import LARGEST_VALUE, SECOND, Odometry

MAX_CANDIDATES = 50_000
UNMODELLED_VARIANCE = 1e6
_FIELD_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
_FLOAT64 = 8
_SHARED_FIELDS = (
    *("radius2", "alpha", "start_x", "start_y", "start_yaw"),
    *("widening", "confidence", "model_id"),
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
    start, actions, (mean, covariance, scale, leaf, status, radius2, alpha), widening = prediction
    shared = (
        radius2,
        alpha,
        *start.planar_pose,
        widening,
        model.settings.confidence,
        model.fingerprint,
    )
    return _rows(actions, mean, covariance, scale, leaf, status, np.array(shared))


def encode_table(stamp: int, frame: str, names: tuple[str, ...], rows: Floats) -> bytes:
    """A serialised PointCloud2 of float64 columns."""
    head = _table_head(frame, names, len(rows))
    return b"".join((head[:4], _packed(stamp), head[12:], rows.tobytes(), b"\x01"))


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


def candidates_from(cloud: Any, width: int) -> Floats:
    """The actions (N x `width`) in a request's `action_i` columns.

    Raises:
        OcularError: A column is missing or a value is not finite.
    """
    table, names = table_from(cloud), [f"action_{i}" for i in range(width)]
    if missing := [name for name in names if name not in (table.dtype.names or ())]:
        raise OcularError(f"PointCloud2.fields lacks {', '.join(missing)}")
    actions = np.stack([table[name].astype(float) for name in names], axis=1)
    if not np.all(np.abs(actions) < LARGEST_VALUE):
        raise OcularError("an action in PointCloud2.data is not finite")
    return actions


def encode_next_state(
    prediction: Prediction, model: Model, stamp: int, frames: tuple[str, str]
) -> bytes:
    """The first Gaussian as a serialised Odometry: pose in `odom`, twist in the body frame."""
    start, gaussians = prediction.start, prediction.gaussians
    values = (
        *start.position,
        *start.orientation,
        *start.twist,
        *start.off_plane_twist,
        start.planar_pose[2],
    )
    numbers = _odometry_numbers(
        np.array(values, dtype=float),
        model.dynamics.planar_index,
        gaussians.mean[0],
        gaussians.covariance[0],
    )
    head = _odometry_head(*frames)
    return b"".join((head[:4], _packed(stamp), head[12:], numbers.tobytes()))


def _packed(stamp: int) -> bytes:
    return cdr.STAMP.pack(*divmod(stamp, SECOND))


# Only the stamp and the numbers at the end change between ticks, so the rest is serialised once.
@lru_cache(maxsize=16)
def _table_head(frame: str, names: tuple[str, ...], count: int) -> bytes:
    fields = [
        cdr.build("sensor_msgs/msg/PointField", name, 8 * i, _FLOAT64, 1)
        for i, name in enumerate(names)
    ]
    size = 8 * len(names)
    data = np.zeros(count * size, dtype=np.uint8)
    cloud = cdr.build(
        cdr.POINT_CLOUD,
        cdr.build_header(0, frame),
        1,
        count,
        fields,
        False,
        size,
        len(data),
        data,
        True,
    )
    return cdr.encode(cloud)[: -len(data) - 1]


@lru_cache(maxsize=16)
def _odometry_head(frame: str, child_frame: str) -> bytes:
    blank = Odometry.planar(0, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
    return cdr.encode(build_odometry(blank, frame, child_frame))[: -8 * ODOMETRY_NUMBERS]


@compiled
def _rows(
    actions: Floats,
    mean: Floats,
    covariance: Floats,
    scale: Floats,
    leaf: Ints,
    status: Ints,
    shared: Floats,
) -> Floats:
    count, states = mean.shape
    rows = np.empty((count, actions.shape[1] + states + states * states + 3 + len(shared)))
    for n in range(count):
        column = 0
        own = np.array([scale[n], float(leaf[n]), float(status[n])])
        for part in (actions[n], mean[n], covariance[n].ravel(), own, shared):
            for value in part:
                rows[n, column] = value
                column += 1
    return rows


@compiled
def _odometry_numbers(
    start: Floats, planar_index: Ints, mean: Floats, covariance: Floats
) -> Floats:
    x, y, z, qx, qy, qz, qw, vx, vy, wz, vz, wx, wy, yaw = start
    planar = np.array([0.0, 0.0, 0.0, vx, vy, wz])
    # Pose then twist, each as x, y, z and three rotations.
    spatial_index = np.array([0, 1, 5, 6, 7, 11])
    spread = np.zeros((12, 12))
    for i in range(12):
        spread[i, i] = UNMODELLED_VARIANCE
    for i in range(len(mean)):
        planar[planar_index[i]] = mean[i]
        for j in range(len(mean)):
            spread[spatial_index[planar_index[i]], spatial_index[planar_index[j]]] = covariance[
                i, j
            ]
    cos, sin = math.cos(yaw), math.sin(yaw)
    for i in range(6):
        spread[0, i], spread[1, i] = (
            cos * spread[0, i] - sin * spread[1, i],
            sin * spread[0, i] + cos * spread[1, i],
        )
    for i in range(6):
        spread[i, 0], spread[i, 1] = (
            cos * spread[i, 0] - sin * spread[i, 1],
            sin * spread[i, 0] + cos * spread[i, 1],
        )
    spread[1, 0] = spread[0, 1]
    length = math.sqrt(qx * qx + qy * qy + qz * qz + qw * qw)
    c, s = math.cos(planar[2] / 2) / length, math.sin(planar[2] / 2) / length
    numbers = np.empty(ODOMETRY_NUMBERS)
    position = (x + cos * planar[0] - sin * planar[1], y + sin * planar[0] + cos * planar[1], z)
    orientation = (c * qx - s * qy, c * qy + s * qx, c * qz + s * qw, c * qw - s * qz)
    for i, value in enumerate(position + orientation):
        numbers[i] = value
    for i, value in enumerate((planar[3], planar[4], vz, wx, wy, planar[5])):
        numbers[43 + i] = value
    for i in range(6):
        for j in range(6):
            numbers[7 + 6 * i + j], numbers[49 + 6 * i + j] = spread[i, j], spread[6 + i, 6 + j]
    return numbers

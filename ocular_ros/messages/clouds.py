"""An organised point cloud, read as the depth image that it was made from."""

from typing import Any

import numpy as np

from ocular_ros.arrays import Array
from ocular_ros.errors import OcularError
from ocular_ros.messages.cdr import stamp_of
from ocular_ros.messages.compressed import check_size
from ocular_ros.readings import DepthImage

_FLOAT_TYPES = {7: "f4", 8: "f8"}
_CURE = "point topics.depth at a depth image"


def depth_from_cloud(cloud: Any, depth_scale: float = 0.0) -> DepthImage:
    """The z of a PointCloud2, viewed in place; `depth_scale` is `camera.depth_scale`.

    Raises:
        OcularError: It is not organised, is not in an optical frame, or contradicts itself.
    """
    if cloud.height < 2:
        raise OcularError(f"PointCloud2.height is {cloud.height}, so it is not organised: {_CURE}")
    check_size(cloud.width, cloud.height)
    x, y, z = (_field(cloud, name) for name in "xyz")
    some = np.s_[:: cloud.height // 12 + 1, :: cloud.width // 12 + 1]
    with np.errstate(all="ignore"):
        across, down = np.diff(x[some] / z[some], axis=1), np.diff(y[some] / z[some], axis=0)
    # In an optical frame all lies ahead, and the rays go right along a row and down a column.
    if any(np.sum(each < 0) > 0.1 * np.sum(each > 0) + 2 for each in (z[some], across, down)):
        raise OcularError(
            "PointCloud2 is not a camera's image in its optical frame (z ahead, x right, y down): "
            + _CURE
        )
    return DepthImage(stamp_of(cloud), z, depth_scale or 1.0)


def _field(cloud: Any, name: str) -> Array:
    field = next((each for each in cloud.fields if each.name == name), None)
    if field is None or field.datatype not in _FLOAT_TYPES:
        raise OcularError(f"PointCloud2.fields has no floating-point {name}")
    dtype = np.dtype((">" if cloud.is_bigendian else "<") + _FLOAT_TYPES[field.datatype])
    if (
        field.offset + dtype.itemsize > cloud.point_step
        or cloud.row_step < cloud.width * cloud.point_step
        or len(cloud.data) != cloud.row_step * cloud.height
    ):
        raise OcularError("PointCloud2.data does not match its fields, point_step and row_step")
    shape, strides = (cloud.height, cloud.width), (cloud.row_step, cloud.point_step)
    return np.ndarray(shape, dtype, cloud.data, field.offset, strides)

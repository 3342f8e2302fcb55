"""Camera geometry: the mount, the ray of each pixel, and which pixels are worth reading."""

import math
from collections.abc import Sequence

import numpy as np

from ocular_ros.arrays import Array, Floats, Ints
from ocular_ros.errors import OcularError
from ocular_ros.readings import DepthImage, Intrinsics, MaskImage
from ocular_ros.settings import MapSettings

FORWARD_FROM_OPTICAL = np.array([[0.0, 0.0, 1.0], [-1.0, 0.0, 0.0], [0.0, -1.0, 0.0]])
"""Turns optical axes (z forward, x right, y down) into x forward, y left, z up."""

_BLOCK = 32
_MOST_SAMPLES = 2048**2
_SATURATED = 65535
_ASPECT_TOLERANCE = 0.02


def rotation_matrix(quaternion: Sequence[float]) -> Floats:
    """The 3 x 3 matrix of a quaternion x, y, z, w, which need not have unit length."""
    x, y, z, w = quaternion
    s = 2 / (x * x + y * y + z * z + w * w)
    return np.array(
        [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)],
        ]
    )


def mount_matrix(xyz: Sequence[float], rpy: Sequence[float]) -> Floats:
    """The 4 x 4 transform from the optical to the base frame, for an x-forward camera pose."""
    mount = np.eye(4)
    mount[:3, :3], mount[:3, 3] = FORWARD_FROM_OPTICAL, xyz
    for axis, angle in enumerate(rpy):
        quaternion = [0.0, 0.0, 0.0, math.cos(angle / 2)]
        quaternion[axis] = math.sin(angle / 2)
        mount[:3, :3] = rotation_matrix(quaternion) @ mount[:3, :3]
    return mount


def pixel_rays(intrinsics: Intrinsics, mount: Floats, columns: Array, rows: Array) -> Floats:
    """Base-frame rays (N x 3) through pixel centres, scaled to one metre of optical depth."""
    plane = np.stack(
        [(columns - intrinsics.cx) / intrinsics.fx, (rows - intrinsics.cy) / intrinsics.fy], axis=1
    )
    if intrinsics.fisheye or any(intrinsics.distortion):
        import cv2  # Slow to load, and most cameras publish rectified depth.

        undistort = cv2.fisheye.undistortPoints if intrinsics.fisheye else cv2.undistortPoints
        plane = undistort(plane[:, None], np.eye(3), np.array(intrinsics.distortion))[:, 0]
    return np.asarray(plane @ mount[:3, :2].T + mount[:3, 2])


class PixelSampler:
    """Reads only as many pixels as put two samples across every map cell.

    Near ground covers many pixels a cell and is thinned most. Nothing along a ray is farther than
    the ground it would meet, so whatever stands on the ground is sampled at least as finely.
    """

    def __init__(
        self, intrinsics: Intrinsics, mount: Floats, shape: tuple[int, ...], terrain: MapSettings
    ) -> None:
        self.shape = shape
        self._range = terrain.range
        self.origin = mount[:3, 3].copy()
        intrinsics = _resized(intrinsics, shape)
        self._rows, self._columns = _choose_pixels(intrinsics, mount, terrain)
        rays = pixel_rays(intrinsics, mount, self._columns, self._rows)
        self.rays = np.ascontiguousarray(rays.T, dtype=np.float32)
        """3 x N, in the base frame."""
        self._depth_index = self._rows * shape[1] + self._columns
        self._mask_shape, self._mask_index = shape, self._depth_index

    def depths(self, image: DepthImage) -> Floats:
        """The sampled depths (N; m, float32)."""
        depths: Floats = image.pixels.take(self._depth_index).astype(np.float32, copy=False)
        if image.pixels.dtype.kind == "u" and _SATURATED * image.metres_per_unit <= self._range:
            depths[depths == _SATURATED] = 0
        if image.metres_per_unit != 1:
            depths *= np.float32(image.metres_per_unit)
        return depths

    def mask_values(self, image: MaskImage, fit: str) -> Array:
        """The mask (N, or N x channels) at the sampled pixels; `fit` is `camera.mask_fit`."""
        shape = image.pixels.shape[:2]
        if shape != self._mask_shape:
            self._mask_index = self._nearest_mask_pixels(shape, fit)
            self._mask_shape = shape
        return image.pixels.reshape(-1, *image.pixels.shape[2:]).take(self._mask_index, axis=0)

    def _nearest_mask_pixels(self, shape: tuple[int, ...], fit: str) -> Ints:
        scale = np.divide(shape, self.shape)
        if fit == "same" and abs(scale[0] / scale[1] - 1) > _ASPECT_TOLERANCE:
            raise OcularError(
                f"the mask's Image.width x height is {shape[1]} x {shape[0]}, another aspect ratio "
                f"than the depth's {self.shape[1]} x {self.shape[0]}: say how it was resized with "
                "camera.mask_fit (stretch, pad_centre or pad_end)"
            )
        if fit.startswith("pad"):
            scale[:] = scale.min()
        offset = (shape - scale * self.shape) / 2 * (fit == "pad_centre")
        rows = ((self._rows + 0.5) * scale[0] + offset[0]).astype(np.intp)
        columns = ((self._columns + 0.5) * scale[1] + offset[1]).astype(np.intp)
        return np.asarray(rows * shape[1] + columns)


def _resized(intrinsics: Intrinsics, shape: tuple[int, ...]) -> Intrinsics:
    down, across = shape[0] / intrinsics.height, shape[1] / intrinsics.width
    if abs(down / across - 1) > _ASPECT_TOLERANCE:
        raise OcularError(
            f"CameraInfo.width x height is {intrinsics.width} x {intrinsics.height} but the depth "
            f"image is {shape[1]} x {shape[0]}: point topics.camera_info at the depth's own"
        )
    return intrinsics._replace(
        width=shape[1],
        height=shape[0],
        fx=intrinsics.fx * across,
        fy=intrinsics.fy * down,
        cx=(intrinsics.cx + 0.5) * across - 0.5,
        cy=(intrinsics.cy + 0.5) * down - 0.5,
    )


def _choose_pixels(
    intrinsics: Intrinsics, mount: Floats, terrain: MapSettings
) -> tuple[Ints, Ints]:
    """Rows and columns of the samples, with a stride for each direction in each image block."""
    height, width = intrinsics.height, intrinsics.width
    corner_rows, corner_columns = np.mgrid[
        0 : height + _BLOCK : _BLOCK, 0 : width + _BLOCK : _BLOCK
    ]

    def surface(right: int, down: int) -> Floats:
        """Where block corners, moved by a pixel, meet the ground or else the end of the range."""
        columns, rows = corner_columns.ravel() + right, corner_rows.ravel() + down
        rays = pixel_rays(intrinsics, mount, columns, rows)
        # The base frame may stand well above the ground, which then lies farther along each ray.
        drop = max(mount[2, 3], 0.0) + 0.1
        depth = drop / np.maximum(-rays[:, 2], drop / terrain.range)
        return np.asarray(rays * depth[:, None]).reshape(*corner_rows.shape, 3)

    finest = math.ceil(math.sqrt(height * width / _MOST_SAMPLES))
    keep = np.ones((height, width), dtype=bool)
    for right, down in ((1, 0), (0, 1)):
        # Height counts a quarter: a wall or pole needs few samples up its face to fill its cell.
        step = np.linalg.norm((surface(right, down) - surface(0, 0)) * (1, 1, 0.25), axis=2)
        widest = np.max([step[:-1, :-1], step[1:, :-1], step[:-1, 1:], step[1:, 1:]], axis=0)
        stride = np.clip(np.nan_to_num(0.6 * terrain.resolution / widest), finest, _BLOCK)
        stride = stride.astype(np.uint8).repeat(_BLOCK, 0).repeat(_BLOCK, 1)[:height, :width]
        position = np.arange(width)[None] if right else np.arange(height)[:, None]
        keep &= (position % _BLOCK).astype(np.uint8) % stride == 0
    rows, columns = np.nonzero(keep)
    return rows, columns

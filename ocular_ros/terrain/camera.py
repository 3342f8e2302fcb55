"""Camera geometry: the ray of each pixel, and which pixels are worth reading."""

import math
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ocular_ros.arrays import Array, Floats, Ints
from ocular_ros.errors import OcularError
from ocular_ros.readings import DepthImage, Intrinsics, MaskImage
from ocular_ros.settings import MapSettings
from ocular_ros.terrain.depth import DepthPixels

_STRIP = 64
"""Columns that share their strides; a ray's spacing on the ground changes little across so few."""
_GOLDEN = (math.sqrt(5) - 1) / 2
_DENSE_SHARE = 0.4
"""Of the range. Beyond it samples spread out, and later frames fill the cells between them."""
_MOST_SAMPLES = 2048**2
_SATURATED = 65535
_ASPECT_TOLERANCE = 0.02
_MOST_MOVED = 0.09
"""In tilt (rad) or height (m)."""
_SECTOR = math.radians(2)
"""Of bearing: about 0.2 m wide at the default range, so that the ground across one is alike."""
_LONGEST_SPAN = np.float32(10)
"""That of a ray 84 degrees off the axis, beyond which optical depth says little."""


def pixel_rays(intrinsics: Intrinsics, mount: Floats, columns: Array, rows: Array) -> Floats:
    """Base-frame rays (N x 3) through pixel centres, scaled to one metre of optical depth."""
    plane: Array = np.stack(
        [(columns - intrinsics.cx) / intrinsics.fx, (rows - intrinsics.cy) / intrinsics.fy], axis=1
    )
    if intrinsics.fisheye or any(intrinsics.distortion):
        import cv2  # Slow to load, and most cameras publish rectified depth.

        undistort = cv2.fisheye.undistortPoints if intrinsics.fisheye else cv2.undistortPoints
        plane = undistort(plane[:, None], np.eye(3), np.array(intrinsics.distortion))[:, 0]
    return np.asarray(plane @ mount[:3, :2].T + mount[:3, 2])


def project_points(camera: Intrinsics, points: Floats, widest: float) -> Floats:
    """The column and row (N x 2) of optical-frame points (N x 3) ahead of the camera.

    With distortion they are NaN beyond `widest`, a tangent of the angle from the axis.
    """
    plane = points[:, :2] / points[:, 2:]
    if len(points) and (camera.fisheye or any(camera.distortion)):
        import cv2

        # A polynomial folds points from far outside the view back into it.
        outside = np.linalg.norm(plane, axis=1) > widest
        distort = cv2.fisheye.projectPoints if camera.fisheye else cv2.projectPoints
        lens = (np.zeros(3), np.zeros(3), np.eye(3), np.array(camera.distortion, float))
        plane = np.array(distort(points[:, None], *lens)[0][:, 0])
        plane[outside] = np.nan
    return np.asarray(plane * (camera.fx, camera.fy) + (camera.cx, camera.cy))


def widest_ray(camera: Intrinsics) -> float:
    """The tangent of the angle between the axis and the farthest corner of the image."""
    columns, rows = np.meshgrid([0, camera.width - 1], [0, camera.height - 1])
    rays = pixel_rays(camera, np.eye(4), columns.ravel(), rows.ravel())
    return float(np.linalg.norm(rays[:, :2], axis=1).max())


def is_same_shape(camera: Intrinsics, shape: tuple[int, ...]) -> bool:
    """Whether an image of this height and width is the camera's, at some scale."""
    return abs(shape[0] / camera.height * camera.width / shape[1] - 1) <= _ASPECT_TOLERANCE


class PixelSampler:
    """Reads only as many pixels as put nearby samples at most a map cell apart.

    Near ground covers many pixels a cell and is thinned most. Nothing along a ray is farther than
    the ground it would meet, so whatever stands on the ground is sampled at least as finely.
    """

    def __init__(
        self,
        intrinsics: Intrinsics,
        mount: Floats,
        shape: tuple[int, ...],
        terrain: MapSettings,
        base_height: float = 0.0,
    ) -> None:
        self.shape, self._range = shape, terrain.range
        self.base_height = base_height
        """Above the ground (m). All that follows is in the base frame lowered by this much."""
        self.ceiling = terrain.robot_height + base_height
        self._chosen_for = mount[2].copy()
        self.intrinsics = intrinsics = _resized(intrinsics, shape)
        self.pixel_aspect = intrinsics.fy / intrinsics.fx
        self.rows, self.columns = map(
            np.ascontiguousarray,
            _choose_pixels(intrinsics, self._lowered(mount), terrain, self.ceiling),
        )
        optical = pixel_rays(intrinsics, np.eye(4), self.columns, self.rows)
        self.optical = np.ascontiguousarray(optical.T, dtype=np.float32)
        """3 x N: the rays in the optical frame."""
        finite = np.nan_to_num(optical[:, :2], posinf=0, neginf=0)
        self._widest = np.linalg.norm(finite, axis=1).max(initial=0)
        self._positions = {"depth": (self.rows, self.columns)}
        self._indices: dict[str, tuple[tuple[int, int], Ints]] = {}
        self._mask_shape: tuple[int, ...] = ()
        self.move(mount)

    def suits(self, mount: Floats) -> bool:
        """Whether these pixels still serve a camera that has moved to `mount`."""
        return bool(np.abs(mount[2] - self._chosen_for).max() < _MOST_MOVED)

    def move(self, mount: Floats) -> None:
        """Read the same pixels through a camera at `mount` (4 x 4, optical to base frame)."""
        self.mount = self._lowered(mount)
        self.origin, self.down = self.mount[:3, 3].copy(), mount[:3, 1].copy()
        """The camera's position, and its image's downward axis, in the base frame."""
        self.rays: Floats = mount[:3, :3].astype(np.float32) @ self.optical
        """3 x N, in the base frame."""
        finite = np.nan_to_num(self.rays, posinf=0, neginf=0)
        bearings = np.arctan2(finite[1], finite[0]) // _SECTOR
        self.sectors = (bearings - bearings.min(initial=0)).astype(np.int32)
        """N: the number of the narrow range of bearings that each ray lies in."""
        self.spans = np.minimum(np.hypot(finite[0], finite[1]), _LONGEST_SPAN)
        """N: how far each ray goes along the ground for one metre of depth."""
        self.sector_count = int(self.sectors.max(initial=0)) + 1
        self.longest_span = float(self.spans.max(initial=0))

    def from_range(self, image: DepthImage) -> DepthImage:
        """The depth along the optical axis, of an image that holds the range along each ray."""
        return DepthImage(image.stamp, image.pixels * self._cosines, image.metres_per_unit)

    @cached_property
    def _cosines(self) -> Floats:
        rows, columns = np.indices(self.shape).reshape(2, -1)
        lengths = np.linalg.norm(pixel_rays(self.intrinsics, np.eye(4), columns, rows), axis=1)
        return np.asarray(1 / lengths, np.float32).reshape(self.shape)

    def _lowered(self, mount: Floats) -> Floats:
        lowered = mount.copy()
        lowered[2, 3] += self.base_height
        return lowered

    def depths(self, image: DepthImage) -> Floats:
        """The sampled depths (N; m, float32)."""
        flat, index = self._index("depth", image.pixels)
        depths: Floats = flat.take(index, mode="clip").astype(np.float32, copy=False)
        if flat.dtype.kind == "u" and _SATURATED * image.metres_per_unit <= self._range:
            depths[depths == _SATURATED] = 0
        if image.metres_per_unit != 1:
            depths *= np.float32(image.metres_per_unit)
        return depths

    def in_place(self, image: DepthImage) -> DepthPixels:
        """The whole image for compiled code, copied only if it is of an unusual type."""
        pixels = image.pixels
        if pixels.dtype != np.uint16:
            pixels = pixels.astype(np.float32, copy=False)
        flat, down, across = _flat_view(pixels)
        integers, floats = (
            flat.view() if flat.dtype == kind else np.zeros(1, kind)
            for kind in (np.uint16, np.float32)
        )
        integers.flags.writeable = floats.flags.writeable = False
        height, width = pixels.shape
        return DepthPixels(
            integers, floats, down, across, height, width, float(image.metres_per_unit)
        )

    def project(self, points: Floats) -> Floats:
        """The column and row (N x 2) of optical-frame points (N x 3) ahead of the camera."""
        return project_points(self.intrinsics, points, self._widest)

    def mask_values(self, image: MaskImage, fit: str) -> Array:
        """The mask (N, or N x channels) at the sampled pixels; `fit` is `camera.mask_fit`."""
        if (shape := image.pixels.shape[:2]) != self._mask_shape:
            self._positions["mask"] = self._nearest_mask_pixels(shape, fit)
            self._mask_shape = shape
            self._indices.pop("mask", None)
        flat, index = self._index("mask", image.pixels)
        if image.pixels.ndim == 2:
            return flat.take(index, mode="clip")
        return np.array([flat[channel:].take(index, mode="clip") for channel in range(3)]).T

    def _index(self, image: str, pixels: Array) -> tuple[Array, Ints]:
        flat, down, across = _flat_view(pixels)
        if image not in self._indices or self._indices[image][0] != (down, across):
            rows, columns = self._positions[image]
            self._indices[image] = ((down, across), rows * down + columns * across)
        return flat, self._indices[image][1]

    def _nearest_mask_pixels(self, shape: tuple[int, ...], fit: str) -> tuple[Ints, Ints]:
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
        rows = ((self.rows + 0.5) * scale[0] + offset[0]).astype(np.intp)
        columns = ((self.columns + 0.5) * scale[1] + offset[1]).astype(np.intp)
        return rows, columns


def _resized(intrinsics: Intrinsics, shape: tuple[int, ...]) -> Intrinsics:
    down, across = shape[0] / intrinsics.height, shape[1] / intrinsics.width
    if not is_same_shape(intrinsics, shape):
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
    intrinsics: Intrinsics, mount: Floats, terrain: MapSettings, ceiling: float
) -> tuple[Ints, Ints]:
    """Rows and columns of the samples, chosen for each strip of `_STRIP` columns."""
    height, width = intrinsics.height, intrinsics.width
    rows, edges = np.mgrid[0:height, 0 : width + _STRIP : _STRIP]
    # The ground may fall away, and then lies farther along each ray.
    drop, rise = max(mount[2, 3], 0.0) + 0.1, max(ceiling - mount[2, 3], 0.1)

    here = pixel_rays(intrinsics, mount, edges.ravel(), rows.ravel())
    # How far each ray goes before it meets the ground, the ceiling or the end of the range.
    length = 1 / np.maximum(np.maximum(-here[:, 2] / drop, here[:, 2] / rise), 1 / terrain.range)
    on_ground = -here[:, 2] * terrain.range >= mount[2, 3]
    spacing = terrain.resolution * np.maximum(length / (_DENSE_SHARE * terrain.range), 1)

    def strides(right: int, down: int) -> Array:
        beside = pixel_rays(intrinsics, mount, edges.ravel() + right, rows.ravel() + down)
        along_ground = beside * (here[:, 2:] / np.minimum(beside[:, 2:], -1e-9)) - here
        step = length * np.linalg.norm(
            np.where(on_ground[:, None], along_ground, beside - here), axis=1
        )
        # Off the ground only upright things are seen, and a thin one must be crossed by many rows.
        wanted = spacing * np.where(on_ground | (not down), 1, 0.5)
        stride = np.nan_to_num(wanted / (step + 1e-9)).reshape(rows.shape)
        finest = math.ceil(math.sqrt(height * width / _MOST_SAMPLES))
        return np.asarray(np.minimum(stride[:, :-1], stride[:, 1:]).clip(finest, _STRIP), np.uint8)

    def per_pixel(per_strip: Array) -> Array:
        return per_strip.repeat(_STRIP, axis=1)[:, :width]

    rows_so_far = np.floor(np.cumsum(1 / strides(0, 1), axis=0) + 1e-6)
    row_is_read = np.diff(rows_so_far, axis=0, prepend=-1) > 0
    # Each row starts in the widest gap left by those above, so no pole stands between samples.
    across = strides(1, 0)
    first = (rows_so_far * _GOLDEN % 1 * across).astype(np.uint8)
    column_is_read = (np.arange(width) % _STRIP).astype(np.uint8) % per_pixel(across) == per_pixel(
        first
    )
    chosen_rows, chosen_columns = np.nonzero(per_pixel(row_is_read) & column_is_read)
    return chosen_rows, chosen_columns


def _flat_view(pixels: Array) -> tuple[Array, int, int]:
    """The image as one run of elements, and the elements from one row, and column, to the next.

    NumPy would otherwise copy an image with padded rows before taking a sample from it.
    """
    if pixels.flags.c_contiguous or any(s <= 0 or s % pixels.itemsize for s in pixels.strides):
        channels = math.prod(pixels.shape[2:])
        return pixels.reshape(-1), pixels.shape[1] * channels, channels
    down, across = (stride // pixels.itemsize for stride in pixels.strides[:2])
    if pixels.ndim == 3 and pixels.strides[2] != pixels.itemsize:
        return _flat_view(np.ascontiguousarray(pixels))
    span = (len(pixels) - 1) * down + (pixels.shape[1] - 1) * across + math.prod(pixels.shape[2:])
    return as_strided(pixels, (span,), (pixels.itemsize,), writeable=False), down, across

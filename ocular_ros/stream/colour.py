"""Runs the backbone on the colour images that show new ground."""

import math
from concurrent.futures import Executor, Future
from functools import partial
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Array, Floats, Ints
from ocular_ros.errors import OcularError
from ocular_ros.readings import SECOND, ColourImage, Intrinsics, Odometry
from ocular_ros.stream.faults import Faults
from ocular_ros.terrain.appearance import AppearanceMap, GroundPoints
from ocular_ros.terrain.backbone import Backbone
from ocular_ros.terrain.camera import PixelSampler, is_same_shape, project_points, widest_ray
from ocular_ros.terrain.looks import Looks
from ocular_ros.terrain.map import TerrainMap
from ocular_ros.terrain.mount import rotation_matrix
from ocular_ros.terrain.photographs import Album

_NEW_PLACE, _NEW_DIRECTION = 0.25, 0.1
"""Metres and radians of the camera."""
_SHORTEST_WAIT, _LONGEST_WAIT = SECOND * 9 // 100, 2 * SECOND
"""At most about 10 Hz, which bounds the load; and a parked robot still sees the light change."""


class ColourCamera(NamedTuple):
    """A colour camera that is not the depth's."""

    intrinsics: Intrinsics
    from_depth: Floats
    """4 x 4, between their optical frames."""


class _Shot(NamedTuple):
    """An image, and N points of the ground that the depth camera saw then."""

    image: ColourImage
    camera: ColourCamera | None
    sampler: PixelSampler
    samples: Ints
    cells: Ints
    depths: Floats


class ColourMapper:
    """With an `executor` of one thread, no tick waits for an image; else each is mapped at once.

    Without a `backbone` it only checks that the images can be read, and the ground stays unknown.
    """

    def __init__(self, terrain: TerrainMap, faults: Faults) -> None:
        self._terrain, self._faults = terrain, faults
        self.backbone: Backbone | None = None
        self.looks: Looks | None = None
        self.camera: ColourCamera | None = None
        self.executor: Executor | None = None
        self.album: Album | None = None
        self.images = 0
        """How many the backbone has been given."""
        self._job: Future[str | None] | None = None
        self._last: tuple[int, Floats, Floats] | None = None

    def use(self, backbone: Backbone | None, looks: Looks | None) -> None:
        """Take a model's networks, and label the map by them."""
        if looks is not self.looks and (appearance := self._terrain.appearance):
            if self.executor:
                self.executor.submit(appearance.label, looks)
            else:
                appearance.label(looks)
                self._terrain.repaint()
        self.backbone, self.looks = backbone, looks

    def restart(self) -> None:
        """Map the next image, since the map has been cleared."""
        self._last = None

    def add(
        self, image: ColourImage, depths: Floats, sampler: PixelSampler, pose: Odometry
    ) -> None:
        """Map `image` if it is due. The terrain map has just taken its `depths` at that `pose`."""
        self.collect()
        appearance = self._terrain.appearance
        if self._job or not appearance or not self._is_due(sampler, pose):
            return
        samples, cells = self._terrain.ground_in_last_frame()
        shot = _Shot(image, self.camera, sampler, samples, cells >> 1, depths[samples])
        work = partial(self._map, shot, appearance, self.looks)
        self.images += 1
        if self.executor:
            self._job = self.executor.submit(work)
        else:
            self._finish(work())

    def collect(self) -> None:
        """Show in the terrain map what the executor has finished."""
        if (job := self._job) and job.done():
            self._job = None
            self._finish(job.result())

    def _finish(self, problem: str | None) -> None:
        self._faults.report("rgb image", problem and f"rgb: {problem}", certain=True)
        self._terrain.repaint()
        if problem:
            self.restart()

    def _is_due(self, sampler: PixelSampler, pose: Odometry) -> bool:
        rotation = rotation_matrix(pose.orientation)
        place, axis = pose.position + rotation @ sampler.origin, rotation @ sampler.mount[:3, 2]
        if self._last:
            stamp, last_place, last_axis = self._last
            is_new = (
                math.dist(place, last_place) > _NEW_PLACE
                or math.dist(axis, last_axis) > _NEW_DIRECTION
            )
            if abs(pose.stamp - stamp) < (_SHORTEST_WAIT if is_new else _LONGEST_WAIT):
                return False
        self._last = pose.stamp, place, axis
        return True

    def _map(self, shot: _Shot, appearance: AppearanceMap, looks: Looks | None) -> str | None:
        """Returns what is wrong with the image, if anything."""
        try:
            pixels = shot.image.read()
            shares = _shares_of_image(shot, pixels)
        except OcularError as error:
            return str(error)
        if self.backbone:
            features = self.backbone(pixels)
            rows, columns, width = features.shape
            inside = np.all((shares >= 0) & (shares < 1), axis=0)
            column, row = (shares.compress(inside, axis=1) * [[columns], [rows]]).astype(np.int64)
            seen = GroundPoints(
                shot.cells.compress(inside, axis=0), shot.depths[inside], row * columns + column,
                shot.image.stamp / SECOND,
            )  # fmt: skip
            appearance.add(seen, features.reshape(-1, width), looks)
            if self.album:
                self.album.add(pixels, features, seen)
        return None


def _shares_of_image(shot: _Shot, pixels: Array) -> Floats:
    """Where each point is in the image (2 x N), as shares of its width and its height.

    Raises:
        OcularError: The image is not of its camera's shape.
    """
    sampler, camera = shot.sampler, shot.camera
    intrinsics = camera.intrinsics if camera else sampler.intrinsics
    if not is_same_shape(intrinsics, pixels.shape):
        raise OcularError(
            f"the image's width x height is {pixels.shape[1]} x {pixels.shape[0]}, another aspect "
            f"ratio than the {intrinsics.width} x {intrinsics.height} of "
            f"{'its CameraInfo' if camera else 'the depth'}: point topics.rgb_info at its own"
        )
    at: Array = np.array([sampler.columns[shot.samples], sampler.rows[shot.samples]])
    if camera:
        points = (sampler.optical[:, shot.samples] * shot.depths).T.astype(float)
        points = points @ camera.from_depth[:3, :3].T + camera.from_depth[:3, 3]
        at = np.full(at.shape, np.nan)
        ahead = points[:, 2] > 0
        at[:, ahead] = project_points(intrinsics, points[ahead], widest_ray(intrinsics)).T
    return np.asarray((at + 0.5) / [[intrinsics.width], [intrinsics.height]])

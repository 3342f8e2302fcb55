"""Small photographs of the ground, by which a report shows the classes found in colour."""

from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Array, Floats
from ocular_ros.terrain.appearance import GroundPoints

SIDE = 64
"""Pixels."""
_PATCHES, _MOST_KEPT, _FEWEST_POINTS = 6, 96, 50


class Photograph(NamedTuple):
    """A square of ground near the robot."""

    pixels: Array
    """SIDE x SIDE x 3, RGB."""
    sample: Floats
    """Its features and nearness, as the appearance map would hold them."""


class Album:
    """Keeps photographs from evenly spaced images, however many there are."""

    def __init__(self) -> None:
        self.photographs: list[Photograph] = []
        self._images, self._every = 0, 1

    def add(self, image: Array, features: Floats, seen: GroundPoints) -> None:
        """Offer an image, its features (rows x columns x FEATURES) and the ground in it."""
        import cv2

        self._images += 1
        if self._images % self._every or len(seen.depths) < _FEWEST_POINTS:
            return
        near = np.argsort(seen.depths)[: len(seen.depths) // 10]
        grid = np.array(features.shape[:2])
        middle = np.median(np.divmod(seen.patches[near], grid[1]), axis=1).astype(int)
        first = np.maximum(np.minimum(middle - _PATCHES // 2, grid - _PATCHES), 0)
        window = tuple(map(slice, first, first + _PATCHES))
        crop = tuple(map(slice, *(np.array([first, first + _PATCHES]) * image.shape[:2] // grid)))
        if not image[crop].size:
            return
        sample = np.append(features[window].mean(axis=(0, 1)), np.mean(1 / seen.depths[near]))
        pixels = cv2.resize(image[crop], (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        self.photographs.append(Photograph(pixels, sample))
        if len(self.photographs) > _MOST_KEPT:
            self.photographs, self._every = self.photographs[::2], 2 * self._every

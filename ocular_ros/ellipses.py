"""Outlines of regions on the ground, for markers and reports."""

import cmath
from collections.abc import Sequence

import numpy as np

from ocular_ros.arrays import Floats

_CIRCLE = np.exp(2j * np.pi * np.linspace(0, 1, 25))


def ellipse(pose: Sequence[float] | Floats, mean: Floats, spread: Floats) -> Floats:
    """The closed outline (K x 2), in the frame that `pose` is given in, of a body-frame region.

    Only the x, y block of `mean` and of `spread` (radius2 x covariance) is used.
    """
    outline = mean[:2, None] + np.linalg.cholesky(spread[:2, :2]) @ [_CIRCLE.real, _CIRCLE.imag]
    placed = complex(pose[0], pose[1]) + (outline[0] + 1j * outline[1]) * cmath.rect(1, pose[2])
    return np.stack([placed.real, placed.imag], axis=1)

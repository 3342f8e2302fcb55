"""From the appearance of ground to class codes, for `terrain.source: rgb`.

The first class is all ground that looks unlike any that calibration drove on. The others are the
groups that it discovered.
"""

import itertools
from functools import cache

import numpy as np

from ocular_ros.arrays import Bools, ClassCodes, Floats
from ocular_ros.inference import OnnxModel
from ocular_ros.settings import ClassSettings
from ocular_ros.terrain.backbone import FEATURES

UNFAMILIAR, FIRST_GROUP = 1, 2
LATTICE = 5
"""Samples of appearance along a side of the footprint."""
FAR_VIEWS = (1 / 3, 2 / 3)
"""Of `map.range`. The ground under the robot is also kept as it looked from beyond these."""
NEARNESS = FEATURES
"""After the backbone's features: one over the depth (1/m), or 0 for ground not seen."""
APPEARANCE = (LATTICE**2 + len(FAR_VIEWS), FEATURES + 1)
VIEWS = [LATTICE**2 // 2, *range(LATTICE**2, APPEARANCE[0])]
"""The samples that show the ground under the robot, nearest first."""
_MOST_NOVELTY = 2.0
"""Clipped here, the edge of unfamiliar ground lies halfway between two samples."""
_SAMPLES_A_BATCH = 1024


class Looks(OnnxModel):
    """Maps samples (N x FEATURES + 1) to each group's share (N x K) and their novelty (N x 1)."""

    def scores(self, samples: Floats) -> Floats:
        """N x (1 + K): the novelty, above 1 for unfamiliar ground, and then the shares."""
        samples = samples.astype(np.float32, copy=False)
        batches = (
            np.hstack(self.run(["novelty", "shares"], samples=samples[at : at + _SAMPLES_A_BATCH]))
            for at in range(0, len(samples), _SAMPLES_A_BATCH)
        )
        return np.concatenate(list(batches)).clip(max=_MOST_NOVELTY)

    def check(self, classes: int) -> None:
        """Raise a ValueError unless it gives a code for each of so many classes at most."""
        if (count := self.scores(np.ones((1, APPEARANCE[1]))).shape[1]) > classes:
            raise ValueError(f"it tells {count} classes apart, and classes.names has {classes}")


def codes_of(looks: Looks | None, samples: Floats) -> ClassCodes:
    """The class of each of N samples. With no `looks` yet, all that was seen is unfamiliar."""
    seen = samples[:, NEARNESS] > 0
    if not (looks and len(samples)):
        return seen * np.uint8(UNFAMILIAR)
    return np.asarray(seen * _codes(looks.scores(samples)))


def footprints_of(looks: Looks | None, appearance: Floats, cells: int) -> ClassCodes:
    """N x cells x cells class codes, from N x APPEARANCE."""
    lattice, (between, nearest) = appearance[:, : LATTICE**2], _interpolation(cells)
    seen = lattice[:, :, NEARNESS] > 0
    codes = seen[:, nearest] * np.uint8(UNFAMILIAR)
    step = _SAMPLES_A_BATCH // LATTICE**2
    for rows in (slice(at, at + step) for at in range(0, len(codes), step)):
        if looks:
            scores = looks.scores(lattice[rows].reshape(-1, APPEARANCE[1]))
            weights = between * seen[rows, None]
            weights /= weights.sum(axis=2, keepdims=True) + np.float32(1e-9)
            codes[rows] *= _codes(weights @ scores.reshape(len(weights), LATTICE**2, -1))
    return np.ascontiguousarray(codes.reshape(-1, cells, cells))


def has_views(appearance: Floats) -> Bools:
    """For each row (N x APPEARANCE), whether the ground under the robot was seen."""
    return np.asarray(appearance[:, VIEWS[0], NEARNESS] > 0)


def group_names(classes: ClassSettings, count: int) -> tuple[str, ...]:
    """The names that bring these classes to `count`."""
    free = (
        name for number in itertools.count(1) if (name := f"ground_{number}") not in classes.names
    )
    numbered = itertools.islice(free, count - len(classes.names))
    return tuple(numbered)


def _codes(scores: Floats) -> ClassCodes:
    groups = scores[..., 1:].argmax(axis=-1) + FIRST_GROUP
    return np.where(scores[..., 0] <= 1, groups, UNFAMILIAR).astype(np.uint8)


@cache
def _interpolation(cells: int) -> tuple[Floats, np.ndarray]:
    """The bilinear weight of each sample at each cell (cells² x LATTICE²), and the nearest."""
    at = np.clip((np.arange(cells) + 0.5) * LATTICE / cells - 0.5, 0, LATTICE - 1)
    along = np.maximum(1 - np.abs(at[:, None] - np.arange(LATTICE)), 0).astype(np.float32)
    weights = np.kron(along, along)
    return weights, weights.argmax(axis=1)

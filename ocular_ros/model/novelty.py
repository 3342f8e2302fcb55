"""Recognises ground and motion that the calibration says nothing about."""

import warnings
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Bools, ClassCodes, Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.model.grip import ANY_GRIP
from ocular_ros.status import Status
from ocular_ros.terrain.classes import ITSELF, UNKNOWN

_MOST_UNKNOWN = 0.5
_MOST_UNSEEN = 0.1
_MOST_UNDRIVEN = 1 / 3
_PROTOTYPES, _ROWS_A_PROTOTYPE, _MOST_ROWS_CLUSTERED = 64, 20, 10_000
_FAMILIAR_SHARE = 0.997
_RANGE_MARGIN, _SLOPE_MARGIN = 0.1, 0.01
_UNKNOWN_GROUND, _NOVEL_INPUT = int(Status.UNKNOWN_GROUND), int(Status.NOVEL_INPUT)


class KnownGround(NamedTuple):
    """What calibration has met, for each of the 256 class codes."""

    seen: Bools
    """It has been near the robot."""
    driven: Bools
    """It has been under the robot often enough to have a leaf, or to share one."""
    counts_as: ClassCodes = ITSELF
    """The code whose leaves it shares; UNKNOWN if it only ever came in specks."""

    @classmethod
    def anything(cls, classes: int) -> "KnownGround":
        """Accept every listed class."""
        listed = np.arange(256) <= classes
        return cls(listed, listed)

    @classmethod
    def of(
        cls, footprints: ClassCodes, classes: int, driven: set[int], counts_as: ClassCodes
    ) -> "KnownGround":
        """From the partition set's footprints and the codes of the terrains that have leaves."""
        largest = [(footprints == code).mean(axis=(1, 2)).max() for code in range(1, classes + 1)]
        seen = [code for code, share in enumerate(largest, 1) if share > _MOST_UNSEEN / 2]
        is_seen = np.isin(ITSELF, [UNKNOWN, *seen]) | (counts_as != ITSELF)
        return cls(is_seen, np.isin(counts_as, list(driven)) | (ITSELF == UNKNOWN), counts_as)

    def status(self, footprints: ClassCodes) -> Ints:
        """For each footprint: 0, UNKNOWN_GROUND or NOVEL_INPUT."""
        return _status(footprints, self.seen, self.driven)


class KnownMotion(NamedTuple):
    """Where the calibration's inputs lay, all of them jointly. The arrays are float32."""

    bounds: Floats
    """2 x F: the lowest and highest value of each input, with a margin."""
    whitener: Floats
    """F x F, scaled so that a distance of 1 from the nearest prototype is the limit."""
    prototypes: Floats
    """F x P: centres of clusters of the partition set's whitened inputs, taken from mid-range."""
    slope_input: int
    steepest: float
    """The sine of the steepest slope in any direction, with a margin."""
    latent_units: int
    """How many of the inputs, at the end, are the latent's."""
    grip_limits: Floats = ANY_GRIP
    """As `grip_limits` gives them; float64."""
    weakest_braking: float = 0.0
    """As `weakest_braking` gives it."""

    @classmethod
    def of(
        cls, learned: Floats, held_out: Floats, floors: Floats, layout: tuple[int, int], seed: int
    ) -> "KnownMotion":
        """From each set's inputs (N x F). Differences under `floors` (F) are never novel.

        `layout` is the `slope_input` and the `latent_units`.
        """
        slope, units = layout
        every = np.concatenate([learned, held_out])
        margin = _RANGE_MARGIN * np.ptp(every, axis=0) + floors
        bounds = np.array([every.min(axis=0) - margin, every.max(axis=0) + margin], np.float32)
        whitener = np.linalg.inv(np.linalg.cholesky(np.cov(learned.T) + np.diag(floors**2))).T
        rows = learned[:: len(learned) // _MOST_ROWS_CLUSTERED + 1] - bounds.mean(axis=0)
        count = min(max(len(rows) // _ROWS_A_PROTOTYPE, 1), _PROTOTYPES)
        prototypes = cluster(rows @ whitener, count, seed, "points")[0].T
        steepest = np.hypot(*every.T[slope : slope + 2]).max()
        rest = slope, float((1 + _RANGE_MARGIN) * steepest + _SLOPE_MARGIN), units
        unscaled = cls(bounds, _single(whitener), _single(prototypes), *rest)
        limit = max(float(np.quantile(unscaled.novelty(held_out), _FAMILIAR_SHARE)), 1.0) ** 0.5
        return cls(bounds, _single(whitener / limit), _single(prototypes / limit), *rest)

    def novelty(self, inputs: Floats) -> Floats:
        """For each row (N x F), its squared distance over the limit; above 1 is novel."""
        return novelty_of(self, np.ascontiguousarray(inputs.T))


ANY_MOTION = KnownMotion(*(np.zeros((0, 0), np.float32),) * 3, 0, 1.0, 0)
"""Stands for a model that reads no history."""


def _single(values: Floats) -> Floats:
    return np.ascontiguousarray(values, dtype=np.float32)


def cluster(rows: Floats, count: int, seed: int, start: str = "++") -> tuple[Floats, Ints]:
    """The centres of k-means, and the one that each row belongs to."""
    from scipy.cluster.vq import kmeans2

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Rows that repeat leave clusters empty, which is harmless.
        centres, member = kmeans2(rows, count, minit=start, seed=seed)
    return centres, member.astype(np.int64)


@compiled
def novelty_of(known: KnownMotion, inputs: Floats) -> Floats:
    """`KnownMotion.novelty` of the columns of `inputs` (F x N)."""
    bounds, whitener, prototypes, slope, steepest = known[:5]
    width, count = inputs.shape
    if not (len(bounds) and count):
        return np.zeros(count, np.float32)
    middle, half = (bounds[0] + bounds[1]) * np.float32(0.5), (bounds[1] - bounds[0]) / 2
    centred, novelty = np.empty((width, count), np.float32), np.empty(count, np.float32)
    for n in range(count):
        novelty[n] = (inputs[slope, n] ** 2 + inputs[slope + 1, n] ** 2) / steepest**2
    for i in range(width):
        centre, per_half = middle[i], np.float32(1 / half[i])
        for n in range(count):
            centred[i, n] = inputs[i, n] - centre
            novelty[n] = max(novelty[n], (centred[i, n] * per_half) ** 2)
    white = whitener.T @ centred
    products = prototypes.T @ white
    nearest, length2 = np.full(count, np.inf, np.float32), np.zeros(len(products), np.float32)
    for i in range(width):
        for prototype in range(len(products)):
            length2[prototype] += prototypes[i, prototype] * prototypes[i, prototype]
    for prototype in range(len(products)):
        own = length2[prototype]
        for n in range(count):
            nearest[n] = min(nearest[n], own - np.float32(2) * products[prototype, n])
    for i in range(width):
        for n in range(count):
            nearest[n] += white[i, n] * white[i, n]
    return np.maximum(novelty, nearest)


@compiled
def _status(footprints: ClassCodes, seen: Bools, driven: Bools) -> Ints:
    """Unseen classes count anywhere; undriven ones in the middle third, under the robot."""
    count, size, _ = footprints.shape
    margin = size // 3
    core = (size - 2 * margin) ** 2
    status = np.zeros(count, dtype=np.int64)
    for n in range(count):
        unknown = unseen = core_unknown = core_undriven = 0
        for code in footprints[n].ravel():
            unknown += int(code == UNKNOWN)
            unseen += int(not seen[code])
        for row in range(margin, size - margin):
            for code in footprints[n, row, margin : size - margin]:
                core_unknown += int(code == UNKNOWN)
                core_undriven += int(not driven[code])
        if unseen > _MOST_UNSEEN * size * size or core_undriven > _MOST_UNDRIVEN * core:
            status[n] = _NOVEL_INPUT
        elif unknown > _MOST_UNKNOWN * size * size or core_unknown > _MOST_UNKNOWN * core:
            status[n] = _UNKNOWN_GROUND
    return status

"""Recognises motion that the calibration says nothing about."""

import warnings
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.compiled import compiled
from ocular_ros.conformal.ranks import whitener_of
from ocular_ros.model.grip import ANY_GRIP

RANGE_MARGIN = 0.1
"""Share of an input's range that is answered for beyond its ends. With none, a robot behind a guard
could never learn a higher speed; with more, a model extrapolates farther under status 0."""
_SLOPE_MARGIN = 0.01
"""0.6 degrees, so that the tilt of braking on level ground is no new slope."""
_PROTOTYPES, _ROWS_A_PROTOTYPE, _MOST_ROWS_CLUSTERED = 64, 20, 10_000
"""Each step is compared with every prototype, so their number is bounded by time. Fewer would leave
the gaps between the manoeuvres of a calibration looking familiar."""
_FAMILIAR_SHARE = 0.997
"""Of held-out rows. A stop has up to dozens of steps, and one fallback among them refuses it: 30
independent steps would all pass 91% of the time, against 55% at a share of 0.98."""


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
        margin = RANGE_MARGIN * np.ptp(every, axis=0) + floors
        bounds = np.array([every.min(axis=0) - margin, every.max(axis=0) + margin], np.float32)
        whitener = whitener_of(np.cov(learned.T) + np.diag(floors**2))
        rows = learned[:: len(learned) // _MOST_ROWS_CLUSTERED + 1] - bounds.mean(axis=0)
        count = min(max(len(rows) // _ROWS_A_PROTOTYPE, 1), _PROTOTYPES)
        prototypes = cluster(rows @ whitener, count, seed, "points")[0].T
        steepest = np.hypot(*every.T[slope : slope + 2]).max()
        rest = slope, float((1 + RANGE_MARGIN) * steepest + _SLOPE_MARGIN), units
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

"""Thresholds that follow every outcome, with a bound on the miss rate that needs no assumption.

Each threshold has a level. A miss raises it by at least rate x (1 - target), and a hit lowers it
by at most rate x target. Summing over T outcomes, whatever they are,

    misses / T <= target + (level at T - level at 0) / (rate x T).

The squared threshold is multiplied by exp(level) while that is above 1. No outcome is missed once
that factor exceeds the largest score, so the level is bounded wherever the scores are. This is
quantile tracking (Angelopoulos, Candès and Tibshirani, 2023) on the logarithm of the score.
"""

import math

import numpy as np

from ocular_ros.arrays import Floats

RATE = 0.3
"""A miss widens radii by 15%. It is near the 0.25 found by trial on a simulated skid-steer whose
driver changed. Lower is slower to cover a change; higher costs area when nothing has changed."""
TARGET_SHARE = 0.9
"""Of alpha: aiming a little under it pays, in time, for the misses that raise a threshold."""
_LOWEST_LEVEL = -1.0
"""Credit for earlier hits, worth a few misses, so that one bump widens nothing."""
_HIGHEST_LEVEL = math.log(1e12)
_EXCESS_SHARE, _LARGEST_EXCESS = 0.25, 3.0
"""A wide miss counts for more, by this share of its log ratio, to meet a large change soon."""


class ThresholdTracker:
    """An array of independent thresholds."""

    def __init__(self, shape: tuple[int, ...], alpha: float) -> None:
        self.alpha = alpha
        self._levels = np.full(shape, _LOWEST_LEVEL)
        self.widening: Floats = np.ones(shape)
        """The factor on each squared threshold; never below 1. It changes in place."""

    def observe(self, index: int | tuple[int, ...], ratio2: float, weight: float = 1.0) -> None:
        """Take in one outcome.

        Args:
            index: Its threshold.
            ratio2: Its squared score over the squared threshold as published; above 1 is a miss.
            weight: Scales the rate; the same for every outcome of one threshold.
        """
        change = -RATE * TARGET_SHARE * self.alpha
        if not ratio2 <= 1:
            change += RATE + _EXCESS_SHARE * min(_LARGEST_EXCESS, math.log(ratio2))
        level = min(max(self._levels[index] + weight * change, _LOWEST_LEVEL), _HIGHEST_LEVEL)
        self._levels[index], self.widening[index] = level, math.exp(max(level, 0))

    def widen_to(self, widening: Floats) -> None:
        """Raise each factor to at least `widening`, which is nowhere below 1."""
        raised = widening > self.widening
        self._levels[raised], self.widening[raised] = np.log(widening[raised]), widening[raised]

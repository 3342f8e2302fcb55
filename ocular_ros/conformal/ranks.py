"""Conformal arithmetic: which held-out score is the threshold."""

import math
from fractions import Fraction

import numpy as np
from scipy.special import bdtr, chdtri

from ocular_ros.arrays import Bools, Floats, Ints

_PRIOR_BLOCKS = 10
"""A parent leaf's design effect counts as so many blocks, whose variance is good to about half."""


def conformal_rank(
    count: int, alpha: float, confidence: float = 0.0, design_effect: float = 1.0
) -> int | None:
    """The rank (from 1) of the threshold among `count` scores, or None if they are too few.

    Args:
        count: Held-out scores in the leaf.
        alpha: Share of outcomes allowed outside, read as the decimal it prints as.
        confidence: Required chance, over the draw of the scores, that coverage is at least
            1 - alpha. With 0 the rank is the usual ceil((count + 1)(1 - alpha)).
        design_effect: How many of these correlated scores are worth one independent score.
    """
    covered = 1 - Fraction(str(float(alpha)))
    independent = int(count / design_effect)
    rank = math.ceil((independent + 1) * covered)
    # The k-th of n scores covers a Beta(k, n + 1 - k) share, which is at least p with the chance
    # that a Binomial(n, p) is below k.
    while rank <= independent and bdtr(rank - 1, independent, float(covered)) < confidence:
        rank += 1
    if rank > independent:
        return None
    return min(math.ceil(Fraction(rank * (count + 1), independent + 1)), count)


def conformal_threshold(
    sorted_scores: Floats, alpha: float, confidence: float = 0.0, design_effect: float = 1.0
) -> float:
    """The score of `conformal_rank`: infinite, never the largest, if there are too few."""
    rank = conformal_rank(len(sorted_scores), alpha, confidence, design_effect)
    return math.inf if rank is None else float(sorted_scores[rank - 1])


def scores_needed(alpha: float, confidence: float = 0.0, design_effect: float = 1.0) -> int:
    """The fewest held-out scores that give a finite threshold."""
    on_average = math.ceil(1 / Fraction(str(float(alpha))) - 1)
    with_confidence = math.ceil(math.log1p(-confidence) / math.log1p(-alpha))
    return math.ceil(max(on_average, with_confidence) * design_effect)


def smallest_alpha(count: int, confidence: float = 0.0, design_effect: float = 1.0) -> float:
    """The inverse of `scores_needed`: the alpha whose threshold is the largest of the scores."""
    independent = max(int(count / design_effect), 1)
    return max(1 / (independent + 1), -math.expm1(math.log1p(-confidence) / independent))


def design_effect(missed: Bools, block: Ints, prior: float | None = None) -> float:
    """How much clustering in time inflates the variance of the share of `missed` rows.

    It is the variance seen between blocks over the variance that independent rows would have,
    and at least 1. With few blocks that is noisy, so it is shrunk towards `prior`.
    """
    rate = missed.mean() if len(missed) else 0.0
    sizes = np.bincount(block)
    blocks = np.count_nonzero(sizes)
    if blocks < 2 or not 0 < rate < 1:
        return prior or 1.0
    excess = np.bincount(block, missed - rate)
    effect = excess @ excess / (len(missed) * rate * (1 - rate)) * blocks / (blocks - 1)
    if prior is not None:
        effect = (blocks * effect + _PRIOR_BLOCKS * prior) / (blocks + _PRIOR_BLOCKS)
    return max(float(effect), 1.0)


def cautious_effect(effect: float, blocks: int, confidence: float) -> float:
    """An upper bound, at `confidence`, on a design effect that was seen in only `blocks` blocks.

    Misses often come in rare bursts, of which a few blocks may hold none.
    """
    freedom = max(blocks - 1, 1)
    return 1 + (effect - 1) * max(freedom / float(chdtri(freedom, confidence)), 1.0)


def region_radius2(dimensions: int, alpha: float) -> float:
    """The squared Mahalanobis radius that holds 1 - alpha of a Gaussian: chi-square's quantile."""
    return float(chdtri(dimensions, alpha))


def whitener_of(covariance: Floats) -> Floats:
    """W (d x d) such that rows of that covariance, times W, have the identity for theirs."""
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def whitened(rows: Floats, covariance: Floats) -> Floats:
    """`rows` (N x d) in axes where `covariance` is the identity."""
    return np.asarray(rows @ whitener_of(covariance))


def mahalanobis2(residual: Floats, covariance: Floats) -> Floats:
    """Squared Mahalanobis lengths (N) of residuals (N x d) under one or N covariances."""
    if covariance.ndim == 2:
        white = whitened(residual, covariance)
        return np.asarray(np.einsum("ni,ni->n", white, white))
    solved = np.linalg.solve(covariance, residual[:, :, None])[:, :, 0]
    return np.asarray(np.einsum("ni,ni->n", residual, solved))

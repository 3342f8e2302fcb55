"""The Gaussian of one leaf, fitted to its partition rows."""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.conformal.ranks import mahalanobis2

# These affect how tight a region is, but not its coverage, which the held-out scores set.
_UNCAPPED_SHARE = 0.99
_RIDGE_ROWS, _DIAGONAL_ROWS = 0.1, 2.0
"""How many rows the priors on the correction and on the shape are worth. They are weak, so that
they only settle what a leaf's rows leave open."""
_FLOOR = 1e-6
"""Of each variance: a thousandth of a standard deviation."""


class LeafGaussian(NamedTuple):
    """Residuals are about `correction` @ regressors, and scatter around that by `covariance`."""

    correction: Floats
    """d x k."""
    covariance: Floats

    def scores2(self, regressors: Floats, residual: Floats) -> Floats:
        """Squared Mahalanobis distances (N) of residuals."""
        return mahalanobis2(residual - regressors @ self.correction.T, self.covariance)

    def log_volumes(self, regressors: Floats, residual: Floats) -> Floats:
        """The log volume of the smallest region that holds each residual, less a constant."""
        log_radii2 = np.log(self.scores2(regressors, residual) + 1e-12)
        return np.asarray(
            (np.linalg.slogdet(self.covariance)[1] + residual.shape[1] * log_radii2) / 2
        )


class LeafFitter:
    """Fits leaves. Without `corrects` only the size of the model's own Gaussian is fitted."""

    def __init__(
        self, regressors: Floats, residual: Floats, nominal: Floats, corrects: bool
    ) -> None:
        self.corrects = corrects
        self._nominal = nominal
        spread = regressors.var(axis=0)
        # A regressor that never varies gets no weight; the last one is the constant.
        self._ridge = np.diag(
            np.append(np.where(spread > 1e-12, _RIDGE_ROWS * spread, 1e6)[:-1], 0)
        )
        # No direction collapses, even where a residual repeats itself exactly.
        self._floor = np.diag(_FLOOR * (residual.var(axis=0) + _FLOOR * np.diag(nominal)))
        self._prior: Floats = np.zeros((residual.shape[1], regressors.shape[1]))
        self.overall = self.fit(regressors, residual)
        self._prior = self.overall.correction

    def fit(self, regressors: Floats, residual: Floats) -> LeafGaussian:
        """Least squares, twice: the second time the worst 1% of rows count no more than the next.

        Stronger down-weighting fits the bulk but collapses the axes along which the misses lie.
        """
        first = self._weighted_fit(regressors, residual, np.ones(len(residual)))
        scores2 = first.scores2(regressors, residual) + 1e-12
        weights = np.minimum(np.quantile(scores2, _UNCAPPED_SHARE) / scores2, 1)
        return self._weighted_fit(regressors, residual, weights)

    def _weighted_fit(self, regressors: Floats, residual: Floats, weights: Floats) -> LeafGaussian:
        count, states = residual.shape
        if not self.corrects:
            size = weights @ mahalanobis2(residual, self._nominal) / (states * count)
            return LeafGaussian(self._prior, max(size, _FLOOR**2) * self._nominal)
        # The correction is shrunk towards the fit to all rows, and the shape towards its diagonal.
        weighted = regressors.T * weights
        correction = np.linalg.solve(
            weighted @ regressors + self._ridge, weighted @ residual + self._ridge @ self._prior.T
        ).T
        error = residual - regressors @ correction.T
        scatter = (error.T * weights) @ error / count
        kept = count / (count + _DIAGONAL_ROWS)
        covariance = kept * scatter + (1 - kept) * np.diag(np.diag(scatter)) + self._floor
        return LeafGaussian(correction, covariance)


def with_determinant_of(reference: Floats, covariance: Floats) -> Floats:
    """`covariance`, symmetrised and scaled to the volume of `reference`."""
    excess = np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(reference)[1]
    return np.asarray((covariance + covariance.T) / 2 * math.exp(-excess / len(reference)))

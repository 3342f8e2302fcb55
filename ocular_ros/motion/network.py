"""The learned correction of the nominal model's mean and covariance.

It runs in Numba, inside the predictor's step: a stop is dozens of small steps in a row, and a call
into another runtime would cost more than each of them.
"""

from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.compiled import compiled

UNPUBLISHED = 6
LOG_SCALE_RANGE = 5.0
"""Each spread stays within 150 times that of the linear fit's errors, either way."""


class Correction(NamedTuple):
    """What the network says about N steps, in float32."""

    mean: Floats
    """d x N, to add to the nominal mean."""
    unpublished: Floats
    """6 x N: the change of vx, vy and wz over the step, and over its last fifth."""
    root: Floats
    """d x d x N, lower triangular: R, such that the covariance is RR'."""


class MotionNetwork(NamedTuple):
    """Reads twist, action, history and the latent's contact units.

    The arrays are float32, and the last column of each layer is its bias.
    """

    centre: Floats
    """F, taken from the inputs."""
    first: Floats
    """H x (F + 1)."""
    hidden: Floats
    """Layers x H x (H + 1)."""
    last: Floats
    """Rows x (H + 1): the mean, the unpublished, then a lower triangular whitener row by row,
    whose diagonal is given by its logarithm."""
    linear: Floats
    """(d + 6) x (F + 1): added to the first rows of `last`."""
    root: Floats
    """d x d, lower triangular: the root of the covariance that the whitener is relative to."""

    def fits(self, inputs: int, states: int) -> bool:
        """Whether the arrays are sound, for F `inputs` and d `states`."""
        width, targets = len(self.first), states + UNPUBLISHED
        return [each.shape for each in self] == [
            (inputs,),
            (width, inputs + 1),
            (len(self.hidden), width, width + 1),
            (targets + states * (states + 1) // 2, width + 1),
            (targets, inputs + 1),
            (states, states),
        ] and all(each.dtype == np.float32 and np.isfinite(each).all() for each in self)

    def whitened(self, inputs: Floats, residual: Floats) -> Floats:
        """The errors (N x d) in its own standard deviations, given `inputs` (N x F, float32)."""
        mean, _, root = correct(self, np.ascontiguousarray(inputs.T))
        error = (residual - mean.T)[..., None]
        return np.asarray(np.linalg.solve(root.transpose(2, 0, 1), error)[..., 0])


NO_NETWORK = MotionNetwork(*(np.zeros((0,) * rank, np.float32) for rank in (1, 2, 3, 2, 2, 2)))


@compiled
def correct(network: MotionNetwork, inputs: Floats) -> Correction:
    """The correction for `inputs` (F x N, float32). `NO_NETWORK` gives one with no rows."""
    count, states = inputs.shape[1], len(network.root)
    root = np.zeros((states, states, count), dtype=np.float32)
    if not (states and count):
        empty = np.zeros((0, count), dtype=np.float32)
        return Correction(empty, empty, root)
    centred = np.ones((len(inputs) + 1, count), dtype=np.float32)
    for row in range(len(inputs)):
        centre = network.centre[row]
        for n in range(count):
            centred[row, n] = inputs[row, n] - centre
    active = np.ones((len(network.first) + 1, count), dtype=np.float32)
    summed = network.first @ centred
    for layer in range(len(network.hidden)):
        _silu(summed.ravel(), active.ravel())
        np.dot(network.hidden[layer], active, summed)
    _silu(summed.ravel(), active.ravel())
    output, means = network.last @ active, network.linear @ centred
    for row in range(len(means)):
        for n in range(count):
            means[row, n] += output[row, n]
    _solve_root(output[len(means) :], network.root, root)
    return Correction(means[:states], means[states:], root)


@compiled
def _solve_root(whitener: Floats, relative_to: Floats, root: Floats) -> None:
    """Fill in `root`, so that times the `whitener` it is `relative_to`."""
    states, _, count = root.shape
    limit = np.float32(LOG_SCALE_RANGE)
    for j in range(states - 1, -1, -1):
        spread = whitener[j * (j + 3) // 2]
        for n in range(count):
            spread[n] = _exp(-min(max(spread[n], -limit), limit))
        for i in range(j, states):
            entry, target = root[i, j], relative_to[i, j]
            for k in range(j + 1, i + 1):
                known, weight = root[i, k], whitener[k * (k + 1) // 2 + j]
                for n in range(count):
                    entry[n] -= known[n] * weight[n]
            for n in range(count):
                entry[n] = (entry[n] + target) * spread[n]


@compiled
def _silu(values: Floats, results: Floats) -> None:
    limit = np.float32(16)
    for i in range(len(values)):
        results[i] = values[i] / (np.float32(1) + _exp(-min(max(values[i], -limit), limit)))


@compiled
def _exp(value: np.float32) -> np.float32:
    """To five digits within ±5, in arithmetic that compiles to vector code as `math.exp` won't."""
    small, one = value * np.float32(1 / 32), np.float32(1)
    tail = np.float32(1 / 6) + small * (np.float32(1 / 24) + small * np.float32(1 / 120))
    power = one + small * (one + small * (np.float32(1 / 2) + small * tail))
    for _ in range(5):
        power *= power
    return power

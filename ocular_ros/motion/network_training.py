"""Trains the motion network in PyTorch: a linear fit, and three small layers for what it leaves.

Minutes of driving are few for a network, so each transition is also shown in a mirror. An input
says which is which, so that a robot that pulls to one side is still learned as it is.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.motion.network import LOG_SCALE_RANGE, UNPUBLISHED, MotionNetwork
from ocular_ros.training import minimise, reproducibly

FOLDS = 3
"""Each adds a network to train. With three, each has seen two thirds of the rows."""
_HIDDEN = (40, 40, 40)
"""The three layers are over half the arithmetic of a rollout, which grows with the square of
this."""
_BATCH = 192
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 70, 300, 3500
"""The most is reached at about a quarter of an hour of driving; more data then takes no longer."""
_WEIGHT_DECAY, _RISING_SHARE, _LONGEST_GRADIENT = 0.1, 0.15, 1.0
_SCARCE_EPOCHS, _SCARCE_INPUT_SIZE = 100, 4.0
"""Larger inputs let small weights tell a steady robot from one that has just been commanded."""
_SCARCE_DECAY_ROWS, _SCARCE_SPARSITY_ROWS = 800, 100
"""Priors for small weights, and for few inputs (a group lasso). A prior counts for as much however
few the rows, so each is divided by their number. On the skid-steer's and the car's first minutes
these four save 10 to 25% of the area; on a quarter of an hour, nothing."""
_TAIL_DEGREES = 8.0
"""Of the Student's t likelihood, so that a bump or a collision does not bend the fit."""
_RIDGE_ROWS = 0.1
"""A tenth of a row: it only keeps the linear fit solvable where an input never varies."""
_SMALLEST_SHARE = 1e-6
"""Of the nominal variance: no direction collapses, even where odometry repeats itself exactly."""


class Examples(NamedTuple):
    """N transitions."""

    inputs: Floats
    """N x F."""
    residual: Floats
    """N x d: the outcome less the nominal mean."""
    unpublished: Floats
    """N x 6, as in `Correction`; NaN where it is not known or not needed."""


class Trained(NamedTuple):
    """The network, and how networks that had not seen each row fared on it."""

    network: MotionNetwork
    whitened_error: Floats
    """N x d."""
    log_volume: Floats
    """N: half the log determinant of the covariance that it was whitened by."""


def train_network(
    examples: Examples,
    mirrored: Examples,
    basis: Floats,
    covariance: Floats,
    fold: Ints,
    seed: int,
    outdated: Bools,
    scarce: bool,
) -> Trained:
    """Train one network on all rows, and beside it one for each fold, on the other folds.

    Args:
        examples: The partition set.
        mirrored: The same rows, with left and right exchanged.
        basis: F x F: turns centred inputs into ones of about unit size.
        covariance: d x d, the nominal model's.
        fold: N, from 0 to FOLDS - 1.
        seed: Seeds the weights and the batches.
        outdated: N. An input sets these rows apart, and the network answers as for the others.
        scarce: Whether the rows may be few, as those of a robot that is learning are.
    """
    count, states = examples.residual.shape
    inputs, residual, unpublished = map(np.concatenate, zip(examples, mirrored, strict=True))
    centre = inputs.mean(axis=0)
    basis = basis * (_SCARCE_INPUT_SIZE if scarce else 1)
    flags = [np.arange(2 * count) >= count, *[np.tile(outdated, 2)] * bool(outdated.any())]
    rows = np.column_stack([(inputs - centre) @ basis, *flags, np.ones(2 * count)])
    targets = np.c_[residual, unpublished]
    known = np.isfinite(targets)
    ridge = _RIDGE_ROWS * np.eye(rows.shape[1])
    linear = np.array(
        [
            np.linalg.solve(rows[used].T @ rows[used] + ridge, rows[used].T @ column[used])
            for column, used in zip(targets.T, known.T, strict=True)
        ]
    ).T
    error = np.where(known, targets - rows @ linear, 0)
    root = np.diag(error.std(axis=0) + 1e-9)
    scatter = error[:, :states].T @ error[:, :states] / len(error)
    root[:states, :states] = np.linalg.cholesky(
        scatter + _SMALLEST_SHARE * np.diag(np.diag(covariance + scatter))
    )
    x, y = _tensor(rows[:, :-1]), _tensor(np.linalg.solve(root, error.T).T)
    with reproducibly(seed):
        networks = _Networks(x.shape[1], states, 1 + FOLDS)
        allowed = [np.flatnonzero(np.tile(fold, 2) != each) for each in range(-1, FOLDS)]
        _train(networks, x, y, _tensor(known), allowed, scarce)
        with torch.no_grad():
            white, log_precision = networks.whiten(x[None, :count], y[None, :count])
    own = (fold + 1, np.arange(count))
    log_root = np.log(np.diag(root)[:states]).sum()
    return Trained(
        _exported(networks, centre, basis, linear, root),
        white.double().numpy()[own][:, :states],
        log_root - log_precision.double().numpy()[own][:, :states].sum(axis=1),
    )


class _Networks(nn.Module):
    """Several networks in one set of batched products, which cost little more than one."""

    def __init__(self, inputs: int, states: int, count: int) -> None:
        super().__init__()
        self.states, self.targets = states, states + UNPUBLISHED
        self.row, self.column = torch.tril_indices(states, states, -1)
        # Multiplying by these picks columns, and adds into columns, faster than indexing does.
        self.columns = torch.eye(self.targets)[:, self.column]
        self.rows = torch.eye(self.targets)[self.row]
        sizes = (inputs, *_HIDDEN, 2 * self.targets + len(self.row))
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for before, after in pairwise(sizes):
            self.weights.append((2 * torch.rand(count, before, after) - 1) / before**0.5)
            self.biases.append(torch.zeros(count, 1, after))
        self.layers = list(zip(self.weights, self.biases, strict=True))

    def heads(self, output: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean, the log of the whitener's diagonal, and the entries below it."""
        mean, log_diagonal, below = output.tensor_split([self.targets, 2 * self.targets], dim=-1)
        return mean, log_diagonal.clamp(-LOG_SCALE_RANGE, LOG_SCALE_RANGE), below

    def whiten(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Each network's whitened errors on its own batch, and their log precisions."""
        inputs = inputs.expand(len(self.biases[0]), -1, -1)
        for depth, (weight, bias) in enumerate(self.layers):
            inputs = torch.baddbmm(bias, functional.silu(inputs) if depth else inputs, weight)
        mean, log_diagonal, below = self.heads(inputs)
        error = targets - mean
        white = log_diagonal.exp() * error + (below * (error @ self.columns)) @ self.rows
        return white, log_diagonal


def _train(
    networks: _Networks,
    inputs: Tensor,
    targets: Tensor,
    known: Tensor,
    allowed: Sequence[Ints],
    scarce: bool,
) -> None:
    epochs, decay = _EPOCHS, _WEIGHT_DECAY
    if scarce:
        epochs, decay = _SCARCE_EPOCHS, max(decay, _SCARCE_DECAY_ROWS / len(inputs))
    steps = min(max(epochs * len(inputs) // _BATCH, _FEWEST_STEPS), _MOST_STEPS)
    batches = [torch.tensor(rows)[torch.randint(len(rows), (steps, _BATCH))] for rows in allowed]
    # What is only carried along in rollouts must not crowd out what is published.
    groups = _tensor(np.repeat(np.eye(2), (networks.states, UNPUBLISHED), axis=0))
    weights = torch.tensor([1.0, 0.5])

    def loss(rows: Tensor) -> Tensor:
        x, y, used = (
            each.index_select(0, rows.flatten()).view(*rows.shape, -1)
            for each in (inputs, targets, known)
        )
        white, log_precision = networks.whiten(x, y)
        distance2 = (white * white * used) @ groups
        surprise = (_TAIL_DEGREES + used @ groups) / 2 * (distance2 / _TAIL_DEGREES).log1p()
        total: Tensor = ((surprise - (log_precision * used) @ groups) @ weights).mean()
        if scarce:
            sizes = networks.weights[0].norm(dim=2).sum(dim=1)
            total = total + _SCARCE_SPARSITY_ROWS / len(inputs) * sizes.mean()
        return total

    parameters = list(networks.parameters())
    minimise(loss, parameters, torch.stack(batches, dim=1), decay, _RISING_SHARE, _LONGEST_GRADIENT)


def _exported(
    networks: _Networks, centre: Floats, basis: Floats, linear: Floats, root: Floats
) -> MotionNetwork:
    """The first network, unmirrored, with the scaling of its inputs and outputs folded in."""
    states, targets = networks.states, networks.targets
    first, *hidden, last = (
        torch.cat([weight[0], bias[0]]).detach().double().numpy().T
        for weight, bias in networks.layers
    )
    whitener = np.diag(targets + np.arange(states))
    whitener[np.tril_indices(states, -1)] = np.arange(2 * targets, len(last))
    arrays = (
        centre,
        np.c_[first[:, : len(basis)] @ basis.T, first[:, -1]],
        hidden,
        np.vstack([root @ last[:targets], last[whitener[np.tril_indices(states)]]]),
        np.c_[(basis @ linear[: len(basis)]).T, linear[-1]],
        root[:states, :states],
    )
    return MotionNetwork(*(np.ascontiguousarray(each, dtype=np.float32) for each in arrays))


def _tensor(values: Floats) -> Tensor:
    return torch.tensor(np.ascontiguousarray(values), dtype=torch.float32)

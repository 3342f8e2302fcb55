"""Finds which kinds of ground drive alike. Importing it needs PyTorch.

A kind is a mask's class or a cluster of appearance. A small network learns how the robot moves on
each, and then scores the rows that it has not seen as if they had been on every kind in turn.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ocular_ros.arrays import Array, Bools, Floats, Ints
from ocular_ros.training import ResidualHead, minimise, reproducibly, standardised

# These are judgements, made on simulated robots. Parting what drives alike costs only data, while
# joining what does not costs coverage: see also `fit_terrains.covering`.
FEWEST_ROWS = 25
"""Fewer say too little of how a kind drives."""
_HARD_ROWS, _SHARE_OF_THE_EFFORT = 5, 0.5
"""A kind was driven on hard if so many of its rows reach this share of its group's hardest."""
_TRAITS = 3
"""Numbers that tell one kind of ground from another, as grip, drag and roughness would."""
_STEPS, _BATCH = (150, 500), 256
"""The fewest and the most steps; between them, one for every three rows."""
_PRIOR = 15.0
"""Half the precision of each weight. A network that learns its rows by heart scores others at
random."""
_MOST_EVIDENCE = 4.0
"""Nats of one row. A collision says nothing of the ground."""
_GAIN_OF_A_GROUP, _GAIN_OF_A_ROW = 25.0, 0.15
"""Nats by which a group of its own must explain its rows better: in all, and for each of them."""
_MOST_SURPRISE = 1.0
"""Nats by which a kind's usual row may be explained worse than its group's."""


class Driving(NamedTuple):
    """N rows of the partition set."""

    inputs: Floats
    """N x F: the twist, the action and the history, scaled."""
    residual: Floats
    effort: Floats
    """N x k: the size of the forward speed, and of each action."""
    block: Ints


class Evidence:
    """How well each of K kinds explains the motion in each of N rows."""

    def __init__(self, driving: Driving, kind: Ints, seed: int) -> None:
        """`kind` (N) is each row's own, from 0."""
        self._kind, self._effort, self._sizes = kind, driving.effort, np.bincount(kind)
        self._likelihoods = found = _log_likelihoods(driving, kind, seed)
        self.scores = np.maximum(found - found.max(axis=1, keepdims=True), -_MOST_EVIDENCE)
        """N x K: the log likelihood, less the row's best."""
        self.explained = (kind[:, None] == np.arange(len(self._sizes))).T @ self.scores
        """K x K: the sum of those over the rows of each kind."""

    def leaders(self, most: int, fixed: Bools | None = None) -> Ints:
        """For each kind, the kind that stands for its group.

        Every kind starts as a group. The one that is least missed is given up, and its members join
        whichever explains them best, until each of at `most` groups earns its place or is `fixed`.
        """
        explained, kept = self.explained, np.flatnonzero(self._sizes)
        while len(kept) > 1:
            ranked, group = np.sort(explained[:, kept], axis=1), explained[:, kept].argmax(axis=1)
            missed = np.bincount(group, ranked[:, -1] - ranked[:, -2], len(kept))
            worth = missed / _gain_needed(np.bincount(group, self._sizes, len(kept)))
            if fixed is not None:
                worth[fixed[kept]] = np.inf
            if len(kept) <= most and worth.min() > 1:
                break
            kept = np.delete(kept, worth.argmin())
        leader = kept[explained[:, kept].argmax(axis=1)]
        leader[kept] = kept
        return np.asarray(leader)

    def tested(self, leader: Ints) -> Bools:
        """For each kind, whether it has shown that it drives as the rest of its group does.

        It must have been driven on nearly as hard: at a creep, ice drives as asphalt does.
        """
        kind, found = self._kind, np.zeros(len(leader), dtype=bool)
        hard = np.zeros((len(leader), self._effort.shape[1]))
        explained = self._likelihoods[np.arange(len(kind)), leader[kind]]
        for each in (enough := np.flatnonzero(self._sizes >= FEWEST_ROWS)):
            hard[each] = np.sort(self._effort[kind == each], axis=0)[-_HARD_ROWS]
        for each in enough:
            alike = leader == leader[each]
            surprise = np.median(explained[alike[kind]]) - np.median(explained[kind == each])
            is_hard = np.all(hard[each] >= _SHARE_OF_THE_EFFORT * hard[alike].max(axis=0))
            found[each] = is_hard and surprise < _MOST_SURPRISE
        return found


def is_worth_a_group(gain: Array, rows: Array) -> Bools:
    """Whether so many rows, explained better by `gain` nats, are another terrain."""
    return gain > _gain_needed(rows)


def _gain_needed(rows: Array) -> Floats:
    return _GAIN_OF_A_GROUP + _GAIN_OF_A_ROW * rows


def _log_likelihoods(driving: Driving, kind: Ints, seed: int) -> Floats:
    inputs = torch.tensor(driving.inputs, dtype=torch.float32)
    residual, kinds = standardised(driving.residual), torch.tensor(kind)
    fold = torch.tensor(_folds(kind, driving.block))
    found = torch.zeros((len(kind), int(kind.max()) + 1))
    with reproducibly(seed):
        for scored in (fold, ~fold):
            head = ResidualHead(_TRAITS + inputs.shape[1], residual.shape[1])
            taught = inputs[~scored], residual[~scored], kinds[~scored]
            for number, trait in enumerate(_train(head, found.shape[1], *taught)):
                given = torch.cat([trait.expand(int(scored.sum()), -1), inputs[scored]], dim=1)
                found[scored, number] = -head(given, residual[scored]).detach()
    return found.double().numpy()


def _folds(kind: Ints, block: Ints) -> Bools:
    """Every other quarter of each kind's rows, taken in order of their blocks."""
    fold, order = np.zeros(len(kind), dtype=bool), np.argsort(block, kind="stable")
    for each in np.unique(kind):
        rows = order[kind[order] == each]
        fold[rows] = np.arange(len(rows)) * 4 // len(rows) % 2
    return fold


def _train(
    head: ResidualHead, count: int, inputs: Tensor, residual: Tensor, kind: Tensor
) -> Tensor:
    """Fit `head`, and return the traits of each of `count` kinds."""
    traits = nn.Parameter(torch.zeros(count, _TRAITS))
    weights = [each for each in head.parameters() if each.ndim == 2]

    def loss(rows: Tensor) -> Tensor:
        given = torch.cat([traits[kind[rows]], inputs[rows]], dim=1)
        surprise: Tensor = head(given, residual[rows])
        return (
            surprise.mean()
            + _PRIOR / len(kind) * torch.cat([w.flatten() for w in weights]).square().sum()
        )

    steps = int(np.clip(len(kind) // 3, *_STEPS))
    minimise(loss, [traits, *head.parameters()], torch.randint(len(kind), (steps, _BATCH)))
    return traits.detach()

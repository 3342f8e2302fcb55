"""Finds which kinds of ground drive alike. Importing it needs PyTorch.

A kind is a mask's class or a cluster of appearance. A small network learns how the robot moves on
each, and then scores the rows that it has not seen as if they had been on every kind in turn.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.training import ResidualHead, minimise, reproducibly, standardised

FEWEST_ROWS = 25
_HARD_ROWS, _SHARE_OF_THE_EFFORT = 5, 0.5
_TRAITS = 3
"""Numbers that tell one kind of ground from another, as grip, drag and roughness would."""
_STEPS, _BATCH = (150, 500), 256
_MOST_EVIDENCE = 4.0
"""Nats of one row. A collision says nothing of the ground."""
_GAIN_OF_A_GROUP, _GAIN_OF_A_ROW = 25.0, 0.15
"""Nats by which a group of its own must explain its rows better: in all, and for each of them."""


class Driving(NamedTuple):
    """N rows of the partition set."""

    inputs: Floats
    """N x F: the twist, the action and the history, scaled."""
    residual: Floats
    effort: Floats
    """N x k: the size of the forward speed, and of each action."""
    block: Ints


def evidence(driving: Driving, kind: Ints, seed: int) -> Floats:
    """N x K: the log likelihood of each row on each `kind` (N, from 0), less the row's best."""
    inputs = torch.tensor(driving.inputs, dtype=torch.float32)
    residual, kinds = standardised(driving.residual), torch.tensor(kind)
    fold = torch.tensor(_folds(kind, driving.block))
    found = torch.zeros((len(kind), int(kind.max()) + 1))
    with reproducibly(seed):
        for scored in (fold, ~fold):
            head = ResidualHead(_TRAITS + inputs.shape[1], residual.shape[1])
            traits = _train(
                head, found.shape[1], inputs[~scored], residual[~scored], kinds[~scored]
            )
            for number, trait in enumerate(traits):
                given = torch.cat([trait.expand(int(scored.sum()), -1), inputs[scored]], dim=1)
                found[scored, number] = -head(given, residual[scored]).detach()
    return (found - found.amax(1, keepdim=True)).clamp(min=-_MOST_EVIDENCE).double().numpy()


def leaders(scores: Floats, kind: Ints, most: int) -> Ints:
    """For each of the K kinds, the kind that stands for its group; `scores` is `evidence`.

    Every kind starts as a group. The one that is least missed is given up, and its members join
    whichever explains them best, until each of at `most` groups earns its place.
    """
    member = kind[:, None] == np.arange(scores.shape[1])
    explained, sizes = member.T @ scores, member.sum(axis=0)
    kept = np.flatnonzero(sizes)
    while len(kept) > 1:
        ranked = np.sort(explained[:, kept], axis=1)
        group = explained[:, kept].argmax(axis=1)
        missed = np.bincount(group, ranked[:, -1] - ranked[:, -2], len(kept))
        needed = _GAIN_OF_A_GROUP + _GAIN_OF_A_ROW * np.bincount(group, sizes, len(kept))
        if len(kept) <= most and np.all(missed > needed):
            break
        kept = np.delete(kept, np.argmin(missed / needed))
    return np.asarray(kept[explained[:, kept].argmax(axis=1)])


def tested(driving: Driving, kind: Ints, leader: Ints) -> Bools:
    """For each kind, whether it was driven on nearly as hard as the rest of its group.

    At a creep, ice drives as asphalt does, and must not inherit its speeds for that.
    """
    found = np.zeros(len(leader), dtype=bool)
    for each in np.unique(kind):
        alike = np.flatnonzero(leader == leader[each])
        hardest = np.max([_hard(driving.effort[kind == other]) for other in alike], axis=0)
        found[each] = np.all(_hard(driving.effort[kind == each]) >= _SHARE_OF_THE_EFFORT * hardest)
    return found & (np.bincount(kind, minlength=len(leader)) >= FEWEST_ROWS)


def _hard(effort: Floats) -> Floats:
    """What several rows reach."""
    return np.asarray(
        np.sort(effort, axis=0)[-_HARD_ROWS]
        if len(effort) >= _HARD_ROWS
        else np.zeros(effort.shape[1])
    )


def _folds(kind: Ints, block: Ints) -> Bools:
    """Halves each kind's rows, taken in order of their blocks."""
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

    def loss(rows: Tensor) -> Tensor:
        given = torch.cat([traits[kind[rows]], inputs[rows]], dim=1)
        surprise: Tensor = head(given, residual[rows])
        return surprise.mean()

    steps = int(np.clip(len(kind) // 3, *_STEPS))
    minimise(loss, [traits, *head.parameters()], torch.randint(len(kind), (steps, _BATCH)))
    return traits.detach()

"""Discovers terrain classes in colour, with the robot's motion as the only teacher.

1. Group the ground that was driven on: see `look_groups`.
2. Train a classifier of appearance, near and far, to pick the group that explains the motion.
3. Cover that ground with Gaussians. What lies outside them all is unfamiliar.

Importing it needs PyTorch.
"""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn import functional

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.conformal.ranks import whitener_of
from ocular_ros.model.driving_groups import Driving
from ocular_ros.model.look_groups import group_looks
from ocular_ros.model.novelty import cluster
from ocular_ros.model.transitions import Transitions
from ocular_ros.terrain.backbone import COLOURS
from ocular_ros.terrain.looks import FIRST_GROUP, LATTICE, NEARNESS, VIEWS, Looks
from ocular_ros.training import minimise, reproducibly, to_onnx

# None of these is derived. They were set on photographs laid over simulated ground, and no real
# camera has tested them.
_BESIDE = VIEWS[0] + np.array([-LATTICE, -1, 1, LATTICE])
"""The four samples next to the one under the robot."""
_GAUSSIANS, _GAUSSIANS_A_GROUP = 12, 4
"""In all, or for each group if that is more. Too few would also cover the looks between two."""
_SAMPLES_A_GAUSSIAN, _MOST_SAMPLES = 300, 20_000
"""Several samples for each feature, so that a full covariance can be fitted."""
_SMALLEST_SPREAD = 0.03
"""A feature that hardly varied must not be scaled up until its noise decides."""
_LIGHT = np.array([0.25, 0.05, 0.05])
"""How much each of the COLOURS may differ, in a light that calibration did not meet."""
_SHADE = 5.0
"""Times the brightness of `_LIGHT`. With less, clusters part sun from shade, and not terrains."""
_ROOM = 0.02
"""Added to each Gaussian, as a share of each feature's variance."""
_HUE, _HUE_WEIGHT = slice(NEARNESS - 2, NEARNESS), 10.0
"""The two features of hue count again by themselves, or those of texture would drown them."""
_USUAL_SHARE, _LIMIT = 0.75, 2.2
"""Unfamiliar ground is this many times farther, squared, than that share of held-out ground.
Lower, known ground in a new light falls back; higher, new ground passes for known."""
_MOST_OVERFIT = 2.0
"""Times the samples' own distance. Held-out ground that lies farther is taken for other ground."""
_WIDTH, _STEPS, _BATCH = 32, 400, 256
_NOISE = 0.1
"""Standard deviations added to each feature in training, so that no one of them decides."""


class _Familiar(nn.Module):
    """The squared distance of standardised samples from the nearest Gaussian, over the limit."""

    def __init__(
        self, samples: Floats, usual: Floats, light: Floats, count: int, seed: int
    ) -> None:
        super().__init__()
        samples = samples[:: len(samples) // _MOST_SAMPLES + 1]
        count = int(np.clip(len(samples) // _SAMPLES_A_GAUSSIAN, 1, count))
        member, whiteners, centres = cluster(_unlit(samples, light), count, seed)[1], [], []
        for rows in (samples[member == number] for number in np.unique(member)):
            covariance = np.cov(rows.T, bias=True) + np.diag(_ROOM + light**2)
            hue = np.zeros((len(light), 2))
            hue[_HUE] = _HUE_WEIGHT**0.5 * whitener_of(covariance[_HUE, _HUE])
            whiteners.append(np.c_[whitener_of(covariance), hue])
            centres.append(rows.mean(axis=0) @ whiteners[-1])
        self.whiteners = nn.Buffer(_tensor(np.hstack(whiteners)))
        self.centres = nn.Buffer(_tensor(np.array(centres)))
        self.limit = 1.0
        own, typical = (
            float(self(_tensor(rows)).quantile(_USUAL_SHARE)) for rows in (samples, usual)
        )
        self.limit = _LIMIT * max(min(typical, _MOST_OVERFIT * own), len(light) / 2)

    def forward(self, samples: Tensor) -> Tensor:
        offsets = (samples @ self.whiteners).reshape(-1, *self.centres.shape) - self.centres
        return (offsets * offsets).sum(2).amin(1, keepdim=True) / self.limit


class _Looks(nn.Module):
    def __init__(
        self, mean: Floats, spread: Floats, nearness: float, familiar: nn.Module, groups: nn.Module
    ) -> None:
        super().__init__()
        self.mean, self.spread = nn.Buffer(_tensor(mean)), nn.Buffer(_tensor(spread))
        self.nearness, self.familiar, self.groups = nearness, familiar, groups

    def forward(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        standard = (samples - self.mean) / self.spread
        # Far ground is more blurred and more mixed, and will be judged again from nearer by.
        strictness = (samples[:, NEARNESS:] / self.nearness).clamp(max=1).sqrt()
        return self.familiar(standard) * strictness, self.groups(standard).softmax(1)


def fit_looks(
    data: Transitions, driving: Driving, held_out: Floats, classes: int, seed: int
) -> tuple[Looks, int]:
    """The classifier, and how many classes there are with it.

    Args:
        data: Rows of the partition set. A group keeps the code that most of its rows have there.
        driving: The same rows.
        held_out: The appearance of other rows, which shows how much familiar ground varies.
        classes: How many there were before.
        seed: Seeds the clusters and the networks.
    """
    views = data.appearance[:, VIEWS].astype(float)
    views = np.where(views[:, :, NEARNESS, None] > 0, views, views[:, :1])
    nearness = float(np.median(views[:, 0, NEARNESS]))
    mean, spread = views.mean(axis=(0, 1)), np.maximum(views.std(axis=(0, 1)), _SMALLEST_SPREAD)
    views, usual = (views - mean) / spread, (held_out[:, VIEWS[0]] - mean) / spread
    light = np.zeros_like(spread)
    light[NEARNESS - COLOURS : NEARNESS] = _LIGHT
    light /= spread
    rng = np.random.default_rng(seed)

    def familiar_with(rows: Bools, usual: Floats, groups: int = 0) -> _Familiar:
        samples = np.concatenate([views[rows, 0], *(_blends(views[rows], rng) for _ in range(2))])
        return _Familiar(samples, usual, light, max(_GAUSSIANS, _GAUSSIANS_A_GROUP * groups), seed)

    def unlike(rows: Bools) -> Bools:
        return np.asarray(familiar_with(rows, views[rows, 0])(_tensor(views[:, 0]))[:, 0] > 1)

    beside = data.appearance[:, _BESIDE].astype(float)
    beside = np.where(beside[:, :, NEARNESS, None] > 0, (beside - mean) / spread, views[:, :1])
    group, is_blur, scores = group_looks(
        _unlit(views[:, 0], light), _unlit(beside, light), driving, unlike, seed
    )
    kept = group >= 0
    column = _columns(group[kept], data.terrain[kept] - FIRST_GROUP)
    explains = np.full((np.count_nonzero(kept), column.max() + 1), -np.inf)
    explains[:, column] = scores[kept]
    with reproducibly(seed):
        groups = _classifier(views[kept], column[group[kept]], ~is_blur[kept], explains, light, rng)
    familiar = familiar_with(kept, usual, len(column))
    module = _Looks(mean, spread, nearness, familiar, groups)
    exported = to_onnx(module, _tensor(usual[:1]), "samples", ["novelty", "shares"])
    return Looks(exported), max(classes, int(column.max()) + FIRST_GROUP)


def _columns(group: Ints, before: Ints) -> Ints:
    """A column for each group: where its rows were `before` (negative: nowhere), else by size."""
    sizes = np.bincount(group)
    columns = np.arange(max(len(sizes), before.max() + 1))
    overlap = (group[:, None] == np.arange(len(sizes))).T.astype(float) @ (
        before[:, None] == columns
    )
    by_size = np.outer(sizes / sizes.sum(), columns / len(columns))
    return np.asarray(linear_sum_assignment(by_size - overlap)[1])


def _unlit(samples: Floats, light: Floats) -> Floats:
    """For clustering: the colours count only as far as the `light` would not explain them."""
    light = light.copy()
    light[NEARNESS - COLOURS] *= _SHADE
    return np.asarray(samples / np.hypot(1, light))


def _blends(views: Floats, rng: np.random.Generator) -> Floats:
    """Each row's ground (N x views x F) as from a random distance."""
    # The draws beyond each end leave a share of the nearest and farthest views unblended.
    at = rng.uniform(-0.3, views.shape[1] - 0.7, (len(views), 1)).clip(0, views.shape[1] - 1)
    weights = np.maximum(1 - np.abs(at - np.arange(views.shape[1])), 0)
    return np.asarray(np.einsum("nv,nvf->nf", weights, views))


def _classifier(
    views: Floats,
    column: Ints,
    is_sure: Bools,
    explains: Floats,
    light: Floats,
    rng: np.random.Generator,
) -> nn.Module:
    """It follows the motion where that tells the groups apart, and elsewhere the looks."""
    layers = nn.Sequential(
        nn.Linear(views.shape[2], _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, explains.shape[1])
    )
    targets, trust, likelihoods = torch.tensor(column), torch.tensor(is_sure), _tensor(explains)
    noise = _tensor(np.hypot(light, _NOISE))

    def loss(rows: Tensor) -> Tensor:
        samples = _tensor(_blends(views[rows.numpy()], rng))
        log_shares = layers(samples + noise * torch.randn_like(samples)).log_softmax(1)
        by_motion = -(log_shares + likelihoods[rows]).logsumexp(1)
        by_looks = functional.nll_loss(log_shares, targets[rows], reduction="none")
        total: Tensor = (by_motion + trust[rows] * by_looks).mean()
        return total

    # Small groups are drawn more often, or the loss would hardly notice them.
    chances = _tensor(np.bincount(column)[column] ** -0.5)
    batches = torch.multinomial(chances, _STEPS * _BATCH, replacement=True).view(_STEPS, _BATCH)
    minimise(loss, list(layers.parameters()), batches)
    return layers


def _tensor(values: Floats) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)

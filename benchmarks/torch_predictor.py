"""The baseline: our calibrated step in PyTorch, in float32 and with one column for each query."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ocular_ros.api import Model
from ocular_ros.model.grip import Grip
from ocular_ros.motion.axes import motion_axes
from ocular_ros.motion.history import SLOPE
from ocular_ros.motion.network import LOG_SCALE_RANGE, UNPUBLISHED

_REACH, _SMALLEST_STEP = 1.5, 0.02
"""As in our check of grip."""


def tensor(values: np.ndarray) -> Tensor:
    """A contiguous float32 copy."""
    return torch.tensor(np.ascontiguousarray(values), dtype=torch.float32)


class TorchPredictor:
    """The network, the leaves and the checks of range of a learned model."""

    def __init__(self, model: Model) -> None:
        network, regions, known = model.network, model.regions, model.known_motion
        layers = (network.first, *network.hidden, network.last, network.linear)
        *self._hidden, self._last, self._linear = (
            (tensor(each[:, -1:]), tensor(each[:, :-1])) for each in layers
        )
        self._centre, self._root = tensor(network.centre[:, None]), network.root.tolist()
        self.states, self._known = len(network.root), known
        self._axes, boxes = tensor(motion_axes(model.dynamics)[1]), tensor(model.boxes)
        # With a handful of leaves, testing every box at once beats scikit-learn's walk.
        self._used = torch.isfinite(boxes).any(1).any(0).nonzero()[:, 0]
        self._low, self._high = (boxes[:, side, self._used, None] for side in (0, 1))
        self._numbers = torch.arange(len(boxes), dtype=torch.float32)
        self._gains = tensor(regions.gain.reshape(len(regions.gain), -1).T)
        self._bounds = tensor(regions.bounds.reshape(len(boxes), -1).T)
        self._grip = Grip.of(tensor(known.grip_limits[regions.terrain]), model.dynamics)
        self._middle = tensor(known.bounds.mean(axis=0)[:, None])
        self._half = tensor(np.ptp(known.bounds, axis=0)[:, None] / 2)
        self._whitener, self._prototypes = tensor(known.whitener.T), tensor(known.prototypes.T)
        self._lengths2 = self._prototypes.square().sum(1, keepdim=True)
        self._offsets = tensor(regions.enclosed_offsets)
        self._enclosed = tensor(regions.enclosed_axes[:, None])

    def step(self, motion: Tensor, history: Tensor, latents: Tensor, known: Tensor) -> tuple:
        """From twists over actions, histories and latents, and whether their ground is `known`.

        Returns the leaf (-1 for the fallback), the mean, the network's other outputs and the slide.
        """
        regressors = functional.pad(motion, (0, 0, 0, 1), value=1)
        along = self._axes @ regressors
        features = torch.cat([along, along.abs(), latents])[self._used]
        member = (torch.minimum(features - self._low, self._high - features).amin(1) > 0).float()
        leaf = (self._numbers @ member).long()
        inputs = torch.cat([motion, history, latents[: self._known.latent_units]])
        active = centred = inputs - self._centre
        for bias, weights in self._hidden:
            active = functional.silu(torch.addmm(bias, weights, active), inplace=True)
        output = torch.addmm(self._last[0], self._last[1], active)
        means = output[: self.states + UNPUBLISHED] + self._linear[0] + self._linear[1] @ centred
        gains = (self._gains[:, :-1] @ member).view(self.states, len(regressors), -1)
        mean = (gains * regressors).sum(1) + means[: self.states]

        limits, row, dt = self._grip
        coasting = motion[0] + dt * (motion[2] * motion[1] - 9.81 * history[SLOPE])
        limit = limits @ member
        lost = motion[0].sign() * (coasting - mean[row])
        low, high = (self._bounds @ member).chunk(2)
        calibrated = known & (torch.minimum(motion - low, high - motion).amin(0) >= 0)
        calibrated &= (self._novelty(inputs) <= 1) & (lost <= _REACH * limit + _SMALLEST_STEP)
        fallback = self._gains[:, -1].view(self.states, -1) @ regressors
        mean, leaf = torch.where(calibrated, mean, fallback), torch.where(calibrated, leaf, -1)
        slide = (lost - limit).relu().copysign(motion[0]) * calibrated
        return leaf, mean, means[self.states :], output[self.states + UNPUBLISHED :], slide

    def root(self, whitener: Tensor) -> Tensor:
        """d x d x N, by substitution: PyTorch's batched solvers are slower on such small ones."""
        root = whitener.new_zeros(self.states, self.states, whitener.shape[1])
        for j in reversed(range(self.states)):
            column = tensor([row[j] for row in self._root])[:, None]
            for k in range(j + 1, self.states):
                column = torch.addcmul(column, root[:, k], whitener[k * (k + 1) // 2 + j], value=-1)
            log_precision = whitener[j * (j + 3) // 2].clamp(-LOG_SCALE_RANGE, LOG_SCALE_RANGE)
            root[:, j] = column / log_precision.exp()
        return root

    def fallback_scale(self, motion: Tensor) -> Tensor:
        """The least factor on the fallback's shape."""
        offsets = self._offsets @ functional.pad(motion, (0, 0, 0, 1), value=1)
        return (offsets.square().sum(1).sqrt() + self._enclosed).amax(0).square()

    def _novelty(self, inputs: Tensor) -> Tensor:
        centred = inputs - self._middle
        white = self._whitener @ centred
        nearest = torch.addmm(self._lengths2, self._prototypes, white, alpha=-2).amin(0)
        return torch.maximum(nearest + white.square().sum(0), (centred / self._half).abs().amax(0))

"""Trains the footprint autoencoder in PyTorch and exports its encoder to ONNX.

A latent trained on reconstruction alone mixes terrain with the shape of the road, so the tree's
leaves straddle ice and asphalt. The shaped latent adds one unit for each class: its share of the
ground that the robot touches. Two more describe an edge between terrains: how mixed the ground is,
and how its left differs from its right. Predicting the residual teaches where that ground lies.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ocular_ros.arrays import ClassCodes, Floats
from ocular_ros.terrain.classes import ITSELF
from ocular_ros.terrain.encoder import EDGE_UNITS, Encoder
from ocular_ros.training import ResidualHead, minimise, reproducibly, standardised, to_onnx

_SHAPE_UNITS = 4
_PLAIN_UNITS = 16
_STEPS, _BRIEF_STEPS = 600, (30, 200)
"""In full; and the fewest and most of a brief training, which takes one for each ten rows."""
_BATCH, _RECONSTRUCTED = 128, 24
"""The contact patch learns from the whole batch. The convolutions, which cost most and tell a
shaped latent little, learn from a part."""


class Autoencoder(NamedTuple):
    """The encoder that a model keeps, and a way to see what its latent holds."""

    encoder: Encoder
    reconstruct: Callable[[ClassCodes], ClassCodes]


class _Patch(nn.Module):
    """Gaussian weights (cells x cells) over the footprint, with a learned centre and width."""

    def __init__(self, cells: int, width: float) -> None:
        super().__init__()
        self.offsets = nn.Buffer(torch.linspace(-1, 1, cells))
        self.centre = nn.Parameter(torch.zeros(2, 1))
        self.log_width = nn.Parameter(torch.full((2, 1), width).log())

    def forward(self) -> Tensor:
        distance = (self.offsets - 0.3 * self.centre) / self.log_width.exp()
        weight = torch.softmax(-0.5 * distance**2, dim=1)
        return weight[0, :, None] * weight[1, None]


class _FootprintEncoder(nn.Module):
    def __init__(self, classes: int, cells: int, shaped: bool, counts_as: ClassCodes) -> None:
        super().__init__()
        self.shaped = shaped
        self.counts_as = None if (counts_as == ITSELF).all() else torch.tensor(counts_as)
        self.codes = nn.Buffer(torch.arange(1, classes + 1, dtype=torch.int32).view(1, -1, 1, 1))
        self.reduced = ((cells - 1) // 2 - 1) // 2
        self.convolutions = nn.Sequential(
            nn.Conv2d(classes, 8, 3, stride=2),
            nn.ReLU(),
            nn.Conv2d(8, 16, 3, stride=2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(16 * self.reduced**2, _SHAPE_UNITS if shaped else _PLAIN_UNITS),
        )
        self.contact, self.surroundings = _Patch(cells, width=0.2), _Patch(cells, width=0.35)
        self.slipperiness = nn.Linear(classes, 1, bias=False)

    def forward(self, footprint: Tensor) -> Tensor:
        channels = self.channels(footprint)
        shape: Tensor = self.convolutions(channels)
        return torch.cat([self.contact_units(channels), shape], dim=1) if self.shaped else shape

    def channels(self, footprint: Tensor) -> Tensor:
        """One for each class. Unknown and foreign cells are zero in all."""
        if self.counts_as is not None:
            footprint = self.counts_as[footprint.long()]
        return (footprint.unsqueeze(1).int() == self.codes).float()

    def contact_units(self, channels: Tensor) -> Tensor:
        """Each class's share of the contact patch, and the two units of an edge."""
        cells, around = channels.flatten(2), self.surroundings()
        to_the_left = around * self.surroundings.offsets[:, None]
        weights = [self.contact(), around, to_the_left.relu(), (-to_the_left).relu()]
        found = cells @ torch.stack([each.flatten() for each in weights], dim=1)
        # Shares of the known ground, so that a gap in the map does not read as another terrain.
        shares = found / (found.sum(1, keepdim=True) + 1e-6)
        mixture = 1 - (shares[:, :, 1] ** 2).sum(1, keepdim=True)
        imbalance = self.slipperiness(shares[:, :, 2] - shares[:, :, 3])
        return torch.cat([shares[:, :, 0], mixture, imbalance], dim=1)


def train_autoencoder(
    footprints: ClassCodes,
    motion: Floats,
    residual: Floats,
    classes: int,
    shaped: bool,
    seed: int,
    brief: bool = False,
    counts_as: ClassCodes = ITSELF,
) -> Autoencoder:
    """Train on the partition set, the same for a seed whatever the number of cores.

    Args:
        footprints: N x cells x cells class codes.
        motion: N x k features of velocity and action.
        residual: N x d outcomes less the model's mean.
        classes: How many classes there are.
        shaped: Whether the latent starts with each class's share of the contact patch.
        seed: Seeds the weights and the batches.
        brief: Whether to train only for as long as the contact patch takes to settle.
        counts_as: The code that the encoder takes each of the 256 for.
    """
    with reproducibly(seed):
        encoder = _FootprintEncoder(classes, footprints.shape[1], shaped, counts_as)
        images = torch.tensor(counts_as[footprints])
        steps = int(np.clip(len(images) // 10, *_BRIEF_STEPS)) if brief else _STEPS
        decoder = _train(
            encoder, images, standardised(motion), standardised(residual), classes, steps
        )

    def reconstruct(examples: ClassCodes) -> ClassCodes:
        return np.asarray(decoder(encoder(torch.tensor(examples))).argmax(1).numpy(), np.uint8)

    return Autoencoder(Encoder(to_onnx(encoder, images[:1], "footprint", ["latent"])), reconstruct)


def _train(
    encoder: _FootprintEncoder,
    footprints: Tensor,
    motion: Tensor,
    residual: Tensor,
    classes: int,
    steps: int,
) -> nn.Module:
    cells, reduced = footprints.shape[1], encoder.reduced
    decoder = nn.Sequential(
        nn.Linear(encoder(footprints[:1]).shape[1], 16 * reduced**2),
        nn.ReLU(),
        nn.Unflatten(1, (16, reduced, reduced)),
        nn.ConvTranspose2d(16, 8, 3, stride=2, output_padding=((cells - 1) // 2 - 1) % 2),
        nn.ReLU(),
        nn.ConvTranspose2d(8, classes + 1, 3, stride=2, output_padding=(cells - 1) % 2),
    )
    head = ResidualHead(classes + EDGE_UNITS + motion.shape[1], residual.shape[1])

    def loss(rows: Tensor) -> Tensor:
        channels = encoder.channels(footprints[rows])
        shown = slice(_RECONSTRUCTED if encoder.shaped else None)
        latent, total = encoder.convolutions(channels[shown]), torch.zeros(())
        if encoder.shaped:
            contact = encoder.contact_units(channels)
            total = head(torch.cat([contact, motion[rows]], dim=1), residual[rows]).mean()
            # Reconstruction must not move the contact patch, which belongs to the dynamics.
            latent = torch.cat([contact[shown].detach(), latent], dim=1)
        batch = footprints[rows[shown]]
        wanted = torch.where(batch > classes, 0, batch).long()
        return total + functional.cross_entropy(decoder(latent), wanted)

    parameters = [*encoder.parameters(), *decoder.parameters(), *head.parameters()]
    minimise(loss, parameters, torch.randint(len(footprints), (steps, _BATCH)))
    return decoder

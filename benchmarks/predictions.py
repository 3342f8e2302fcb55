"""Situations to Gaussians, against the same network in PyTorch with crepes' thresholds."""

from dataclasses import replace

import crepes
import numpy as np
import torch

from benchmarks.common import compare, driving, fitted, side_by_side
from benchmarks.torch_predictor import TorchPredictor, tensor
from ocular_ros.api import Model
from ocular_ros.model.situations import Situations

_TILE = 4000
"""The baseline works in tiles as we do, of the size that it is fastest with."""


def run() -> None:
    """Each side starts from encoded ground, in the layout that it works in."""
    model = fitted().at(0.1, confidence=0)
    model = replace(model, leaves=[leaf._replace(design_effect=1.0) for leaf in model.leaves])
    for count in (1, 100, 20_000):
        ours, baseline = _time(model, count)
        compare(f"{count:,} at once", ours, baseline, 2)


def _scales_by_crepes(model: Model) -> torch.Tensor:
    """Like ours, they are worked out once and then looked up."""
    scores2 = [leaf.scores2 for leaf in model.leaves]
    leaves = np.arange(len(scores2))
    bins = leaves.repeat([len(each) for each in scores2])
    mondrian = crepes.ConformalRegressor().fit(np.concatenate(scores2), bins=bins)
    thresholds2 = mondrian.predict_int(np.zeros(len(leaves)), bins=leaves, confidence=0.9)[:, 1]
    return tensor(thresholds2 / model.regions.radius2)


@torch.inference_mode()
def _time(model: Model, count: int) -> list[float]:
    data = driving()[(np.arange(count) + 100) % len(driving())]
    ground, actions = model.describe(data.footprint, data.pose), data.action.T.copy()
    situations = Situations.of(data.twist, data.history, ground)
    theirs, scales = TorchPredictor(model), _scales_by_crepes(model)
    rows = np.c_[data.twist, data.action], data.history, ground.latents
    tiles = [
        (*(tensor(each[tile].T) for each in rows), torch.tensor(ground.status[tile] == 0))
        for tile in (slice(start, start + _TILE) for start in range(0, count, _TILE))
    ]
    shape = tensor(model.regions.shape[-1, :, :, None])

    def ours() -> object:
        return model.predictor.gaussians(model.predictor.step(situations, actions))

    def one_tile(motion: torch.Tensor, *rest: torch.Tensor) -> tuple[torch.Tensor, ...]:
        leaf, mean, _, whitener, _ = theirs.step(motion, *rest)
        root, fallen = theirs.root(whitener) * scales[leaf].sqrt(), (leaf < 0).nonzero()[:, 0]
        covariance = root[:, None, 0] * root[None, :, 0]
        for k in range(1, len(root)):
            covariance[k:, k:].addcmul_(root[k:, None, k], root[None, k:, k])
        covariance[:, :, fallen] = shape * theirs.fallback_scale(motion[:, fallen])
        return leaf, mean, covariance

    def baseline() -> list[torch.Tensor]:
        parts = zip(*(one_tile(*tile) for tile in tiles), strict=True)
        return [torch.cat(each, dim=-1).movedim(-1, 0) for each in parts]

    gaussians, (leaf, mean, covariance) = ours(), (each.numpy() for each in baseline())
    same = (gaussians.leaf == leaf) & (leaf >= 0)
    assert np.mean(gaussians.leaf == leaf) > 0.999
    assert same.mean() > 0.5
    np.testing.assert_allclose(gaussians.mean[same], mean[same], atol=1e-4)
    # crepes ranks in floating point, so it may take the next score up.
    errors = np.linalg.norm(gaussians.covariance - covariance, axis=(1, 2))
    assert np.all(errors[same] < 0.05 * np.linalg.norm(covariance[same], axis=(1, 2)))
    return side_by_side(ours, baseline, repeats=5 if count > 1000 else 200)

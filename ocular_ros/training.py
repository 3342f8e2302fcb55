"""What the training of the networks shares. Importing it needs PyTorch."""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from ocular_ros.arrays import Floats

_HEAD_WIDTH = 64
_TAIL_DEGREES = 5.0
"""Of the Student's t likelihood, so that a bump or a collision does not bend the fit."""
_PEAK_RATE = 0.02
_RATES = (_PEAK_RATE / 25, _PEAK_RATE, _PEAK_RATE / 25 / 1e4)
_MOMENTA = (0.95, 0.85, 0.95)
"""At the start, the peak and the end of a cycle, as is usual (Smith and Topin, 2019)."""


class ResidualHead(nn.Module):
    """A heavy-tailed distribution of the residual, given the ground and the motion."""

    def __init__(self, inputs: int, states: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs, _HEAD_WIDTH),
            nn.SiLU(),
            nn.Linear(_HEAD_WIDTH, _HEAD_WIDTH),
            nn.SiLU(),
            nn.Linear(_HEAD_WIDTH, 2 * states),
        )

    def forward(self, inputs: Tensor, residual: Tensor) -> Tensor:
        """The negative log likelihood of each row, but for a constant."""
        mean, log_scale = self.layers(inputs).chunk(2, dim=1)
        log_scale = log_scale.clamp(-6, 6)
        squared = ((residual - mean) / log_scale.exp()) ** 2
        surprise: Tensor = log_scale + (_TAIL_DEGREES + 1) / 2 * (squared / _TAIL_DEGREES).log1p()
        return surprise.sum(1)


@contextmanager
def reproducibly(seed: int) -> Iterator[None]:
    """Train the same for a seed, whatever the number of cores and the caller's random state."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def minimise(
    loss: Callable[[Tensor], Tensor],
    parameters: Sequence[Tensor],
    batches: Tensor,
    decay: float = 0.0,
    rising_share: float = 0.3,
    longest_gradient: float | None = None,
) -> None:
    """Take one step of AdamW on the `loss` of each row of `batches`, in one cycle of its rate.

    PyTorch's optimiser classes would import its compiler, which takes as long as a training.
    """
    means, squares = ([torch.zeros_like(each) for each in parameters] for _ in range(2))
    counts, peak = [torch.zeros(()) for _ in parameters], rising_share * len(batches) - 1
    for number, rows in enumerate(batches):
        for each in parameters:
            each.grad = None
        torch.autograd.backward(loss(rows))
        if longest_gradient:
            nn.utils.clip_grad_norm_(parameters, longest_gradient, foreach=True)
        phase = int(number > peak)
        share = (number - peak) / (len(batches) - 1 - peak) if phase else number / peak
        rate, momentum = (
            _eased(ends[phase], ends[phase + 1], share) for ends in (_RATES, _MOMENTA)
        )
        states = zip(parameters, means, squares, counts, strict=True)
        used = ((each, each.grad, *rest) for each, *rest in states if each.grad is not None)
        weights, gradients, first, second, steps = map(list, zip(*used, strict=True))
        with torch.no_grad():
            adamw(
                weights, gradients, first, second, [], steps, fused=True, amsgrad=False, lr=rate,
                beta1=momentum, beta2=0.999, weight_decay=decay, eps=1e-8, maximize=False,
            )  # fmt: skip


def _eased(start: float, end: float, share: float) -> float:
    return end + (start - end) / 2 * (math.cos(math.pi * share) + 1)


def standardised(values: Floats) -> Tensor:
    """The columns of `values` with a mean of 0 and, unless constant, a spread of 1."""
    spread = values.std(axis=0)
    scaled = (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)
    return torch.tensor(scaled, dtype=torch.float32)


def to_onnx(module: nn.Module, example: Tensor, name: str, outputs: Sequence[str]) -> bytes:
    """Export a module of one input, called `name`, for batches of any size."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but takes milliseconds where its heir takes seconds.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            module.eval(),
            (example,),
            file,  # type: ignore[arg-type]
            input_names=[name],
            output_names=outputs,
            dynamic_axes={each: {0: "batch"} for each in (name, *outputs)},
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()

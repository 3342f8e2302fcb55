"""What the training of the networks shares. Importing it needs PyTorch."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from ocular_ros.arrays import Floats

_HEAD_WIDTH = 64
_TAIL_DEGREES = 5.0
_PEAK_RATE = 0.02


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
    loss: Callable[[Tensor], Tensor], parameters: Sequence[Tensor], batches: Tensor
) -> None:
    """Take one step of Adam on the `loss` of each row of `batches`, in one cycle of its rate."""
    optimiser = torch.optim.Adam(parameters, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _PEAK_RATE, total_steps=len(batches))
    for rows in batches:
        optimiser.zero_grad()
        torch.autograd.backward(loss(rows))
        optimiser.step()
        schedule.step()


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

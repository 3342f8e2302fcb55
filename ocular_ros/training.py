"""What the encoder's and the motion network's training share. Importing it needs PyTorch."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch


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


def to_onnx(
    module: torch.nn.Module, example: torch.Tensor, name: str, outputs: Sequence[str]
) -> bytes:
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

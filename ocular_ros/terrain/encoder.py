"""The trained footprint encoder, run by ONNX Runtime."""

import numpy as np
import onnxruntime

from ocular_ros.arrays import ClassCodes, Floats

_BATCH = 512


class Encoder:
    """Maps footprints (N x cells x cells class codes) to latents (N x L, float32)."""

    def __init__(self, onnx_model: bytes) -> None:
        self.onnx_model = onnx_model
        options = onnxruntime.SessionOptions()
        # The network is tiny: more threads cost more than they save, and spinning ones burn a core.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            onnx_model, options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, footprints: ClassCodes) -> Floats:
        """Encode any number of footprints, in batches that keep memory flat."""
        if not len(footprints):  # ONNX cannot infer a shape from nothing.
            return self(np.zeros((1, *footprints.shape[1:]), dtype=np.uint8))[:0]
        if len(footprints) > _BATCH:
            starts = range(0, len(footprints), _BATCH)
            return np.concatenate([self(footprints[at : at + _BATCH]) for at in starts])
        latents: Floats = self._session.run(["latent"], {"footprint": footprints})[0]
        return latents

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        """Sessions cannot be pickled, and experiments send models to worker processes."""
        return Encoder, (self.onnx_model,)

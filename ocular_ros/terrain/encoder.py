"""The trained footprint encoder, run by ONNX Runtime."""

import numpy as np

from ocular_ros.arrays import ClassCodes, Floats
from ocular_ros.inference import OnnxModel

EDGE_UNITS = 2
"""After the classes' shares of the contact patch: how mixed it is, and left against right."""
_BATCH = 512
"""Larger ones are no faster."""


class Encoder(OnnxModel):
    """Maps footprints (N x cells x cells class codes) to latents (N x L, float32)."""

    def __call__(self, footprints: ClassCodes) -> Floats:
        """Encode any number of footprints, in batches that keep memory flat."""
        if not len(footprints):  # ONNX cannot infer a shape from nothing.
            return self(np.zeros((1, *footprints.shape[1:]), dtype=np.uint8))[:0]
        if len(footprints) > _BATCH:
            starts = range(0, len(footprints), _BATCH)
            return np.concatenate([self(footprints[at : at + _BATCH]) for at in starts])
        return self.run(["latent"], footprint=footprints)[0]

"""The learned correction of the nominal model's mean and covariance, run by ONNX Runtime."""

from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.inference import OnnxModel

INPUT, OUTPUTS = "inputs", ["correction", "unpublished", "whitener"]
UNPUBLISHED = 6
_BATCH = 8192


class Correction(NamedTuple):
    """What the network says about N steps, in float32."""

    mean: Floats
    """N x d, to add to the nominal mean."""
    unpublished: Floats
    """N x 6: the change of vx, vy and wz over the step, and over its last fifth."""
    whitener: Floats
    """N x d x d, lower triangular: W, such that the covariance is the inverse of W'W."""


class MotionNetwork(OnnxModel):
    """Reads rows of twist, action, history and the latent's contact units."""

    def __call__(self, inputs: Floats) -> Correction:
        """Correct any number of rows (N x F, float32), in batches that keep memory flat."""
        if 0 < len(inputs) <= _BATCH:
            return Correction(*self.run(OUTPUTS, inputs=inputs))
        if not len(inputs):  # ONNX cannot infer a shape from nothing.
            return Correction(*(part[:0] for part in self(np.zeros((1, inputs.shape[1]), "f4"))))
        batches = (self(inputs[at : at + _BATCH]) for at in range(0, len(inputs), _BATCH))
        return Correction(*map(np.concatenate, zip(*batches, strict=True)))

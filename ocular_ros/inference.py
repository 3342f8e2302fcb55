"""One way to run a small ONNX network."""

import onnxruntime

from ocular_ros.arrays import Array
from ocular_ros.errors import InstallError

_OLDEST_RUNTIME = (1, 21)
"""The first that compares uint8, as the encoders of format 1 do."""


class OnnxModel:
    """A network and the bytes that it is stored as."""

    def __init__(self, onnx_model: bytes) -> None:
        self.onnx_model = onnx_model
        options = onnxruntime.SessionOptions()
        # The networks are tiny: more threads cost more than they save, and spinning burns a core.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self.session = onnxruntime.InferenceSession(
                onnx_model, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's own exception types are private.
            version = onnxruntime.__version__
            if tuple(map(int, version.split(".")[:2])) < _OLDEST_RUNTIME:
                raise InstallError(
                    f"onnxruntime {version} is too old for this model ({error}): "
                    "pip install --upgrade onnxruntime"
                ) from error
            raise

    def run(self, outputs: list[str], **inputs: Array) -> list[Array]:
        """The named outputs."""
        results: list[Array] = self.session.run(outputs, inputs)
        return results

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        """Sessions cannot be pickled, and experiments send models to worker processes."""
        return type(self), (self.onnx_model,)

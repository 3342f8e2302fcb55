"""One way to run a small ONNX network."""

import onnxruntime

from ocular_ros.arrays import Array


class OnnxModel:
    """A network and the bytes that it is stored as."""

    def __init__(self, onnx_model: bytes) -> None:
        self.onnx_model = onnx_model
        options = onnxruntime.SessionOptions()
        # The networks are tiny: more threads cost more than they save, and spinning burns a core.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.session = onnxruntime.InferenceSession(
            onnx_model, options, providers=["CPUExecutionProvider"]
        )

    def run(self, outputs: list[str], **inputs: Array) -> list[Array]:
        """The named outputs."""
        results: list[Array] = self.session.run(outputs, inputs)
        return results

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        """Sessions cannot be pickled, and experiments send models to worker processes."""
        return type(self), (self.onnx_model,)

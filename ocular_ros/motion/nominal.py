"""The user's own nominal model, as a function or as an ONNX file."""

from pathlib import Path

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.errors import OcularError
from ocular_ros.inference import OnnxModel

_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}


class OnnxNominal(OnnxModel):
    """Takes `twist` (N x 3) and `action` (N x m), and gives the next state (N x d) first."""

    def __init__(self, onnx_model: bytes) -> None:
        super().__init__(onnx_model)
        self._types = {each.name: _TYPES.get(each.type) for each in self.session.get_inputs()}
        self._output = [self.session.get_outputs()[0].name]
        if set(self._types) != {"twist", "action"} or None in self._types.values():
            raise ValueError(f"it takes {list(self._types)}, not the floats twist and action")

    @classmethod
    def read(cls, path: Path) -> "OnnxNominal":
        """Load the file that `dynamics.nominal` names, or raise an OcularError."""
        try:
            return cls(path.expanduser().read_bytes())
        except Exception as error:  # Foreign bytes can fail in any way.
            raise OcularError(f"dynamics.nominal: cannot use {path}: {error}") from error

    def __call__(self, twist: Floats, action: Floats) -> Floats:
        """The nominal next state, in the starting body frame."""
        given = {"twist": twist, "action": action}
        inputs = {name: np.ascontiguousarray(given[name], t) for name, t in self._types.items()}
        return self.run(self._output, **inputs)[0]

"""The base of every group of settings."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, field_validator


class Group(BaseModel):
    """Frozen settings that refuse unknown names and non-finite numbers, and take arrays."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _plain(cls, value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else value

    def __repr__(self) -> str:
        """Only what differs from the defaults."""
        given = self.model_dump(mode="json", exclude_defaults=True)
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in given.items())})"


def rows_joined(given: Any, shapes: Mapping[str, tuple[str, str]]) -> Any:
    """The `given` settings with each matrix as one list, row by row.

    `shapes` names, for each matrix, the two settings that list its rows and its columns.

    Raises:
        ValueError: A matrix has another shape. Once flat, a transposed one would pass.
    """
    if not isinstance(given, dict):
        return given
    joined = dict(given)
    for name, axes in shapes.items():
        if (matrix := np.array(given.get(name, ()), dtype=object)).ndim > 1:
            if matrix.shape != (shape := tuple(np.size(given.get(axis, ())) for axis in axes)):
                raise ValueError(
                    f"{name} has the shape {matrix.shape}, but {' by '.join(axes)} is {shape}"
                )
            joined[name] = matrix.ravel().tolist()
    return joined

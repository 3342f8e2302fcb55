"""Requests on `~/candidates`: single actions, or sequences of them."""

from typing import Any, NamedTuple

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.errors import OcularError
from ocular_ros.messages.gaussians import MAX_CANDIDATES, table_from
from ocular_ros.readings import LARGEST_VALUE

MAX_STEPS = 100
_ROWS_A_STEP_COSTS = 200
"""However few the sequences, each step of a rollout takes as long as this many rows."""


class Candidates(NamedTuple):
    """The N rows of a request."""

    actions: Floats
    """N x m."""
    step: Ints | None
    """N: each row's place in its sequence, from 0. None if the actions are single."""

    @property
    def work(self) -> int:
        """What answering costs, in rows."""
        steps = 0 if self.step is None else int(self.step.max(initial=-1)) + 1
        return max(len(self.actions), _ROWS_A_STEP_COSTS * steps)


def candidates_from(cloud: Any, width: int) -> Candidates:
    """Read `width` columns `action_i`, and the column `step` if there is one.

    Raises:
        OcularError: A column is missing or unknown, a value is not finite, the steps do not count
            up from 0, or the request is past a limit of size.
    """
    table, names = table_from(cloud), [f"action_{i}" for i in range(width)]
    given = table.dtype.names or ()
    if missing := [name for name in names if name not in given]:
        raise OcularError(f"PointCloud2.fields lacks {', '.join(missing)}")
    if unknown := [name for name in given if name not in (*names, "step")]:
        raise OcularError(
            f"PointCloud2.fields has {', '.join(map(repr, unknown)):.200}, but a request takes "
            f"only {', '.join(names)} and step"
        )
    actions = np.stack([table[name].astype(float) for name in names], axis=1)
    if not np.all(np.abs(actions) < LARGEST_VALUE):
        raise OcularError("an action in PointCloud2.data is not finite")
    if "step" not in given:
        return Candidates(actions, None)
    step = table["step"].astype(float)
    if not (sound := (step == 0) | (step == np.append(-1, step[:-1]) + 1)).all():
        raise OcularError(
            f"step is {step[sound.argmin()]:g} in row {sound.argmin()}: each sequence must count "
            "0, 1, 2, ... in consecutive rows"
        )
    longest, count = int(step.max(initial=-1)) + 1, np.count_nonzero(step == 0)
    if longest > MAX_STEPS or longest * count > MAX_CANDIDATES:
        raise OcularError(
            f"{count} sequences of up to {longest} steps are over the limits of {MAX_STEPS} steps, "
            f"and of {MAX_CANDIDATES} for their product"
        )
    return Candidates(actions, step.astype(np.int64))

"""What the predictor reads, and the one place where its rows are put together."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ocular_ros.arrays import Floats, Ints
from ocular_ros.compiled import compiled


class Ground(NamedTuple):
    """The ground at P poses."""

    latents: Floats
    """P x L, float32."""
    status: Ints
    """P: 0, or the fallback that the ground calls for."""


class Situations(NamedTuple):
    """Everything but the action that N steps are predicted from; one column each."""

    twist: Floats
    """3 x N: vx, vy (m/s) and wz (rad/s)."""
    history: Floats
    """h x N, as `MotionHistory` gives it; or 0 x N, for a model's `memoryless` predictor."""
    latents: Floats
    """P x L."""
    ground: Ints
    """N: the row of `latents` under each."""
    status: Ints
    """N: 0, or the fallback that the inputs or the ground call for."""

    @classmethod
    def of(
        cls, twist: Floats, history: Floats, ground: Ground, status: ArrayLike = 0
    ) -> "Situations":
        """From N twists and histories in rows, each on its own ground or all on one."""
        rows = np.arange(len(twist)) % max(len(ground.status), 1)
        statuses = np.where(status, status, ground.status[rows])
        return cls(twist.T.copy(), history.T.copy(), ground.latents, rows, statuses)

    def inputs(self, actions: Floats, units: int) -> Floats:
        """`input_columns` as rows (N x F)."""
        return input_columns(self, actions, units).T


@compiled
def regressor_columns(situations: Situations, actions: Floats) -> Floats:
    """(4 + m) x N: the twist, the actions (m x N) and 1, which each leaf is linear in."""
    twist, count = situations.twist, actions.shape[1]
    regressors = np.ones((len(actions) + 4, count))
    for row in range(len(regressors) - 1):
        for n in range(count):
            regressors[row, n] = twist[row, n] if row < 3 else actions[row - 3, n]
    return regressors


@compiled
def input_columns(situations: Situations, actions: Floats, units: int) -> Floats:
    """F x N, float32: the twist, the action, the history and the latent's first `units`."""
    twist, history, latents, ground, _ = situations
    count, row = actions.shape[1], 0
    inputs = np.empty((3 + len(actions) + len(history) + units, count), dtype=np.float32)
    for part in (twist, actions, history):
        for values in part:
            for n in range(count):
                inputs[row, n] = values[n]
            row += 1
    for unit in range(units):
        for n in range(count):
            inputs[row + unit, n] = latents[np.uint32(ground[n]), unit]
    return inputs

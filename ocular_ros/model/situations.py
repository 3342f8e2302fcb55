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

    def regressors(self, actions: Floats) -> Floats:
        """(4 + m) x N: the twist, the actions (m x N) and 1, which each leaf is linear in."""
        return _regressors(self.twist, actions)

    def inputs(self, actions: Floats, units: int) -> Floats:
        """N x F, float32: the twist, the action, the history and the latent's first `units`."""
        return _inputs(self.twist, actions, self.history, self.latents, self.ground, units)


@compiled
def _regressors(twist: Floats, actions: Floats) -> Floats:
    count = twist.shape[1]
    regressors = np.ones((len(actions) + 4, count))
    for row in range(len(regressors) - 1):
        for n in range(count):
            regressors[row, n] = twist[row, n] if row < 3 else actions[row - 3, n]
    return regressors


@compiled
def _inputs(
    twist: Floats, actions: Floats, history: Floats, latents: Floats, ground: Ints, units: int
) -> Floats:
    count, past = twist.shape[1], 3 + len(actions)
    contact = past + len(history)
    inputs = np.empty((count, contact + units), dtype=np.float32)
    for n in range(count):
        for row in range(3):
            inputs[n, row] = twist[row, n]
        for row in range(len(actions)):
            inputs[n, 3 + row] = actions[row, n]
        for row in range(len(history)):
            inputs[n, past + row] = history[row, n]
        for unit in range(units):
            inputs[n, contact + unit] = latents[ground[n], unit]
    return inputs

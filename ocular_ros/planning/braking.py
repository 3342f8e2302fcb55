"""How to stop: the command that slows the robot down, and its state where odometry gives none."""

import math
from collections import deque

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.model.model import Model
from ocular_ros.model.stepping import Heading, into_odom
from ocular_ros.planning.rollouts import CalibratedRollouts
from ocular_ros.readings import SECOND, Odometry
from ocular_ros.settings import Settings
from ocular_ros.status import Status
from ocular_ros.terrain.map import Grid

_SAME_GROUND = 5.0
"""Metres: about a stopping distance on ice."""
_LONGEST_REPLAY = 5.0
"""Seconds. Odometry that has not changed for longer, with no fault found, is a parked robot's."""


class Brakes:
    """Knows the robot by its twist alone, since the history may be in doubt."""

    def __init__(
        self, model: Model, limits: Floats, settings: Settings, heading: Heading | None
    ) -> None:
        """`limits` (2 x m) are the lowest and highest command."""
        self._rollouts, self._limits = CalibratedRollouts(model, heading=heading), limits
        self.dynamics = model.dynamics
        self._rest_speed = settings.planner.rest_speed
        self._last_seen: Floats = np.full(2, math.inf)
        self._no_map = Grid(np.zeros((8, 8), np.uint8), (0.0, 0.0), settings.map.resolution)

    def command(self, state: Odometry) -> Floats:
        """A velocity of zero, or an acceleration against the velocity; zero at rest."""
        if math.hypot(*state.twist[:2]) < self._rest_speed / 2:
            return np.zeros(len(self.dynamics.action))
        in_body_frame = np.array([[0, 0, 1, 0, *state.twist]], dtype=float).T.copy()
        action = self._rollouts.braking_action(self._limits[1].min(), in_body_frame)
        return np.asarray(np.clip(np.nan_to_num(action), *self._limits))

    def advance(
        self, state: Odometry, grid: Grid | None, command: Floats, seconds: float
    ) -> Odometry:
        """Where the model expects the robot once it has held `command` for `seconds`."""
        if not command.any() and math.hypot(*state.twist[:2]) < self._rest_speed / 2:
            return state._replace(twist=(0.0, 0.0, 0.0))
        self._rollouts.update(grid or self._no_map, state)
        row, steps = self._rollouts.start.T, seconds / self.dynamics.dt
        for done in range(math.ceil(steps - 1e-6)):
            action = command
            if self.dynamics.headingless:  # Its rollouts take actions in `odom`.
                pose = np.array([[0, 0, math.atan2(row[0, 3], row[0, 2])]])
                action = into_odom(pose, command[None])[:, 0]
            row = row + min(steps - done, 1) * (self._step(row, action[None]) - row)
        x, y, cos, sin, vx, vy, wz = row[0].tolist()
        return Odometry.planar(state.stamp, (x, y, math.atan2(sin, cos)), (vx, vy, wz))

    def _step(self, row: Floats, action: Floats) -> Floats:
        """Ground that was not seen is taken to be as the last that was, if that is near."""
        stepped, shift = self._rollouts.step(row, action), np.zeros_like(row)
        if stepped.status[0] != Status.UNKNOWN_GROUND:
            self._last_seen = row[0, :2].copy()
        elif math.dist(row[0, :2], self._last_seen) < _SAME_GROUND:
            shift[0, :2] = row[0, :2] - self._last_seen
            stepped = self._rollouts.step(row - shift, action)
        return stepped.states + shift


class DeadReckoning:
    """Carries the last sound state on by the commands sent since. Times are the stamps' (s)."""

    def __init__(self, no_command: Floats) -> None:
        self._sent = deque([(-math.inf, no_command)], maxlen=200)
        self._state: Odometry | None = None
        self._time = 0.0

    @property
    def held(self) -> Floats:
        """The last command sent, which the base is taken to hold."""
        return self._sent[-1][1]

    def add_command(self, time: float, command: Floats) -> None:
        """Note a command (m, body frame) that was sent at `time`."""
        self._sent.append((time, command))

    def forget_times(self) -> None:
        """Keep only the held command, since the clock has jumped."""
        held = self.held
        self._sent.clear()
        self._sent.append((-math.inf, held))

    def start_from(self, state: Odometry) -> None:
        """Take `state` as true at its stamp."""
        self._state, self._time = state, state.stamp / SECOND

    def state_at(self, time: float, brakes: Brakes, grid: Grid | None) -> Odometry | None:
        """The state at `time`, which must not run backwards; None before any start."""
        if self._state is None:
            return None
        self._time = max(self._time, time - _LONGEST_REPLAY)
        ends = [*(sent_at for sent_at, _ in self._sent), time][1:]
        for (_, command), end in zip(self._sent, ends, strict=True):
            if (seconds := min(end, time) - self._time) > 0:
                self._state = brakes.advance(self._state, grid, command, seconds)
                self._time += seconds
        return self._state

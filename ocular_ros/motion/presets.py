"""The approximate linear Gaussian model and its presets."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ocular_ros.arrays import Floats, Ints
from ocular_ros.errors import OcularError
from ocular_ros.readings import SECOND
from ocular_ros.settings import DynamicsSettings

PLANAR_STATE = ("x", "y", "yaw", "vx", "vy", "wz")
PLANAR_COMMAND = ("linear.x", "linear.y", "angular.z")
"""The fields of a Twist or an Accel that ask for vx, vy and wz."""
Nominal = Callable[[Floats, Floats], Floats]
"""Twists (N x 3) and actions (N x m) to next states (N x d), in the starting body frame."""
_COMMAND_INPUTS = {"twist": "cmd_vel", "accel": "cmd_accel", "drive": "ackermann_cmd"}
_SHARPEST_STEERING = 1.4
"""Radians; short of the right angle at which a car's turn rate is infinite."""
_POINT_NOISE, _BASE_NOISE = (0.004, 0.004, 0.04, 0.04), (0.005, 0.005, 0.01, 0.05, 0.05, 0.1)
"""Round guesses at a small robot's error in 0.1 s, for the double integrator's state and for the
planar one. They size the regions only until there is a calibration."""


@dataclass(frozen=True)
class Dynamics:
    """s' = A s + B a + w with w ~ N(0, Q), in the body frame at the start of the step."""

    dt: float
    state: tuple[str, ...]
    command: str
    """`twist`, `accel` or `drive`: the message whose `action` fields make up the action."""
    action: tuple[str, ...]
    A: Floats
    B: Floats
    Q: Floats
    start_covariance: Floats
    function: Nominal | None = None
    """The mean, where it is not linear; A and B are then only near it."""

    @property
    def step(self) -> int:
        """`dt` in the nanoseconds of stamps."""
        return round(self.dt * SECOND)

    @property
    def command_input(self) -> str:
        """The name of the input that carries the command."""
        return _COMMAND_INPUTS[self.command]

    @property
    def steers(self) -> bool:
        """Whether it is a car, whose action is a speed and a steering angle."""
        return self.command == "drive"

    @cached_property
    def planar_index(self) -> Ints:
        """Position of each state in `PLANAR_STATE`."""
        return np.array([PLANAR_STATE.index(name) for name in self.state])

    @cached_property
    def velocity_in_start_frame(self) -> bool:
        """Whether vx, vy are turned back into the starting frame, as for a headingless point."""
        return {"vx", "vy"} <= set(self.state) and not {"yaw", "wz"} & set(self.state)

    @cached_property
    def headingless(self) -> bool:
        """Whether it is a point that is pushed about the plane, whichever way its base faces."""
        return self.velocity_in_start_frame and self.action == ("linear.x", "linear.y")

    @cached_property
    def gain(self) -> Floats:
        """G (d x (4 + m)) such that the next mean is G @ `regressors(twist, action)`."""
        state_of_twist = np.eye(6)[self.planar_index, 3:]
        return np.hstack([self.A @ state_of_twist, self.B, np.zeros((len(self.state), 1))])

    @cached_property
    def covariance(self) -> Floats:
        """The uncalibrated one-step covariance (d x d)."""
        return np.asarray(self.A @ self.start_covariance @ self.A.T + self.Q)

    def mean(self, twist: Floats, action: Floats) -> Floats:
        """The uncalibrated next states (N x d) from twists (N x 3) and actions (N x m).

        Raises:
            OcularError: The user's function fails, or gives another shape.
        """
        if not (self.function and len(twist)):
            return regressors(twist, action) @ self.gain.T
        try:
            mean = np.asarray(self.function(twist.copy(), action.copy()), dtype=float)
        except Exception as error:  # It is the user's code or file.
            raise OcularError(f"the nominal model failed on {len(twist)} rows: {error}") from error
        if mean.shape != (expected := (len(twist), len(self.state))):
            raise OcularError(
                f"the nominal model gave the shape {mean.shape}; expected {expected}, a row of "
                f"{', '.join(self.state)} for each twist"
            )
        return mean

    def departure(self, twist: Floats, action: Floats) -> Floats:
        """What `mean` adds to the linear model."""
        return self.mean(twist, action) - regressors(twist, action) @ self.gain.T

    def outcome(
        self, start_pose: tuple[float, ...], end_pose: tuple[float, ...], twist: tuple[float, ...]
    ) -> Floats:
        """The state (d) reached at `end_pose` with body-frame `twist`, seen from `start_pose`."""
        cos, sin = math.cos(start_pose[2]), math.sin(start_pose[2])
        east, north = end_pose[0] - start_pose[0], end_pose[1] - start_pose[1]
        turn = math.remainder(end_pose[2] - start_pose[2], math.tau)
        vx, vy, wz = twist
        if self.velocity_in_start_frame:
            turned = complex(vx, vy) * complex(math.cos(turn), math.sin(turn))
            vx, vy = turned.real, turned.imag
        planar = np.array([cos * east + sin * north, cos * north - sin * east, turn, vx, vy, wz])
        return planar[self.planar_index]


def regressors(twist: Floats, action: Floats) -> Floats:
    """Rows of vx, vy, wz, the action and 1 (N x (4 + m)), which every mean is linear in."""
    return np.concatenate([twist, action, np.ones((len(twist), 1))], axis=1)


def build_dynamics(settings: DynamicsSettings, nominal: Nominal | None = None) -> Dynamics:
    """Fill in A, B and Q from a preset or from the user's matrices; `nominal` replaces the mean.

    Raises:
        OcularError: A matrix has the wrong size, Q is no covariance, or a setting does not apply.
    """
    unused = {"state", "action", "A", "B", "Q"} if settings.model != "linear" else {"noise"}
    for name in sorted(unused):
        if getattr(settings, name):
            raise OcularError(f"dynamics.{name} does not apply to the {settings.model} model")
    presets = {
        "double_integrator": _double_integrator,
        "unicycle": _unicycle,
        "omnidirectional": _omnidirectional,
        "ackermann": _ackermann,
        "linear": _linear,
    }
    dynamics = presets[settings.model](settings)
    return replace(dynamics, function=nominal) if nominal else dynamics


def _double_integrator(settings: DynamicsSettings) -> Dynamics:
    dt = settings.dt
    return Dynamics(
        dt=dt,
        state=("x", "y", "vx", "vy"),
        command="accel",
        action=("linear.x", "linear.y"),
        A=np.eye(4) + dt * np.eye(4, k=2),
        B=np.vstack([dt * dt / 2 * np.eye(2), dt * np.eye(2)]),
        Q=_variances(settings, "noise", _POINT_NOISE),
        start_covariance=_variances(settings, "start_std", (0.0,) * 4),
    )


def _unicycle(settings: DynamicsSettings) -> Dynamics:
    return _lagging(settings, ("x", "y", "yaw", "vx", "wz"), ("linear.x", "angular.z"))


def _omnidirectional(settings: DynamicsSettings) -> Dynamics:
    return _lagging(settings, PLANAR_STATE, PLANAR_COMMAND)


def _lagging(
    settings: DynamicsSettings, state: tuple[str, ...], action: tuple[str, ...]
) -> Dynamics:
    """The exact solution of v' = (command - v) / lag over one step, linearised at zero heading."""
    kept = math.exp(-settings.dt / settings.lag)
    coasted = settings.lag * (1 - kept)
    a = np.kron([[1, coasted], [0, kept]], np.eye(3))
    b = np.kron([[settings.dt - coasted], [1 - kept]], np.eye(3))
    rows = [PLANAR_STATE.index(name) for name in state]
    return Dynamics(
        dt=settings.dt,
        state=state,
        command="twist",
        action=action,
        A=a[np.ix_(rows, rows)],
        B=b[np.ix_(rows, [PLANAR_COMMAND.index(field) for field in action])],
        Q=_variances(settings, "noise", tuple(_BASE_NOISE[row] for row in rows)),
        start_covariance=_variances(settings, "start_std", (0.0,) * len(state)),
    )


def _ackermann(settings: DynamicsSettings) -> Dynamics:
    """A kinematic bicycle whose speed and turn rate lag. B is its steering at 1 m/s."""
    base = _omnidirectional(settings)
    return replace(
        base,
        command="drive",
        action=("speed", "steering_angle"),
        B=base.B[:, ::2] / (1, settings.wheelbase),
        function=partial(_bicycle, base.gain, settings.wheelbase),
    )


def _bicycle(gain: Floats, wheelbase: float, twist: Floats, action: Floats) -> Floats:
    """`gain` is that of a base that is commanded vx, vy and wz."""
    mean = twist @ gain[:, :3].T + np.outer(action[:, 0], gain[:, 3])
    mean += np.outer(mean[:, 3] * curvature(action[:, 1], wheelbase), gain[:, 5])
    mean[:, 1] += mean[:, 0] * mean[:, 2] / 2
    return np.asarray(mean)


def curvature(steering_angle: Floats, wheelbase: float) -> Floats:
    """The turn for each metre driven (rad/m) of a car that does not slide."""
    angle = steering_angle.clip(-_SHARPEST_STEERING, _SHARPEST_STEERING)
    return np.asarray(np.tan(angle) / wheelbase)


def _linear(settings: DynamicsSettings) -> Dynamics:
    for name in ("state", "action"):
        names = getattr(settings, name)
        if not names or len(set(names)) != len(names):
            raise OcularError(f"the linear model needs dynamics.{name}, each entry listed once")
    states = len(settings.state)
    q = _matrix(settings, "Q", states, states)
    if not np.allclose(q, q.T, atol=0) or np.linalg.eigvalsh(q)[0] <= 0:
        raise OcularError("dynamics.Q must be symmetric and positive definite")
    return Dynamics(
        dt=settings.dt,
        state=settings.state,
        command=settings.command,
        action=settings.action,
        A=_matrix(settings, "A", states, states),
        B=_matrix(settings, "B", states, len(settings.action)),
        Q=q,
        start_covariance=_variances(settings, "start_std", (0.0,) * states),
    )


def _matrix(settings: DynamicsSettings, name: str, rows: int, columns: int) -> Floats:
    values = getattr(settings, name)
    if len(values) != rows * columns:
        raise OcularError(f"dynamics.{name} needs {rows} x {columns} numbers, not {len(values)}")
    return np.array(values, dtype=float).reshape(rows, columns)


def _variances(settings: DynamicsSettings, name: str, default: tuple[float, ...]) -> Floats:
    deviations = getattr(settings, name) or default
    if len(deviations) != len(default):
        raise OcularError(f"dynamics.{name} needs {len(default)} numbers, not {len(deviations)}")
    return np.diag(np.square(deviations))

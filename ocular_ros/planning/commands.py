"""What a robot's commands mean to whatever drives it: their limits, and speeds and turns."""

import numpy as np

from ocular_ros.arrays import Bools, Floats
from ocular_ros.errors import OcularError
from ocular_ros.model.model import Model
from ocular_ros.motion.presets import PLANAR_COMMAND, Dynamics
from ocular_ros.settings import Settings

_SLOWEST_STEERED_SPEED = 0.05


def moves(dynamics: Dynamics) -> Bools:
    """For each field of the action, whether it moves the robot along rather than turns it."""
    return np.isin(dynamics.action, ("linear.x", "linear.y", "speed"))


def calibrated_range(model: Model) -> Floats:
    """2 x m: the lowest and highest commands that calibration has seen, with zero between them."""
    bounds = model.regions.bounds[:, :, 3:]
    return np.array([bounds[:, 0].min(axis=0).clip(max=0), bounds[:, 1].max(axis=0).clip(min=0)])


def command_limits(model: Model, settings: Settings) -> Floats:
    """2 x m: the settings' limits, narrowed to the `calibrated_range`.

    Raises:
        OcularError: It is not known how to stop this robot.
    """
    dynamics, planner = model.dynamics, settings.planner
    planar = dynamics.action[0] == "linear.x" and set(dynamics.action) <= set(PLANAR_COMMAND)
    if dynamics.command == "accel" and dynamics.headingless:
        limit = np.full(2, planner.max_acceleration)
    elif dynamics.steers or (dynamics.command == "twist" and planar and not dynamics.headingless):
        turn = np.pi / 2 if dynamics.steers else planner.max_turn_rate
        limit = np.where(moves(dynamics), planner.max_speed, turn)
    else:
        raise OcularError(
            "the planner and the guard need a double integrator, or a base that is commanded a "
            f"forward speed in the plane, and this {model.settings.dynamics.model} model is neither"
        )
    return np.asarray(np.clip(calibrated_range(model), -limit, limit))


def actions_for(model: Model, speed: Floats, turn: Floats) -> Floats:
    """The actions (H x m x N) that ask for forward speeds and turn rates (H x N each)."""
    dynamics = model.dynamics
    if dynamics.steers:
        rolling = np.copysign(np.maximum(np.abs(speed), _SLOWEST_STEERED_SPEED), speed)
        turn = np.arctan(turn * model.settings.dynamics.wheelbase / rolling)
    fields = {"linear.x": speed, "speed": speed, "linear.y": np.zeros_like(speed)}
    return np.stack([fields.get(name, turn) for name in dynamics.action], axis=1)

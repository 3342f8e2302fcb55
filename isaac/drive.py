"""Spreads each step of the embedded simulator's robot over Isaac Sim's frames."""

import math

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.readings import Odometry
from ocular_ros.research.sim.body import Body, Robot
from ocular_ros.research.sim.world import World

FRAME_SECONDS = 1 / 60


class Drive:
    """The robot is parked until its first command, and then holds each one until the next.

    Within a step it moves linearly, as a subscriber interpolates odometry, so an image agrees with
    the odometry on whichever frame it is rendered.
    """

    def __init__(self, world: World, robot: Robot, seed: int) -> None:
        self._body = Body(world, robot, seed)
        self._frames = round(robot.physics.model.dt / FRAME_SECONDS)
        self.restart()

    def restart(self) -> None:
        """Park at the start."""
        self._body.place(self._body.world.start)
        self._origin, self._frame = self._body.pose, 0
        self._action: Floats | None = None
        self.awaits_command = False
        """Whether the robot is under way and no command has come since its last step ended."""

    def command(self, action: Floats) -> None:
        """Use body-frame ax, ay (m/s^2) from the next step on, unless they are not finite."""
        if np.isfinite(action).all():
            self._action, self.awaits_command = action, False

    @property
    def between_steps(self) -> bool:
        """Whether the last frame ended a step."""
        return self._frame == 0

    @property
    def odometry(self) -> Odometry:
        """The state at the end of the step, in `odom`. Its stamp is 0: Isaac Sim keeps the time."""
        return Odometry.planar(0, self._body.world.to_odom(*self._body.pose), self._body.twist)

    def advance(self) -> tuple[float, float, float]:
        """Move on by one frame, and return x, y (m) and yaw (rad) in the world frame."""
        if self.between_steps:
            self._origin = self._body.pose
            if self._action is not None:
                self._body.step(self._action)
        share = (self._frame + 1) / self._frames
        self._frame = (self._frame + 1) % self._frames
        self.awaits_command = self.between_steps and self._action is not None
        (x, y, yaw), (end_x, end_y, end_yaw) = self._origin, self._body.pose
        turn = math.remainder(end_yaw - yaw, math.tau)
        return x + share * (end_x - x), y + share * (end_y - y), yaw + share * turn

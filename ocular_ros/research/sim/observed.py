"""A simulated run as seen from outside: published Gaussians judged against the world's truth."""

import math
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Array, Floats
from ocular_ros.conformal.ranks import mahalanobis2
from ocular_ros.messages.gaussians import columns_of
from ocular_ros.motion.presets import Dynamics
from ocular_ros.readings import Odometry
from ocular_ros.research.sim.referee import Referee
from ocular_ros.research.sim.world import World
from ocular_ros.status import Status
from ocular_ros.stream.odometry import OdometryHistory


class JudgedTick(NamedTuple):
    """An answer whose outcome is known."""

    pose: Floats
    """x, y, yaw in the world frame."""
    speed: float
    spread: Floats
    """radius2 x covariance."""
    terrain: int
    covered: bool
    covered_uncalibrated: bool
    fell_back: bool


class ObservedRun:
    """Give it the odometry and the rows of `~/gaussians`; the run starts when the robot moves."""

    def __init__(self, world: World, dynamics: Dynamics) -> None:
        self.world, self.referee = world, Referee(world)
        self.ticks: list[JudgedTick] = []
        self._dynamics, self._step = dynamics, dynamics.step
        self._history = OdometryHistory(self._step)
        self._awaiting: dict[int, Array] = {}
        self._judged_at: int | None = None

    def add_gaussian(self, stamp: int, row: Array) -> None:
        """Take a one-row table; of several for one stamp, the last wins."""
        if self._judged_at is not None:
            self._awaiting[stamp] = row

    def add_odometry(self, reading: Odometry) -> None:
        """Judge the robot, and the answers whose outcome this completes."""
        if self.referee.outcome or self._history.is_repeat(reading):
            return
        self._history.add(reading)
        started = self._judged_at is not None or math.hypot(*reading.twist) > 0.01
        if started and reading.stamp - (self._judged_at or 0) >= 0.95 * self._step:
            self._judged_at = reading.stamp
            self.referee.judge_step(
                tuple(self.world.from_odom(np.array(reading.planar_pose))), reading.twist
            )
        for stamp in [each for each in self._awaiting if each <= reading.stamp]:
            row, start, end = (
                self._awaiting.pop(stamp),
                self._history.at(stamp - self._step),
                self._history.at(stamp),
            )
            if start and end:
                self.ticks.append(self._judge(row, start, end))

    def coverage_on(self, terrain: int) -> tuple[int, float, float]:
        """Ticks on a terrain, and the share that the published and uncalibrated regions held."""
        ticks = [tick for tick in self.ticks if tick.terrain == terrain]
        count = max(len(ticks), 1)
        return (
            len(ticks),
            sum(t.covered for t in ticks) / count,
            sum(t.covered_uncalibrated for t in ticks) / count,
        )

    def _judge(self, row: Array, start: Odometry, end: Odometry) -> JudgedTick:
        dynamics, radius2 = self._dynamics, row["radius2"][0]
        outcome = dynamics.outcome(start.planar_pose, end.planar_pose, end.twist)
        covariance = columns_of(row, "cov_").reshape(dynamics.covariance.shape)
        nominal = dynamics.mean(np.array([start.twist]), columns_of(row, "action_"))
        pose = self.world.from_odom(np.array(start.planar_pose))
        return JudgedTick(
            pose,
            math.hypot(*start.twist[:2]),
            radius2 * covariance,
            int(self.world.terrain_at(pose[None])[0]),
            bool(mahalanobis2(outcome - columns_of(row, "mean_"), covariance)[0] <= radius2),
            bool(mahalanobis2(outcome - nominal, dynamics.covariance)[0] <= radius2),
            bool(row["status"][0] >= Status.STALE_IMAGES),
        )

"""Grades each terrain for planners that know only costs, by how far the robot needs to stop."""

import math
from collections.abc import Sequence

import numpy as np

from ocular_ros.arrays import ClassCodes, Floats
from ocular_ros.errors import OcularError
from ocular_ros.model.model import Model
from ocular_ros.motion.history import COMMANDS
from ocular_ros.planning.commands import command_limits
from ocular_ros.planning.rollouts import CalibratedRollouts
from ocular_ros.readings import Odometry
from ocular_ros.terrain.classes import UNKNOWN
from ocular_ros.terrain.map import Grid

HIGHEST_GRADE = 80
"""Well short of Nav2's lethal cost."""
NO_GRADE = 255
"""An OccupancyGrid's -1. Nav2 would take any grade for proof that unseen ground is free."""
_SPEEDS = np.array([2.0, 1.5, 1.0, 0.5, 0.25])
_HALFWAY_DECELERATION = 2.0
"""The extra distance that earns half the highest grade is that of a stop at this rate (m/s²)."""


def terrain_grades(model: Model) -> ClassCodes:
    """For each of the 256 codes, a cost from 0 to HIGHEST_GRADE, or NO_GRADE.

    It grows with the distance that a stop takes beyond that on the best terrain. A difference,
    unlike a ratio, is free of the distance that a command's delay adds on all terrains alike.
    """
    grades = np.full(256, HIGHEST_GRADE, dtype=np.uint8)
    grades[UNKNOWN] = NO_GRADE
    codes = list(model.driven_terrains)
    if not (codes and model.encoder):
        return grades
    try:
        distances = np.array([stopping_distances(model, code, _SPEEDS) for code in codes])
    except OcularError:  # It is not known how to stop this kind of robot.
        return grades
    # The fastest of the speeds from which calibration has met stops on the most terrains.
    column = np.isfinite(distances).sum(axis=0).argmax()
    if np.isfinite(best := distances[:, column].min()):
        extra = (distances[:, column] - best) * 2 * _HALFWAY_DECELERATION / _SPEEDS[column] ** 2
        grades[codes] = np.round(HIGHEST_GRADE * (1 - 1 / (1 + extra)))
    return grades


def stopping_distances(model: Model, code: int, speeds: Sequence[float] | Floats) -> Floats:
    """How far (m) the robot may go after it begins to brake on level ground of the class `code`.

    That is the mean and the tube, from each of the steady `speeds` (m/s). It is infinite where
    calibration has not met such a stop.
    """
    settings = model.settings
    rollouts, planner = CalibratedRollouts(model), settings.planner
    limit, dynamics = command_limits(model, settings)[1].min(), model.dynamics
    distances = []
    for speed in speeds:
        reach = 4 + 3 * speed * speed  # Room to stop at 0.2 m/s².
        grid = Grid(np.full((256, 256), code, np.uint8), (-reach / 4, -reach * 0.625), reach / 205)
        history = np.zeros(max(model.history_width, COMMANDS))
        history[COMMANDS :: len(dynamics.action)] = speed * (not dynamics.headingless)
        rollouts.update(grid, Odometry.planar(0, (0, 0, 0), (speed, 0, 0)), history=history)
        brake = rollouts.braking_action(limit)[:, None]
        stops, (steps,) = rollouts.stops(brake, 1, limit, planner.rest_speed, planner.creep_speed)
        stop = stops.only(0, steps)
        at_rest = math.hypot(*stop.states[-1, 4:6]) < planner.rest_speed
        distances.append(math.hypot(*stop.states[-1, :2]) + stop.radius[-1] if at_rest else np.inf)
    return np.array(distances)

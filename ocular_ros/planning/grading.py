"""Grades each terrain for planners that know only costs, by how far the robot needs to stop."""

import numpy as np

from ocular_ros.arrays import ClassCodes
from ocular_ros.errors import OcularError
from ocular_ros.model.model import Model
from ocular_ros.planning.stopping import stopping_distances
from ocular_ros.terrain.classes import UNKNOWN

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
    codes = [
        code
        for code in range(1, len(model.settings.classes.names) + 1)
        if model.known_ground.driven[code]
    ]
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

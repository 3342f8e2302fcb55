"""What reports call a model's terrains, whatever their source."""

import numpy as np

from ocular_ros.arrays import Bools
from ocular_ros.model.model import ANY_GROUND, Model
from ocular_ros.model.regions import EDGE
from ocular_ros.model.transitions import Transitions


def leaf_terrain_name(model: Model, code: int) -> str:
    """The name of a `Leaf.terrain`."""
    if code in (0, EDGE):
        return "edges between terrains" if code else ANY_GROUND
    counts_as = model.known_ground.counts_as
    return " and ".join(name for own, name in model.terrain_names.items() if counts_as[own] == code)


def rows_by_terrain(model: Model, data: Transitions) -> dict[int, Bools]:
    """For the code of each terrain that `data` met, the rows with it under the robot."""
    terrain = data.terrain if model.settings.terrain.has_camera else np.zeros(len(data), int)
    return {code: rows for code in model.terrain_names if (rows := terrain == code).any()}

"""What the worker is asked to fit."""

from typing import NamedTuple

from ocular_ros.arrays import ClassCodes
from ocular_ros.model.transitions import Transitions
from ocular_ros.motion.presets import Nominal
from ocular_ros.settings import Settings
from ocular_ros.terrain.backbone import Backbone
from ocular_ros.terrain.classes import ITSELF


class Job(NamedTuple):
    """The answer is a model, or None while the rows are too few."""

    rows: Transitions
    settings: Settings
    """The running model's, with the robot's `tube_horizon`."""
    nominal: Nominal | None
    seed: int
    backbone: Backbone | None = None
    counts_as: ClassCodes = ITSELF
    """The running model's, as in `KnownGround`."""

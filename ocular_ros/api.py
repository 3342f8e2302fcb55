"""Calibration on arrays, for people who have no bags. See `examples/arrays.py`."""

from ocular_ros.errors import OcularError
from ocular_ros.model.evaluation import Evaluation, evaluate
from ocular_ros.model.fit import fit
from ocular_ros.model.folder import load, save
from ocular_ros.model.model import Model
from ocular_ros.model.regions import Gaussians
from ocular_ros.model.transitions import Transitions
from ocular_ros.settings import Settings
from ocular_ros.status import Status

__all__ = [
    "Evaluation",
    "Gaussians",
    "Model",
    "OcularError",
    "Settings",
    "Status",
    "Transitions",
    "evaluate",
    "fit",
    "load",
    "save",
]

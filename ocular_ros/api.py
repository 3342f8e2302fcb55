"""Calibration on arrays, for people who have no bags. See `examples/arrays.py`."""

from ocular_ros.calibration.evaluation import Evaluation, evaluate
from ocular_ros.calibration.fit import fit
from ocular_ros.calibration.folder import load, save
from ocular_ros.calibration.model import Model
from ocular_ros.calibration.regions import Gaussians
from ocular_ros.calibration.transitions import Transitions
from ocular_ros.errors import OcularError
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

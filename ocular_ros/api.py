"""Calibration on arrays (see `examples/arrays.py`), and the planner with costs of your own."""

from ocular_ros.errors import OcularError
from ocular_ros.model.evaluation import Evaluation, evaluate
from ocular_ros.model.fit import fit
from ocular_ros.model.folder import load, save
from ocular_ros.model.model import Model
from ocular_ros.model.regions import Gaussians
from ocular_ros.model.transitions import Transitions
from ocular_ros.planning.costs import Batch, Cost, default_costs
from ocular_ros.planning.pilot import Pilot
from ocular_ros.settings import Settings
from ocular_ros.status import Status

__all__ = [
    "Batch",
    "Cost",
    "Evaluation",
    "Gaussians",
    "Model",
    "OcularError",
    "Pilot",
    "Settings",
    "Status",
    "Transitions",
    "default_costs",
    "evaluate",
    "fit",
    "load",
    "save",
]

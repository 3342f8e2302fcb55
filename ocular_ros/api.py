"""The front door: calibration on arrays, rollouts, the planner and a simulator. See `examples/`."""

from ocular_ros.errors import OcularError
from ocular_ros.installed import shipped_model
from ocular_ros.messages.gaussians import widening_from
from ocular_ros.messages.grids import grid_from
from ocular_ros.messages.model import model_from
from ocular_ros.messages.motion import odometry_from
from ocular_ros.model.evaluation import Evaluation, evaluate
from ocular_ros.model.fit import Calibration
from ocular_ros.model.folder import load, load_transitions, save
from ocular_ros.model.model import LEARNED, Model
from ocular_ros.model.predictor import Gaussians
from ocular_ros.model.transitions import Transitions
from ocular_ros.motion.history import MotionHistory
from ocular_ros.motion.presets import Nominal
from ocular_ros.planning.costs import Batch, Cost, default_costs
from ocular_ros.planning.guard import Guard
from ocular_ros.planning.pilot import Pilot
from ocular_ros.planning.rollouts import CalibratedRollouts
from ocular_ros.readings import Odometry
from ocular_ros.research.methods import fit_method
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.simulator import Robot, Simulator
from ocular_ros.settings import Settings
from ocular_ros.status import Status
from ocular_ros.stream import Stream

__all__ = [
    "Batch",
    "CalibratedRollouts",
    "Cost",
    "Evaluation",
    "Gaussians",
    "Guard",
    "Model",
    "MotionHistory",
    "OcularError",
    "Odometry",
    "Pilot",
    "Robot",
    "Settings",
    "Simulator",
    "Status",
    "Stream",
    "Transitions",
    "default_costs",
    "evaluate",
    "fit",
    "grid_from",
    "load",
    "load_transitions",
    "model_from",
    "odometry_from",
    "save",
    "shipped_model",
    "widening_from",
    "world_named",
]


def fit(
    transitions: Transitions,
    settings: Settings,
    method: str = LEARNED,
    seed: int = 0,
    nominal: Nominal | None = None,
) -> Model:
    """Calibrate a model. The same data, settings and seed give the same one.

    `nominal` is your own model, in place of the preset's mean: it takes twists (N x 3) and actions
    (N x m), and gives the preset's next states (N x d) in the starting body frame.

    Raises:
        OcularError: The arrays do not fit the settings, or there is too little data.
    """
    return fit_method(Calibration(transitions, settings, seed, nominal), method)

"""The front door: calibration, reports, rollouts, the planner and a simulator. See `examples/`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ocular_ros.bags.extract import extract_all
from ocular_ros.bags.merging import merge_classes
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
from ocular_ros.model.provenance import marks_of, runs_with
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
from ocular_ros.saving import REPORTS
from ocular_ros.settings import Settings
from ocular_ros.settings.file import load_settings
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
    "load_settings",
    "load_transitions",
    "merge_classes",
    "model_from",
    "odometry_from",
    "read_bags",
    "save",
    "shipped_model",
    "widening_from",
    "world_named",
    "write_report",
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


def read_bags(
    bags: Path | str | Sequence[Path | str], settings: Settings, model: Model | None = None
) -> Transitions:
    """The transitions of a bag, or of several as one run each.

    To evaluate a `model` on them, give it here too, so that its classes keep their codes.

    Raises:
        OcularError: A bag is damaged, lacks an input or shows a fault.
    """
    paths = [Path(bags)] if isinstance(bags, Path | str) else [Path(bag) for bag in bags]
    if not paths:
        raise OcularError("there is no bag to read")
    settings = settings.bound_to(model.settings) if model else settings
    found = extract_all(paths, settings, backbone=model.backbone if model else None)
    return Transitions.join([each.transitions for each in found])


def write_report(
    evaluation: Evaluation, path: Path | str, calibration: Transitions | None = None
) -> dict[str, Any]:
    """Write the page of `ocular evaluate`, and return the figures of its `--json`.

    With the `calibration` that the model was fitted on, it also says what is missing from that,
    and which runs were in it.

    Raises:
        OcularError: `path` holds something other than a report, or cannot be written.
    """
    from ocular_ros.report.assessment import Assessment  # A planner has no use for Matplotlib.
    from ocular_ros.report.evaluation import evaluation_page

    data, method = evaluation.transitions, evaluation.model.method
    names = [str(run + 1) for run in range(data.run.max() + 1)]
    seen = runs_with(marks_of(calibration), data) if calibration else []
    found = Assessment(method, evaluation, names, calibration, seen=seen)
    REPORTS.write(Path(path), evaluation_page(f"ocular_ros: {method}", found).html().encode())
    return found.figures()

"""The worker's side: a calibration, made ready to run. It imports PyTorch and scikit-learn."""

from dataclasses import replace

import numpy as np

from ocular_ros.errors import TooLittleDataError
from ocular_ros.learning.job import Job
from ocular_ros.model.fit import Calibration, require_torch
from ocular_ros.model.fit_learned import fit_learned
from ocular_ros.model.folder import files_of, from_files
from ocular_ros.model.model import Model
from ocular_ros.model.transitions import Transitions
from ocular_ros.settings import Settings

_MADE_UP_ROWS = 120


def refit(job: Job) -> Model | None:
    """Calibrate as `ocular calibrate` does, but eagerly.

    Raises:
        OcularError: PyTorch is missing, or the user's nominal model fails.
    """
    require_torch()
    if not len(job.rows):
        return None
    try:
        calibration = Calibration(
            job.rows, job.settings, job.seed, job.nominal, eager=True, backbone=job.backbone
        )
        if not calibration.looks:  # Those are discovered anew.
            calibration.counts_as = job.counts_as
        model = fit_learned(calibration)
    except TooLittleDataError:
        return None
    settings = model.settings if model.looks else job.settings  # Colour discovers its classes.
    # As stored it holds nothing of scikit-learn, which the node must not import.
    model = from_files(
        files_of(replace(model, settings=settings, is_learning=True)), "the learned model"
    )
    # These travel with it, so that the node need not work them out between two ticks.
    _ = model.predictor, model.tube_thresholds2, model.latent_units, model.fingerprint
    return model


def rehearse() -> None:
    """Fit made-up data, so that the first real fit waits for no import and no compiler."""
    rng, settings = np.random.default_rng(0), Settings.model_validate({"classes": {"names": ["a"]}})
    cells = settings.footprint.cells
    twist, action, outcome, pose = (rng.normal(size=(_MADE_UP_ROWS, n)) for n in (3, 2, 4, 3))
    footprint = np.ones((_MADE_UP_ROWS, cells, cells), dtype=np.uint8)
    refit(
        Job(
            Transitions.from_arrays(twist, action, footprint, outcome, pose=pose), settings, None, 0
        )
    )

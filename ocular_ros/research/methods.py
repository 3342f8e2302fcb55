"""Every method by name: ours, and the paper's baselines and ablations on the same split."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ocular_ros.errors import OcularError
from ocular_ros.model.fit import Calibration
from ocular_ros.model.fit_learned import fit_learned
from ocular_ros.model.model import AFFINE, BY_POSITION, LEARNED, PAPER, UNCALIBRATED, Model
from ocular_ros.model.tube import StepScores, Tube

_ANY_MOTION = 1e12
_ENOUGH_SCORES = 10_000


def _blind(calibration: Calibration, position: bool = False, splits: bool = True) -> Model:
    """With no camera and, as in the paper, no fallback."""
    data = calibration.transitions
    rows = calibration.rows(data.pose[:, : 2 * position].astype(np.float32))
    every = np.ones(len(data), dtype=bool)
    model = calibration.model(calibration.leaves(rows, every, splits=splits), every)
    margin = np.array([[-_ANY_MOTION], [_ANY_MOTION]])
    return replace(
        model, leaves=[each._replace(bounds=each.bounds + margin) for each in model.leaves]
    )


def _plain_autoencoder(calibration: Calibration) -> Model:
    """A latent trained on reconstruction alone, and no splits by terrain first."""
    encoder, seen = calibration.train_encoder(shaped=False), calibration.seen
    rows = calibration.rows(encoder(calibration.transitions.footprint))
    return replace(calibration.model(calibration.leaves(rows, seen), seen), encoder=encoder)


def _paper(calibration: Calibration) -> Model:
    return calibration.by_terrain(corrects=False).model


METHODS: dict[str, Callable[[Calibration], Model]] = {
    UNCALIBRATED: lambda calibration: _blind(calibration, splits=False),
    "split": lambda calibration: _blind(calibration, splits=False),
    BY_POSITION: lambda calibration: _blind(calibration, position=True),
    "ocular-no-vision": _blind,
    "ocular-plain-autoencoder": _plain_autoencoder,
    "ocular-same-map": _paper,
    PAPER: _paper,
    AFFINE: lambda calibration: calibration.by_terrain(corrects=True).model,
    LEARNED: fit_learned,
}


def without_tube(model: Model) -> Model:
    """The same means, for a planner that takes them to be exact beyond the first step."""
    nothing = StepScores(np.zeros(_ENOUGH_SCORES), 1.0)
    return replace(model, tube=Tube(np.eye(2)[None], {0: [nothing]}))


def check_method(name: str) -> None:
    """Raise an OcularError that lists the methods, unless `name` is one."""
    if name not in METHODS:
        raise OcularError(f"there is no method {name!r}: choose from {', '.join(METHODS)}")


def fit_method(calibration: Calibration, name: str = LEARNED) -> Model:
    """Calibrate the method `name`.

    Raises:
        OcularError: There is no such method, or too little data.
    """
    check_method(name)
    return replace(METHODS[name](calibration), method=name)

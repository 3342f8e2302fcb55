"""Coverage and volume of a model as stored, on transitions that it has not seen."""

import io
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ocular_ros.arrays import Bools, Floats
from ocular_ros.conformal.ranks import mahalanobis2
from ocular_ros.errors import OcularError
from ocular_ros.model.model import Model, check_shapes
from ocular_ros.model.regions import Gaussians
from ocular_ros.model.transitions import Transitions
from ocular_ros.motion.presets import regressors
from ocular_ros.saving import FileKind
from ocular_ros.status import Status

_SAVED_ARRAYS = ("stamp", "mean", "covariance", "observed", "leaf", "status")


def _holds_predictions(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return set(archive.namelist()) == {f"{name}.npy" for name in _SAVED_ARRAYS}


PREDICTIONS = FileKind("predictions", _holds_predictions)


@dataclass(frozen=True)
class Evaluation:
    """A prediction for every transition, fallback answers included."""

    model: Model
    transitions: Transitions
    gaussians: Gaussians

    @cached_property
    def covered(self) -> Bools:
        """Whether each outcome lies in its region."""
        error = self.transitions.outcome - self.gaussians.mean
        return mahalanobis2(error, self.gaussians.covariance) <= self.gaussians.radius2

    @cached_property
    def covered_uncalibrated(self) -> Bools:
        """The same for the model as given."""
        data, dynamics = self.transitions, self.model.dynamics
        error = data.outcome - regressors(data.twist, data.action) @ dynamics.gain.T
        return mahalanobis2(error, dynamics.covariance) <= self.gaussians.radius2

    @property
    def fell_back(self) -> Bools:
        """Whether each answer is the fallback."""
        return self.gaussians.status >= Status.STALE_IMAGES

    @property
    def coverage(self) -> float:
        """The share of outcomes inside their regions."""
        return float(self.covered.mean())

    @property
    def volume(self) -> Floats:
        """The volume of each region over the uncalibrated model's."""
        return np.asarray(self.gaussians.scale ** (self.gaussians.mean.shape[1] / 2))

    def save_predictions(self, path: Path) -> None:
        """Write `stamp` (s), `mean`, `covariance`, `observed`, `leaf` and `status` as .npz.

        Raises:
            OcularError: `path` holds something else, or cannot be written.
        """
        np.savez(
            file := io.BytesIO(),
            stamp=self.transitions.stamp / 1e9,
            mean=self.gaussians.mean,
            covariance=self.gaussians.covariance,
            observed=self.transitions.outcome,
            leaf=self.gaussians.leaf,
            status=self.gaussians.status,
        )
        PREDICTIONS.write(path, file.getvalue())


def evaluate(model: Model, transitions: Transitions) -> Evaluation:
    """Predict every transition, with no adaptation.

    Raises:
        OcularError: There are none, or their shapes do not fit the model.
    """
    data = transitions
    if not len(data):
        raise OcularError("there is no transition to evaluate: no command was followed by odometry")
    columns = ("twist", "action", "footprint", "outcome")
    check_shapes(model.dynamics, model.settings, **{name: getattr(data, name) for name in columns})
    places = model.describe(data.footprint, data.pose)
    gaussians = model.predict_at(places, regressors(data.twist, data.action), data.status)
    return Evaluation(model, data, gaussians)

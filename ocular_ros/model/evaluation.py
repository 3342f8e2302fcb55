"""Coverage and volume of a model on transitions that it has not seen."""

import io
import zipfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.conformal.ranks import conformal_threshold, mahalanobis2
from ocular_ros.errors import OcularError
from ocular_ros.model.model import PRESET, UNCALIBRATED, Model, checked
from ocular_ros.model.predictor import Gaussians
from ocular_ros.model.regions import ROUNDING
from ocular_ros.model.situations import Situations
from ocular_ros.model.tracking import Tracking
from ocular_ros.model.transitions import OUTDATED, Transitions
from ocular_ros.saving import FileKind
from ocular_ros.status import Status

_SAVED_ARRAYS = ("stamp", "mean", "covariance", "observed", "leaf", "status")
_MOST_LEFT_OUT = 0.75
"""Of a leaf's scores. With under a quarter left, its threshold would often be their largest."""
_SMALLEST_FACTOR = 1e-9


def _holds_predictions(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return set(archive.namelist()) == {f"{name}.npy" for name in _SAVED_ARRAYS}


PREDICTIONS = FileKind("predictions", _holds_predictions)


@dataclass(frozen=True, repr=False)
class Evaluation:
    """A prediction for every transition, fallback answers included."""

    model: Model
    transitions: Transitions
    gaussians: Gaussians
    threshold: Ints
    """Which tracked widening applies to each, as in `Step`."""
    latents: Floats
    """N x L: the ground under each, as the model reads it."""

    def __repr__(self) -> str:
        return (
            f"<Evaluation of {len(self.transitions)} transitions: coverage {self.coverage:.1%}, "
            f"fallback {self.fell_back.mean():.1%}>"
        )

    @cached_property
    def ratio2(self) -> Floats:
        """Each outcome's squared distance from the mean, over that of its region's edge."""
        error = self.transitions.outcome - self.gaussians.mean
        return mahalanobis2(error, self.gaussians.covariance) / self.gaussians.radius2

    @cached_property
    def covered(self) -> Bools:
        """Whether each outcome lies in its region."""
        return self.ratio2 <= 1

    @cached_property
    def covered_uncalibrated(self) -> Bools:
        """The same for the model as given."""
        data, dynamics = self.transitions, self.model.dynamics
        error = data.outcome - dynamics.mean(data.twist, data.action)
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

    def save_predictions(self, path: Path | str) -> None:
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
        PREDICTIONS.write(Path(path), file.getvalue())


def evaluate(model: Model, transitions: Transitions, online: bool = False) -> Evaluation:
    """Predict every transition: as stored, or `online`, as one running node would in that order.

    Raises:
        OcularError: There are none, or their shapes do not fit the model.
    """
    if not len(transitions):
        raise OcularError("there is no transition to evaluate: no command was followed by odometry")
    data = model.labelled(checked(transitions, model.dynamics, model.settings))
    predictor = model.predictor
    ground = model.describe(data.footprint, data.pose)
    status = np.where(data.status == OUTDATED, 0, data.status)  # Their inputs were sound.
    situations = Situations.of(data.twist, data.history, ground, status)
    step = predictor.step(situations, data.action.T.copy())
    stored = Evaluation(model, data, predictor.gaussians(step), step.threshold, ground.latents)
    if not online:
        return stored
    step = step.widened(_tracked_widening(stored))
    return replace(stored, gaussians=predictor.gaussians(step))


def with_runs_left_out(held_out: Evaluation) -> Evaluation:
    """The model's own held-out rows, each answered by a threshold that only other runs have set.

    Where the other runs hold little of a leaf, as when there is one run, each third of the run's
    share is left out in its place.
    """
    model, gaussians, runs = held_out.model, held_out.gaussians, held_out.transitions.run
    if model.method in (UNCALIBRATED, PRESET):
        return held_out
    levels, factor = (model.settings.alpha, model.settings.confidence), np.ones(len(runs))
    for number, leaf in enumerate(model.leaves):
        members = np.flatnonzero(gaussians.leaf == number)
        members = members[np.argsort(held_out.ratio2[members])]
        for run in np.unique(runs[members]):
            own = np.sort(members[runs[members] == run])
            is_most = len(own) > _MOST_LEFT_OUT * len(members)
            for part in np.array_split(own, 3 if is_most else 1):
                if len(others := held_out.ratio2[members[~np.isin(members, part)]]):
                    threshold = conformal_threshold(others, *levels, leaf.design_effect)
                    factor[part] = max(min(threshold, others[-1]), _SMALLEST_FACTOR) * ROUNDING
    covariance, scale = gaussians.covariance * factor[:, None, None], gaussians.scale * factor
    return replace(held_out, gaussians=gaussians._replace(covariance=covariance, scale=scale))


def _tracked_widening(stored: Evaluation) -> Floats:
    """Each row is widened by the outcomes that had come by its start."""
    data, tracking, step = stored.transitions, Tracking(stored.model), stored.model.dynamics.step
    stamps, runs, ratios2 = data.stamp.tolist(), data.run.tolist(), stored.ratio2.tolist()
    widening, known, thresholds = np.ones(len(data)), 0, stored.threshold
    for row, threshold in enumerate(thresholds.tolist()):
        while known < row and not (
            runs[known] == runs[row] and 0 < stamps[row] - stamps[known] < step
        ):
            tracking.observe(int(thresholds[known]), ratios2[known] / widening[known])
            known += 1
        widening[row] = tracking.widening.step[threshold]
    return widening

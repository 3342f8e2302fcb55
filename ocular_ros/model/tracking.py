"""Keeps a running robot's regions true: a tracked threshold for each terrain and tube step."""

from collections import deque
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Bools, Floats
from ocular_ros.conformal.ranks import mahalanobis2
from ocular_ros.conformal.tracking import ThresholdTracker
from ocular_ros.model.model import Model
from ocular_ros.model.regions import TERRAINS
from ocular_ros.model.stepping import states_of
from ocular_ros.model.windows import Windows
from ocular_ros.readings import Odometry

_REPORTED = 500
"""Outcomes in the running coverage: were they independent, it would be good to 1.3 points."""
_JITTER = 0.25
"""Of a step. Two ticks follow each other if they are one step apart to within this."""
_STEPS_OF_FULL_RATE = 3
"""Longer windows overlap, so that their misses come in runs, and each counts for less."""


class Widening(NamedTuple):
    """The factors, never below 1, on squared radii."""

    step: Floats
    """2 TERRAINS: for each terrain's Gaussians, then for the fallback on each."""
    tube: Floats
    """TERRAINS x K: by starting terrain and step. The last serves all later steps."""

    @classmethod
    def uniform(cls, factor: float = 1.0) -> "Widening":
        """The same everywhere."""
        return cls(np.full(2 * TERRAINS, float(factor)), np.full((TERRAINS, 1), float(factor)))


class Executed(NamedTuple):
    """The start of a step that the robot took."""

    start: Odometry
    history: Floats
    action: Floats
    latent: Floats


class Tracking:
    """Give it every outcome. If it is not `enabled` it only measures coverage."""

    def __init__(self, model: Model, enabled: bool = True) -> None:
        self._steps = ThresholdTracker((2 * TERRAINS,), model.settings.alpha)
        self._tubes = ThresholdTracker(
            (TERRAINS, max(len(model.tube.shapes), 1)), self._steps.alpha
        )
        self._covered: deque[bool] = deque(maxlen=_REPORTED)
        self.use(model, enabled)

    def use(self, model: Model, enabled: bool) -> None:
        """Go on with the same model at another alpha, which does not mend what widened it."""
        self._model, self.enabled = model, enabled
        self._steps.alpha = self._tubes.alpha = model.settings.alpha
        self.widening = (
            Widening(self._steps.widening, self._tubes.widening) if enabled else Widening.uniform()
        )
        self._windows: Windows | None = None
        self._last: Executed | None = None

    def inherit(self, other: "Tracking", steps: Bools) -> None:
        """Be at least as wide as `other`, the last model's, on all tubes and on these `steps`."""
        self._steps.widen_to(np.where(steps, other._steps.widening, 1.0))
        theirs = other._tubes.widening
        columns = np.minimum(np.arange(self._tubes.widening.shape[1]), theirs.shape[1] - 1)
        self._tubes.widen_to(theirs[:, columns])
        self._covered = other._covered

    @property
    def coverage(self) -> float | None:
        """The share of the latest regions, as published, that held their outcome."""
        return sum(self._covered) / len(self._covered) if self._covered else None

    def observe(self, threshold: int, ratio2: float) -> None:
        """Take in the outcome of a `Step.threshold`: its squared score over the published one's."""
        self._covered.append(ratio2 <= 1)
        if self.enabled:
            self._steps.observe(threshold, ratio2)

    def follow(self, now: Executed) -> None:
        """Judge the tubes that end where this calibrated step starts."""
        model, last = self._model, self._last
        if not (self.enabled and model.tube_thresholds2.size):
            return
        late = (now.start.stamp - last.start.stamp) / model.dynamics.step - 1 if last else np.inf
        if -1 <= late < -_JITTER:  # Commands come faster than steps.
            return
        self._last = now
        if last is None or abs(late) > _JITTER:
            self._windows = None
            return
        start = np.array([last.start.planar_pose]), np.array([last.start.twist])
        new = Windows.at(
            states_of(*start, last.history[None, : model.history_width]), np.zeros(1, np.int64)
        )
        windows = self._windows.joined(new) if self._windows else new
        count = len(windows.start)
        poses = start[0].repeat(count, axis=0), np.array([now.start.planar_pose] * count)
        windows, error, promised = windows.follow(
            model.predictor, last.action[None].repeat(count, axis=0), poses, last.latent[None],
            windows.start,
        )  # fmt: skip
        cells = windows.terrain, windows.steps - 1
        published2 = model.tube_thresholds2[cells] * self._tubes.widening[cells]
        ratios2 = mahalanobis2(error, model.tube.shapes[cells[1]]) / (published2 + 1e-300)
        for terrain, step, ratio2 in zip(
            *(v[promised].tolist() for v in (*cells, ratios2)), strict=True
        ):
            self._tubes.observe((terrain, step), ratio2, min(_STEPS_OF_FULL_RATE / (step + 1), 1))
        self._windows = windows.only(promised & (windows.steps < len(model.tube.shapes)))

"""Judges a candidate against the running model, on outcomes that came after it was fitted."""

from collections.abc import Collection

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.model.evaluation import evaluate
from ocular_ros.model.model import Model
from ocular_ros.model.regions import TERRAINS
from ocular_ros.model.tracking import Tracking
from ocular_ros.model.transitions import Transitions

FEWEST_OUTCOMES, MOST_OUTCOMES = 30, 600


class Trial:
    """The candidate answers in the shadow of the running model, and is tracked as if it ran."""

    def __init__(self, candidate: Model, running: Model, tracked: bool) -> None:
        self.candidate, self.running = candidate, running
        self._tracking = Tracking(candidate, tracked)
        self._tried = np.zeros(2 * TERRAINS, dtype=np.int64)
        self._scores: Floats = np.zeros((2, 2, 0))
        """For each model, each outcome's log `ratio2` and log volume."""

    def __len__(self) -> int:
        return int(self._scores.shape[2])

    def add(self, rows: Transitions) -> None:
        """Score both on rows that neither has seen."""
        if not len(rows):
            return
        results = [evaluate(model, rows) for model in (self.candidate, self.running)]
        scores = np.log([(each.ratio2 + 1e-300, each.volume + 1e-300) for each in results])
        self._scores = np.concatenate([self._scores, scores], axis=2)
        for threshold, ratio2 in zip(results[0].threshold.tolist(), results[0].ratio2, strict=True):
            self._tracking.observe(threshold, ratio2 / self._tracking.widening.step[threshold])
            self._tried[threshold] += 1

    @property
    def is_won(self) -> bool:
        """Whether the candidate's regions are no larger, with both scaled to cover 1 - alpha."""
        if len(self) < FEWEST_OUTCOMES:
            return False
        model = self.candidate
        scale = np.quantile(self._scores[:, 0], 1 - model.settings.alpha, axis=1)
        ours, theirs = self._scores[:, 1].mean(axis=1) + len(model.dynamics.state) / 2 * scale
        return bool(ours <= theirs)

    def tracking(self, running: Tracking, relearned: Collection[int]) -> Tracking:
        """The candidate's tracking from here on.

        What widened the running model may be wrong with the candidate too. So that widening stays
        on each threshold that the trial hardly used, except those of the `relearned` terrains.
        """
        untried = self._tried < FEWEST_OUTCOMES
        untried[list(relearned)] = False
        self._tracking.inherit(running, untried)
        return self._tracking

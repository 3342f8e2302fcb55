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
_FEWEST_SCALED_APART = 10


class Trial:
    """The candidate answers in the shadow of the running model, and is tracked as if it ran."""

    def __init__(self, candidate: Model, running: Model, tracked: bool) -> None:
        self.candidate, self.running = candidate, running
        self._tracking = Tracking(candidate, tracked)
        self._tried = np.zeros(2 * TERRAINS, dtype=np.int64)
        self._scores: Floats = np.zeros((2, 3, 0))
        """For each model, each outcome's log `ratio2`, its log volume, and whether it fell back."""

    def __len__(self) -> int:
        return int(self._scores.shape[2])

    def add(self, rows: Transitions) -> None:
        """Score both on rows that neither has seen."""
        if not len(rows):
            return
        results = [evaluate(model, rows) for model in (self.candidate, self.running)]
        scores = [
            (*np.log(np.array([each.ratio2, each.volume]) + 1e-300), each.fell_back)
            for each in results
        ]
        self._scores = np.concatenate([self._scores, scores], axis=2)
        for threshold, ratio2 in zip(results[0].threshold.tolist(), results[0].ratio2, strict=True):
            self._tracking.observe(threshold, ratio2 / self._tracking.widening.step[threshold])
            self._tried[threshold] += 1

    @property
    def is_long_enough(self) -> bool:
        """An outcome that the running model had no answer for counts twice: little is at stake."""
        return bool(len(self) + self._scores[1, 2].sum() >= FEWEST_OUTCOMES)

    @property
    def is_won(self) -> bool:
        """Whether the candidate's regions are no larger, with both scaled to cover 1 - alpha.

        Where both fall back neither claims anything, so those outcomes are a draw.
        """
        if not self.is_long_enough:
            return False
        contested = self._scores[:, :, ~self._scores[:, 2].all(axis=0)]
        if not contested.size:
            return True
        ours, theirs = (self._log_volume(*each) for each in contested)
        return ours <= theirs

    def _log_volume(self, log_ratio2: Floats, log_volume: Floats, fell_back: Floats) -> float:
        """The fallback is scaled apart, or its caution would cover for the other regions."""
        covered, states = 1 - self.candidate.settings.alpha, len(self.candidate.dynamics.state)
        groups = [fell_back == 0, fell_back == 1]
        if min(map(np.count_nonzero, groups)) < _FEWEST_SCALED_APART:
            groups = [fell_back >= 0]
        scale = sum(rows.mean() * np.quantile(log_ratio2[rows], covered) for rows in groups)
        return float(log_volume.mean() + states / 2 * scale)

    def tracking(self, running: Tracking, relearned: Collection[int]) -> Tracking:
        """The candidate's tracking from here on.

        What widened the running model may be wrong with the candidate too. So that widening stays
        on each threshold that the trial hardly used, except those of the `relearned` terrains.
        """
        untried = self._tried < FEWEST_OUTCOMES
        untried[list(relearned)] = False
        self._tracking.inherit(running, untried)
        return self._tracking

"""Learns while the robot drives.

1. Outcomes enter the store once it is too late for a fault to take them back.
2. When there is something new in them, the worker calibrates a candidate on the store.
3. The outcomes that come after that try the candidate against the running model.
4. If it does no worse it takes over, between two ticks.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ocular_ros.calibrator import Calibrator
from ocular_ros.errors import OcularError
from ocular_ros.learning.changes import Changes
from ocular_ros.learning.job import Job
from ocular_ros.learning.store import Store
from ocular_ros.learning.trial import FEWEST_OUTCOMES, MOST_OUTCOMES, Trial
from ocular_ros.model.evaluation import evaluate
from ocular_ros.model.model import Model
from ocular_ros.model.regions import EDGE
from ocular_ros.model.transitions import Transitions
from ocular_ros.stream import Recorder, Transition
from ocular_ros.terrain.classes import UNKNOWN

_ROWS_AT_A_TIME = 5
_GROWTH = 0.2
"""New rows, as a share of their terrain's, that are worth a fit although the model answers them."""
_LATEST, _FALLBACKS_WORTH_A_FIT = 100, 10
_FEWEST_NEW_ROWS, _ROWS_AFTER_A_FAILURE = 10, 100
"""Before the next fit. What made one fail is seldom cured by a second more of driving."""
_ESTABLISHED_SCORES = 45
"""About twice what a leaf needs at the default alpha, so that another split leaves it a leaf."""
_USED_SHARE = 0.85
"""Of a leaf's range of speeds: the rest is the margin around what it was fitted on."""


class _Fit(NamedTuple):
    """What the latest candidate was fitted on."""

    rows_before: int
    changes: dict[int, int]


class Learner:
    """It hears the calibrator's transitions. Call `step` after each tick has been answered."""

    def __init__(
        self, calibrator: Calibrator, store: Store, submit: Callable[[Job], Future[Model | None]]
    ) -> None:
        self._calibrator, self.store, self._submit = calibrator, store, submit
        self._recorder, self._unread = Recorder(calibrator.stream.settings), 0
        calibrator.on_transition = self._add
        calibrator.use(replace(calibrator.model, is_learning=True), calibrator.tracking.enabled)
        self._changes = Changes()
        self._fell_back: deque[bool] = deque(maxlen=_LATEST)
        self._fit = _Fit(store.added, {})
        self._trial: Trial | None = None
        self._tried_changes: dict[int, int] = {}
        self.problem = ""
        """Why the latest fit came to nothing, unless it only lacked data."""
        self.fits = self.swaps = 0
        # With no rows, this only starts the worker and shows whether it can calibrate.
        self._pending: Future[Model | None] | None = submit(
            Job(store.rows[:0], calibrator.model.settings, None, 0)
        )

    @property
    def activity(self) -> str:
        """What it is doing, in a word or two."""
        if self._pending:
            return "calibrating"
        return "collecting" if self._trial is None else "trying a candidate"

    def step(self) -> bool:
        """Do what is due. Returns whether the calibrator now runs another model."""
        if self._pending and self._pending.done():
            self._receive(self._pending)
        if self._unread < _ROWS_AT_A_TIME:
            return False
        self._unread, first, running = 0, self.store.added, self._calibrator.model
        if not len(rows := self.store.add(self._recorder.take_settled())):
            return False
        result = evaluate(running, rows)
        self._changes.add(result, first)
        self._fell_back.extend(result.fell_back.tolist())
        swapped = self._try_on(rows)
        if self._fit_is_due():
            self._start_fit()
        return swapped

    def _add(self, transition: Transition) -> None:
        self._recorder.add(transition)
        self._unread += 1

    def _try_on(self, rows: Transitions) -> bool:
        """Returns whether the candidate, if there is one, has won and taken over."""
        trial, self._trial = self._trial, None
        if trial is None or not _is_comparable(trial.running, self._calibrator.model):
            return False
        trial.add(rows)
        if is_won := trial.is_won:
            self._swap(trial)
        elif len(trial) < MOST_OUTCOMES:
            self._trial = trial
        return is_won

    def _fit_is_due(self) -> bool:
        fresh = self.store.added - self._fit.rows_before
        if self._pending or fresh < (_ROWS_AFTER_A_FAILURE if self.problem else _FEWEST_NEW_ROWS):
            return False
        if self._trial is not None and not self._trial.is_long_enough:
            return False
        return (
            sum(self._fell_back) >= _FALLBACKS_WORTH_A_FIT
            or self._is_bolder()
            or self._has_grown()
            or bool(self._changes.found(self.store).keys() - self._fit.changes.keys())
        )

    def _has_grown(self) -> bool:
        rows, fresh = self.store.rows, self.store.since(self._fit.rows_before)
        old, new = (
            np.bincount(each, minlength=256)
            for each in (rows.terrain[rows.status == 0], fresh.terrain)
        )
        return bool(np.any(new >= np.maximum(_GROWTH * old, FEWEST_OUTCOMES)))

    def _is_bolder(self) -> bool:
        """A guard keeps the robot just inside the calibrated range, which only a fit can widen."""
        model, rows = self._calibrator.model, self.store.since(self._fit.rows_before)[-_LATEST:]
        terrain, bounds, speed = rows.terrain, model.regions.bounds[:, :, 0], rows.twist[:, 0]
        for code in np.intersect1d(terrain, model.regions.terrain):
            low, high = (pick(bounds[model.regions.terrain == code]) for pick in (np.min, np.max))
            near_the_end = np.abs(speed - (low + high) / 2) > _USED_SHARE * (high - low) / 2
            if np.count_nonzero(near_the_end & (terrain == code)) >= _FALLBACKS_WORTH_A_FIT:
                return True
        return False

    def _start_fit(self) -> None:
        model, horizon = self._calibrator.model, self._calibrator.stream.settings.tube_horizon
        self._fit = _Fit(self.store.added, self._changes.found(self.store))
        self._fell_back.clear()
        self.fits += 1
        settings = model.settings.model_copy(update={"tube_horizon": horizon})
        rows = self.store.outdating(self._fit.changes)
        kept = model.backbone, model.known_ground.counts_as
        self._pending = self._submit(Job(rows, settings, model.nominal, self.fits, *kept))

    def _receive(self, future: Future[Model | None]) -> None:
        self._pending, self.problem, running = None, "", self._calibrator.model
        try:
            candidate = future.result()
        except OcularError as error:
            self.problem = str(error)
            return
        if candidate is None or not _is_comparable(candidate, running):
            return
        if lost := _forgotten(running, candidate, self.store.rows):
            names = ", ".join(running.settings.classes.names[code - 1] for code in sorted(lost))
            self.problem = f"a new model would forget {names}: drive there too"
            return
        self._trial = Trial(candidate, running, self._calibrator.tracking.enabled)
        self._tried_changes = self._fit.changes
        self._trial.add(self.store.since(self._fit.rows_before)[-MOST_OUTCOMES:])

    def _swap(self, trial: Trial) -> None:
        calibrator, changes = self._calibrator, self._tried_changes
        model = trial.candidate
        if not model.looks:
            model = model.with_classes(calibrator.model.settings.classes)
        tracking = calibrator.tracking
        calibrator.swap(model, trial.tracking(tracking, changes), tracking.enabled)
        self.store.rows = model.with_its_terrains(self.store.outdating(changes))
        self._changes.learned(changes)
        self.swaps += 1


def _forgotten(running: Model, candidate: Model, rows: Transitions) -> set[int]:
    """The codes of the running model's terrains whose ground has no leaf in the candidate."""
    kept = {leaf.terrain for leaf in candidate.leaves}
    missing = _established(running) - kept
    if not (missing and candidate.looks):
        return missing
    # Groups that were discovered apart may since have proved to be one.
    is_kept = np.isin(candidate.with_its_terrains(rows).terrain, list(kept))
    return {code for code in missing if np.sum((2 * is_kept - 1)[rows.terrain == code]) < 0}


def _established(model: Model) -> set[int]:
    """The codes of its terrains, but for the youngest, whose leaves come and go with the split."""
    terrains = {leaf.terrain for leaf in model.leaves if len(leaf.scores2) >= _ESTABLISHED_SCORES}
    return terrains - {UNKNOWN, EDGE}


def _is_comparable(one: Model, other: Model) -> bool:
    """The user may have changed alpha meanwhile."""
    return all(
        getattr(one.settings, name) == getattr(other.settings, name)
        for name in ("alpha", "confidence")
    )

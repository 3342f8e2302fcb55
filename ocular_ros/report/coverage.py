"""Coverage by terrain and bag, and the verdict on it."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ocular_ros.arrays import Bools, Ints
from ocular_ros.conformal.ranks import design_effect
from ocular_ros.model.evaluation import Evaluation
from ocular_ros.model.split import split_by_time
from ocular_ros.report.terrains import rows_by_terrain

_FALSE_ALARMS = 0.025
"""The chance that a sound model fails on some group, and each tail of a shown interval."""
_FEWEST_JUDGED = 30
"""At the default alpha, fewer outcomes are expected to hold under three misses."""
_MOST_FALLBACK = 0.1
"""A policy, not a statistic: a robot that must creep for a tenth of its time needs more data."""
_MOST_MISSES = 2.0
"""Times alpha. A short bag can prove no shortfall, and must not pass for that reason."""
_CALIBRATED = " where it was not the fallback"


class Interval(NamedTuple):
    """A share and the limits within which it is known."""

    value: float
    low: float
    high: float


class Group(NamedTuple):
    """How some of the transitions fared; each figure is a share."""

    transitions: int
    coverage: Interval
    uncalibrated: float
    fallback: float


class Coverage:
    """`bags` names each run. Rows that are not `judged` count only in the line of their bag."""

    def __init__(self, evaluation: Evaluation, bags: Sequence[str], judged: Bools) -> None:
        self.evaluation, self._judged = evaluation, judged
        model, data = evaluation.model, evaluation.transitions
        self.target = 1 - model.settings.alpha
        self._block = split_by_time(data, model.dynamics.dt, np.random.default_rng(0)).block
        counted, names = judged if judged.any() else ~judged, model.terrain_names
        terrains = {
            f"on {names[code]}": rows & counted
            for code, rows in rows_by_terrain(model, data).items()
            if code
        }
        runs = {f"bag {name}": data.run == run for run, name in enumerate(bags)}
        self._rows = {"all": counted} | terrains | runs
        self.groups = {name: self.group(rows) for name, rows in self._rows.items() if rows.any()}
        # Rain on one day may change one terrain alone.
        self._cells = {
            f"{terrain} in {run}": on & within
            for terrain, on in terrains.items()
            for run, within in runs.items()
            if len(runs) > 1 and len(terrains) > 1
        }
        if len(runs) == 1:  # Then only time can show a change.
            third = np.arange(len(data)) * 3 // len(data)
            for number, word in enumerate(("first", "middle", "last")):
                self._cells[f"the {word} third"] = third == number

    def group(self, rows: Bools) -> Group:
        """The figures of these rows, with a 95% interval."""
        return Group(
            int(rows.sum()),
            self._interval(rows, _FALSE_ALARMS),
            float(self.evaluation.covered_uncalibrated[rows].mean()),
            float(self.evaluation.fell_back[rows].mean()),
        )

    def failures(self) -> list[str]:
        """A sentence for each reason not to trust the model; none if it passes."""
        if not self._judged.any():
            return ["The model was calibrated on this driving, so it is no test."]
        every, found = self.groups["all"], []
        if short := self.short:
            found.append(f"Coverage falls short: {', '.join(short)}.")
        elif 1 - every.coverage.value > _MOST_MISSES * (1 - self.target):
            found.append("That is over twice the misses allowed, though in few outcomes.")
        if every.fallback > _MOST_FALLBACK:
            found.append(
                f"{every.fallback:.1%} of the answers were the fallback, which has no guarantee."
            )
        if every.transitions < _FEWEST_JUDGED:
            found.append("That is too few to judge by.")
        return found

    @cached_property
    def short(self) -> list[str]:
        """The groups clearly under the target, allowing for how many are tried (Bonferroni)."""
        tried = {
            name: rows & self._judged
            for name, rows in (self._rows | self._cells).items()
            if np.count_nonzero(rows & self._judged) >= _FEWEST_JUDGED
        }
        short = {}
        for name, rows in tried.items():
            # The fallback's wide regions must not make up for the misses of the calibrated ones.
            for part, words in ((rows & ~self.evaluation.fell_back, _CALIBRATED), (rows, "")):
                if np.count_nonzero(part) >= _FEWEST_JUDGED:
                    found = self._interval(part, _FALSE_ALARMS / len(tried))
                    if found.high < self.target:
                        short[name] = f"{name} ({found.value:.0%}{words})"
        shown = [name for name in short if name in self._rows] or short
        return [short[name] for name in shown]

    def short_tubes(self, start: Ints, held: Bools) -> list[str]:
        """Like `short`, for whether the tubes from the rows `start` `held` the robot."""
        tried = {
            name: here
            for name, rows in self._rows.items()
            if np.count_nonzero(here := (rows & self._judged)[start]) >= _FEWEST_JUDGED
        }
        found = {
            name: _interval(held[here], self._block[start[here]], _FALSE_ALARMS / len(tried))
            for name, here in tried.items()
        }
        return [f"{n} ({each.value:.0%})" for n, each in found.items() if each.high < self.target]

    def _interval(self, rows: Bools, tail: float) -> Interval:
        return _interval(self.evaluation.covered[rows], self._block[rows], tail)


def _interval(covered: Bools, block: Ints, tail: float) -> Interval:
    """Wilson's, counting the rows at what their correlation leaves them worth."""
    share, z = float(covered.mean()), float(ndtri(1 - tail))
    count = len(covered) / design_effect(~covered, block)
    centre = (share + z**2 / (2 * count)) / (1 + z**2 / count)
    half = z * math.sqrt(share * (1 - share) / count + (z / (2 * count)) ** 2)
    half /= 1 + z**2 / count
    return Interval(share, centre - half, centre + half)

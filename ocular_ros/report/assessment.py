"""All that `calibrate` and `evaluate` find about one model, for the terminal, a page or JSON."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ocular_ros import __version__
from ocular_ros.bags.slip import slip_notes
from ocular_ros.model.evaluation import Evaluation, with_runs_left_out
from ocular_ros.model.transitions import Transitions
from ocular_ros.report import sizes
from ocular_ros.report.coverage import Coverage
from ocular_ros.report.gaps import fastest_stops, gaps_in
from ocular_ros.report.sizes import Tubes, recorded_tubes
from ocular_ros.report.terrains import rows_by_terrain
from ocular_ros.saving import FileKind

_ADVICE = (
    "That driving differs in a way that the model cannot see. If the robot will meet it again, "
    "record more like it; leave it out only if the recording is faulty."
)


@dataclass(frozen=True)
class Assessment:
    """A model's answers to some bags. Each finding is worked out when it is first asked for."""

    name: str
    evaluation: Evaluation
    bags: Sequence[str]
    """The name of each run."""
    calibration: Transitions | None = None
    """What the model was fitted on, if that is known."""
    is_held_out: bool = False
    """Whether the transitions are those that set the model's thresholds."""
    seen: Sequence[int] = ()
    """The runs that were in the calibration, of transitions that are meant to be new."""
    dropped: Counter[str] = field(default_factory=Counter)
    notes: Sequence[str] = ()

    @cached_property
    def coverage(self) -> Coverage:
        """Held-out rows meet their own thresholds by construction, so they get the other bags'."""
        tested = with_runs_left_out(self.evaluation) if self.is_held_out else self.evaluation
        return Coverage(tested, self.bags, ~np.isin(tested.transitions.run, self.seen))

    @cached_property
    def failures(self) -> list[str]:
        """Why the model does not pass; empty if it does."""
        return self.coverage.failures()

    @cached_property
    def verdict(self) -> str:
        """A few sentences."""
        every, regions = self.coverage.groups["all"], "The regions"
        if self.is_held_out:
            part = "bag" if len(self.bags) > 1 else "third"
            regions = f"With each {part} left out of the thresholds in turn, the regions"
        sentences = [
            "FAILED." if self.failures else "Passed.",
            f"{regions} held {every.coverage.value:.1%} of {every.transitions} outcomes; the "
            f"target is {100 * self.coverage.target:g}%.",
            *(self.failures or ["No terrain or bag is clearly below it."]),
        ]
        if self.is_held_out and self.coverage.short:
            sentences.append(_ADVICE)
        if self._tubes and (
            short := self.coverage.short_tubes(self._tubes.start, self._tubes.held)
        ):
            sentences.append(
                f"The tube, which the guard relies on, is too narrow as stored: {', '.join(short)}."
            )
        if seen := ", ".join(self.bags[run] for run in self.seen):
            sentences.append(f"In the calibration, so not judged: {seen}.")
        driven = (self.is_held_out and self.calibration) or self.evaluation.transitions
        slip = slip_notes(driven, self.evaluation.model.settings)
        return " ".join([*sentences, *self.notes, *slip])

    @cached_property
    def sizes(self) -> dict[str, sizes.Sizes]:
        """Under `all`, by which unlike models can be compared, and then by terrain."""
        evaluation, tubes = self.evaluation, self._tubes
        model, data = evaluation.model, evaluation.transitions
        names, groups = model.terrain_names, {"all": np.ones(len(data), dtype=bool)}
        groups |= {f"on {names[c]}": rows for c, rows in rows_by_terrain(model, data).items() if c}
        return {name: sizes.sizes_of(evaluation, rows, tubes) for name, rows in groups.items()}

    @cached_property
    def stops(self) -> dict[str, dict[float, float | None]]:
        """See `sizes.stops`."""
        return sizes.stops(self.evaluation.model)

    @cached_property
    def gaps(self) -> list[str]:
        """What the calibration lacks."""
        return gaps_in(self.evaluation.model, self._labelled)

    @cached_property
    def fastest_stops(self) -> dict[str, float]:
        """See `gaps.fastest_stops`; empty if the calibration is not known."""
        return fastest_stops(self.evaluation.model, self._labelled) if self._labelled else {}

    @cached_property
    def _tubes(self) -> Tubes | None:
        return recorded_tubes(self.evaluation)

    @cached_property
    def _labelled(self) -> Transitions | None:
        return self.evaluation.model.labelled(self.calibration) if self.calibration else None

    def figures(self) -> dict[str, Any]:
        """For JSON: shares run from 0 to 1, and other names end in their unit."""
        model = self.evaluation.model
        groups = {
            name: group._asdict() | {"coverage": group.coverage[0], "interval": group.coverage[1:]}
            for name, group in self.coverage.groups.items()
        }
        return {
            "model": self.name,
            "method": model.method,
            "passed": not self.failures,
            "verdict": self.verdict,
            "alpha": model.settings.alpha,
            **groups.pop("all"),
            "groups": groups,
            "bags_in_calibration": [self.bags[run] for run in self.seen],
            "sizes": {name: each._asdict() for name, each in self.sizes.items()},
            "stops": {
                name: {
                    "speed_m_s": list(each),
                    "distance_m": list(each.values()),
                    "fastest_driven_m_s": self.fastest_stops.get(name),
                }
                for name, each in self.stops.items()
            },
            "range": {n: each._asdict() for n, each in sizes.calibrated_ranges(model).items()},
            "missing": self.gaps,
        }


def figures_file(models: Sequence[Assessment]) -> bytes:
    """The JSON of `evaluate --json`."""
    document = {
        "ocular_ros": __version__,
        "passed": not any(found.failures for found in models),
        "models": [found.figures() for found in models],
    }
    return f"{json.dumps(document, indent=1)}\n".encode()


def _holds_figures(path: Path) -> bool:
    return bool({"ocular_ros", "passed", "models"} <= json.loads(path.read_bytes()).keys())


FIGURES = FileKind("files of figures", _holds_figures)

"""The paper's planning table, and the same planner on randomly generated roads."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.model.fit import Calibration
from ocular_ros.model.model import AFFINE, LEARNED, PAPER, UNCALIBRATED, Model
from ocular_ros.model.transitions import Transitions
from ocular_ros.research.experiments.oracle import oracle_model
from ocular_ros.research.experiments.suites import (
    CALIBRATION_STEPS,
    SUITES,
    Suite,
    Track,
    calibrate_methods,
    drive_maps,
    on_all_cores,
    untracked,
)
from ocular_ros.research.experiments.trial import Trial, run_trial
from ocular_ros.research.methods import METHODS, fit_method, without_tube
from ocular_ros.research.sim.world import World
from ocular_ros.settings import Settings

_TRIALS_A_JOB = 10
_ANIMATED = (UNCALIBRATED, PAPER, LEARNED)
_BEST_SPEED_CAP, _BEST_MARGIN = 1.2, 0.15
"""The boldest that `sweep_knobs` finds safe for the uncalibrated model, and with no tube."""


class Contender(NamedTuple):
    """A model, and the values of `alpha` or of planner settings that are not the default."""

    model: Model
    knobs: Mapping[str, float] = {}
    is_audited: bool = False

    def settings(self, usual: Settings) -> Settings:
        """The `usual` ones, with the knobs turned."""
        knobs = dict(self.knobs)
        alpha = knobs.pop("alpha", usual.alpha)
        planner = usual.planner.model_copy(update=knobs)
        return usual.model_copy(update={"alpha": alpha, "planner": planner})


class PlanningResults(NamedTuple):
    """One row for each map and method, and the first trial of a few methods on one map."""

    rows: list[dict[str, Any]]
    shown_world: World
    shown_runs: dict[str, tuple[Floats, str]]


def reproduce_planning(
    suite: Suite, trials: int = 30, steps: int = CALIBRATION_STEPS, track: Track = untracked
) -> PlanningResults:
    """Run every method and the oracle `trials` times on each map, with the same seeds."""
    driven = drive_maps(suite, steps, 0, track)
    fitted = on_all_cores(
        _contenders, [(suite, driven, name) for name in suite.maps], track, "Calibrating"
    )
    contenders = {
        (name, method): contender
        for name, each in zip(suite.maps, fitted, strict=True)
        for method, contender in each.items()
    }
    results = run_cells(
        suite, {cell: ([cell[0]] * trials, each) for cell, each in contenders.items()}, track
    )
    first = suite.maps[0]
    return _summary(
        suite.name,
        results,
        suite.world(first),
        {method: results[first, method][0] for method in _ANIMATED},
    )


def drive_random_roads(
    trials: int = 300, steps: int = CALIBRATION_STEPS, track: Track = untracked
) -> PlanningResults:
    """The paper's method and the default one, on a new random road in each trial."""
    suite, calibration = SUITES["camera"], calibrated_on_roads(steps, track)
    names = [f"random{seed}" for seed in range(trials)]
    cells = {
        ("random", method): (
            names,
            Contender(fit_method(calibration, method), {}, method == LEARNED),
        )
        for method in (PAPER, LEARNED)
    }
    results = run_cells(suite, cells, track)
    shown = {method: each[0] for (_, method), each in results.items()}
    return _summary("random", results, suite.world(names[0]), shown)


def calibrated_on_roads(steps: int, track: Track) -> Calibration:
    """Driving on the three named roads."""
    suite = SUITES["camera"]
    driven = Transitions.join(list(drive_maps(suite, steps, 0, track).values()))
    return Calibration(driven, suite.robot.settings)


def _contenders(suite: Suite, driven: dict[str, Transitions], name: str) -> dict[str, Contender]:
    models = dict(calibrate_methods(suite, driven, name, METHODS, 0))
    return {
        **{method: Contender(model, {}, method == LEARNED) for method, model in models.items()},
        f"{UNCALIBRATED}, capped": Contender(models[UNCALIBRATED], {"max_speed": _BEST_SPEED_CAP}),
        f"{LEARNED}, no tube": Contender(without_tube(models[LEARNED]), {"margin": _BEST_MARGIN}),
        "oracle": Contender(oracle_model(suite.world(name), suite.robot)),
    }


def run_cells(
    suite: Suite, cells: dict[tuple[str, str], tuple[list[str], Contender]], track: Track
) -> dict[tuple[str, str], list[Trial]]:
    """For each cell, trial k drives the k-th of its maps with seed k."""
    jobs = [
        (cell, (suite, names[first : first + _TRIALS_A_JOB], contender, first))
        for cell, (names, contender) in cells.items()
        for first in range(0, len(names), _TRIALS_A_JOB)
    ]
    results: dict[tuple[str, str], list[Trial]] = {cell: [] for cell in cells}
    for (cell, _), trials in zip(
        jobs, on_all_cores(_trials, [job for _, job in jobs], track, "Trials"), strict=True
    ):
        results[cell] += trials
    return results


def tally(trials: Sequence[Trial]) -> dict[str, float]:
    """Their number, the share (%) of each outcome, and that of the ticks that fell back."""
    figures: dict[str, float] = {"trials": len(trials)}
    for outcome in ("success", "collision", "timeout"):
        figures[outcome] = 100 * sum(trial.outcome == outcome for trial in trials) / len(trials)
    fallback = np.average([each.fallback for each in trials], weights=[t.steps for t in trials])
    return figures | {"fallback": 100 * float(fallback)}


def _trials(
    suite: Suite, names: Sequence[str], contender: Contender, first_seed: int
) -> list[Trial]:
    robot, model = suite.robot, contender.model
    return [
        run_trial(
            suite.world(name),
            robot,
            model,
            contender.settings(robot.settings),
            seed,
            as_in_paper=model.method not in (AFFINE, LEARNED),
            audit_tube=contender.is_audited,
        )
        for seed, name in enumerate(names, first_seed)
    ]


def _summary(
    suite: str, results: dict[tuple[str, str], list[Trial]], world: World, shown: dict[str, Trial]
) -> PlanningResults:
    rows = []
    for (name, method), trials in results.items():
        steps = [trial.steps for trial in trials if trial.outcome == "success"]
        row: dict[str, Any] = {"suite": suite, "map": name, "method": method, **tally(trials)}
        row["steps"], row["steps_std"] = (np.mean(steps), np.std(steps)) if steps else (None, None)
        hits = np.sum([trial.tube_hits for trial in trials], axis=0)
        for step, (held, promised, windows) in enumerate(hits, 1):
            if promised:
                row[f"tube_{step}"] = 100 * held / promised
                row["fallback_in_tube"] = 100 * (1 - promised / windows)
        rows.append(row)
    return PlanningResults(
        rows, world, {method: (t.transitions.pose, t.outcome) for method, t in shown.items()}
    )

"""The paper's planning table, and the same planner on randomly generated roads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.model.fit import Calibration
from ocular_ros.model.model import AFFINE, LEARNED, Model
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
from ocular_ros.research.methods import METHODS, fit_method
from ocular_ros.research.sim.world import World

_TRIALS_A_JOB = 10
_ANIMATED = ("nocp", "ocular", LEARNED)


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
        _models, [(suite, driven, name) for name in suite.maps], track, "Calibrating"
    )
    models = {
        (name, method): model
        for name, each in zip(suite.maps, fitted, strict=True)
        for method, model in each.items()
    }
    results = _run(
        suite, {cell: ([cell[0]] * trials, model) for cell, model in models.items()}, track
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
    """The default method, calibrated on the three named roads, on a new random road each trial."""
    suite = SUITES["camera"]
    driven = Transitions.join(list(drive_maps(suite, steps, 0, track).values()))
    model = fit_method(Calibration(driven, suite.robot.settings))
    cell, names = ("random", LEARNED), [f"random{seed}" for seed in range(trials)]
    results = _run(suite, {cell: (names, model)}, track)
    return _summary("random", results, suite.world(names[0]), {LEARNED: results[cell][0]})


def _models(suite: Suite, driven: dict[str, Transitions], name: str) -> dict[str, Model]:
    oracle = oracle_model(suite.world(name), suite.robot)
    return {**dict(calibrate_methods(suite, driven, name, METHODS, 0)), "oracle": oracle}


def _run(
    suite: Suite, cells: dict[tuple[str, str], tuple[list[str], Model]], track: Track
) -> dict[tuple[str, str], list[Trial]]:
    """For each cell, trial k drives the k-th of its maps with seed k."""
    jobs = [
        (cell, (suite, names[first : first + _TRIALS_A_JOB], model, first))
        for cell, (names, model) in cells.items()
        for first in range(0, len(names), _TRIALS_A_JOB)
    ]
    results: dict[tuple[str, str], list[Trial]] = {cell: [] for cell in cells}
    for (cell, _), trials in zip(
        jobs, on_all_cores(_trials, [job for _, job in jobs], track, "Trials"), strict=True
    ):
        results[cell] += trials
    return results


def _trials(suite: Suite, names: Sequence[str], model: Model, first_seed: int) -> list[Trial]:
    robot = suite.robot
    return [
        run_trial(
            suite.world(name),
            robot,
            model,
            robot.settings,
            seed,
            as_in_paper=model.method not in (AFFINE, LEARNED),
            audit_tube=model.method == LEARNED,
        )
        for seed, name in enumerate(names, first_seed)
    ]


def _summary(
    suite: str, results: dict[tuple[str, str], list[Trial]], world: World, shown: dict[str, Trial]
) -> PlanningResults:
    rows = []
    for (name, method), trials in results.items():
        steps = [trial.steps for trial in trials if trial.outcome == "success"]
        row: dict[str, Any] = {"suite": suite, "map": name, "method": method, "trials": len(trials)}
        for outcome in ("success", "collision", "timeout"):
            row[outcome] = 100 * sum(trial.outcome == outcome for trial in trials) / len(trials)
        row["steps"], row["steps_std"] = (np.mean(steps), np.std(steps)) if steps else (None, None)
        hits = np.sum([trial.tube_hits for trial in trials], axis=0)
        rows.append(
            row | {f"tube_{step}": 100 * held / of for step, (held, of) in enumerate(hits, 1) if of}
        )
    return PlanningResults(
        rows, world, {method: (t.transitions.pose, t.outcome) for method, t in shown.items()}
    )

"""Ten trials on icySide over real DDS in real time, beside the same ten in-process."""

import numpy as np

from benchmarks.common import ROOT
from ocular_ros.api import Robot
from ocular_ros.installed import shipped_model
from ocular_ros.model.evaluation import evaluate
from ocular_ros.model.folder import load
from ocular_ros.nodes.scenario import isolate_from_robots, run_scenario
from ocular_ros.research.experiments.trial import run_trial
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.observed import ObservedRun


def run() -> None:
    """Success, steps and coverage."""
    isolate_from_robots()
    world, model, robot = world_named("icySide"), load(shipped_model()), Robot.on_ice()
    results: dict[str, list[tuple[bool, int, float]]] = {"in-process": [], "over DDS": []}
    for seed in range(10):
        trial = run_trial(world, robot, model, robot.settings, seed)
        judged = evaluate(model, trial.transitions)
        results["in-process"].append(
            (trial.outcome == "success", trial.steps, judged.covered.mean())
        )
        arguments = [
            "--params-file",
            str(ROOT / "config/simulator.yaml"),
            "-p",
            f"simulator.seed:={seed}",
            "-p",
            f"model:={shipped_model()}",
            "--log-level",
            "error",
        ]
        exit_codes = run_scenario(run := ObservedRun(world, model.dynamics), arguments)
        assert not any(exit_codes.values())
        covered = np.mean([tick.covered for tick in run.ticks])
        results["over DDS"].append((run.referee.outcome == "success", run.referee.steps, covered))
    for name, rows in results.items():
        success, steps, coverage = np.transpose(rows)
        print(
            f"  {name}: {success.sum():.0f} of 10 arrive, {steps.mean():.1f} ± {steps.std():.1f} "
            f"steps, coverage {coverage.mean():.1%}"
        )

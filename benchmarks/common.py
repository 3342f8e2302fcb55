"""Timing, printing, and the model and frames that the benchmarks share."""

import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from ocular_ros.api import Model, Transitions, fit
from ocular_ros.research.sim.explorer import explore, gather
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.simulator import Robot, Simulator

ROOT = Path(__file__).resolve().parents[1]

ROBOT = Robot.on_ice()


def side_by_side(*jobs: Callable[[], object], rounds: int = 7, repeats: int = 1) -> list[float]:
    """The median seconds of each job, in alternating rounds after one that warms them up."""
    times = np.zeros((rounds + 1, len(jobs)))
    for number in range(rounds + 1):
        for column, job in enumerate(jobs):
            start = time.perf_counter()
            for _ in range(repeats):
                job()
            times[number, column] = (time.perf_counter() - start) / repeats
    return np.median(times[1:], axis=0).tolist()


def compare(name: str, ours: float, baseline: float, target: float | None = None) -> None:
    """Print two times (s) and how many times faster ours is; `target` is the least wanted."""
    ratio = baseline / ours
    verdict = (
        "" if target is None else f"target {target:.3g}x: {'met' if ratio >= target else 'MISSED'}"
    )
    print(
        f"  {name:<46} ours {1e3 * ours:8.3f} ms  baseline {1e3 * baseline:8.3f} ms {ratio:7.2f}x  "
        f"{verdict}",
        flush=True,
    )


@cache
def driving() -> Transitions:
    """Calibration data."""
    return Transitions.join(
        [gather(world_named(name), ROBOT, 20_000, 7) for name in ("icyMain", "icyMiddle")]
    )


@cache
def fitted(method: str) -> Model:
    """A model that still has its scikit-learn tree."""
    return fit(driving(), ROBOT.settings, method)


def drive(width: int, height: int, steps: int) -> Iterator[tuple[Simulator, np.ndarray]]:
    """The simulator and the next action, at each step of a drive with a camera of that size."""
    robot = ROBOT._replace(rig=ROBOT.rig._replace(width=width, height=height))
    simulator = Simulator(world_named("random77"), robot, seed=77)
    for _, action in zip(range(steps), explore(simulator, 77), strict=False):
        yield simulator, action
        simulator.step(action)

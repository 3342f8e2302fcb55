"""Timing, printing, and the robot and model that the benchmarks share."""

import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from ocular_ros.api import Model, Robot, Simulator, Transitions, fit, world_named
from ocular_ros.messages.motion import build_command, build_odometry
from ocular_ros.readings import SECOND
from ocular_ros.research.sim.bridge import step_messages
from ocular_ros.research.sim.explorer import explore, gather
from ocular_ros.stream.odometry import interpolate

ROOT = Path(__file__).resolve().parents[1]
ROBOT = Robot.on_ice("unicycle", delay=0.15, slip=True)
CALIBRATION_MAPS = ("icyMain", "icyMiddle")
now = time.perf_counter


def side_by_side(*jobs: Callable[[], object], rounds: int = 7, repeats: int = 1) -> list[float]:
    """The median seconds of each job, in alternating rounds after one that warms them up."""

    def timed(job: Callable[[], object]) -> float:
        start = now()
        for _ in range(repeats):
            job()
        return (now() - start) / repeats

    return medians(*(lambda job=job: timed(job) for job in jobs), rounds=rounds).tolist()


def medians(*jobs: Callable[[], object], rounds: int) -> np.ndarray:
    """As `side_by_side`, for jobs that time themselves and return the seconds."""
    return np.median([[job() for job in jobs] for _ in range(rounds + 1)][1:], axis=0)


def compare(name: str, ours: float, baseline: float, target: float | None = None) -> None:
    """Print two times (s) and how many times faster ours is; `target` is the least wanted."""
    ratio = baseline / ours
    wanted = "" if target is None else f"target {target:.3g}x: {verdict(ratio >= target)}"
    times = f"ours {1e3 * ours:9.3f} ms  baseline {1e3 * baseline:9.3f} ms"
    print(f"  {name:<52} {times} {ratio:6.2f}x  {wanted}", flush=True)


def verdict(is_met: bool) -> str:
    """A word for the end of a row."""
    return "met" if is_met else "MISSED"


@cache
def driving() -> Transitions:
    """Fifteen minutes of calibration data."""
    runs = [gather(world_named(name), ROBOT, 4500, n) for n, name in enumerate(CALIBRATION_MAPS)]
    return Transitions.join(runs)


@cache
def fitted() -> Model:
    """The default method on that, which still has its scikit-learn tree."""
    model = fit(driving(), ROBOT.settings)
    assert model.network
    return model


def with_camera(width: int, height: int) -> Robot:
    """The robot, with a camera of that size."""
    return ROBOT._replace(rig=ROBOT.rig._replace(width=width, height=height))


def drive(
    robot: Robot, steps: int, world: str = "icySide", seed: int = 2
) -> Iterator[tuple[Simulator, np.ndarray]]:
    """The simulator and the next action, at each step; by default it meets ice after 8 s."""
    simulator = Simulator(world_named(world), robot, seed)
    for _, action in zip(range(steps), explore(simulator, seed), strict=False):
        yield simulator, action
        simulator.step(action)


def messages_of(steps: Iterator[tuple[Simulator, np.ndarray]]) -> Iterator[tuple[str, int, object]]:
    """Images and commands of a `drive` at 10 Hz, with odometry at 50 Hz: topic, time, message."""
    before = None
    for simulator, action in steps:
        pose = simulator.world.to_odom(*simulator.pose)
        reading = simulator.odometry.planar(simulator.stamp, pose, simulator.twist)
        for between in range(1, 5) if before else ():
            odometry = interpolate(before, reading, before.stamp + between * SECOND // 50)
            yield "odom", odometry.stamp, build_odometry(odometry, "odom", "base_link")
        before, command = reading, build_command(action, ROBOT.physics.model)
        for order, (topic, message) in enumerate(step_messages(simulator).items()):
            if not topic.startswith("/"):
                yield topic, simulator.stamp + order, message
        yield "cmd_vel", simulator.stamp + order + 1, command

"""The maps, robots and calibration data that the experiments share."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import joblib

from ocular_ros.errors import OcularError
from ocular_ros.model.fit import Calibration
from ocular_ros.model.model import Model
from ocular_ros.model.transitions import Transitions
from ocular_ros.research.methods import fit_method
from ocular_ros.research.sim.cameras import CONIC_SENSOR
from ocular_ros.research.sim.explorer import gather
from ocular_ros.research.sim.maps import CORRIDORS, ROADS, with_gravel, world_named
from ocular_ros.research.sim.physics import ROUGH, Physics
from ocular_ros.research.sim.simulator import Robot
from ocular_ros.research.sim.world import World
from ocular_ros.settings import DynamicsSettings

Result = TypeVar("Result")
Track = Callable[[Iterable[Any], int, str], Iterable[Any]]
"""Wraps an iterable of known length in a progress display with a title."""

CALIBRATION_STEPS = 120_000
"""Transitions that each method is calibrated on, in all."""


class Suite(NamedTuple):
    """Maps that are held out in turn, and the robot that drives them."""

    name: str
    maps: tuple[str, ...]
    robot: Robot

    def world(self, name: str) -> World:
        """One of the maps."""
        return with_gravel(world_named(name)) if self.name == "rough" else world_named(name)


SUITES = {
    suite.name: suite
    for suite in (
        Suite("camera", ROADS, Robot.on_ice()),
        Suite("planar", CORRIDORS, Robot.on_ice()._replace(rig=CONIC_SENSOR)),
        Suite("rough", ROADS, Robot(Physics(DynamicsSettings(), ROUGH, tail_degrees=4))),
    )
}


def suite_named(name: str, allowed: Iterable[str]) -> Suite:
    """Look up a suite, or raise an OcularError that lists the `allowed` ones."""
    if name not in allowed:
        raise OcularError(f"there is no suite {name!r} here: choose from {', '.join(allowed)}")
    return SUITES[name]


def untracked(items: Iterable[Any], count: int, title: str) -> Iterable[Any]:
    """A `Track` that shows nothing."""
    return items


def on_all_cores(
    job: Callable[..., Result], arguments: list[tuple[Any, ...]], track: Track, title: str
) -> list[Result]:
    """`job(*each)` for each of `arguments`, in order."""
    # joblib mistakes the import of torch for a leak, and says so when it renews the worker.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    parallel = joblib.Parallel(-1, return_as="generator", max_nbytes=None)
    results = parallel(joblib.delayed(job)(*each) for each in arguments)
    return list(track(results, len(arguments), title))


def drive_maps(suite: Suite, steps: int, seed: int, track: Track) -> dict[str, Transitions]:
    """Calibration driving on each map, so that all maps but one give `steps` transitions."""
    each = steps // (len(suite.maps) - 1)
    jobs = [
        (suite.world(name), suite.robot, each, 1000 * seed + number)
        for number, name in enumerate(suite.maps)
    ]
    return dict(zip(suite.maps, on_all_cores(gather, jobs, track, "Driving"), strict=True))


def calibrate_methods(
    suite: Suite, driven: dict[str, Transitions], test_map: str, methods: Iterable[str], seed: int
) -> Iterator[tuple[str, Model]]:
    """Calibrate each method on the maps that the paper allows it."""
    others = tuple(name for name in driven if name != test_map)
    allowed = {"split": tuple(driven), "lucca": (test_map,), "ocular-same-map": (test_map,)}
    calibrations: dict[tuple[str, ...], Calibration] = {}
    for method in methods:
        maps = allowed.get(method, others)
        if maps not in calibrations:
            data = Transitions.join([driven[name] for name in maps])
            calibrations[maps] = Calibration(data, suite.robot.settings, seed)
        yield method, fit_method(calibrations[maps], method)

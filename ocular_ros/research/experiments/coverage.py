"""The paper's coverage table: each map held out in turn, against the true dynamics."""

from collections import defaultdict
from typing import Any

import numpy as np

from ocular_ros.model.evaluation import evaluate
from ocular_ros.model.known_ground import KnownGround
from ocular_ros.model.transitions import Transitions
from ocular_ros.research.experiments.suites import (
    CALIBRATION_STEPS,
    Suite,
    Track,
    calibrate_methods,
    drive_maps,
    on_all_cores,
    untracked,
)
from ocular_ros.research.experiments.truth import Truth
from ocular_ros.research.methods import METHODS
from ocular_ros.research.sim.explorer import gather
from ocular_ros.research.sim.world import ASPHALT, CLASSES

TEST_TRANSITIONS = 4464
_TEST_STEPS_PER_TRANSITION = 8
_TEST_SEED = 999_999

Cell = tuple[str, str, str]
"""Map, method, and region or terrain."""


def reproduce_coverage(
    suite: Suite,
    seeds: int = 5,
    steps: int = CALIBRATION_STEPS,
    tests: int = TEST_TRANSITIONS,
    track: Track = untracked,
) -> list[dict[str, Any]]:
    """One row for each map, method and region, with the mean and spread over calibration seeds.

    Where OOD is several terrains, its row also has `coverage_<terrain>` and `volume_<terrain>`.
    """
    truths = on_all_cores(
        truth_of, [(suite, name, tests) for name in suite.maps], track, "Test sets"
    )
    measured: dict[Cell, list[tuple[float, float, float]]] = defaultdict(list)
    for seed in range(seeds):
        driven = drive_maps(suite, steps, seed, track)
        jobs = [
            (suite, driven, name, truth, seed)
            for name, truth in zip(suite.maps, truths, strict=True)
        ]
        for cells in on_all_cores(
            _measure, jobs, track, f"Calibrating, seed {seed + 1} of {seeds}"
        ):
            for cell, figures in cells.items():
                measured[cell].append(figures)
    rows: dict[Cell, dict[str, Any]] = {}
    for (name, method, region), each_seed in measured.items():
        (coverage, volume, fallback), spread = np.mean(each_seed, axis=0), np.std(each_seed, axis=0)
        if region in CLASSES:
            rows[name, method, "OOD"] |= {
                f"coverage_{region}": coverage,
                f"volume_{region}": volume,
            }
            continue
        rows[name, method, region] = {
            "suite": suite.name,
            "map": name,
            "method": method,
            "region": region,
            "coverage": coverage,
            "volume": volume,
            "coverage_std": spread[0],
            "volume_std": spread[1],
            "fallback": fallback,
        }
    return list(rows.values())


def truth_of(suite: Suite, name: str, count: int) -> Truth:
    """Test transitions spread over a drive of their own.

    Those on ground not yet seen are left out: their fallback would flatter our coverage.
    """
    world, settings = suite.world(name), suite.robot.settings
    driven = gather(world, suite.robot, count * _TEST_STEPS_PER_TRANSITION, _TEST_SEED)
    seen = KnownGround.anything(len(settings.classes.names)).status(driven.footprint) == 0
    rows = np.flatnonzero(seen & (driven.status == 0))
    chosen = rows[np.linspace(0, len(rows) - 1, count).astype(int)]
    return Truth(suite.robot.physics, world, driven[chosen], settings.alpha)


def _measure(
    suite: Suite, driven: dict[str, Transitions], name: str, truth: Truth, seed: int
) -> dict[Cell, tuple[float, float, float]]:
    regions = {"ID": truth.terrain == ASPHALT, "OOD": truth.terrain != ASPHALT}
    if len(others := np.unique(truth.terrain[regions["OOD"]])) > 1:
        regions |= {CLASSES[code - 1]: truth.terrain == code for code in others}
    cells = {}
    for method, model in calibrate_methods(suite, driven, name, METHODS, seed):
        evaluation = evaluate(model, truth.tests)
        coverage, volume = truth.coverage(evaluation.gaussians), truth.volume(evaluation.gaussians)
        for region, rows in regions.items():
            cells[name, method, region] = (
                100 * float(coverage[rows].mean()),
                float(np.median(volume[rows])),
                100 * float(evaluation.fell_back[rows].mean()),
            )
    return cells

"""Collisions against speed, as alpha and each baseline's own knob vary, on roads in no table."""

from typing import Any

import numpy as np

from ocular_ros.model.model import LEARNED, PAPER, UNCALIBRATED
from ocular_ros.research.experiments.planning import (
    Contender,
    calibrated_on_roads,
    run_cells,
    tally,
)
from ocular_ros.research.experiments.suites import CALIBRATION_STEPS, SUITES, Track, untracked
from ocular_ros.research.methods import fit_method, without_tube

_FIRST_ROAD = 5000
_ALPHAS = (0.05, 0.1, 0.4, 0.8)


def sweep_knobs(
    trials: int = 20, steps: int = CALIBRATION_STEPS, track: Track = untracked
) -> list[dict[str, Any]]:
    """A row for each method and setting. Half the trials are on `practice`, with its dead end."""
    suite, calibration = SUITES["camera"], calibrated_on_roads(steps, track)
    blind = "ocular-no-vision"
    models = {name: fit_method(calibration, name) for name in (LEARNED, PAPER, UNCALIBRATED, blind)}
    families = [
        (LEARNED, models[LEARNED], "alpha", _ALPHAS),
        (PAPER, models[PAPER], "alpha", _ALPHAS),
        (f"{LEARNED}, no tube", without_tube(models[LEARNED]), "margin", (0.15, 0.3, 0.45, 0.6)),
        (UNCALIBRATED, models[UNCALIBRATED], "max_speed", (0.8, 1.0, 1.2, 1.5)),
        (blind, models[blind], "max_speed", (1.0, 1.2, 1.5, 2.0)),
    ]
    roads = [f"random{_FIRST_ROAD + n}" if n % 2 else "practice" for n in range(trials)]
    cells = {
        (name, f"{knob} {value:g}"): (roads, Contender(model, {knob: value}))
        for name, model, knob, values in families
        for value in values
    }
    return [
        {
            "suite": "knobs",
            "map": "practice and random",
            "method": name,
            "knob": knob,
            **tally(results),
            "speed": np.mean(
                [np.hypot(*each.transitions.twist[:, :2].T).mean() for each in results]
            ),
        }
        for (name, knob), results in run_cells(suite, cells, track).items()
    ]

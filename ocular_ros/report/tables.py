"""An assessment's tables, which the terminal and the page share."""

import math
from collections.abc import Sequence

from ocular_ros.model.model import ANY_GROUND
from ocular_ros.report.assessment import Assessment
from ocular_ros.report.gaps import STOP_REACH
from ocular_ros.report.page import Section
from ocular_ros.report.sizes import TUBE_SECONDS, Sizes, calibrated_ranges

_NONE = "-"
_SIZES = (
    "position",
    "speed",
    "turn rate",
    "fallback",
    f"tube at {TUBE_SECONDS:g} s",
    "tube held",
    "tubes left out",
)


def coverage_table(found: Assessment) -> Section:
    """Overall, by terrain and by bag."""
    header = ["where", "transitions", "coverage (95% interval)", "uncalibrated", "fallback"]
    rows = [
        [name, count, "{:.1%} ({:.1%} to {:.1%})".format(*held), f"{plain:.1%}", f"{fallback:.1%}"]
        for name, (count, held, plain, fallback) in found.coverage.groups.items()
    ]
    text = "The share of outcomes inside their region, beside that of the preset alone."
    if found.is_held_out:
        text += (
            " This finds a bag that is unlike the rest. The motion model has learned from the "
            "other half of every bag, so also run ocular evaluate on a new one."
        )
    return Section("Coverage", text, table=[header, *rows])


def size_table(found: Assessment) -> Section:
    """The regions and the tube on each terrain."""
    dt = found.evaluation.model.dynamics.dt
    header = ["where", *_SIZES]
    rows = [[name, *size_cells(each)] for name, each in found.sizes.items()]
    return Section(
        f"Region sizes, {dt:g} s ahead",
        "Median half-widths, with the fallback counted in. The tube is the region around the "
        "position after the recorded commands. One that meets the fallback promises nothing, and "
        "is left out.",
        table=_without_empty_columns([header, *rows]),
    )


def stop_table(found: Assessment) -> Section:
    """With no table for a robot that the guard could not stop."""
    speeds = next(iter(found.stops.values()), {})
    header = ["from", *(f"{speed:g} m/s" for speed in speeds), "fallback"]
    rows = []
    for name, each in found.stops.items():
        reach = STOP_REACH * found.fastest_stops.get(name, math.inf)
        distances = [_metres(far, is_guess=speed > reach) for speed, far in each.items()]
        rows.append([name, *distances, _fallback_on(found, name)])
    is_blind = not found.evaluation.model.settings.terrain.has_camera
    where = " on the usual ground; slippery ground may need far more" if is_blind else ""
    return Section(
        f"Stopping distance{where} (?: no stop that fast was driven; {_NONE}: not calibrated)",
        "From the command to brake until rest, on level ground: the predicted path and the tube. "
        "The last column is the fallback's share of the recorded driving on that ground.",
        table=[header, *rows] if rows else (),
    )


def range_table(found: Assessment) -> Section:
    """The motion that the model answers for."""
    model = found.evaluation.model
    header = ["terrain", "forward (m/s)", "sideways (m/s)", "turn rate (rad/s)", "fallback"]
    rows = [
        [name, *("{:.1f} to {:.1f}".format(*span) for span in each), _fallback_on(found, name)]
        for name, each in calibrated_ranges(model).items()
    ]
    slopes = ""
    if model.known_motion:
        slopes = (
            f", on slopes up to {math.degrees(math.asin(min(model.known_motion.steepest, 1))):.0f}°"
        )
    return Section(
        f"Calibrated range{slopes}",
        "What was driven, and a margin of about a tenth. Outside it the answer is the fallback.",
        table=[header, *rows] if rows else (),
    )


def comparison_table(models: Sequence[Assessment]) -> Section:
    """A column for each model."""
    columns = []
    for found in models:
        cells = {"verdict": "FAILED" if found.failures else "passed"}
        for name, group in found.coverage.groups.items():
            cells[f"coverage {name}".removesuffix(" all")] = f"{group.coverage.value:.1%}"
            cells[f"fallback {name}".removesuffix(" all")] = _percent(group.fallback)
        for name, each in found.sizes.items():
            for figure, cell in zip(_SIZES, size_cells(each), strict=True):
                cells.setdefault(f"{figure} {name}".removesuffix(" all"), cell)
        columns.append(cells)
    names = dict.fromkeys(name for cells in columns for name in cells)
    rows = [[name, *(cells.get(name, _NONE) for cells in columns)] for name in names]
    return Section("Side by side", table=[["", *(found.name for found in models)], *rows])


def size_cells(sizes: Sizes) -> list[str]:
    """Each figure with its unit."""
    position, speed, turn_rate, fallback, tube, held, left_out = sizes
    return [
        _plus_minus(position and 100 * position, "cm"),
        _plus_minus(speed, "m/s"),
        _plus_minus(turn_rate, "rad/s"),
        _percent(fallback),
        _plus_minus(tube and 100 * tube, "cm"),
        _percent(held),
        _percent(left_out),
    ]


def _fallback_on(found: Assessment, terrain: str) -> str:
    sizes = found.sizes.get("all" if terrain == ANY_GROUND else f"on {terrain}")
    return _percent(sizes.fallback if sizes else None)


def _percent(share: float | None) -> str:
    return _NONE if share is None else f"{share:.1%}"


def _plus_minus(value: float | None, unit: str) -> str:
    return _NONE if value is None else f"± {float(f'{value:.2g}'):g} {unit}"


def _metres(value: float | None, is_guess: bool) -> str:
    if value is None:
        return _NONE
    return f"{value:.2f} m ?" if is_guess else f"{value:.2f} m"


def _without_empty_columns(table: list[list[str]]) -> list[Sequence[object]]:
    columns = (column for column in zip(*table, strict=True) if set(column[1:]) - {_NONE})
    return list(zip(*columns, strict=True))

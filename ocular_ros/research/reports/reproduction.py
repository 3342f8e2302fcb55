"""The tables and reports of `ocular reproduce`, beside the paper's figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from ocular_ros.model.model import AFFINE, LEARNED, PAPER
from ocular_ros.report.charts import Setting, coverage_chart, safety_chart
from ocular_ros.report.coverage import Interval
from ocular_ros.report.page import Page, Picture, Section
from ocular_ros.research.sim.maps import CORRIDORS, ROADS

Row = Mapping[str, Any]
OURS = (PAPER, AFFINE, LEARNED)
_REGIONS = {"ID": "asphalt", "OOD": "other ground"}
"""The rows keep the paper's words: in and out of the uncalibrated model's distribution."""

# Marques and Berenson (2026), from the project page. For each of ROADS: the coverage on asphalt and
# on ice, then the volume on each.
_PAPER_COVERAGE = {
    "nocp": ((90.0, 56.7, 1.00, 0.28),) * 3,
    "split": ((99.5, 89.6, 3.73, 1.03), (100.0, 98.4, 8.68, 2.40), (99.1, 85.9, 3.07, 0.85)),
    "lucca": ((91.1, 91.5, 1.08, 1.13), (90.1, 91.4, 1.02, 1.10), (90.1, 90.9, 1.02, 1.13)),
    "ocular": ((91.5, 90.1, 1.03, 1.02), (90.4, 90.1, 1.02, 1.02), (91.1, 90.6, 1.06, 1.06)),
}
_PAPER_PLANNING = {
    "nocp": ("0%",) * 3,
    "split": ("0%",) * 3,
    "lucca": ("100%; 401 ± 21", "100%; 518 ± 10", "100%; 302 ± 9"),
    "ocular": ("100%; 239 ± 7", "100%; 303 ± 6", "100%; 295 ± 12"),
}
_PAPER_PLANAR = {
    "nocp": ("33%", "0%", "7%", "0%"),
    "split": ("0%",) * 4,
    "lucca": ("100%",) * 4,
    "ocular": ("100%",) * 4,
}


def coverage_table(rows: Sequence[Row]) -> list[list[str]]:
    """One line for each method, map and kind of ground, under a header."""
    table = [["method", "map", "ground", "coverage (%)", "volume", "fallback", "in the paper"]]
    for row in _by_method(rows):
        coverage, paper = f"{row['coverage']:.1f} ± {row['coverage_std']:.1f}", ""
        if "coverage_gravel" in row:
            coverage += f" (ice {row['coverage_ice']:.1f}, gravel {row['coverage_gravel']:.1f})"
        if row["suite"] == "camera" and row["method"] in _PAPER_COVERAGE:
            figures = _PAPER_COVERAGE[row["method"]][ROADS.index(row["map"])]
            paper = "{:.1f}%, volume {:.2f}".format(*figures[row["region"] == "OOD" :: 2])
        volume = f"{row['volume']:.2f} ± {row['volume_std']:.2f}"
        names = row["method"], row["map"], _REGIONS[row["region"]]
        table.append([*names, coverage, volume, f"{row['fallback']:.1f}%", paper])
    return _without_empty_columns(table)


def coverage_page(rows: Sequence[Row]) -> Page:
    """The report of `reproduce coverage`."""
    ours = [row for row in rows if row["method"] in OURS]
    lowest = min(ours, key=lambda row: row["coverage"])
    verdict = (
        "On maps that they never saw, the three ocular methods cover at least "
        f"{lowest['coverage']:.1f}% "
        f"({lowest['method']}, {lowest['map']}, {_REGIONS[lowest['region']]}); the target is 90%."
    )
    intervals = {
        f"{row['method']}, {row['map']}, {_REGIONS[row['region']]}": Interval(
            *((row["coverage"] + side * row["coverage_std"]) / 100 for side in (0, -1, 1))
        )
        for row in ours
    }
    note = (
        "Mean and standard deviation over calibration seeds. Volume is the median ratio to the "
        "uncalibrated Gaussian, scaled with knowledge of the truth to cover exactly 90%. The "
        "paper's figures are from its own simulator."
    )
    sections = [
        Section("Our methods", picture=coverage_chart(intervals, 0.9)),
        Section("Every method", note, table=coverage_table(rows)),
    ]
    return Page(
        f"ocular reproduce coverage: {rows[0]['suite']}",
        verdict,
        lowest["coverage"] >= 90,
        sections,
    )


def planning_table(rows: Sequence[Row]) -> list[list[str]]:
    """One line for each method and map, under a header."""
    table = [["method", "map", "success", "collisions", "time-outs", "steps", "fallback", "paper"]]
    for row in _by_method(rows):
        shares = [f"{row[name]:.0f}%" for name in ("success", "collision", "timeout")]
        steps = "none" if row["steps"] is None else f"{row['steps']:.0f} ± {row['steps_std']:.0f}"
        paper = ""
        if row["suite"] == "camera" and row["method"] in _PAPER_PLANNING:
            paper = _PAPER_PLANNING[row["method"]][ROADS.index(row["map"])]
        elif row["suite"] == "planar" and row["method"] in _PAPER_PLANAR:
            paper = _PAPER_PLANAR[row["method"]][CORRIDORS.index(row["map"])]
        table.append([row["method"], row["map"], *shares, steps, f"{row['fallback']:.1f}%", paper])
    return _without_empty_columns(table)


def tube_table(rows: Sequence[Row]) -> list[list[str]]:
    """Closed-loop coverage of the tube by horizon step, one line for each map."""
    audited = [row for row in rows if "tube_1" in row]
    steps = [name for row in audited[:1] for name in row if name.startswith("tube_")]
    return [["map", *(name.removeprefix("tube_") for name in steps), "fallback"]] + [
        [row["map"], *(f"{row[name]:.1f}" for name in (*steps, "fallback_in_tube"))]
        for row in audited
    ]


def planning_page(rows: Sequence[Row], animation: Picture) -> Page:
    """The report of `reproduce planning`."""
    worst: dict[str, float] = {}
    for row in rows:
        if row["method"] in OURS:
            worst[row["method"]] = min(worst.get(row["method"], 100), row["success"])
    figures = ", ".join(f"{method} in {share:.0f}%" for method, share in worst.items())
    note = (
        "ocular-learned, in closed loop: the share of rollouts of the executed actions whose tube "
        "held the robot at each step. A rollout promises nothing once it meets the fallback, and "
        "is left out from there on; the last column is the share that did."
    )
    sections = [
        Section("The first trial of each", picture=animation),
        Section(
            "Every method",
            "One planner and one set of weights serve all. Steps are of the successes.",
            table=planning_table(rows),
        ),
        Section("Tube coverage by horizon step (%)", note, table=tube_table(rows)),
    ]
    verdict = f"On its worst unseen map, the robot arrived with {figures} of the trials."
    return Page(
        f"ocular reproduce planning: {rows[0]['suite']}",
        verdict,
        min(worst.values()) >= 99,
        sections,
    )


def knobs_table(rows: Sequence[Row]) -> list[list[str]]:
    """One line for each method and setting, under a header."""
    return [["method", "setting", "success", "collisions", "speed (m/s)", "fallback"]] + [
        [
            row["method"],
            row["knob"],
            f"{row['success']:.0f}%",
            f"{row['collision']:.0f}%",
            f"{row['speed']:.2f}",
            f"{row['fallback']:.1f}%",
        ]
        for row in rows
    ]


def knobs_page(rows: Sequence[Row]) -> Page:
    """The report of `reproduce planning --suite knobs`."""
    curves: dict[str, list[Setting]] = {}
    safe: dict[str, float] = {}
    for row in rows:
        name, (knob, value) = row["method"], row["knob"].split()
        curves.setdefault(f"{name}, by {knob}", []).append(
            Setting(value, row["speed"], row["collision"])
        )
        if row["success"] == 100:
            safe[name] = max(safe.get(name, 0), row["speed"])
    speeds = "; ".join(f"{name} {speed:.2f} m/s" for name, speed in safe.items())
    sections = [
        Section("Collisions against speed", picture=safety_chart({"mean speed (m/s)": curves})),
        Section("Every setting", table=knobs_table(rows)),
    ]
    verdict = f"The fastest settings that always arrived: {speeds or 'none'}."
    return Page("ocular reproduce planning: knobs", verdict, LEARNED in safe, sections)


def _by_method(rows: Sequence[Row]) -> list[Row]:
    methods = list(dict.fromkeys(row["method"] for row in rows))
    return sorted(rows, key=lambda row: methods.index(row["method"]))


def _without_empty_columns(table: list[list[str]]) -> list[list[str]]:
    return table if any(line[-1] for line in table[1:]) else [line[:-1] for line in table]

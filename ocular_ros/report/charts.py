"""Charts of coverage, stops and safety."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ocular_ros.arrays import Floats
from ocular_ros.report.coverage import Interval
from ocular_ros.report.page import Picture

PICTURE_SOFTWARE = "ocular_ros"
BLUE, RED, GREY = "#2563b0", "#b3261e", "#8a93a3"
# A class or a bag may have a dollar sign in its name.
matplotlib.rcParams.update(
    {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
)


class Setting(NamedTuple):
    """How one setting of a knob fared."""

    knob: str
    speed: float
    collisions: float


def new_figure(width: float, height: float) -> Figure:
    """A figure of that size in inches."""
    return Figure(figsize=(width, height), dpi=100, layout="constrained")


def picture_of(figure: Figure) -> Picture:
    """The figure as PNG."""
    figure.savefig(file := io.BytesIO(), format="png", metadata={"Software": PICTURE_SOFTWARE})
    return Picture(file.getvalue())


def coverage_chart(intervals: Mapping[str, Interval], target: float) -> Picture:
    """One dot and interval for each name; red where the whole interval is under `target`."""
    figure = new_figure(9, 0.8 + 0.27 * len(intervals))
    axes = figure.subplots()
    for row, each in enumerate(intervals.values()):
        colour = RED if each.high < target else BLUE
        axes.plot([100 * each.low, 100 * each.high], [row, row], color=colour)
        axes.plot(100 * each.value, row, "o", color=colour)
    axes.plot([100 * target] * 2, [-1, len(intervals)], color=GREY, linestyle="--")
    axes.set_yticks(range(len(intervals)), [name[:60] for name in intervals])
    axes.set(
        xlabel="coverage (%); the dashed line is the target", ylim=(len(intervals) - 0.5, -0.5)
    )
    return picture_of(figure)


def alpha_chart(targets: Floats, curves: Mapping[str, Sequence[float]]) -> Picture:
    """Measured against promised coverage."""
    figure = new_figure(6, 4)
    axes = figure.subplots()
    axes.plot(100 * targets, 100 * targets, color=GREY, linestyle="--", label="target")
    for (name, curve), colour in zip(curves.items(), (BLUE, RED), strict=False):
        axes.plot(100 * targets, 100 * np.array(curve), "o-", color=colour, label=name)
    axes.set(xlabel="1 − α (%)", ylabel="coverage (%)")
    axes.legend(frameon=False)
    return picture_of(figure)


def stopping_chart(terrains: Mapping[str, Mapping[float, float | None]]) -> Picture:
    """For each terrain, the stopping distance (m) against the speed (m/s)."""
    figure = new_figure(7, 3.5)
    axes = figure.subplots()
    lines = [
        axes.plot(list(stops), np.array(list(stops.values()), dtype=float), "o-")[0]
        for stops in terrains.values()
    ]
    axes.set(xlabel="speed (m/s)", ylabel="stopping distance (m)", xlim=(0, None), ylim=(0, None))
    figure.legend(lines, [name[:24] for name in terrains], loc="outside right upper", frameon=False)
    return picture_of(figure)


def safety_chart(panels: Mapping[str, Mapping[str, Sequence[Setting]]]) -> Picture:
    """Collisions against speed: a panel for each label of the x axis, and its curves by name."""
    figure = new_figure(6.5 * len(panels), 4.8)
    for axes, (label, curves) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        for name, settings in curves.items():
            _, speeds, collisions = zip(*settings, strict=True)
            (line,) = axes.plot(speeds, collisions, "o-", label=name, clip_on=False)
            for number, (knob, *point) in enumerate(settings):
                offset = {"xytext": (3, -11 if number % 2 else 5), "textcoords": "offset points"}
                axes.annotate(knob, tuple(point), color=line.get_color(), fontsize=8, **offset)
        axes.set(xlabel=label, ylabel="runs that end in a collision (%)")
        axes.margins(0.08)
        axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2)
    return picture_of(figure)

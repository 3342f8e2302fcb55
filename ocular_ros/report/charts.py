"""Charts of coverage, footprints and frames."""

import io
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.patches import Patch
from scipy.ndimage import laplace

from ocular_ros.arrays import Array, ClassCodes, Floats
from ocular_ros.report.coverage import Interval
from ocular_ros.report.page import Picture
from ocular_ros.terrain.classes import FOREIGN, UNKNOWN

BLUE, RED, GREY = "#2563b0", "#b3261e", "#8a93a3"
# A class or a bag may have a dollar sign in its name.
matplotlib.rcParams.update(
    {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
)

_DEPTH_STEP = 0.15
PICTURE_SOFTWARE = "ocular_ros"
_PALETTE = matplotlib.colormaps["tab10"]((np.arange(256) - 1) % 10, bytes=True)[:, :3]
_PALETTE[UNKNOWN], _PALETTE[FOREIGN] = (225, 225, 225), (0, 0, 0)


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


def footprint_strip(footprints: ClassCodes) -> Picture:
    """Footprints side by side, each with the robot facing up."""
    gap = ((0, 0), (0, 2), (0, 0))
    tiles = [np.pad(_facing_up(each), gap, constant_values=255) for each in footprints]
    imsave(
        file := io.BytesIO(),
        np.hstack(tiles),
        format="png",
        metadata={"Software": PICTURE_SOFTWARE},
    )
    return Picture(file.getvalue())


def class_legend(names: Sequence[str]) -> Picture:
    """The colours that footprints are drawn in."""
    figure = new_figure(9, 0.3 * (1 + (len(names) + 1) // 6))
    _add_legend(figure, names)
    return picture_of(figure)


def frame_picture(
    depth: Floats,
    mask: Array | None,
    footprint: ClassCodes | None,
    names: Sequence[str],
    *,
    colour: Array | None = None,
    fit: str = "same",
) -> Picture:
    """A depth image (m), its mask of class codes laid over it, and the footprint at that moment.

    The mask lies over the `colour` image (RGB) if there is one. `fit` is `camera.mask_fit`.
    """
    figure = new_figure(12, 4)
    left, middle, right = figure.subplots(1, 3, width_ratios=(4, 4, 3))
    height, width = depth.shape
    depth, view = np.where(depth > 0, depth, np.nan), (0, width, height, 0)
    figure.colorbar(left.imshow(depth, vmin=0, vmax=8, extent=view), label="m", shrink=0.7)
    left.set_title("depth")
    middle.imshow(_relief(depth) if colour is None else colour, "gray", extent=view)
    middle.set_title("mask over " * (mask is not None) + ("depth" if colour is None else "colour"))
    if mask is not None:
        extent = _mask_extent(mask.shape, depth.shape, fit)
        middle.imshow(_PALETTE[mask], alpha=0.45, interpolation="nearest", extent=extent)
        middle.set(xlim=view[:2], ylim=view[2:])
        _add_legend(figure, names)
    if footprint is not None:
        right.imshow(_facing_up(footprint), interpolation="nearest")
        right.plot(*np.subtract(footprint.shape, 1) / 2, "k^")
        right.set_title("footprint")
    for axes in (left, middle, right):
        axes.set_axis_off()
    return picture_of(figure)


def _relief(depth: Floats) -> Floats:
    """Lighter when near, and black at each step in depth, which a mask's borders should follow."""
    nearness = np.nan_to_num(1 / (1 + depth))
    return np.asarray(nearness * (np.abs(laplace(nearness)) < _DEPTH_STEP * nearness))


def _mask_extent(
    shape: tuple[int, ...], depth_shape: tuple[int, ...], fit: str
) -> tuple[float, float, float, float]:
    """Where a mask's left, right, bottom and top lie, in pixels of the depth image."""
    size = np.array(depth_shape, dtype=float)
    if fit.startswith("pad"):
        size = np.divide(shape, np.divide(shape, depth_shape).min())
    top, left = (depth_shape - size) / 2 * (fit == "pad_centre")
    return left, left + size[1], top + size[0], top


def _facing_up(footprint: ClassCodes) -> Array:
    return np.asarray(_PALETTE[footprint.T[::-1, ::-1]])


def _add_legend(figure: Figure, names: Sequence[str]) -> None:
    labels = {**dict(enumerate(names, 1)), UNKNOWN: "unknown", FOREIGN: "not a class"}
    patches = [Patch(color=tuple(_PALETTE[code] / 255)) for code in labels]
    figure.legend(
        patches,
        [name[:24] for name in labels.values()],
        loc="outside lower left",
        ncols=6,
        frameon=False,
    )

"""Pictures of footprints and of camera frames, in the colours of their classes."""

import io
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.patches import Patch
from scipy.ndimage import laplace

from ocular_ros.arrays import Array, ClassCodes, Floats
from ocular_ros.report.charts import PICTURE_SOFTWARE, new_figure, picture_of
from ocular_ros.report.page import Picture
from ocular_ros.terrain.classes import FOREIGN, UNKNOWN

_DEPTH_STEP = 0.15
"""The kink in nearness, as a share of it, that is drawn as an outline. Planes have next to none."""
_PALETTE = matplotlib.colormaps["tab10"]((np.arange(256) - 1) % 10, bytes=True)[:, :3]
_PALETTE[UNKNOWN], _PALETTE[FOREIGN] = (225, 225, 225), (0, 0, 0)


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
    background = "depth" if colour is None else "colour"
    middle.set_title(background if mask is None else f"mask over {background}")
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
    top, left = (depth_shape - size) / 2 if fit == "pad_centre" else (0, 0)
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

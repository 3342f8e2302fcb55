"""The table of a model's leaves."""

import math
from collections.abc import Sequence

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.model.evaluation import Evaluation
from ocular_ros.model.model import Model
from ocular_ros.motion.axes import motion_axes
from ocular_ros.report import pictures
from ocular_ros.report.page import Section
from ocular_ros.report.sizes import sizes_of
from ocular_ros.report.tables import size_cells
from ocular_ros.report.terrains import leaf_terrain_name

_FOOTPRINTS_SHOWN = 5
_TEXT = (
    "A leaf is one kind of ground and motion, with a threshold of its own. Outcomes that follow "
    "each other are alike, and so are worth fewer."
)


def leaf_section(evaluation: Evaluation) -> Section:
    """Each leaf's ground, motion, size and examples, and then the fallback's."""
    model = evaluation.model
    rows: list[Sequence[object]] = [
        ("leaf", "ground", "motion", "held-out outcomes", "answers", "region", "footprints")
    ]
    for number, (leaf, box) in enumerate(zip(model.leaves, model.boxes, strict=True)):
        ground, count = leaf_terrain_name(model, leaf.terrain), len(leaf.scores2)
        scores = f"{count} (worth {count / leaf.design_effect:.0f})"
        rows.append((number, ground, _motion(model, box), scores, *_answers(evaluation, number)))
    rows.append(("fallback", "", "", "", *_answers(evaluation, -1)))
    if not model.settings.terrain.has_camera:
        return Section("The leaves", _TEXT, table=[row[:-1] for row in rows])
    legend = pictures.class_legend(model.settings.classes.names)
    return Section("The leaves", f"{_TEXT} The robot faces up.", legend, rows)


def _motion(model: Model, box: Floats) -> str:
    """A leaf's limits on the features of motion, which come before those of the ground."""
    names = motion_axes(model.dynamics)[0]
    names += [f"|{name}|" for name in names]
    limits = [
        f"{name} {sign} {limit:.2g}"
        for name, column in zip(names, box.T, strict=False)
        for sign, limit in zip(">≤", column, strict=True)
        if math.isfinite(limit)
    ]
    return ", ".join(limits) or "any"


def _answers(evaluation: Evaluation, leaf: int) -> tuple[str, str, object]:
    """A leaf's share of the answers, their size, and some of their footprints."""
    members = evaluation.gaussians.leaf == leaf
    share = f"{members.mean():.1%}"
    if not members.any():
        return share, "not met here", ""
    size = ", ".join(cell for cell in size_cells(sizes_of(evaluation, members)) if "±" in cell)
    shown = np.flatnonzero(members)[:: int(members.sum()) // _FOOTPRINTS_SHOWN + 1]
    footprints = evaluation.transitions.footprint[shown]
    return share, size, pictures.footprint_strip(footprints) if footprints.size else ""

"""The table of a model's leaves."""

import math
from collections.abc import Sequence

import numpy as np

from ocular_ros.model.evaluation import Evaluation
from ocular_ros.motion.axes import motion_axes
from ocular_ros.report import charts
from ocular_ros.report.page import Section
from ocular_ros.report.sizes import sizes_of
from ocular_ros.report.tables import size_cells
from ocular_ros.report.terrains import leaf_terrain_name

_SAMPLES = 5


def leaf_section(evaluation: Evaluation) -> Section:
    """Each leaf's ground, motion, size and examples."""
    model, rows = evaluation.model, list[Sequence[object]]()
    has_camera, names = model.settings.terrain.has_camera, motion_axes(model.dynamics)[0]
    names += [f"|{name}|" for name in names]
    for number, (leaf, box) in enumerate(zip(model.leaves, model.boxes, strict=True)):
        members = evaluation.gaussians.leaf == number
        limits = [
            f"{name} {sign} {limit:.2g}"
            for name, column in zip(names, box.T, strict=False)
            for sign, limit in zip(">≤", column, strict=True)
            if math.isfinite(limit)
        ]
        size: str = "not met here"
        footprints: object = ""
        if len(shown := np.flatnonzero(members)[:: int(members.sum()) // _SAMPLES + 1]):
            size = ", ".join(c for c in size_cells(sizes_of(evaluation, members)) if "±" in c)
            if has_camera:
                footprints = charts.footprint_strip(evaluation.transitions.footprint[shown])
        scores = f"{len(leaf.scores2)} (worth {len(leaf.scores2) / leaf.design_effect:.0f})"
        terrain = leaf_terrain_name(model, leaf.terrain)
        rows.append((number, terrain, ", ".join(limits) or "any", size, scores, footprints))
    header = ("leaf", "ground", "motion", "region", "held-out outcomes", "footprints" * has_camera)
    return Section(
        "The leaves",
        "A leaf is one kind of ground and motion, with a threshold of its own. Outcomes that "
        "follow each other are alike, and so are worth fewer."
        + " The robot faces up."
        * has_camera,
        charts.class_legend(model.settings.classes.names) if has_camera else None,
        [header, *rows],
    )

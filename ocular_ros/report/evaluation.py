"""The reports of `calibrate` and `evaluate`."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ocular_ros.arrays import Bools, ClassCodes
from ocular_ros.conformal.ranks import conformal_rank, design_effect
from ocular_ros.errors import OcularError
from ocular_ros.model.evaluation import Evaluation, evaluate
from ocular_ros.model.model import Model
from ocular_ros.model.regions import EDGE
from ocular_ros.model.split import split_by_time
from ocular_ros.motion.axes import motion_axes
from ocular_ros.report import charts
from ocular_ros.report.charts import Interval
from ocular_ros.report.page import Page, Picture, Section
from ocular_ros.status import Status

_Z = 1.96
_ALPHAS = (0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02, 0.01)
_SAMPLES = 5
_FEWEST_JUDGED = 30
_WASTEFUL_MARGIN = 0.25
"""A leaf wants more data if its threshold spends this share of alpha on being confident."""


class CoverageBreakdown:
    """An evaluation's coverage overall and by terrain, bag and leaf, with 95% intervals."""

    def __init__(self, evaluation: Evaluation, bags: Sequence[str]) -> None:
        self.evaluation = evaluation
        model, data = evaluation.model, evaluation.transitions
        self.target = 1 - model.settings.alpha
        self._block = split_by_time(data, model.dynamics.dt, np.random.default_rng(0)).block
        middle = model.settings.footprint.cells // 2
        groups = {"all": np.ones(len(data), dtype=bool)}
        for code, name in enumerate(model.settings.classes.names, 1):
            groups[f"on {name}"] = data.footprint[:, middle, middle] == code
        groups |= {f"bag {name}": data.run == run for run, name in enumerate(bags)}
        self.groups = {name: rows for name, rows in groups.items() if rows.any()}

    def interval(self, rows: Bools) -> Interval:
        """Wilson's interval, counting the rows at what their correlation leaves them worth."""
        covered = self.evaluation.covered[rows]
        share, count = (
            float(covered.mean()),
            len(covered) / design_effect(~covered, self._block[rows]),
        )
        centre = (share + _Z**2 / (2 * count)) / (1 + _Z**2 / count)
        half = (
            _Z
            * math.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2)
            / (1 + _Z**2 / count)
        )
        return Interval(share, centre - half, centre + half)

    def table(self) -> list[list[str]]:
        """One row for each group, under a header."""
        evaluation = self.evaluation
        rows = [
            [
                "where",
                "transitions",
                "coverage (95% interval)",
                "uncalibrated",
                "volume",
                "fallback",
            ]
        ]
        for name, members in self.groups.items():
            share, low, high = self.interval(members)
            rows.append(
                [
                    name,
                    str(np.count_nonzero(members)),
                    f"{share:.1%} ({low:.1%} to {high:.1%})",
                    f"{evaluation.covered_uncalibrated[members].mean():.1%}",
                    f"{np.median(evaluation.volume[members]):.3g}",
                    f"{evaluation.fell_back[members].mean():.1%}",
                ]
            )
        return rows

    def verdict(self) -> tuple[str, bool]:
        """One or two sentences, and whether they are good news."""
        evaluation = self.evaluation
        short = [
            name
            for name, rows in self.groups.items()
            if rows.sum() >= _FEWEST_JUDGED and self.interval(rows).high < self.target
        ]
        held = (
            f"The regions held {evaluation.coverage:.1%} of {len(evaluation.covered)} outcomes; "
            f"the target is {self.target:.0%}."
        )
        if short:
            return f"{held} Coverage falls short: {', '.join(short)}.", False
        if (fallback := evaluation.fell_back.mean()) > 0.1:
            return (
                f"{held} But {fallback:.0%} of the answers were the fallback, which has no "
                "guarantee.",
                False,
            )
        return f"{held} No terrain or bag is clearly below it.", True


def evaluation_page(
    title: str,
    breakdown: CoverageBreakdown,
    dropped: Counter[str],
    note: str = "",
    extra: Sequence[Section] = (),
) -> Page:
    """The report on a model and some transitions; `dropped` counts by cause those left out."""
    evaluation = breakdown.evaluation
    model, leaf = evaluation.model, evaluation.gaussians.leaf
    leaves = {f"leaf {number}": leaf == number for number in np.unique(leaf[leaf >= 0])}
    intervals = {
        name: breakdown.interval(rows) for name, rows in (breakdown.groups | leaves).items()
    }
    statuses = Counter(evaluation.gaussians.status[evaluation.fell_back].tolist())
    causes = {f"fallback: {Status(status).words}": count for status, count in statuses.items()}
    causes |= {f"dropped: {cause}": count for cause, count in dropped.items()}
    has_camera = model.settings.terrain.has_camera
    sections = [
        Section(
            "Coverage and volume",
            f"{note} Volume is the median over the uncalibrated model's."
            + " Terrain is what the map held under the robot." * has_camera,
            charts.coverage_chart(intervals, breakdown.target),
            breakdown.table(),
        ),
        Section(
            "Coverage across α",
            "Only levels that every leaf can support are shown.",
            _alpha_curve(evaluation),
        ),
        Section(
            "The leaves",
            "Width compares a region's mean axis with the uncalibrated model's."
            + " The robot faces up." * has_camera,
            charts.class_legend(model.settings.classes.names) if has_camera else None,
            _leaf_table(evaluation),
        ),
        *extra,
        Section(
            "Where more data is needed",
            " ".join(data_needs(model)) or "Nowhere: every leaf has scores enough.",
        ),
    ]
    if causes:
        sections.append(Section("Fallbacks and drops", table=[("cause", "count"), *causes.items()]))
    return Page(title, *breakdown.verdict(), sections)


def reconstruction_section(footprints: ClassCodes, reconstructed: ClassCodes) -> Section:
    """Footprints above what the autoencoder makes of them."""
    rows = [
        ("footprint", charts.footprint_strip(footprints)),
        ("reconstruction", charts.footprint_strip(reconstructed)),
    ]
    return Section("What the latent keeps", table=[("", "held-out examples"), *rows])


def data_needs(model: Model) -> list[str]:
    """A sentence for each terrain with no leaf or a loose one, and for a network not kept."""
    settings, needs = model.settings, []
    for code, name in enumerate(settings.classes.names, 1):
        if not model.known_ground.driven[code] and name not in settings.classes.obstacles:
            needs.append(f"Too little driving on {name}: there the model gives the fallback.")
    if model.known_motion and not model.network:
        needs.append(
            "The model keeps its affine leaves, since no network did better on this much driving."
        )
    thin: Counter[int] = Counter()
    for leaf in model.leaves:
        count = len(leaf.scores2)
        rank = (
            conformal_rank(count, settings.alpha, settings.confidence, leaf.design_effect) or count
        )
        thin[leaf.terrain] += 1 - rank / (count + 1) < (1 - _WASTEFUL_MARGIN) * settings.alpha
    for code, count in (+thin).items():
        needs.append(
            f"More driving on {_terrain_name(model, code)} would tighten {count} of its leaves."
        )
    return needs


def _alpha_curve(evaluation: Evaluation) -> Picture:
    data = evaluation.transitions[:: len(evaluation.transitions) // 10_000 + 1]
    supported = {}
    for alpha in _ALPHAS:
        try:
            supported[alpha] = evaluate(evaluation.model.at(alpha), data)
        except OcularError:
            break
    curves = {
        "calibrated": [each.coverage for each in supported.values()],
        "uncalibrated": [each.covered_uncalibrated.mean() for each in supported.values()],
    }
    return charts.alpha_chart(1 - np.array(list(supported)), curves)


def _leaf_table(evaluation: Evaluation) -> list[Sequence[object]]:
    model, rows = evaluation.model, list[Sequence[object]]()
    names = motion_axes(model.dynamics)[0]
    names += [f"|{name}|" for name in names]
    speeds = np.linalg.norm(evaluation.transitions.twist[:, :2], axis=1)
    thirds = np.quantile(speeds, [1 / 3, 2 / 3])
    for number, (leaf, box) in enumerate(zip(model.leaves, model.boxes, strict=True)):
        members = np.flatnonzero(evaluation.gaussians.leaf == number)
        pace = ("slow", "usual speed", "fast")[
            np.searchsorted(thirds, np.median(speeds[members])) if len(members) else 1
        ]
        scales = (
            evaluation.gaussians.scale[members] if len(members) else model.regions.scale[number]
        )
        width = math.sqrt(np.median(scales))
        size = f"{width:.1f}× wider" if width >= 1 else f"{1 / width:.1f}× narrower"
        limits = [
            f"{name} {sign} {limit:.2g}"
            for name, column in zip(names, box.T, strict=False)
            for sign, limit in zip(">≤", column, strict=True)
            if math.isfinite(limit)
        ]
        shown = members[:: len(members) // _SAMPLES + 1]
        footprints: object = "not met here" if model.settings.terrain.has_camera else "no camera"
        if len(shown) and model.settings.terrain.has_camera:
            footprints = charts.footprint_strip(evaluation.transitions.footprint[shown])
        rows.append(
            (
                number,
                f"{_terrain_name(model, leaf.terrain)}, {pace}: {size}",
                ", ".join(limits) or "any",
                f"{len(leaf.scores2)} (worth {len(leaf.scores2) / leaf.design_effect:.0f})",
                footprints,
            )
        )
    return [("leaf", "in words", "motion", "held-out scores", "footprints"), *rows]


def _terrain_name(model: Model, code: int) -> str:
    names = dict(enumerate(model.settings.classes.names, 1))
    return (names | {0: "any ground", EDGE: "edges between terrains"})[code]

"""The reports of `calibrate` and `evaluate`."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from ocular_ros.arrays import ClassCodes
from ocular_ros.errors import OcularError
from ocular_ros.model.evaluation import Evaluation, evaluate
from ocular_ros.report import charts, pictures, tables
from ocular_ros.report.assessment import Assessment
from ocular_ros.report.leaves import leaf_section
from ocular_ros.report.page import Page, Section
from ocular_ros.status import Status

_ALPHAS = (0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02, 0.01)


def evaluation_page(title: str, found: Assessment, extra: Sequence[Section] = ()) -> Page:
    """The report on one model."""
    evaluation, coverage = found.evaluation, found.coverage
    leaf = coverage.evaluation.gaussians.leaf
    leaves = {f"leaf {n}": coverage.group(leaf == n) for n in np.unique(leaf[leaf >= 0])}
    intervals = {name: group.coverage for name, group in (coverage.groups | leaves).items()}
    statuses = Counter(evaluation.gaussians.status[evaluation.fell_back].tolist())
    causes = {f"fallback: {Status(status).words}": count for status, count in statuses.items()}
    causes |= {f"dropped: {cause}": count for cause, count in found.dropped.items()}
    stops = tables.stop_table(found)
    sections = [
        tables.size_table(found),
        stops._replace(picture=charts.stopping_chart(found.stops)) if stops.table else stops,
        tables.range_table(found),
        Section("Missing from the calibration", table=_table(["what"], zip(found.gaps))),
        tables.coverage_table(found)._replace(
            picture=charts.coverage_chart(intervals, coverage.target)
        ),
        Section("Fallbacks and drops", table=_table(["cause", "count"], causes.items())),
        *([] if found.is_held_out else [_alpha_section(evaluation)]),
        leaf_section(evaluation),
        *extra,
    ]
    shown = [section for section in sections if section.table or section.picture]
    return Page(title, found.verdict, not found.failures, shown)


def comparison_page(title: str, models: Sequence[Assessment]) -> Page:
    """Several models side by side, and then the report on each."""
    sections = [tables.comparison_table(models)]
    for found in models:
        sections += [
            section._replace(title=f"{found.name}: {section.title}")
            for section in evaluation_page(title, found).sections
        ]
    verdict = "\n".join(f"{found.name}: {found.verdict}" for found in models)
    return Page(title, verdict, not any(found.failures for found in models), sections)


def reconstruction_section(footprints: ClassCodes, reconstructed: ClassCodes) -> Section:
    """Footprints above what the autoencoder makes of them."""
    rows = [
        ("footprint", pictures.footprint_strip(footprints)),
        ("reconstruction", pictures.footprint_strip(reconstructed)),
    ]
    return Section("What the latent keeps", table=[("", "held-out examples"), *rows])


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[Sequence[object]]:
    """With no rows it has no header either, and is not shown."""
    body = list(rows)
    return [header, *body] if body else []


def _alpha_section(evaluation: Evaluation) -> Section:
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
    return Section(
        "Coverage across α",
        "Only levels that every leaf has outcomes enough for are shown. The fallback, "
        f"{evaluation.fell_back.mean():.1%} of the answers, is counted in.",
        charts.alpha_chart(1 - np.array(list(supported)), curves),
    )

"""`ocular calibrate` and `ocular evaluate`."""

import contextlib
import tempfile
import uuid
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ocular_ros.cli.terminal import (
    DEFAULT_REPORT,
    ReportOption,
    SeedOption,
    finish,
    print_table,
    progress_bar,
)
from ocular_ros.errors import OcularError
from ocular_ros.saving import REPORTS, check_outputs

if TYPE_CHECKING:
    from ocular_ros.model.transitions import Transitions
    from ocular_ros.settings import Settings

Bags = Annotated[list[Path], typer.Argument(metavar="BAG...", help="Bag folders or storage files.")]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Read the bags on this Dask cluster, which must see the same paths."
    ),
]


def calibrate(
    bags: Bags,
    out: Annotated[Path, typer.Option(help="The model folder to write.")],
    config: Annotated[
        Path | None, typer.Option(help="The settings file; `ocular inspect` writes one.")
    ] = None,
    method: Annotated[
        str, typer.Option(help="ocular-learned, ocular-affine, ocular, or a baseline.")
    ] = "ocular-learned",
    earlier: Annotated[
        Path | None,
        typer.Option("--from", metavar="MODEL", help="Add the transitions that this model keeps."),
    ] = None,
    keep: Annotated[
        bool, typer.Option("--transitions/--no-transitions", help="Keep them in the model folder.")
    ] = True,
    seed: SeedOption = 0,
    force: Annotated[bool, typer.Option("--force", help="Replace a model that is there.")] = False,
    scheduler: Scheduler = None,
) -> None:
    """Calibrate a model from bags, and write its folder and report."""
    from ocular_ros.model import evaluation, folder
    from ocular_ros.model.extension import Extension
    from ocular_ros.model.fit import Calibration
    from ocular_ros.model.model import BY_POSITION
    from ocular_ros.model.storage import REPORT
    from ocular_ros.report.evaluation import (
        CoverageBreakdown,
        data_needs,
        evaluation_page,
        reconstruction_section,
    )
    from ocular_ros.research.methods import check_method, fit_method
    from ocular_ros.settings import Settings
    from ocular_ros.settings.file import load_settings

    check_method(method)
    if method == BY_POSITION:
        raise OcularError(
            f"{method} needs one fixed world frame, so it runs only in `ocular reproduce`"
        )
    if not (config or earlier):
        raise OcularError("give the settings with --config; `ocular inspect BAG` writes them")
    settings = load_settings(config) if config else Settings()
    folder.check_destination(out, force)
    base = Extension.of(earlier, settings) if earlier else None
    settings = base.settings if base else settings
    transitions, dropped = _read(bags, settings, scheduler)
    names = _names(bags)
    if base:
        transitions, names = base.joined(transitions), [*base.names, *names]
    with progress_bar("Calibrating", 1):
        calibration = Calibration(transitions, settings, seed, base and base.nominal)
        model = fit_method(calibration, method)
    held_out = transitions[calibration.split.held_out]
    breakdown = CoverageBreakdown(evaluation.evaluate(model, held_out), names)
    examples = held_out.footprint[:: len(held_out) // 12 + 1]
    page = evaluation_page(
        f"ocular calibrate: {method}",
        breakdown,
        dropped,
        "These are the held-out transitions that set the thresholds, so each leaf meets the target "
        "by construction; for a test, run ocular evaluate on other bags.",
        [reconstruction_section(examples, calibration.reconstruct(examples))]
        if calibration.reconstruct
        else [],
    )
    provenance = {"bags": names, "transitions": len(transitions), "seed": seed}
    save = partial(
        folder.save,
        model,
        force=force,
        provenance=provenance,
        report=page.html(),
        transitions=transitions if keep else None,
    )
    _save_or_rescue(save, out)
    print_table(breakdown.table())
    print(
        page.verdict,
        *data_needs(model),
        f"Model: {out}",
        f"Report: {out / REPORT}",
        sep="\n",
    )


def evaluate(
    bags: Bags,
    model: Annotated[Path, typer.Option(help="The model folder.")],
    config: Annotated[
        Path | None, typer.Option(help="The settings of the robot that recorded the bags.")
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(help="Write every prediction to this .npz file.")
    ] = None,
    online: Annotated[
        bool,
        typer.Option("--online", help="Answer as a running node would, tracking each outcome."),
    ] = False,
    report: ReportOption = DEFAULT_REPORT,
    scheduler: Scheduler = None,
) -> None:
    """Measure the coverage and volume of a model: as stored, or online."""
    from ocular_ros.model import evaluation, folder
    from ocular_ros.report.evaluation import CoverageBreakdown, evaluation_page
    from ocular_ros.settings import Settings
    from ocular_ros.settings.file import load_settings

    check_outputs((REPORTS, report), (evaluation.PREDICTIONS, predictions))
    stored = folder.load(model)
    settings = (load_settings(config) if config else Settings()).bound_to(stored.settings)
    stored = stored.at(settings.alpha, settings.confidence)
    transitions, dropped = _read(bags, settings, scheduler)
    result = evaluation.evaluate(stored, transitions, online and settings.monitor.enabled)
    if predictions:
        result.save_predictions(predictions)
    breakdown = CoverageBreakdown(result, _names(bags))
    print_table(breakdown.table())
    finish(evaluation_page(f"ocular evaluate: {stored.method}", breakdown, dropped), report)


def _save_or_rescue(save: Callable[[Path], None], out: Path) -> None:
    """A calibration takes minutes, so one that cannot go to `out` is kept where it can be."""
    try:
        save(out)
    except (OcularError, OSError) as error:
        name = f"ocular-model-{uuid.uuid4().hex[:8]}"
        for place in (Path.cwd, tempfile.gettempdir, Path.home):
            with contextlib.suppress(OcularError, OSError, RuntimeError):
                save(rescue := Path(place(), name))
                break
        else:
            raise
        raise OcularError(f"{error}. The new model is in {rescue} instead") from error


def _read(
    bags: list[Path], settings: "Settings", scheduler: str | None
) -> tuple["Transitions", Counter[str]]:
    from ocular_ros.bags.extract import extract_all
    from ocular_ros.model.transitions import Transitions

    with progress_bar("Reading bags", len(bags)) as advance:
        extractions = extract_all(bags, settings, advance, scheduler)
    dropped = sum((each.dropped for each in extractions), Counter[str]())
    for cause, count in dropped.items():
        print(f"Dropped {count}: {cause}")
    if foreign := sorted(set[str]().union(*(each.foreign_labels for each in extractions))):
        print(f"In the masks but not in the settings, so never calibrated: {', '.join(foreign)}")
    return Transitions.join([each.transitions for each in extractions]), dropped


def _names(bags: list[Path]) -> list[str]:
    """Short names that still tell the bags apart."""
    names = [bag.resolve().name for bag in bags]
    return [f"{name} ({k})" if names.count(name) > 1 else name for k, name in enumerate(names, 1)]

"""`ocular calibrate` and `ocular evaluate`."""

from collections import Counter
from functools import cache, partial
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
    from ocular_ros.report.assessment import Assessment
    from ocular_ros.settings import Settings
    from ocular_ros.terrain.backbone import Backbone
    from ocular_ros.terrain.photographs import Photograph

Bags = Annotated[list[Path], typer.Argument(metavar="BAG...", help="Bag folders or storage files.")]
FAILED_CHECK = 3
"""The exit status of `--check`; 1 is an error, and 2 a wrong command line."""
Check = Annotated[
    bool, typer.Option("--check", help=f"Exit with status {FAILED_CHECK} if the verdict is FAILED.")
]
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
    check: Check = False,
    scheduler: Scheduler = None,
) -> None:
    """Calibrate a model from bags, and write its folder and report."""
    from ocular_ros.bags.merging import merge_classes, merges_in_words
    from ocular_ros.model import evaluation, folder
    from ocular_ros.model.extension import Extension
    from ocular_ros.model.fit import Calibration
    from ocular_ros.model.model import BY_POSITION
    from ocular_ros.model.provenance import provenance_of
    from ocular_ros.model.storage import REPORT
    from ocular_ros.report.assessment import Assessment
    from ocular_ros.report.evaluation import evaluation_page, reconstruction_section
    from ocular_ros.report.photographs import photograph_sections
    from ocular_ros.research.methods import check_method, fit_method
    from ocular_ros.settings.file import load_settings

    check_method(method)
    if method == BY_POSITION:
        raise OcularError(
            f"{method} needs one fixed world frame, so it runs only in `ocular reproduce`"
        )
    given = load_settings(config) if config else None
    folder.check_destination(out, force)
    if base := Extension.of(earlier, given) if earlier else None:
        settings = base.settings
    elif given:
        settings = merge_classes(bags, given)
    else:
        raise OcularError("give the settings with --config; `ocular inspect BAG` writes them")
    for line in merges_in_words(settings.classes):
        print(line)
    backbone = base.backbone if base else None
    transitions, dropped, notes, photographs = _read(bags, settings, backbone, scheduler)
    names = _names(bags)
    if base:
        transitions, names = base.joined(transitions), [*base.names, *names]
    with progress_bar("Calibrating", 1):
        calibration = Calibration(
            transitions, settings, seed, base and base.nominal, backbone=backbone
        )
        model = fit_method(calibration, method)
    transitions = calibration.transitions
    held_out = transitions[calibration.split.held_out]
    found = Assessment(
        str(out), evaluation.evaluate(model, held_out), names, transitions,
        is_held_out=True, dropped=dropped, notes=notes,
    )  # fmt: skip
    examples = held_out.footprint[:: len(held_out) // 12 + 1]
    sections = photograph_sections(model, photographs)
    if calibration.reconstruct:
        sections.append(reconstruction_section(examples, calibration.reconstruct(examples)))
    page = evaluation_page(f"ocular calibrate: {method}", found, sections)
    save = partial(
        folder.save,
        model,
        force=force,
        provenance={"seed": seed} | provenance_of(transitions, names, settings),
        report=page.html(),
        transitions=transitions if keep else None,
    )
    folder.save_or_rescue(save, out)
    _print_findings(found)
    print(page.verdict, f"Model: {out}", f"Report: {out / REPORT}", sep="\n")
    if check and not page.good:
        raise typer.Exit(FAILED_CHECK)


def evaluate(
    bags: Bags,
    models: Annotated[
        list[Path], typer.Option("--model", help="The model folder; repeat it to compare several.")
    ],
    config: Annotated[
        Path | None,
        typer.Option(help="The settings of these bags, if not those that the model was given."),
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(help="Write every prediction to this .npz file.")
    ] = None,
    online: Annotated[
        bool,
        typer.Option("--online", help="Answer as a running node would, tracking each outcome."),
    ] = False,
    check: Check = False,
    figures: Annotated[
        Path | None, typer.Option("--json", help="Write the figures to this file.")
    ] = None,
    report: ReportOption = DEFAULT_REPORT,
    scheduler: Scheduler = None,
) -> None:
    """Test models on bags that they were not calibrated on: as stored, or online."""
    from ocular_ros.model import evaluation, folder
    from ocular_ros.model.provenance import Provenance, runs_with
    from ocular_ros.report.assessment import FIGURES, Assessment, figures_file
    from ocular_ros.report.evaluation import comparison_page, evaluation_page
    from ocular_ros.report.tables import comparison_table
    from ocular_ros.settings.file import load_settings

    if predictions and len(models) > 1:
        raise OcularError("--predictions holds the answers of one model: give one --model")
    check_outputs((REPORTS, report), (evaluation.PREDICTIONS, predictions), (FIGURES, figures))
    given, loaded = config and load_settings(config), [folder.load(path) for path in models]
    read, names, results = cache(partial(_read, bags, scheduler=scheduler)), _names(bags), []
    for path, name, model in zip(models, _names(models), loaded, strict=True):
        origin = Provenance.read(path, model)
        settings = (given or origin.settings).bound_to(model.settings)
        model = model.at(settings.alpha, settings.confidence)
        transitions, dropped, notes, _ = read(settings, model.backbone)
        if not len(origin.marks) and (namesakes := sorted(set(names) & set(origin.bags))):
            notes = [*notes, f"The calibration had a bag of the same name: {', '.join(namesakes)}."]
        result = evaluation.evaluate(model, transitions, online and settings.monitor.enabled)
        seen = runs_with(origin.marks, transitions)
        results.append(
            Assessment(
                name, result, names, origin.transitions, seen=seen, dropped=dropped, notes=notes
            )
        )
    if predictions:
        result.save_predictions(predictions)
    if figures:
        FIGURES.write(figures, figures_file(results))
    if len(results) > 1:
        print_table(comparison_table(results).table)
        page = comparison_page("ocular evaluate", results)
    else:
        _print_findings(results[0])
        page = evaluation_page(f"ocular evaluate: {model.method}", results[0])
    finish(page, report)
    if check and not page.good:
        raise typer.Exit(FAILED_CHECK)


def _print_findings(found: "Assessment") -> None:
    from ocular_ros.report import tables

    for table in (tables.coverage_table, tables.size_table, tables.stop_table, tables.range_table):
        if (section := table(found)).table:
            print(f"\n{section.title}")
            print_table(section.table)
    if found.gaps:
        print("\nMissing from the calibration", *found.gaps, sep="\n  - ")
    print()


def _read(
    bags: list[Path], settings: "Settings", backbone: "Backbone | None", scheduler: str | None
) -> tuple["Transitions", Counter[str], list[str], list["Photograph"]]:
    """The transitions, what was dropped by its cause, sentences for the verdict, and pictures."""
    from ocular_ros.bags.extract import extract_all
    from ocular_ros.model.transitions import Transitions

    with progress_bar("Reading bags", len(bags)) as advance:
        extractions = extract_all(bags, settings, advance, scheduler, backbone)
    dropped = sum((each.dropped for each in extractions), Counter[str]())
    for cause, count in dropped.items():
        print(f"Dropped {count}: {cause}")
    transitions = Transitions.join([each.transitions for each in extractions])
    notes = list(dict.fromkeys(note for each in extractions for note in each.notes))
    if foreign := sorted(set[str]().union(*(each.foreign_labels for each in extractions))):
        notes.append(
            f"In the masks but not in the settings, so never calibrated: {', '.join(foreign)}."
        )
    return transitions, dropped, notes, [one for each in extractions for one in each.photographs]


def _names(bags: list[Path]) -> list[str]:
    """Short names that still tell the bags, or models, apart."""
    names = [bag.resolve().name for bag in bags]
    return [f"{name} ({k})" if names.count(name) > 1 else name for k, name in enumerate(names, 1)]

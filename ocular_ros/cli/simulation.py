"""`ocular demo`, `ocular simulate` and `ocular reproduce`."""

import json
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from ocular_ros.cli.terminal import (
    DEFAULT_REPORT,
    ReportOption,
    SeedOption,
    finish,
    print_table,
    track,
)
from ocular_ros.errors import OcularError
from ocular_ros.saving import REPORTS, FileKind, check_outputs

reproduce = typer.Typer(
    help="Run the paper's experiments.", no_args_is_help=True, rich_markup_mode=None
)

MapOption = Annotated[
    str, typer.Option("--map", help="icySide, icyMain, icyMiddle, practice or random<N>.")
]
JsonOption = Annotated[Path | None, typer.Option("--json", help="Write the rows to this file.")]
StepsOption = Annotated[
    int, typer.Option(min=4000, max=2_000_000, help="Transitions to calibrate each method on.")
]


class Storage(str, Enum):
    """Bag formats."""

    mcap = "mcap"
    sqlite3 = "sqlite3"


class RobotKind(str, Enum):
    """The simulator's robots."""

    double_integrator = "double_integrator"
    unicycle = "unicycle"
    omnidirectional = "omnidirectional"
    ackermann = "ackermann"


def demo(
    map_name: MapOption = "icySide", seed: SeedOption = 0, report: ReportOption = DEFAULT_REPORT
) -> None:
    """Charge ice with and without the guard; then let the planner drive a map over ROS.

    The shipped model never saw the default map. The nodes are three processes on loopback.
    """
    from ocular_ros.nodes.main import require_ros

    require_ros()
    from ocular_ros.installed import share_folder, shipped_model
    from ocular_ros.model.folder import load
    from ocular_ros.nodes.scenario import isolate_from_robots, run_scenario
    from ocular_ros.research.experiments.charge import charge
    from ocular_ros.research.reports.runs import (
        SHORT_RUN_NOTE,
        charge_words,
        coverage_rows,
        demo_page,
    )
    from ocular_ros.research.sim.maps import world_named
    from ocular_ros.research.sim.observed import ObservedRun
    from ocular_ros.research.sim.simulator import Robot

    REPORTS.check(report)
    run = ObservedRun(world_named(map_name), Robot.on_ice().physics.model)
    isolate_from_robots()
    print("The first start compiles for a while.", flush=True)
    bare, guarded = charge(None, seed), charge(load(shipped_model()), seed)
    print(charge_words(bare, guarded))
    print("Starting the simulator, calibrator and planner.", flush=True)
    arguments = ["--params-file", str(share_folder() / "config" / "simulator.yaml")]
    arguments += ["-p", f"model:={json.dumps(str(shipped_model()), ensure_ascii=False)}"]
    for value in (f"map:={run.world.name}", f"seed:={seed}", "lockstep:=true"):
        arguments += ["-p", f"simulator.{value}"]
    exit_codes = run_scenario(run, arguments)
    print_table(coverage_rows(run))
    print(SHORT_RUN_NOTE)
    finish(page := demo_page(run, bare, guarded), report)
    if not page.good or any(exit_codes.values()):
        raise OcularError(
            f"the guarded robot {guarded.outcome}, the planner's run ended in "
            f"{run.referee.outcome}, and the nodes exited with {exit_codes}"
        )


def simulate(
    map_name: MapOption,
    out: Annotated[Path, typer.Option(help="The bag folder to write.")],
    duration: Annotated[float, typer.Option(min=0.1, max=86400, help="Simulated seconds.")] = 300.0,
    robot: RobotKind = RobotKind.double_integrator,
    delay: Annotated[
        float, typer.Option(min=0, max=5, help="Seconds from a command to the wheels.")
    ] = 0.0,
    slip: Annotated[
        bool,
        typer.Option(
            "--slip", help="Friction saturates, as for the last two robots it always does."
        ),
    ] = False,
    storage: Storage = Storage.mcap,
    seed: SeedOption = 0,
) -> None:
    """Record simulated random driving as a bag, in Isaac Sim's dialect."""
    from ocular_ros.bags.writer import write_bag
    from ocular_ros.research.sim.maps import world_named
    from ocular_ros.research.sim.recording import record
    from ocular_ros.research.sim.simulator import Robot, Simulator

    simulator = Simulator(world_named(map_name), Robot.on_ice(robot.value, delay, slip), seed)
    steps = round(duration / simulator.robot.physics.model.dt)
    write_bag(out, record(simulator, track(range(steps), steps, "Driving"), seed), storage.value)
    print(f"Bag: {out}")


@reproduce.command()
def coverage(
    suite: Annotated[str, typer.Option(help="camera, planar or rough.")] = "camera",
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Calibrations to average.")] = 5,
    steps: StepsOption = 120_000,
    tests: Annotated[
        int, typer.Option(min=200, max=100_000, help="Test transitions for each map.")
    ] = 4464,
    json_file: JsonOption = None,
    report: ReportOption = DEFAULT_REPORT,
) -> None:
    """Coverage and volume of every method, with each map held out in turn."""
    from ocular_ros.research.experiments.coverage import reproduce_coverage
    from ocular_ros.research.experiments.suites import SUITES, suite_named
    from ocular_ros.research.reports.reproduction import coverage_page, coverage_table

    check_outputs((REPORTS, report), (_ROWS, json_file))
    rows = reproduce_coverage(suite_named(suite, SUITES), seeds, steps, tests, track)
    _save_rows(rows, json_file)
    print_table(coverage_table(rows))
    finish(coverage_page(rows), report)


@reproduce.command()
def planning(
    suite: Annotated[
        str,
        typer.Option(
            help="camera, planar, random (a new road each trial) or knobs (speed and safety)."
        ),
    ] = "camera",
    trials: Annotated[
        int | None,
        typer.Option(
            min=1, max=10_000, help="For each map and method: 30; 300 for random; 20 for knobs."
        ),
    ] = None,
    steps: StepsOption = 120_000,
    json_file: JsonOption = None,
    report: ReportOption = DEFAULT_REPORT,
) -> None:
    """Success and steps of one planner on every method's regions."""
    from ocular_ros.research.experiments.knobs import sweep_knobs
    from ocular_ros.research.experiments.planning import drive_random_roads, reproduce_planning
    from ocular_ros.research.experiments.suites import suite_named
    from ocular_ros.research.reports.reproduction import (
        knobs_page,
        knobs_table,
        planning_page,
        planning_table,
        tube_table,
    )
    from ocular_ros.research.reports.runs import side_by_side

    check_outputs((REPORTS, report), (_ROWS, json_file))
    if suite == "knobs":
        _save_rows(rows := sweep_knobs(trials or 20, steps, track), json_file)
        print_table(knobs_table(rows))
        finish(knobs_page(rows), report)
        return
    if suite == "random":
        rows, world, runs = drive_random_roads(trials or 300, steps, track)
    else:
        chosen = suite_named(suite, ("camera", "planar", "random", "knobs"))
        rows, world, runs = reproduce_planning(chosen, trials or 30, steps, track)
    _save_rows(rows, json_file)
    print_table(planning_table(rows))
    print("Tube coverage (%) of ocular-learned, by horizon step:")
    print_table(tube_table(rows))
    finish(planning_page(rows, side_by_side(world, runs)), report)


def _holds_rows(path: Path) -> bool:
    with path.open("rb") as file:
        rows = json.loads(file.read(1 << 24))
    return bool(rows) and all({"suite", "map", "method"} <= row.keys() for row in rows)


_ROWS = FileKind("result tables", _holds_rows)


def _save_rows(rows: list[dict[str, Any]], path: Path | None) -> None:
    if path:
        _ROWS.write(path, f"{json.dumps(rows, indent=1)}\n".encode())

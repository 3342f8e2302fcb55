"""Pictures of simulated runs, and the demo's report."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import ListedColormap
from matplotlib.patches import Circle, Patch
from PIL import Image

from ocular_ros.arrays import Floats
from ocular_ros.ellipses import ellipse
from ocular_ros.report.charts import BLUE, GREY, RED, new_figure, picture_of
from ocular_ros.report.page import Page, Picture, Section
from ocular_ros.research.experiments.charge import ROAD, TOP_SPEED, Charge
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.observed import ObservedRun
from ocular_ros.research.sim.world import ASPHALT, CLASSES, ICE, ROBOT_RADIUS, World

SHORT_RUN_NOTE = (
    "The share of published regions that held the next state; the target is 90%. One run is "
    "short, so each figure is good to about six points."
)
_COLOURS = ("#565d68", "#bfe3f5", "#f6f7f9", "#b9a382")
_GREEN = "#14a05f"
_MAGNIFIED = 30
_STEPS_A_FRAME = 4


def coverage_rows(run: ObservedRun) -> list[list[str]]:
    """Coverage on asphalt and on ice, under a header. It counts fallback answers too."""
    rows = [["terrain", "ticks", "calibrated", "uncalibrated", "fallback"]]
    for code in (ASPHALT, ICE):
        count, *shares = run.coverage_on(code)
        shares.append(sum(t.fell_back for t in run.ticks if t.terrain == code) / max(count, 1))
        figures = [f"{share:.1%}" if count else "none" for share in shares]
        rows.append([CLASSES[code - 1], str(count), *figures])
    return rows


def demo_page(run: ObservedRun, bare: Charge, guarded: Charge) -> Page:
    """The report of the two charges, and of the planner's run over ROS."""
    world, referee = run.world, run.referee
    reached = (
        f"{referee.goals_reached} of {len(world.goals)} subgoals on {world.name} in "
        f"{referee.steps} steps"
    )
    verdicts = {
        "success": f"The robot reached {reached}, without collision.",
        "collision": f"The robot hit a snow bank after reaching {reached}.",
    }
    sections = [
        Section("The guard", charge_words(bare, guarded), charge_picture(bare, guarded)),
        Section(
            "The planner",
            f"The calibrated one-step regions are drawn {_MAGNIFIED} times their size.",
            run_picture(run),
        ),
        Section("Coverage", SHORT_RUN_NOTE, table=coverage_rows(run)),
    ]
    verdict = verdicts.get(referee.outcome, f"The robot ran out of time after reaching {reached}.")
    return Page(
        "ocular demo", verdict, referee.outcome == "success" and guarded.room >= 0, sections
    )


def charge_words(bare: Charge, guarded: Charge) -> str:
    """What the driver did, and what came of it."""
    return (
        f"A driver charges an icy dead end at {TOP_SPEED:g} m/s, and brakes in time for a dry "
        f"road. Alone it {bare.outcome}; behind the guard it {guarded.outcome}."
    )


def charge_picture(bare: Charge, guarded: Charge) -> Picture:
    """The two paths side by side, and their speeds along the road."""
    figure, world = new_figure(9, 5.4), world_named(ROAD)
    *roads, chart = figure.subplots(1, 3, sharey=True, width_ratios=(1, 1, 1.5))
    charges = {"Without the guard": (bare, RED), "With the guard": (guarded, _GREEN)}
    for axes, (name, (each, colour)) in zip(roads, charges.items(), strict=True):
        x, y, _ = each.poses.T
        _draw_world(axes, world, goals=False)
        axes.plot(x, y, color=colour, linewidth=2.5)
        axes.add_patch(Circle((x[-1], y[-1]), ROBOT_RADIUS, color=colour))
        axes.set(
            xlim=(-4.7, 4.7), ylim=(-17.5, 1.2), aspect="auto", xticks=[], xlabel="", ylabel=""
        )
        axes.set_title(f"{name}:\n{each.outcome}", color=colour)
        for height, word, ink in ((-3.0, "asphalt", "white"), (-9.0, "ice", BLUE)):
            axes.text(-1.45, height, word, color=ink, rotation=90, va="center")
        axes.text(0, -17.1, "snow bank", color=GREY, ha="center", va="center")
        chart.plot(each.speeds, y, color=colour, linewidth=2, label=name.lower())
    limited = np.array(guarded.limited)
    chart.plot(
        guarded.speeds[limited],
        guarded.poses[limited, 1],
        ".",
        color="#ff9f1c",
        label="the guard intervenes",
    )
    on_ice = bare.poses[world.terrain_at(bare.poses) == ICE, 1]
    chart.axhspan(on_ice.min() - ROBOT_RADIUS, on_ice.max(), color=_COLOURS[1], alpha=0.4, lw=0)
    chart.set(xlabel="speed (m/s)", xlim=(0, None), title="The same driver on the same ice")
    chart.legend(loc=(0.02, 0.72), frameon=False)
    roads[0].set_ylabel("y (m)")
    return picture_of(figure)


def run_picture(run: ObservedRun) -> Picture:
    """The driven path, coloured by speed, with its regions."""
    figure = new_figure(9, 5.4)
    axes = figure.subplots()
    _draw_world(axes, run.world)
    poses = np.array([tick.pose for tick in run.ticks]).reshape(-1, 3)
    dots = axes.scatter(
        poses[:, 0],
        poses[:, 1],
        c=[tick.speed for tick in run.ticks],
        s=12,
        cmap="plasma",
        vmin=0,
        zorder=3,
    )
    for tick in [tick for tick in run.ticks if not tick.fell_back][3::6]:
        outline = ellipse(tick.pose, np.zeros(2), _MAGNIFIED**2 * tick.spread)
        axes.plot(*outline.T, color=_GREEN, linewidth=1.2, zorder=4)
    figure.colorbar(dots, label="speed (m/s)", shrink=0.7)
    patches = [Patch(facecolor=colour, edgecolor="#8a93a3") for colour in _COLOURS[:3]]
    axes.legend(patches, ["asphalt", "ice", "snow bank"], loc="lower left", frameon=False)
    return picture_of(figure)


def side_by_side(world: World, runs: Mapping[str, tuple[Floats, str]]) -> Picture:
    """An animation of each method's poses (N x 3) and outcome on one map."""
    figure = new_figure(3.2 * len(runs), 2.6)
    canvas: Any = FigureCanvasAgg(figure)
    panels = figure.subplots(1, len(runs), squeeze=False)[0]
    for axes, (method, (poses, outcome)) in zip(panels, runs.items(), strict=True):
        _draw_world(axes, world)
        axes.set_title(f"{method}: {outcome}, {len(poses)} steps", fontsize=10)
        axes.set_axis_off()
    canvas.draw()
    trails = [
        axes.plot([], [], color="#ff9f1c" if outcome == "success" else RED, linewidth=2.5)[0]
        for axes, (_, outcome) in zip(panels, runs.values(), strict=True)
    ]
    frames = []
    for step in range(
        0, max(len(poses) for poses, _ in runs.values()) + _STEPS_A_FRAME, _STEPS_A_FRAME
    ):
        for axes, trail, (poses, _) in zip(panels, trails, runs.values(), strict=True):
            trail.set_data(*poses[max(step - _STEPS_A_FRAME, 0) : step + 1, :2].T)
            axes.draw_artist(trail)
        frames.append(Image.fromarray(np.array(canvas.buffer_rgba())).convert("RGB"))
    durations: Sequence[int] = [80] * (len(frames) - 1) + [2500]
    palette = frames[-1].quantize(64)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(
        file := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=durations, loop=0
    )
    return Picture(file.getvalue(), "gif")


def _draw_world(axes: Axes, world: World, goals: bool = True) -> None:
    x0, y0, x1, y1 = world.bounds
    colours = ListedColormap(_COLOURS)
    axes.imshow(
        world.terrain[::2, ::2],
        colours,
        vmin=0.5,
        vmax=4.5,
        origin="lower",
        extent=(x0, x1, y0, y1),
        interpolation="nearest",
    )
    if goals:
        axes.plot(
            *np.array(world.goals).T,
            "*",
            color="#ffd43b",
            markeredgecolor=BLUE,
            markersize=13,
            zorder=5,
        )
    axes.set(xlabel="x (m)", ylabel="y (m)")

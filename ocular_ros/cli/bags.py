"""`ocular inspect` and `ocular replay`."""

import contextlib
import shlex
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ocular_ros.cli.terminal import print_table, progress_bar, track
from ocular_ros.errors import OcularError
from ocular_ros.saving import FileKind, check_outputs

if TYPE_CHECKING:
    from ocular_ros.bags.survey import Survey
    from ocular_ros.settings import Settings

BagArgument = Annotated[Path, typer.Argument(metavar="BAG", help="A bag folder or storage file.")]
_SETTINGS_COMMENT = """Written by `ocular inspect`.
Give the classes their real names, and check the obstacles and the dynamics.
camera.xyz and camera.rpy are this bag's mount; delete both to read it from TF."""
_COMMENT_WITHOUT_MASKS = "Written by `ocular inspect`.\nCheck the dynamics."
_COMMENT_ON_THE_RADIUS = (
    "For the guard or the planner, add planner.robot_radius: a circle (m) that covers the robot."
)


def _is_frame_picture(path: Path) -> bool:
    from PIL import Image

    from ocular_ros.report.charts import PICTURE_SOFTWARE
    from ocular_ros.settings.file import SETTINGS_FILES

    with Image.open(path) as image:
        if image.info["Software"] == PICTURE_SOFTWARE:
            return True
        # Release 0.1 left Matplotlib's name there; its size and the settings beside it tell it.
        alike = image.size == (1200, 400) and image.info["Software"].startswith("Matplotlib")
    beside = (each for each in path.parent.iterdir() if each.stem == path.stem)
    return alike and any(map(SETTINGS_FILES.holds, beside))


_PICTURES = FileKind("pictures", _is_frame_picture)


def inspect(
    bag: BagArgument,
    config: Annotated[
        Path | None, typer.Option(help="Settings to use; the rest are guessed.")
    ] = None,
    out: Annotated[
        Path, typer.Option(help="The settings file to write; the picture goes beside it.")
    ] = Path("settings.yaml"),
    force: Annotated[
        bool, typer.Option("--force", help="Replace settings and a picture that are there.")
    ] = False,
) -> None:
    """Show a bag's topics and faults, and write a picture and a settings file to start from."""
    from ocular_ros.bags.reader import Bag
    from ocular_ros.bags.survey import survey
    from ocular_ros.settings import Settings
    from ocular_ros.settings.file import SETTINGS_FILES, load_settings, save_settings

    if out.is_dir():
        raise OcularError(f"{out} is a folder: --out names the settings file")
    picture = out.with_suffix(".png")
    kept = [] if force else [str(file) for file in (out, picture) if file.exists()]
    if not kept:
        check_outputs((SETTINGS_FILES, out), (_PICTURES, picture))
    given = load_settings(config) if config else Settings()
    with Bag(bag) as opened, progress_bar("Reading", 1):
        opened.check_whole()
        found = survey(opened, given)
    input_of = {topic: name for name, topic in found.extraction.topics.items()}
    rows = [
        (
            topic,
            ", ".join(typenames),
            count,
            f"{count / opened.duration:.1f}" if opened.duration > 0.01 else "",
            input_of.get(topic, ""),
        )
        for topic, (typenames, count) in sorted(opened.topics.items())
    ]
    print_table([("topic", "type", "messages", "Hz as logged", "used as"), *rows])
    _print_findings(found)
    if kept:
        print(f"Kept the existing {' and '.join(kept)} and wrote nothing: use --force or --out.")
    else:
        has_masks = found.settings.terrain.source == "masks"
        comment = _SETTINGS_COMMENT if has_masks else _COMMENT_WITHOUT_MASKS
        if "robot_radius" not in found.settings.planner.model_fields_set:
            comment += f"\n{_COMMENT_ON_THE_RADIUS}"
        save_settings(found.settings, out, comment)
        print(f"Settings: {out}")
        _save_picture(found, picture)
    if found.problems:
        raise OcularError("\n  - ".join([f"{bag} cannot be calibrated on yet:", *found.problems]))
    warnings, following = found.warnings, ["calibrate", bag, "--config", out, "--out", "model"]
    if kept and not (config and config.resolve() == out.resolve()):
        # The verdict is on other settings than those which `calibrate` would be given.
        following = [
            "inspect",
            bag,
            "--out",
            out,
            *(["--config", out] if out.exists() else ["--force"]),
        ]
    elif kept and (lacking := _differences(found.settings, given)):
        warnings = [*warnings, f"It was read with what {out} lacks, so add this: {lacking}."]
    verdict = "\n  - ".join(["It can be calibrated on, but:", *warnings]) + "\n"
    command = shlex.join(["ocular", *map(str, following)])
    print(f"{verdict if warnings else 'No fault found. '}Next: {command}")


def replay(
    bag: BagArgument,
    rate: Annotated[
        float, typer.Option(min=0.01, max=1000, help="Speed, as a multiple of the recording's.")
    ] = 1.0,
    loop: Annotated[
        bool, typer.Option("--loop", help="Start again at the end, until Ctrl-C.")
    ] = False,
    wait: Annotated[
        float, typer.Option(min=0, help="Seconds to wait for a first subscriber.")
    ] = 5.0,
) -> None:
    """Publish a bag, where `ros2 bag play` is not installed."""
    from ocular_ros.nodes.main import require_ros

    require_ros()
    from ocular_ros.nodes import replay as player

    for stop in (signal.SIGINT, signal.SIGTERM):  # A shell starts background jobs deaf to SIGINT.
        signal.signal(stop, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        player.replay(bag, rate, loop, wait, track, lambda warning: print(warning, file=sys.stderr))


def _differences(guessed: "Settings", given: "Settings") -> str:
    """But for the mount, which a user may leave to TF."""
    from ocular_ros.settings.file import flatten

    ours, theirs = (dict(flatten(each.model_dump(mode="json"))) for each in (guessed, given))
    return ", ".join(
        f"{name}: {value}"
        for name, value in ours.items()
        if value != theirs[name] and name not in ("camera.xyz", "camera.rpy")
    )


def _print_findings(found: "Survey") -> None:
    from ocular_ros.motion.history import remembered_steps

    settings, data, stream = found.settings, found.extraction.transitions, found.feed.stream
    for reason in found.reasons:
        print(reason)
    if settings.terrain.has_camera:
        _print_camera(found)
    else:
        print("Camera: none, so terrain.source is none: one model serves all ground")
    remembered = remembered_steps(stream.dynamics) * settings.dynamics.dt
    if found.delay is None:
        print("Command delay: this bag does not show it; sharp changes of command would")
    else:
        print(f"Command delay: {found.delay:.2f} s")
        if found.delay > remembered:
            print(
                f"That is more than the {remembered:.2g} s of commands that the model remembers, "
                "so its regions will be wide: shorten the path from the command to the base"
            )
    print(
        f"Transitions: {found.usable} usable of {len(data)}, at dt = "
        f"{settings.dynamics.dt} s ({settings.dynamics.model})"
    )
    for cause, count in found.extraction.dropped.items():
        print(f"Dropped {count}: {cause}")


def _print_camera(found: "Survey") -> None:
    settings, mapper = found.settings, found.feed.stream.mapper
    camera, has_masks = settings.camera, settings.terrain.source == "masks"
    if not has_masks:
        print("Camera: colour and no mask, so terrain.source is rgb")
    images, count = (
        ("masks", found.feed.received["semantic_segmentation"])
        if has_masks
        else ("colour images", found.feed.received["rgb"])
    )
    print(f"Sync: {mapper.frames} of {count} {images} were paired with depth and odometry")
    if camera.xyz:
        print(f"Mount: xyz {list(camera.xyz)}, rpy {list(camera.rpy)}")
    elif not found.feed.joints:
        print("Mount: unknown")
    if height := mapper.ground.base_height:
        print(f"The base frame is {height:.2f} m above the ground")
    if has_masks:
        _print_classes(found)


def _print_classes(found: "Survey") -> None:
    from ocular_ros.bags.merging import merges_in_words

    classes, seen = found.feed.stream.settings.classes, found.feed.stream.mapper.census.sum(axis=0)
    shares = [
        f"{name} {seen[code] / seen.sum():.0%}"
        + (" (obstacle)" if name in classes.obstacles else "")
        for code, name in enumerate(classes.distinct, 1)
        if seen[code]
    ]
    print(f"Classes seen: {', '.join(shares) or 'none'}", *merges_in_words(classes), sep="\n  ")
    if classes.unknown:
        print(f"Read as unknown, by classes.unknown: {', '.join(map(str, classes.unknown))}")
    if foreign := sorted(found.extraction.foreign_labels):
        print(f"In the masks but not in the settings: {', '.join(foreign)}")


def _save_picture(found: "Survey", path: Path) -> None:
    from ocular_ros.readings import MaskImage
    from ocular_ros.report.pictures import frame_picture

    stream = found.feed.stream
    if not ((frame := stream.mapper.last_frame) and stream.odometry):
        return
    depth, image = frame.depth.pixels * frame.depth.metres_per_unit, frame.mask
    if isinstance(image, MaskImage):
        pixels, settings = image.pixels, stream.settings
        codes = stream.mapper.classes.codes(
            pixels.reshape(-1, *pixels.shape[2:]), image.rgb_channels
        )
        picture = frame_picture(
            depth,
            codes.reshape(pixels.shape[:2]),
            stream.footprint_at(stream.odometry),
            settings.classes.distinct,
            fit=settings.camera.mask_fit,
        )
    else:
        picture = frame_picture(depth, None, None, (), colour=image.read())
    _PICTURES.write(path, picture.data)
    print(f"Picture: {path}")

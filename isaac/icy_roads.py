"""The icy roads in Isaac Sim 6.0, on the embedded simulator's topics. Run it with python.sh."""

import argparse
import os
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

from locate import import_ocular_ros

if TYPE_CHECKING:
    from ocular_ros.research.sim.world import World

# Imports are late throughout: Isaac Sim's modules, and its pxr and rclpy, exist only once it runs.

_EXPERIENCE = "isaacsim.exp.base.zero_delay.kit"
"""Without it an image shows an earlier frame than the odometry published beside it."""


def main() -> None:
    """Play a map, or export it."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--map", default="icySide", help="icySide, icyMain, icyMiddle, ...")
    parser.add_argument("--seed", type=int, default=0, help="of the noise in the robot's motion")
    parser.add_argument("--headless", action="store_true", help="open no window")
    parser.add_argument(
        "--export", type=Path, metavar="FILE.usda", help="only write the stage; needs usd-core"
    )
    options = parser.parse_args()
    if options.seed < 0:
        parser.error("--seed must not be negative")
    import_ocular_ros()
    from ocular_ros.errors import OcularError
    from ocular_ros.research.sim.maps import world_named

    try:
        world = world_named(options.map)
    except OcularError as error:
        parser.error(str(error))
    if options.export:
        _export(world, options.export)
    else:
        _simulate(world, options.seed, options.headless)


def _export(world: "World", file: Path) -> None:
    from pxr import Tf, Usd
    from stage import build_stage

    from ocular_ros.research.sim.body import Robot

    stage = Usd.Stage.CreateInMemory()
    build_stage(stage, world, Robot.on_ice())
    try:
        written = stage.GetRootLayer().Export(str(file))
    except Tf.ErrorException:
        written = False
    if not written:
        sys.exit(f"cannot write {file}: name a .usda or .usd file in a writable folder")


def _simulate(world: "World", seed: int, headless: bool) -> None:
    from isaacsim import SimulationApp

    parent, stop = os.getppid(), threading.Event()
    del sys.argv[1:]  # SimulationApp would pass them on to Kit.
    # No anti-aliasing, because the default, DLSS, renders below the camera's resolution.
    app = SimulationApp(
        {"headless": headless, "anti_aliasing": 0},
        experience=str(Path(os.environ["EXP_PATH"]) / _EXPERIENCE),
    )
    # Replaces SimulationApp's handler, which unloads the plugins in the middle of a frame.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    exit_code = 0
    try:
        from isaacsim.core.experimental.utils.app import enable_extension

        enable_extension("isaacsim.ros2.bridge")
        app.update()
        from playback import play

        # python.sh passes no signal on, so when launch ends it we would be left running.
        play(app, world, seed, lambda: stop.is_set() or os.getppid() != parent)
    except Exception as error:
        # Closing ends the process, so the failure must be told first.
        print(_explain(error), file=sys.stderr)
        exit_code = 1
    app.close(exit_code=exit_code)


def _explain(error: Exception) -> str:
    if isinstance(error, ImportError):
        return f"{sys.executable} cannot run this script ({error}): see docs/isaac-sim.md"
    return "".join(traceback.format_exception(error))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        pass
    except ImportError as error:
        sys.exit(_explain(error))

"""Builds the scene in a running Isaac Sim and plays it. Import it only once the bridge is up."""

import time
from collections.abc import Callable
from contextlib import closing

import bridge_graph
import isaacsim.core.experimental.utils.app as app_utils
import isaacsim.core.experimental.utils.stage as stage_utils
import omni.graph.core as og
import usdrt.Sdf
from drive import FRAME_SECONDS, Drive
from isaacsim import SimulationApp
from isaacsim.core.rendering_manager import RenderingManager
from isaacsim.core.simulation_manager import SimulationManager
from ros_link import RosLink
from stage import CAMERA, build_stage, place_base

from ocular_ros.research.sim.body import Robot
from ocular_ros.research.sim.rig import CameraRig
from ocular_ros.research.sim.world import World


def play(app: SimulationApp, world: World, seed: int, should_stop: Callable[[], bool]) -> None:
    """Run, no faster than real time, until the window is closed or `should_stop` says so."""
    robot, stage = Robot.on_ice(), stage_utils.get_current_stage(backend="usd")
    build_stage(stage, world, robot)
    _create_graph(robot.rig)
    # One physics step a frame: it moves nothing of ours, but simulation time is counted in them.
    SimulationManager.setup_simulation(dt=FRAME_SECONDS, device="cpu")
    RenderingManager.set_dt(FRAME_SECONDS)
    app.update()
    drive = Drive(world, robot, seed)
    with closing(RosLink(world, drive)) as link:
        app_utils.play()
        while app.is_running() and not should_stop():
            due = time.monotonic() + FRAME_SECONDS
            if app_utils.is_playing():
                link.take_command()
                place_base(stage, drive.advance())
                if drive.between_steps:
                    for name, value in bridge_graph.step_values(drive.odometry).items():
                        attribute = og.Controller.attribute(f"{bridge_graph.GRAPH}/{name}")
                        og.Controller.set(attribute, value)
            elif app_utils.is_stopped():
                link.take_command()  # Or one sent before Stop would start the next run.
                drive.restart()
                place_base(stage, world.start)
            app.update()
            time.sleep(max(due - time.monotonic(), 0))


def _create_graph(rig: CameraRig) -> None:
    values = bridge_graph.fixed_values(rig) | {bridge_graph.CAMERA_INPUT: [usdrt.Sdf.Path(CAMERA)]}
    og.Controller.edit(
        {"graph_path": bridge_graph.GRAPH, "evaluator_name": "execution"},
        {
            og.Controller.Keys.CREATE_NODES: list(bridge_graph.NODES.items()),
            og.Controller.Keys.CONNECT: bridge_graph.CONNECTIONS,
            og.Controller.Keys.SET_VALUES: list(values.items()),
        },
    )

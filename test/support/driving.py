"""Bags of a simulated robot that has no camera."""

from pathlib import Path

from ocular_ros.bags.writer import write_bag
from ocular_ros.messages import cdr
from ocular_ros.messages.motion import build_command, build_odometry
from ocular_ros.research.sim.body import Body
from ocular_ros.research.sim.explorer import explore
from ocular_ros.research.sim.maps import world_named


def blind_bag(
    path, robot, steps, world="icySide", seed=0, actions=None, reported=lambda each: each
):
    """`reported` turns the true odometry into the robot's."""
    body, model = Body(world_named(world), robot, seed), robot.physics.model

    def messages():
        for _, action in zip(range(steps), actions or explore(body, seed), strict=False):
            yield "odom", body.stamp, build_odometry(reported(body.odometry), "odom", "base_link")
            header = cdr.build_header(body.stamp, "base_link")
            yield model.command_input, body.stamp + 1000, build_command(action, model, header)
            body.step(action)

    write_bag(Path(path), messages())
    return path

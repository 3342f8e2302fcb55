"""The two topics that are ours and not the bridge's: `cmd_accel` in, and `goals` out."""

import time

import numpy as np
import rclpy
from drive import Drive
from geometry_msgs.msg import Accel, PoseStamped
from nav_msgs.msg import Path
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions

from ocular_ros.research.sim.body import LOCKSTEP_PATIENCE
from ocular_ros.research.sim.rig import ODOM_FRAME
from ocular_ros.research.sim.world import World


class RosLink:
    """Latches the map's goals and hands commands to `drive`."""

    def __init__(self, world: World, drive: Drive) -> None:
        self._drive = drive
        self._context = rclpy.Context()
        rclpy.init(context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        self._node = rclpy.create_node("ocular_isaac", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self._node)
        # Best effort matches publishers of either reliability.
        newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._node.create_subscription(Accel, "cmd_accel", self._on_command, newest)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._node.create_publisher(Path, "goals", latched).publish(_goals(world))

    def take_command(self) -> None:
        """Take the newest command. Between steps, wait briefly for the answer to the odometry.

        Without the wait, that answer would miss the next frame and so act a whole step late.
        """
        deadline = time.monotonic() + LOCKSTEP_PATIENCE
        self._executor.spin_once(timeout_sec=0.0)
        while self._drive.awaits_command and (left := deadline - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=left)

    def close(self) -> None:
        """Leave the ROS graph."""
        self._executor.shutdown()
        self._node.destroy_node()
        self._context.try_shutdown()

    def _on_command(self, message: Accel) -> None:
        self._drive.command(np.array([message.linear.x, message.linear.y]))


def _goals(world: World) -> Path:
    path = Path()
    path.header.frame_id = ODOM_FRAME
    for goal in world.goals:
        stamped = PoseStamped(header=path.header)
        stamped.pose.position.x, stamped.pose.position.y, _ = world.to_odom(*goal)
        path.poses.append(stamped)
    return path

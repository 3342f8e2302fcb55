"""Drive onto ice and stop there, with `pytorch_mppi` on the running calibrator's dynamics.

Start `ros2 launch ocular_ros ocular.launch.py sim:=true` first. It avoids no obstacles.
"""

import math

import rclpy
import torch
from geometry_msgs.msg import Accel, Vector3
from nav_msgs.msg import OccupancyGrid, Odometry
from pytorch_mppi import MPPI
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import UInt8MultiArray

from ocular_ros import api

GOAL = (-5.0, 0.0)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Driver(Node):
    """Plans once for each step of the model, as its odometry arrives."""

    def __init__(self) -> None:
        super().__init__("pytorch_mppi")
        self.rollouts = self.history = self.grid = self.odometry = None
        self.widening, self.planned_at = 1.0, -math.inf
        limit = torch.ones(2, dtype=torch.float64)
        self.mppi = MPPI(
            self.dynamics, self.cost, 8, torch.diag(0.4 * limit), 300, 30,
            lambda_=0.5, u_min=-limit, u_max=limit,
        )  # fmt: skip
        self.commands = self.create_publisher(Accel, "cmd_accel", 1)
        self.create_subscription(UInt8MultiArray, "ocular/model", self.on_model, LATCHED)
        self.create_subscription(OccupancyGrid, "ocular/terrain", self.on_terrain, LATCHED)
        self.create_subscription(PointCloud2, "ocular/widening", self.on_widening, LATCHED)
        self.create_subscription(Odometry, "odom", self.on_odometry, 1)

    def on_model(self, message: UInt8MultiArray) -> None:
        """It comes again whenever the calibrator learns, or its alpha changes."""
        self.rollouts = api.CalibratedRollouts(model := api.model_from(message))
        self.history = self.history or api.MotionHistory(model.dynamics)

    def on_terrain(self, message: OccupancyGrid) -> None:
        """Keep the map."""
        self.grid = api.grid_from(message)

    def on_widening(self, message: PointCloud2) -> None:
        """Keep what tracking has added to the regions."""
        self.widening = api.widening_from(message)

    def on_odometry(self, message: Odometry) -> None:
        """Plan from here, and send the first action."""
        if self.rollouts is None or self.grid is None:
            return
        self.odometry = odometry = api.odometry_from(message)
        self.history.add_odometry(odometry)
        if abs(odometry.stamp - self.planned_at) < 0.9 * self.rollouts.model.dynamics.step:
            return
        self.planned_at = odometry.stamp
        self.rollouts.update(self.grid, odometry, self.widening, history=self.history.row())
        start = torch.tensor([*self.rollouts.start[:, 0], 1.0])
        self.mppi.nx = len(start)
        action = self.rollouts.to_body(self.mppi.command(start).numpy())
        self.history.add_command(action)
        self.commands.publish(Accel(linear=Vector3(x=action[0], y=action[1])))

    def dynamics(self, state: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
        """The state is x, y, cos(yaw), sin(yaw), vx, vy, wz, the history, and the last xi."""
        after, scale = self.rollouts.step(state[:, :-1].numpy(), action.numpy())
        return torch.column_stack([torch.from_numpy(after), torch.from_numpy(scale)])

    def cost(self, state: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
        """Get to the goal, and be slow where the regions are wide."""
        distance = (state[:, :2] - torch.tensor(GOAL)).norm(dim=1)
        return distance + 0.1 * state[:, -1] * state[:, 4] ** 2

    def has_arrived(self) -> bool:
        """Whether it is all but at rest at the goal."""
        at = self.odometry
        return bool(at) and math.dist(at.position[:2], GOAL) < 0.5 and math.hypot(*at.twist) < 0.3


torch.manual_seed(0)
torch.set_num_threads(1)
rclpy.init()
driver = Driver()
while not driver.has_arrived():
    rclpy.spin_once(driver)
driver.commands.publish(Accel())
print(f"{math.dist(driver.odometry.position[:2], GOAL):.2f} m from the goal")

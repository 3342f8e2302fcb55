"""Drive the simulated robot onto ice and stop there, with `pytorch_mppi` on calibrated dynamics."""

import math

import torch
from pytorch_mppi import MPPI

from ocular_ros.api import (
    CalibratedRollouts,
    Robot,
    Simulator,
    Stream,
    load,
    model_folder,
    world_named,
)

GOAL = torch.tensor([-5.0, 0.0])
rollouts = CalibratedRollouts(load(model_folder("")))


def dynamics(state: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
    """The state is x, y, cos(yaw), sin(yaw), vx, vy, wz, and then the xi of the last step."""
    after, scale = rollouts.step(state[:, :7].numpy(), action.numpy())
    return torch.column_stack([torch.from_numpy(after), torch.from_numpy(scale)])


def cost(state: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
    """Get to the goal, and be slow where the regions are wide."""
    return (state[:, :2] - GOAL).norm(dim=1) + 0.1 * state[:, 7] * state[:, 4] ** 2


torch.manual_seed(0)
limit = torch.ones(2, dtype=torch.float64)
mppi = MPPI(
    dynamics, cost, 8, torch.diag(0.4 * limit), 300, 30, lambda_=0.5, u_min=-limit, u_max=limit
)

# On a robot, the grid comes from /ocular/terrain through `ocular_ros.api.grid_from`.
robot = Robot.on_ice()
simulator, stream = Simulator(world_named("icySide"), robot, seed=0), Stream(robot.settings)
for _ in range(160):
    simulator.observe(stream)
    rollouts.update(stream.mapper.terrain.grid, simulator.odometry)
    action = mppi.command(torch.tensor([*rollouts.start[:, 0], 1.0]))
    simulator.step(rollouts.to_body(action.numpy()))
print(f"{math.dist(simulator.pose[:2], GOAL.tolist()):.2f} m from the goal")

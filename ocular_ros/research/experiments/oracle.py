"""A model that is told the true terrain and dynamics: the best a planner could be given."""

from dataclasses import dataclass

import numpy as np

from ocular_ros.arrays import ClassCodes, Floats
from ocular_ros.conformal.ranks import region_radius2
from ocular_ros.conformal.tree import Tree
from ocular_ros.model.known_ground import KnownGround
from ocular_ros.model.model import UNCALIBRATED, Model
from ocular_ros.model.regions import Leaf
from ocular_ros.model.situations import Ground
from ocular_ros.model.tube import StepScores, Tube
from ocular_ros.motion.axes import motion_axes
from ocular_ros.research.sim.simulator import Robot
from ocular_ros.research.sim.world import ASPHALT, ICE, World

_QUANTILES = 2000
_TUBE_STEPS = 30
_RANGE = 3.0
"""Of each speed and acceleration. The fallback must enclose all of it, so it cannot be endless."""


@dataclass(frozen=True, eq=False)
class _Oracle(Model):
    world: World | None = None

    def describe(self, footprints: ClassCodes, poses: Floats) -> Ground:
        terrain = self.world.terrain_at(poses) if self.world else np.zeros(len(poses))
        return Ground(
            (terrain[:, None] == ICE).astype(np.float32), np.zeros(len(poses), dtype=np.int64)
        )


def oracle_model(world: World, robot: Robot) -> Model:
    """The true means and covariance on asphalt and ice, and the true tube on asphalt."""
    physics, settings = robot.physics, robot.settings.for_model_folder()
    dynamics, unit = physics.model, np.eye(5)
    bounds = np.array([[-_RANGE] * 5, [_RANGE] * 5])
    leaves = [
        Leaf(np.c_[physics.mean(code, unit[:, :3], unit[:, 3:]).T, np.zeros(len(dynamics.state))],
             dynamics.covariance, np.ones(1), 1.0, bounds, code, 1.0)
        for code in (ASPHALT, ICE)
    ]  # fmt: skip
    is_ice = 2 * len(motion_axes(dynamics)[1])
    split = np.array([[0, 1, 2]], dtype=np.int32)
    tree = Tree(np.array([is_ice]), np.array([0.5], np.float32), split, np.array([-1, 0, 1]))
    chi_squared = np.array(
        [region_radius2(2, 1 - rank / (_QUANTILES + 1)) for rank in range(1, _QUANTILES + 1)]
    )
    covariance, scores = dynamics.covariance, []
    for _ in range(_TUBE_STEPS):
        scores.append(StepScores(covariance[0, 0] * chi_squared, 1.0))
        covariance = dynamics.A @ covariance @ dynamics.A.T + dynamics.Q
    known = KnownGround.anything(len(settings.classes.names))
    tube = Tube(np.tile(np.eye(2), (_TUBE_STEPS, 1, 1)), {ASPHALT: scores})
    return _Oracle(settings, UNCALIBRATED, None, tree, leaves, known, tube, world=world)

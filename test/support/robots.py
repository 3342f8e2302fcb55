"""Simulated robots and their calibrations, each made once in a test process."""

from ocular_ros.api import Robot, Transitions, world_named
from ocular_ros.model.fit import Calibration
from ocular_ros.research.sim.explorer import gather

SLIDING = Robot.on_ice("unicycle", delay=0.15, slip=True)


def calibration_of(robot, steps=4000):
    driven = [
        gather(world_named(name), robot, steps, seed)
        for seed, name in enumerate(("icyMain", "icyMiddle"))
    ]
    return Calibration(Transitions.join(driven), robot.settings)

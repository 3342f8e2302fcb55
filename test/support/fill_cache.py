"""Fill Numba's cache once, or each test process would compile the same code at the same time."""

from ocular_ros.api import Robot, load, shipped_model, world_named
from ocular_ros.research.experiments.trial import run_trial

ROBOT = Robot.on_ice()
run_trial(world_named("practice"), ROBOT, load(shipped_model()), ROBOT.settings, 0, audit_tube=True)

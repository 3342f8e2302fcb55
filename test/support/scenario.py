"""The scenario that the subprocess test and the launch test share."""

from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.observed import ObservedRun
from ocular_ros.research.sim.simulator import Robot
from ocular_ros.research.sim.world import ASPHALT, ICE


def new_run(model="double_integrator"):
    return ObservedRun(world_named("icySide"), Robot.on_ice(model).physics.model)


def check(run):
    """One run is short, so the bounds lie three standard deviations under 90%."""
    assert run.referee.outcome == "success"
    for terrain in (ASPHALT, ICE):
        ticks, calibrated, _ = run.coverage_on(terrain)
        assert ticks >= 30
        assert calibrated >= 0.9 - 3 * (0.09 / ticks) ** 0.5
    _, calibrated, uncalibrated = run.coverage_on(ICE)
    assert uncalibrated < calibrated

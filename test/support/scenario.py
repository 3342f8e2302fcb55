"""The scenario that the subprocess test and the launch test share."""

from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.observed import ObservedRun
from ocular_ros.research.sim.simulator import Robot
from ocular_ros.research.sim.world import ASPHALT, ICE
from ocular_ros.status import Status

LEAST_ON_ICE = 0.8
"""A run has about 100 ticks there, so this is three standard deviations under 90%."""


class RunAsCalibrated(ObservedRun):
    """Judges calibration alone: tracking and the fallback would make any model cover."""

    rows = fallbacks = 0

    def add_gaussian(self, stamp, row):
        if self.referee.steps:
            self.rows += 1
            self.fallbacks += row["status"][0] >= Status.STALE_IMAGES
        if row["status"][0] < Status.STALE_IMAGES:
            row = row.copy()
            for name in row.dtype.names:
                if name.startswith("cov_"):
                    row[name] /= row["widening"]
            super().add_gaussian(stamp, row)


def new_run(model="double_integrator"):
    return RunAsCalibrated(world_named("icySide"), Robot.on_ice(model).physics.model)


def check(run):
    assert run.referee.outcome == "success"
    assert run.fallbacks <= 0.1 * run.rows
    # The preset is exact on asphalt, so it shows how lucky the run's noise was.
    ticks, calibrated, exact = run.coverage_on(ASPHALT)
    assert ticks >= 50
    assert calibrated >= exact - 0.05
    # On ice, the bound that the model must meet is one that the uncalibrated model fails.
    ticks, calibrated, uncalibrated = run.coverage_on(ICE)
    assert ticks >= 50
    assert uncalibrated < LEAST_ON_ICE <= calibrated

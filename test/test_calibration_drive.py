import math

import numpy as np
import pytest

from ocular_ros.api import Odometry, Robot, Simulator, world_named
from ocular_ros.calibrator import Calibrator
from ocular_ros.learning.drive import CalibrationDrive
from ocular_ros.learning.store import Store
from ocular_ros.model.preset import preset_model
from ocular_ros.planning.guard import Guard
from ocular_ros.research.experiments.trial import relay
from ocular_ros.settings.learning import LearningSettings
from ocular_ros.stream import Recorder


def test_it_gathers_stops_on_each_terrain_within_its_limits_and_says_when_it_has_enough(
    shipped, monkeypatch
):
    monkeypatch.setattr("ocular_ros.learning.drive._ENOUGH_SECONDS", 12.0)
    monkeypatch.setattr("ocular_ros.learning.drive._ENOUGH_BRAKING_SECONDS", 1.0)
    robot, limits = Robot.on_ice(), LearningSettings(drive_speed=0.8, drive_radius=7.0)
    settings = robot.settings.model_copy(update={"learning": limits}).bound_to(shipped.settings)
    simulator, recorder = Simulator(world_named("practice"), robot, seed=0), Recorder(settings)
    simulator.place(start := (0.0, -9.0, 1.6))
    calibrator = Calibrator(shipped, settings, lambda _: None, recorder.add)
    store, guard = Store(recorder.result(), shipped.dynamics, 12_000), Guard(shipped, settings)
    simulator.observe(calibrator.stream)
    drive = CalibrationDrive(calibrator, store, settings, simulator.odometry)
    farthest = 0
    for now in np.arange(1500) / 10:
        guard.supervisor.add_odometry(simulator.odometry, now)
        relay(calibrator, guard.supervisor, now)
        if (wish := drive.wish()) is None:
            break
        calibrator.stream.add_command(command := guard.command(wish, now).command)
        simulator.step(command)
        simulator.observe(calibrator.stream)
        store.add(recorder.take_settled())
        farthest = max(farthest, math.dist(simulator.pose[:2], start[:2]))
    assert (drive.outcome, drive.has_enough) == ("it has enough data", True)
    assert np.bincount(store.rows.terrain)[1:3].min() >= 120
    speed = np.hypot(*store.rows.twist[:, :2].T)
    assert 0.7 < speed.max() < 1.1
    assert np.count_nonzero(np.diff((speed < 0.15).astype(int)) > 0) >= 3
    assert farthest < 7

    again = CalibrationDrive(
        calibrator, Store(recorder.result(), shipped.dynamics, 12_000), settings, simulator.odometry
    )
    assert again.wish() is not None
    afar = CalibrationDrive(calibrator, store, settings, Odometry.planar(0, (9, 9, 0), (0, 0, 0)))
    assert (afar.wish(), afar.outcome) == (None, "the robot has left learning.drive_radius")
    calibrator.stream.faults.report("depth frozen", "frozen", certain=True)
    assert (again.wish(), again.outcome) == (None, "stopped by a fault in the inputs")


@pytest.mark.parametrize("seed", range(4))
def test_it_stays_within_its_radius_on_a_road_too_narrow_to_turn_in(seed):
    robot, limits = Robot.on_ice("unicycle"), LearningSettings(drive_radius=3.0)
    planner = robot.settings.planner.model_copy(update={"robot_radius": 0.8, "creep_speed": 0.6})
    settings = robot.settings.model_copy(update={"learning": limits, "planner": planner})
    simulator, model = Simulator(world_named("practice"), robot, seed), preset_model(settings)
    simulator.place(start := (0.0, -10.0, 1.6))
    simulator.stamp = seed  # It seeds the drive.
    calibrator = Calibrator(model, settings, lambda _: None)
    store = Store(Recorder(settings).result(), model.dynamics, 12_000)
    simulator.observe(calibrator.stream)
    drive, away = CalibrationDrive(calibrator, store, settings, simulator.odometry), []
    while len(away) < 400 and (wish := drive.wish()) is not None:
        calibrator.stream.add_command(wish)
        simulator.step(wish)
        simulator.observe(calibrator.stream)
        away.append(math.dist(simulator.pose[:2], start[:2]))
    assert drive.outcome == ""
    assert 1.5 < max(away) < 3

import numpy as np
import pytest

from ocular_ros.api import Odometry, Settings, Status, load, save, shipped_model
from ocular_ros.calibrator import Calibrator
from ocular_ros.learning.guess import Guess
from ocular_ros.learning.start import start_from
from ocular_ros.messages import cdr
from ocular_ros.messages.feed import Feed
from ocular_ros.messages.motion import build_command, build_odometry
from ocular_ros.messages.response import HOLONOMIC
from ocular_ros.readings import SECOND
from ocular_ros.terrain.classes import FOREIGN
from support import scene, wire

MOUNT = {"xyz": scene.ROBOT.rig.xyz, "rpy": (0, scene.ROBOT.rig.pitch, 0)}


def play(given, messages):
    """As the node does. Returns the calibrator at the end, its statuses and its restarts."""
    guess, said, restarts = Guess("semantic_segmentation"), [], 0
    feed = Feed((calibrator := Calibrator(start_from(given, guess)[0], given, said.append)).stream)
    for name, now, message in messages:
        raw = cdr.encode(message)
        guess.add(name, message.__msgtype__, raw, now)
        if name in feed.inputs:
            feed.push(name, message.__msgtype__, raw)
        if guess.has_news and (
            found := guess.revise(given, calibrator.model, feed.stream.mapper.census)
        ):
            if found.is_other_robot:
                calibrator, restarts = Calibrator(found.model, given, said.append), restarts + 1
                feed = Feed(calibrator.stream)
            else:
                calibrator.use_classes(found.model, given)
    return calibrator, [each.gaussians.status[0] for each in said], restarts


def test_kind_camera_classes_and_obstacles_come_from_the_messages():
    def mask(moment):  # Ice is given another id half way, which is then a new class.
        ids = np.array([0, 7, 14 if moment.number < 40 else 9, 21], "u1")
        return wire.image(moment.header, ids[moment.codes], "mono8")

    given = Settings(camera=MOUNT)
    calibrator, statuses, restarts = play(given, scene.messages(semantic_segmentation=mask))
    stored = calibrator.model.settings
    assert stored.dynamics.model == "double_integrator"
    assert stored.classes.ids[-1] == 9
    assert dict(zip(stored.classes.ids, stored.classes.names, strict=True)) == {
        each: f"class_{each}" for each in (7, 9, 14, 21)
    }
    assert set(statuses[5:]) == {Status.UNCALIBRATED}
    assert restarts <= 3
    codes = calibrator.stream.mapper.terrain.grid.codes
    assert np.count_nonzero(codes % 64 == 4) > 20 * np.count_nonzero(codes == FOREIGN)

    save(calibrator.model, "guessed")
    assert given.bound_to(load("guessed").settings).classes == stored.classes


def test_a_class_that_stands_above_the_ground_is_an_obstacle_until_seen_to_lie_flat():
    given, guess = Settings(camera=MOUNT), Guess("mask")
    model = play(given, scene.messages())[0].model
    guess.add("depth", cdr.IMAGE, b"", 0)
    guess.add("cmd_accel", "geometry_msgs/msg/Accel", b"", 0)
    census = np.zeros((2, 256), int)
    census[:, 1:4] = [[900, 10, 900], [0, 90, 0]]
    model = guess.revise(given, model, census).model
    assert model.settings.classes.obstacles == model.settings.classes.names[1:2]
    census[0, 2] = 900
    assert guess.revise(given, model, census).model.settings.classes.obstacles == ()


@pytest.mark.parametrize(("follows", "kind"), [(1, "omnidirectional"), (0, "unicycle")])
def test_a_base_is_omnidirectional_if_it_follows_a_sideways_command(follows, kind):
    def messages():
        for number in range(40):
            stamp, pose = number * scene.STEP, (0.05 * number, follows * 0.03 * number, 0)
            reading = Odometry.planar(stamp, pose, (0.5, follows * 0.3, 0))
            yield "odom", stamp, build_odometry(reading, "odom", "base_link")
            yield (
                "cmd_vel",
                stamp + SECOND // 1000,
                build_command(np.array([0.5, 0.3, 0]), HOLONOMIC),
            )

    stored = play(Settings(), messages())[0].model.settings
    assert (stored.dynamics.model, stored.terrain.source) == (kind, "none")


def test_a_learning_model_takes_new_classes_after_its_own():
    classes = {"names": ["mud", "snow", "ice", "asphalt"], "ids": [4, 21, 14, 7]}
    given = Settings(model=str(shipped_model()), classes=classes, learning={"enabled": True})
    model, kept = start_from(given, Guess("mask"))
    assert kept is None
    assert given.bound_to(model.settings).classes.ids == (7, 14, 21, 4)
    statuses = model.predict(
        np.zeros((2, 3)), np.zeros((2, 2)), np.ones((2, 15, 15)) * [[[1]], [[4]]]
    ).status
    assert statuses.tolist() == [0, Status.NOVEL_INPUT]

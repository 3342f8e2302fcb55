"""Robots tell one run in many ways. Each gives the plain answer, or is named."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from ocular_ros.calibrator import Calibrator
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.base_odometry import BaseOdometry
from ocular_ros.messages.clouds import depth_from_cloud
from ocular_ros.messages.feed import Feed
from ocular_ros.messages.transforms import Transforms
from ocular_ros.readings import SECOND, Odometry
from ocular_ros.settings.robot import OdometrySettings
from ocular_ros.status import Status
from ocular_ros.terrain.classes import FOREIGN, RAISED
from ocular_ros.terrain.mount import mount_matrix, pose_matrix
from support import scene, weave, wire
from support.rig import Rig
from support.weave import (
    MOUNT,
    PLAIN,
    RAYS,
    RPY,
    XYZ,
    mask,
    messages,
    moments,
    odometry,
    play,
    static,
)

SECANTS = np.linalg.norm(RAYS, axis=1).reshape(48, 64).astype("f4")
RANGE = {"depth": lambda m: wire.image(m.header(), m.depth * SECANTS, "32FC1")}
GIVEN_MOUNT = {"camera.xyz": XYZ, "camera.rpy": RPY}


def lidar(xyz, rpy, world):
    link = ("base_link", "lidar", pose_matrix(xyz, rpy))
    return {"odom": odometry((xyz, rpy), world, "lidar"), "tf_static": static(MOUNT, link)}


def high_base(height):
    lowered = mount_matrix((*XYZ[:2], XYZ[2] - height), RPY)
    return {
        "odom": odometry(((0, 0, height), (0, 0, 0))),
        "tf_static": static(("base_link", "optical", lowered)),
    }


def late(topic, steps, every=1):
    def make(moment):
        number = moment.number - steps
        return PLAIN[topic](moments()[number]) if number >= 0 and not number % every else None

    return {topic: make}


def restamped(steps):
    def make(moment):
        return moments()[max(moment.number - steps, 0)].codes

    return {"semantic_segmentation": mask(make)}


def cloud(moment, turn=lambda points: points, padding=1):
    points = turn(RAYS * np.where(moment.depth > 0, moment.depth, np.nan).reshape(-1, 1))
    data = np.pad(points, ((0, 0), (0, padding))).astype("<f4", order="C").view("u1").ravel()
    fields = [cdr.build("sensor_msgs/msg/PointField", n, 4 * k, 7, 1) for k, n in enumerate("xyz")]
    step = 12 + 4 * padding
    return cdr.build(
        cdr.POINT_CLOUD, moment.header(), 48, 64, fields, False, step, 64 * step, data, False
    )


def label_info(moment, names=("void", "Road", "ice", "wall")):
    entries = [cdr.build("vision_msgs/msg/VisionClass", *each) for each in enumerate(names)]
    return None if moment.number else cdr.build(cdr.LABEL_INFO, moment.header(), entries, 0.5)


def joint(moment):
    return weave.transform(moment.header("base_link"), "optical", moment.mount)


TILTED = ((0.3, -0.1, 0.5), (0.0, 0.35, 0.0))
SOUND = {
    "a lidar in its own world": (lidar(*TILTED, TILTED[1]), {}),
    "a lidar in an upright world": (lidar(*TILTED, (0, 0, 0)), GIVEN_MOUNT),
    "a lidar upside down": (lidar((0, 0.2, 0.4), (np.pi, 0, 0), (np.pi, 0, 0)), {}),
    "a sensor that faces sideways": (lidar((-0.4, 0, 0.1), (0.1, 0, 1.5), (0, 0, 0)), {}),
    "a lidar known from the settings": (
        lidar(*TILTED, TILTED[1]) | {"tf_static": None},
        GIVEN_MOUNT | {"odometry.xyz": TILTED[0], "odometry.rpy": TILTED[1]},
    ),
    "a world with y up": ({"odom": odometry(world=(-np.pi / 2, 0, 0))}, {}),
    "a tilted world": (
        {"odom": odometry(world=(0, 0.3, 0))},
        {"odometry.up": (-np.sin(0.3), 0, np.cos(0.3))},
    ),
    "a base 0.3 m up": (high_base(0.3), {}),
    "a base above its camera": (high_base(1.6), {}),
    "the whole tree on /tf": ({"tf_static": None, "tf": joint}, {}),
    "masks 1.2 s late": (late("semantic_segmentation", 12), {}),
    "slow and late masks": (late("semantic_segmentation", 6, every=6), {}),
    "restamped masks": (restamped(4), {"camera.mask_delay": 0.4}),
    "range": (RANGE, {"camera.depth_is_range": True}),
    "a cloud": ({"depth": cloud}, {}),
    "LabelInfo": ({"semantic_labels": label_info}, {"classes.ids": ()}),
    "a road with id 0": (
        {"semantic_segmentation": mask(lambda m: m.codes - 1)},
        {"classes.ids": [0, 1, 2]},
    ),
}
FAULTY = {
    "restamped masks": (restamped(3), {}, r"0.30 s later.*camera.mask_delay"),
    "range": (RANGE, {}, "each ray: set camera.depth_is_range"),
    "no range": ({}, {"camera.depth_is_range": True}, "unset camera.depth_is_range"),
    "depth too large for a low base": (
        {"depth": lambda m: wire.image(m.header(), 2 * m.depth, "32FC1")},
        {},
        "2.0 times too large",
    ),
    "a base frame that TF lacks": ({}, {"odometry.base_frame": "hull"}, "odometry.xyz"),
    "a world on its side": ({"odom": odometry(world=(0, 0.75, 0))}, {}, "43 degrees.*odometry.up"),
}


@cache
def plain():
    return play(messages())[0]


def true_share(data, run):
    """Of the footprints' known centres, those that show the true terrain."""
    centres = data.footprint[:, 7, 7]
    x, y = np.array([run[n].base[:2, 3] for n in (data.stamp - weave.START) // weave.STEP]).T
    assert np.mean(centres > 0) > 0.8
    return np.mean((centres == weave.terrain_at(x, y))[centres > 0])


@pytest.mark.parametrize("name", SOUND)
def test_another_way_to_tell_it_gives_the_plain_answer(name):
    dialect, changes = SOUND[name]
    data, feed = play(messages(**dialect), changes)
    np.testing.assert_allclose(data.twist, plain().twist, atol=1e-6)
    np.testing.assert_allclose(data.outcome, plain().outcome, atol=1e-6)
    np.testing.assert_allclose(data.history, plain().history, atol=1e-6)
    assert not data.status[20:].any()
    assert np.mean(data.footprint[30:, 5:10, 5:10] == plain().footprint[30:, 5:10, 5:10]) > 0.94
    assert not feed.stream.faults.passing() + feed.stream.faults.prevailing()


@pytest.mark.parametrize("name", FAULTY)
def test_what_cannot_be_read_rightly_is_named(name):
    dialect, changes, words = FAULTY[name]
    _, feed = play(messages(**dialect), changes)
    assert re.search(words, " ".join(feed.stream.faults.prevailing()))
    assert feed.stream.faults.kinds


@pytest.mark.parametrize("height", [0.0, 0.5, 1.6])
def test_an_unlabelled_wall_stands_on_the_ground_at_any_height_of_the_base(height):
    bare = mask(lambda m: m.codes * (m.codes != weave.WALL))
    _, feed = play(messages(moments()[:60], semantic_segmentation=bare, **high_base(height)))
    grid = feed.stream.mapper.terrain.grid
    rows = np.nonzero(grid.codes >= RAISED)[0]
    assert feed.stream.mapper.ground.base_height == pytest.approx(height, abs=0.03)
    assert len(rows) > 40
    np.testing.assert_allclose(
        (rows + 0.5) * grid.resolution + grid.origin[1], weave.WALL_AT, atol=0.1
    )


def test_a_camera_that_pans_and_nods_is_placed_by_its_joint_at_each_stamp():
    run = moments(pan=0.5)

    def between_frames(moment):  # Half a step late, and after the image.
        mounts = moment.mount, run[min(moment.number + 1, len(run) - 1)].mount
        middle = pose_matrix(XYZ, (0, 0, 0))
        middle[:3, :3] = Rotation.from_matrix([each[:3, :3] for each in mounts]).mean().as_matrix()
        return weave.transform(moment.header("base_link", weave.STEP // 2), "optical", middle)

    def wrong_share(data):
        known = (data.footprint > 0) & (plain().footprint > 0)
        return np.mean((data.footprint != plain().footprint)[known])

    data, feed = play(messages(run, tf_static=None, tf=between_frames))
    assert wrong_share(data) < 0.02 < 0.05 < wrong_share(play(messages(run))[0])
    assert not data.status[5:].any()
    assert feed.wants("tf")


def test_a_joint_that_falls_silent_is_named_and_a_fixed_mount_needs_no_tf():
    run = moments(pan=0.5)[:60]
    data, feed = play(
        messages(run, tf_static=None, tf=lambda m: joint(m) if m.number < 30 else None)
    )
    assert set(data.status[42:]) == {Status.STALE_IMAGES}
    assert "/tf has no transform to 'optical'" in feed.mount_problem()
    assert not play(messages(run[:3]))[1].wants("tf")


def test_transforms_at_a_stamp_are_those_of_scipy():
    rng, tree = np.random.default_rng(0), Transforms()
    turns = Rotation.from_rotvec(np.cumsum(rng.normal(0, 0.05, (9, 3)), axis=0))
    arm = pose_matrix((1, 2, 3), (0.1, 0.2, 0.3))
    tree.add(weave.transform(cdr.build_header(0, "base"), "lidar", arm))
    for number, turn in enumerate(turns):
        matrix = np.eye(4)
        matrix[:3, :3] = turn.as_matrix()
        tree.add(
            weave.transform(cdr.build_header((5 + number) * weave.STEP, "base"), "head", matrix),
            True,
        )
    for number in range(8):
        found = arm @ tree.between("lidar", "head", (5 + number) * weave.STEP + weave.STEP // 2)
        np.testing.assert_allclose(
            found[:3, :3], turns[number : number + 2].mean().as_matrix(), atol=1e-9
        )
    assert tree.between("lidar", "head", 0) is tree.between("lidar", "head", 2 * SECOND) is None


@pytest.mark.parametrize("wavelength", [5.0, 8.0, 14.0])
@pytest.mark.parametrize("has_attitude", [True, False])
def test_rolling_ground_is_not_blamed_on_the_mount(wavelength, has_attitude):
    run = moments(slope=np.radians(7), wavelength=wavelength)

    def planar(moment):
        x, y, _ = moment.base[:3, 3]
        flat = pose_matrix((x, y, 0), (0, 0, np.arctan2(*moment.base[1::-1, 0])))
        return PLAIN["odom"](replace(moment, base=flat))

    data, feed = play(messages(run, **{} if has_attitude else {"odom": planar}))
    assert not data.status[1:].any()
    assert true_share(data, run) > 0.9
    assert feed.stream.mapper.frames == len(run)


def test_a_wrong_mount_is_still_found_on_rolling_ground():
    run = moments(slope=np.radians(7), wavelength=14.0)
    _, feed = play(messages(run), GIVEN_MOUNT | {"camera.rpy": (0, RPY[1] - 0.2, 0)})
    assert "ground flat" in " ".join(feed.stream.faults.prevailing() + feed.stream.faults.passing())
    assert "mount" in feed.stream.faults.active


@pytest.mark.parametrize("first", [0, 38])
def test_a_wall_that_passes_for_ground_and_fills_the_view_is_no_wrong_mount(first):
    rig = Rig()
    for step in range(first, 80):
        x = min(step, 38) / 10

        def wall(rays, depth, _, gap=4.2 - x):
            np.minimum(depth, gap / rays[:, 0], out=depth, casting="unsafe")

        rig.stream.add_odometry(Odometry.planar(step * weave.STEP, (x, 0, 0), (step < 38, 0, 0)))
        rig.look(64, 48, wall)
        assert not rig.stream.faults.active


@pytest.mark.parametrize("topic", ["depth", "semantic_segmentation"])
@pytest.mark.parametrize(("since", "words"), [(0, "is always zero"), (30, "stands still")])
def test_an_image_stamp_that_does_not_advance_is_named_and_paints_nothing(topic, since, words):
    def stuck(moment):
        message = PLAIN[topic](moment)
        if moment.number >= since:
            message.header = cdr.build_header(since and moments()[since].stamp, "optical")
        return message

    data, feed = play(messages(moments()[:60], **{topic: stuck}))
    assert feed.stream.mapper.frames == (since and since + 1)
    assert set(data.status[since + 11 :]) == {Status.STALE_IMAGES}
    assert f"{topic} {words}" in feed.stream.pairer.clock_problem()


def test_a_transform_that_comes_late_starts_the_map_again():
    dialect = lidar(*TILTED, TILTED[1])
    tree = dialect["tf_static"](moments()[0])
    dialect["tf_static"] = lambda m: tree if m.number == 10 else None
    data, feed = play(messages(moments()[:40], **dialect))
    assert (feed.frame_ids["odom"], feed.frame_ids["base"]) == ("odom_level", "base_link")
    assert sum(feed.stream.jumps.values()) == 1
    np.testing.assert_allclose(data.outcome[-25:], plain().outcome[14:39], atol=1e-6)


@pytest.mark.parametrize("fixed", ["odom", "odom_level"])
def test_a_second_node_levels_the_world_as_the_calibrator_does(fixed):
    sensor = ((0, 0, 0), (0, 0.1, 0))
    base = BaseOdometry(OdometrySettings(xyz=sensor[0], rpy=sensor[1]))
    message = odometry(sensor, (0, 0.05, 0), "lidar")(moments()[0])
    base.read(message)
    base.follow(fixed)
    assert base.read(message).up[0] == pytest.approx(0.05 if "level" in fixed else -0.05, abs=1e-3)
    assert base.frames[0] == fixed


def test_a_moving_robot_without_a_command_is_never_called_calibrated():
    rig = Rig()
    for now in range(0, 2000, 50):
        rig.drive(now)
        rig.look(32, 24)
        if not now:
            rig.command()
    assert {(tick.commanded, tick.status) for tick in rig.ticks} == {(True, 0), (False, 4)}


def test_a_clock_jump_is_a_warning_in_one_report(shipped):
    from ocular_ros.nodes.health import WARN, Health, Input

    feed = Feed((calibrator := Calibrator(shipped, scene.settings(), lambda _: None)).stream)
    health, said = Health(calibrator, feed, {name: Input(name, ()) for name in feed.inputs}), []
    for seconds in (50.0, 50.1, 7.0, 7.1, 7.2):
        feed.stream.add_odometry(Odometry.planar(round(seconds * SECOND), (0, 0, 0), (0, 0, 0)))
        said += [each.message for each in health.reports().values() if each.level == WARN]
    assert sum("clock jump" in each for each in said) == 1


@pytest.mark.parametrize(
    ("frames", "is_believed"), [((0,), False), ((1, 3, 5), False), ((2, 3, 4, 5), True)]
)
def test_a_flat_speck_of_a_foreign_id_enters_the_map_only_if_it_stays(frames, is_believed):
    def speck(rays, depth, mask):
        mask[np.hypot(rays[:, 0] * depth - 1.5, rays[:, 1] * depth) < 0.3] = 99

    rig = Rig()
    for step in range(max(frames) + 1):
        rig.stream.add_odometry(Odometry.planar(step * weave.STEP, (0, 0, 0), (0, 0, 0)))
        rig.look(paint=speck if step in frames else lambda *_: None)
    assert (len(rig.cells(FOREIGN)) > 40) if is_believed else (len(rig.cells(FOREIGN)) < 10)


def test_an_id_that_the_table_lacks_is_named():
    dialect = {"semantic_labels": lambda m: label_info(m, ("void", "road"))}
    _, feed = play(messages(moments()[:30], **dialect), {"classes.ids": ()})
    assert feed.stream.mapper.classes.foreign_labels == {"2", "3"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda m: replace(cloud(m), height=1, width=64 * 48), "not organised"),
        (lambda m: cloud(m, lambda points: points[:, [2, 0, 1]] * (1, -1, -1)), "optical frame"),
        (lambda m: replace(cloud(m), fields=cloud(m).fields[:2]), "no floating-point z"),
    ],
)
def test_a_cloud_that_is_no_depth_image_is_refused_by_name(change, words):
    with pytest.raises(OcularError, match=f"PointCloud2.*{words}"):
        depth_from_cloud(change(moments()[0]))


def test_a_cloud_with_any_layout_is_read_or_refused():
    rng, sound = np.random.default_rng(0), cloud(moments()[0])
    np.testing.assert_array_equal(np.nan_to_num(depth_from_cloud(sound).pixels), moments()[0].depth)
    refused = 0
    for _ in range(300):
        name = rng.choice(["height", "width", "point_step", "row_step"])
        try:
            depth_from_cloud(replace(sound, **{name: int(rng.choice([0, 1, 3, 12, 47, 2**31]))}))
        except OcularError:
            refused += 1
    assert refused > 150

"""What `inspect` chooses and says, where a bag leaves room for doubt."""

from dataclasses import replace
from functools import cache
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from rosbags.interfaces import QosDurability
from rosbags.rosbag2 import Reader

from ocular_ros import api
from ocular_ros.bags.extract import extract
from ocular_ros.bags.merging import merge_classes
from ocular_ros.bags.reader import Bag
from ocular_ros.bags.survey import survey
from ocular_ros.bags.writer import write_bag
from ocular_ros.errors import OcularError
from ocular_ros.messages.motion import build_command
from ocular_ros.model.preset import preset_model
from ocular_ros.settings import ClassSettings, Settings
from ocular_ros.settings.file import load_settings, parse_settings
from ocular_ros.stream import Stream
from support import weave, wire
from support.cli import ocular
from support.weave import PLAIN, UNICYCLE, mask, messages, moments, odometry


def surveyed(run=None, **dialect):
    write_bag(Path("bag"), messages(run, **dialect), compress=False)
    with Bag(Path("bag")) as bag:
        return survey(bag, Settings())


def network(moment):
    """Names of 150 that swap from frame to frame, a wall with id 0, blobs, borders and a bumper."""
    rng = np.random.default_rng(moment.number)
    names = ([2], [6, 6, 11, 52], [21, 128], [0])
    ids = np.array([rng.choice(each) for each in names])[moment.codes]
    ids[1:][moment.codes[1:] != moment.codes[:-1]] = 255
    for row, column, value in rng.integers(0, (44, 60, 150), (4, 3)):
        ids[row : row + 4, column : column + 4] = value
    ids[-2:] = 200
    return ids


def test_a_general_networks_ids_become_the_classes_that_a_person_would_make():
    found = surveyed(semantic_segmentation=mask(network))
    given = found.settings
    assert not found.problems
    assert len(given.classes.names) > 100
    assert (given.classes.obstacles, given.classes.unknown) == (("class_0",), (200, 255))
    with pytest.raises(OcularError, match="a map holds 32"):
        Stream(given)

    merged = merge_classes(["bag"], given)
    class_of = dict(zip(merged.classes.ids, merged.classes.names, strict=True))
    assert class_of[6] == class_of[11] == class_of[52] != class_of[21] == class_of[128]
    assert set(class_of.values()) == {"class_0", class_of[6], class_of[21], "other"}
    bound = given.bound_to(merged.for_model_folder())
    assert dict(zip(bound.classes.ids, bound.classes.names, strict=True)) == class_of
    data = extract(Path("bag"), bound).transitions[20:]
    names = np.array(["", *bound.classes.distinct])[data.footprint[:, 7, 7]]
    truth = np.array(["", class_of[6], class_of[21]])[weave.terrain_at(*data.pose.T[:2])]
    assert np.mean(names == truth) > 0.9


def test_more_real_classes_than_a_map_holds_keep_the_commonest_apart():
    def stripes(moment):
        camera = moment.base @ moment.mount
        x = camera[0, 3] + moment.depth * (weave.RAYS @ camera[0, :3]).reshape(48, 64)
        y = camera[1, 3] + moment.depth * (weave.RAYS @ camera[1, :3]).reshape(48, 64)
        return 1 + (x // 1.2 * 5 + y // 1.2) % 64

    write_bag(Path("bag"), messages(semantic_segmentation=mask(stripes)), compress=False)
    names = {"classes.names": [f"c{n}" for n in range(256)], "classes.ids": list(range(256))}
    classes = merge_classes(["bag"], parse_settings({"dynamics.model": "unicycle"} | names)).classes
    assert len(classes.distinct) == 32
    assert classes.names.count("other") > 256 - 40
    with pytest.raises(ValueError, match="limited to 256"):
        ClassSettings(names=[f"c{n}" for n in range(257)])


def test_a_class_keeps_its_id_when_a_name_for_it_comes_later():
    known = ClassSettings(names=["class_7"], ids=[7])
    seen = ClassSettings(names=["road", "ice", "ice"], ids=[7, 8, 9])
    assert known.followed_by(seen.names, seen) == ClassSettings(
        names=["class_7", "ice", "ice"], ids=[7, 8, 9]
    )


def test_255_is_a_class_where_it_is_the_ground():
    found = surveyed(semantic_segmentation=mask(lambda m: np.array([0, 255, 7, 9])[m.codes]))
    assert (found.settings.classes.ids, found.settings.classes.unknown) == ((7, 9, 255), (0,))


def test_the_command_that_explains_the_motion_is_taken_and_a_measurement_is_not():
    def overridden(moment):
        return build_command(
            moments()[(moment.number + 50 * (moment.number % 40 < 15)) % 140].action, UNICYCLE
        )

    def measured(moment):
        return build_command(moments()[min(moment.number + 1, 139)].twist, UNICYCLE)

    found = surveyed(cmd_vel=overridden, cmd_vel_out=PLAIN["cmd_vel"], velocity=measured)
    assert found.settings.topics.cmd_vel == "/cmd_vel_out"
    assert "/cmd_vel_out is taken as cmd_vel: it explains" in found.reasons[0]


def test_a_command_that_explains_nothing_is_a_fault():
    found = surveyed(cmd_vel=lambda m: build_command(m.action * (1, -1), UNICYCLE))
    assert "do not explain the motion" in found.problems[-1]


def slipping():
    """The same commands, on ground that holds the robot back now and then."""
    at, run = np.zeros(3), []
    for moment in moments():
        share = 1 - 0.6 * np.sin(moment.number / 9) ** 4
        base = moment.base.copy()
        base[:3, 3] = at
        run.append(replace(moment, base=base, twist=moment.twist * (share, 1)))
        at = at + 0.1 * share * moment.twist[0] * base[:3, 0]
    return run


def test_the_odometry_that_sees_slip_is_taken_and_a_broken_one_is_not():
    blind = dict.fromkeys(["camera_info", "depth", "semantic_segmentation"])
    run, sound = slipping(), odometry()
    others = {
        "odometry/filtered": lambda m: sound(run[m.number]),
        "gps": odometry(twist=lambda m: (np.sin(m.number / 4), 0)),
    }
    found = surveyed(**blind, **others)
    assert found.settings.topics.odom == "/odometry/filtered"
    assert "since it sees slip" in found.reasons[0]


def test_odometry_that_follows_the_wheels_everywhere_is_in_the_verdict():
    write_bag(Path("bag"), messages(moments(260)), compress=False)
    out = ocular("inspect", "bag").out
    assert "No fault found" not in out
    assert "follows the commands on every terrain (class_1, class_2)" in out
    data = api.read_bags("bag", settings := load_settings("settings.yaml"))
    result = api.evaluate(preset_model(settings), data)
    assert "follows the commands" in api.write_report(result, "report.html")["verdict"]


def test_a_mask_is_told_from_the_images_beside_it_and_a_depth_by_its_frame():
    def noise(moment):
        return np.random.default_rng(0).integers(0, 255, (48, 64))

    topics = {
        "semantic_segmentation": None,
        "net/out": mask(),
        "net/confidence": mask(lambda m: m.codes * 0 + 250),
        "infra1": mask(noise),
        "depth": None,
        "aligned/depth": PLAIN["depth"],
        "raw/depth": lambda m: wire.image(m.header("other"), m.depth, "32FC1"),
    }
    chosen = surveyed(moments()[:40], **topics).settings.topics
    assert (chosen.semantic_segmentation, chosen.depth) == ("/net/out", "/aligned/depth")


@pytest.mark.parametrize(("gives_up", "timeout"), [(np.inf, 5.0), (15, 1.5)])
def test_the_time_out_of_commands_is_found(gives_up, timeout):
    run, at, speed = [], np.zeros(3), 0.0
    for moment in moments():
        action = np.array([0.6 + moment.number // 30 % 2 * 0.4, 0])
        base = np.eye(4)
        base[:3, 3] = at = at + 0.1 * speed * base[:3, 0]
        run.append(replace(moment, base=base, twist=np.array([speed, 0]), action=action))
        speed += 0.5 * (action[0] * (moment.number % 30 < gives_up) - speed)
    blind = dict.fromkeys(["camera_info", "depth", "semantic_segmentation"])
    found = surveyed(run, **blind, cmd_vel=lambda m: None if m.number % 30 else PLAIN["cmd_vel"](m))
    assert found.settings.command_timeout == pytest.approx(timeout, abs=0.15)


def test_a_settings_file_that_is_kept_is_not_called_sound_unchecked():
    blind = dict.fromkeys(["camera_info", "depth", "semantic_segmentation"])
    write_bag(Path("bag"), messages(moments(), **blind), compress=False)
    Path("settings.yaml").write_text("/**: {ros__parameters: {terrain.source: none}}")
    *_, following = ocular("inspect", "bag").out.partition("Next: ocular ")
    assert following == "inspect bag --out settings.yaml --config settings.yaml\n"
    assert (
        "settings.yaml lacks, so add this: dynamics.model: unicycle."
        in ocular(*following.split()).out
    )
    ocular("inspect", "bag", "--force")
    assert "add planner.robot_radius" in Path("settings.yaml").read_text()
    assert "No fault found. Next: ocular calibrate" in ocular(*following.split()).out


def test_a_tilted_world_is_measured_and_a_tilted_frame_without_tf_is_named():
    blind = dict.fromkeys(["camera_info", "depth", "semantic_segmentation"])
    found = surveyed(**blind, odom=odometry(((0, 0, 0), (0, 0.3, 0)), (0, 0.3, 0), "lidar"))
    assert "'lidar' is tilted by 17 degrees" in found.problems[0]
    Path("bag").rename("first")
    up = surveyed(**blind, odom=odometry(world=(0, 0.3, 0))).settings.odometry.up
    np.testing.assert_allclose(up, (-np.sin(0.3), 0, np.cos(0.3)), atol=1e-5)


@pytest.mark.parametrize("with_depth", [False, True])
def test_late_stamps_are_corrected_only_if_they_are_the_masks_alone(with_depth):
    def older(moment):
        return moments()[max(moment.number - 3, 0)]

    late = {"semantic_segmentation": mask(lambda m: older(m).codes)}
    if with_depth:
        late["depth"] = lambda m: wire.image(m.header(), older(m).depth, "32FC1")
    found = surveyed(**late)
    assert found.settings.camera.mask_delay == (0 if with_depth else 0.3)
    assert with_depth or found.settings.classes.obstacles == ("class_3",)
    assert ("both stamped 0.30 s late" in " ".join(found.problems)) == with_depth


def test_colour_is_the_source_where_there_is_no_mask():
    def colour(moment):
        pixels = np.random.default_rng(moment.number).integers(0, 255, (48, 64, 3), "u1")
        return wire.image(moment.header(), pixels, "bgr8")

    told = {"semantic_segmentation": None, "color/image_raw": colour}
    write_bag(Path("bag"), messages(moments()[:40], **told), compress=False)
    assert "No fault found. Next: ocular calibrate" in ocular("inspect", "bag").out
    settings = load_settings(Path("settings.yaml"))
    assert (settings.terrain.source, settings.topics.rgb) == ("rgb", "/color/image_raw")
    assert Path("settings.png").exists()


def test_odometry_whose_stamps_are_all_zero_is_named():
    found = surveyed(moments()[:60], odom=lambda m: PLAIN["odom"](replace(m, number=-1000)))
    assert "stamp stands still" in found.problems[0]


def test_a_fault_in_part_of_a_bag_is_in_the_verdict():
    def freezes(moment):
        return PLAIN["odom"](moments()[min(moment.number, 110)])

    found = surveyed(odom=freezes)
    assert not found.problems
    assert "For part of bag, Odometry.header.stamp stands still" in found.warnings[0]


def test_a_bag_that_is_mostly_fallback_is_not_called_sound():
    def sparse(moment):
        return PLAIN["semantic_segmentation"](moment) if moment.number < 30 else None

    assert "have the status stale images" in surveyed(semantic_segmentation=sparse).problems[-1]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_our_bags_offer_static_transforms_as_latched(storage):
    write_bag(Path("bag"), messages(moments()[:2]), storage)
    with Reader("bag") as reader:
        offers = {each.topic: each.ext.offered_qos_profiles for each in reader.connections}
    assert [each.durability for each in offers["/tf_static"]] == [QosDurability.TRANSIENT_LOCAL]


FIELD = {
    "class_zero": {"classes.ids": (0, 1, 2, 3)},
    "ignore_255": {"classes.unknown": (0, 255), "classes.obstacles": ("class_28",)},
    "ignore_255_bumper": {"classes.unknown": (0, 255), "classes.obstacles": ("class_28",)},
    "label_info": {"classes.names": ("asphalt", "gravel", "ice", "wall")},
    "new_id": "(no class: 11)",
    "mask_600ms_late_depth_60hz": {},
    "mask_stamped_when_done": {"camera.mask_delay": 0.3},
    "range_rover": {"camera.depth_is_range": True},
    "cloud_only": {"topics.depth": "/camera/depth/points"},
    "head_still_on_tf": {"camera.xyz": ()},
    "odom_at_tilted_lidar": {"odometry.xyz": (0.2, 0, 0.5)},
    "base_50cm_up": {"classes.obstacles": ("class_28",)},
    "angular_twist_zero": "twist is zero in angular.z",
    "odometry_stamp_freezes": "stamp stands still",
    "odom_3hz": {"dynamics.dt": 0.3},
    "twist_mux": {"topics.cmd_vel": "/cmd_vel_out"},
    "commands_on_change": {"command_timeout": 5.0},
    "omnidirectional": {"dynamics.model": "omnidirectional"},
    "ackermann_message": {"dynamics.model": "ackermann"},
}
OTHER_MOTION = ("odom_3hz", "commands_on_change", "omnidirectional")


@pytest.mark.parametrize("name", FIELD)
def test_a_field_bag_is_read_as_plain_or_refused_by_name(data, name):
    with Bag(data / "field" / f"{name}.mcap") as bag:
        found = survey(bag, Settings())
    if isinstance(right := FIELD[name], str):
        assert right in " ".join(found.warnings if name == "new_id" else found.problems)
        return
    assert not found.problems + found.warnings
    assert {setting: attrgetter(setting)(found.settings) for setting in right} == right
    if name not in OTHER_MOTION:
        ours = found.extraction.transitions
        plain = _plain(data)[: len(ours)]
        np.testing.assert_allclose(ours.twist, plain.twist, atol=1e-5)
        assert np.mean(ours.footprint[15:] == plain.footprint[15:]) > 0.97


@cache
def _plain(data):
    with Bag(data / "field" / "plain.mcap") as bag:
        return survey(bag, Settings()).extraction.transitions

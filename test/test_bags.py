import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest

from ocular_ros.bags.extract import extract, extract_all
from ocular_ros.bags.reader import Bag
from ocular_ros.bags.writer import write_bag
from ocular_ros.errors import OcularError
from support import scene
from support.cli import ocular

MESSAGES = {
    "ros2/v1_dashing": 7,
    "ros2/empty_bag": 0,
    "ros2/sqlite3_talker": 20,
    "ros2/sqlite3_split": 6074,
    "ros2/sqlite3_split_no_metadata": 3177,
    "ros2/sqlite3_service_events": 10,
    "ros2/sqlite3_wrong_rmw": 7,  # Only its metadata names another serialisation.
    "ros2/mcap_talker": 20,
    "ros2/mcap_split": 6074,
    "ros2/mcap_split_no_metadata": 3177,
    "ros2/mcap_service_events": 10,
    "ros2/bare_only_topics.mcap": 7,
    "ros2/zstd_file_split": 775,
    "ros2/zstd_message_split": 1127,
    "ros2/zstd_file_single": 0,
    "robot/tb3_gazebo_a": 6788,
    "robot/tb3_gazebo_b": 6642,
    "robot/tb3_gazebo_c": 6147,
    "robot/robot_localization_test1.bag": 16806,
    "robot/robot_localization_test2.bag": 6121,
    "camera/ctu_raw.bag": 4,
    "camera/ctu_compressed.bag": 4,
    "camera/ctu_compressedDepth.bag": 1,
    "ros1/example-bz2.bag": 8647,
    "ros1/example-lz4.bag": 8647,
    "ros1/example-unsorted-chunks.bag": 3,
    "ros1/no-messages.bag": 0,
}


@pytest.mark.parametrize("name", MESSAGES)
def test_public_bags_are_read_whole_and_inspect_names_what_they_lack(data, name):
    with Bag(data / "bags" / name) as bag:
        assert sum(1 for _ in bag.messages(bag.topics)) == MESSAGES[name]
    is_usable = name.endswith(("tb3_gazebo_a", "tb3_gazebo_c"))
    _, out, errors = ocular("inspect", data / "bags" / name, expect=int(not is_usable))
    has_camera = name.startswith("camera/")
    assert ("/camera_info (CameraInfo) is missing" in errors) == has_camera
    assert ("terrain.source is none" in out) != has_camera
    assert ("(Odometry) is missing" in errors) != name.startswith("robot/")
    # Their odometry is sound, but the robot of one does not obey its commands.
    assert "Odometry.twist.linear" not in errors
    assert ("do not move the robot" in errors) == name.endswith("tb3_gazebo_b")


def test_another_serialisation_is_refused_by_name(data):
    name = "mcap_wrong_rmw"
    with pytest.raises(OcularError, match=f"{name}.*wrong_format"), Bag(data / "bags/ros2" / name):
        pass


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_every_way_to_name_a_bag_gives_the_same_transitions(storage):
    write_bag(Path("plain"), scene.messages(), compress=False)
    write_bag(Path("bag"), scene.messages(), storage)
    bag = Path("bag").rename("odd name #1? 50%")
    (file,) = bag.glob("*[p3]")
    expected = extract(Path("plain"), scene.settings()).transitions
    for path in (bag, bag / "metadata.yaml", file):
        np.testing.assert_array_equal(
            extract(path, scene.settings()).transitions.footprint, expected.footprint
        )


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("kept", [0, 0.5, 0.98])
def test_a_truncated_bag_names_the_file_and_the_repair(storage, kept):
    write_bag(Path("bag"), scene.messages(), storage)
    (file,) = Path("bag").glob("*[p3]")
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(OcularError, match=f"{file.name}.*reindex"):
        extract(Path("bag"), scene.settings())


def test_a_bag_shorter_than_it_declares_is_refused():
    write_bag(Path("bag"), scene.messages(), "sqlite3")
    with sqlite3.connect("bag/bag.db3") as database:
        database.execute("DELETE FROM messages WHERE id > 300")
    with pytest.raises(OcularError, match=r"declares 350 messages but bag.db3 hold only 300"):
        extract(Path("bag"), scene.settings())


def test_messages_left_in_a_journal_are_not_passed_over():
    write_bag(Path("bag"), scene.messages(), "sqlite3")
    Path("bag/bag.db3-wal").write_bytes(bytes(100))
    with pytest.raises(OcularError, match="wal_checkpoint"):
        extract(Path("bag"), scene.settings())


@pytest.mark.parametrize("name", ["mcap_split", "mcap_split_no_metadata"])
def test_a_missing_part_is_refused(data, name):
    shutil.copytree(data / "bags/ros2" / name, "bag", ignore=shutil.ignore_patterns("*_1.mcap"))
    with pytest.raises(OcularError, match=r"_1.mcap|missing part"), Bag(Path("bag")):
        pass


@pytest.mark.parametrize("share", [1, 0.6])
def test_one_recording_given_twice_or_with_a_part_of_it_is_refused(share):
    write_bag(Path("a"), messages := list(scene.messages()))
    write_bag(Path("b"), messages[: int(share * len(messages))])
    with pytest.raises(OcularError, match="a and b are one recording"):
        extract_all([Path("a"), Path("b")], scene.settings())

"""A command topic that carries both its plain and its stamped type, in a bag and live."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ocular_ros.bags.extract import extract
from ocular_ros.bags.writer import write_bag
from ocular_ros.messages import cdr
from ocular_ros.messages.gaussians import columns_of, table_from
from ocular_ros.settings.file import save_settings
from support import scene
from support.cli import ocular
from support.ros import node_process


def alternating(moment):
    plain = scene.PLAIN["cmd_accel"](moment)
    stamped = cdr.build("geometry_msgs/msg/AccelStamped", moment.header, plain)
    return stamped if moment.number % 2 else plain


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_bag_gives_the_commands_of_both_types_and_skips_a_foreign_one(storage):
    stray = ("cmd_accel", 1_700_000_008 * 10**9, cdr.build(cdr.STRING, "stop"))
    write_bag(Path("plain"), scene.messages(), storage)
    write_bag(Path("mixed"), [*scene.messages(cmd_accel=alternating), stray], storage)
    plain, mixed = (extract(Path(bag), scene.settings()) for bag in ("plain", "mixed"))
    assert len(plain.transitions.action) > 60
    np.testing.assert_array_equal(mixed.transitions.action, plain.transitions.action)
    save_settings(scene.settings(), Path("robot.yaml"))
    assert "AccelStamped" in ocular("inspect", "mixed", "--config", "robot.yaml").out


def test_replayed_to_a_node_both_types_are_answered(peer):
    write_bag(Path("mixed"), scene.messages(cmd_accel=alternating))
    with node_process("calibrator", "--params-file", "robot.yaml"):
        heard = peer.listen("/ocular/gaussians", cdr.POINT_CLOUD)
        peer.until(lambda: "ocular: coverage" in peer.diagnostics)
        player = subprocess.Popen([sys.executable, "-m", "ocular_ros", "replay", "mixed"])
        peer.until(lambda: player.poll() is not None)
        peer.spin(0.5)
    assert player.returncode == 0
    actions = {cdr.stamp_of(each): columns_of(table_from(each), "action_")[0] for each in heard}
    answered = [
        np.array_equal(actions.get(moment.odometry.stamp + scene.STEP), moment.action)
        for moment in scene.moments()[45:]  # By then the node has found the second type.
    ]
    # The types travel through different participants, so a command may overtake its odometry.
    assert min(np.mean(answered[::2]), np.mean(answered[1::2])) >= 0.8

import json

from ocular_ros.api import fit, save
from ocular_ros.messages import cdr
from ocular_ros.model.transitions import Transitions
from ocular_ros.nodes.scenario import run_scenario
from ocular_ros.research.sim.explorer import gather
from ocular_ros.research.sim.maps import world_named
from ocular_ros.research.sim.simulator import Robot
from support import scenario
from support.cli import SHIPPED_MODEL, SIMULATOR_SETTINGS
from support.ros import node_process, peer_session

ARGUMENTS = [
    "--params-file",
    str(SIMULATOR_SETTINGS),
    "-p",
    "simulator.lockstep:=true",
    "-p",
    "simulator.speed:=3",
]
CLEAN = {"simulator": 0, "calibrator": 0, "planner": 0}


def test_the_simulator_drives_calibrator_and_planner_to_the_goal(capfd):
    run = scenario.new_run()
    assert run_scenario(run, [*ARGUMENTS, "-p", f"model:={SHIPPED_MODEL}"]) == CLEAN
    scenario.check(run)
    assert "Traceback" not in capfd.readouterr().err


def test_the_same_with_the_unicycle():
    robot = Robot.on_ice("unicycle")
    driven = [
        gather(world_named(name), robot, 8000, seed)
        for seed, name in enumerate(("icyMain", "icyMiddle"))
    ]
    save(fit(Transitions.join(driven), robot.settings, "ocular-affine"), "model")
    run = scenario.new_run("unicycle")
    assert (
        run_scenario(run, [*ARGUMENTS, "-p", "model:=model", "-p", "dynamics.model:=unicycle"])
        == CLEAN
    )
    scenario.check(run)


def test_the_simulator_speaks_isaac_sims_dialect():
    types = {"depth": cdr.IMAGE, "semantic_segmentation": cdr.IMAGE, "semantic_labels": cdr.STRING}
    types |= {"camera_info": cdr.CAMERA_INFO, "odom": cdr.ODOMETRY, "clock": cdr.CLOCK}
    with peer_session() as peer, node_process("simulator"):
        heard = {topic: peer.listen(f"/{topic}", typename) for topic, typename in types.items()}
        peer.until(lambda: all(len(each) > 2 for each in heard.values()))
        offers = {
            (each.qos_profile.reliability.name, each.qos_profile.durability.name)
            for topic in types
            for each in peer.node.get_publishers_info_by_topic(f"/{topic}")
        }
    depth, mask, labels, info, odometry, _ = (each[-1] for each in heard.values())
    assert offers == {("RELIABLE", "VOLATILE")}
    assert (depth.encoding, mask.encoding, depth.step) == ("32FC1", "32SC1", 4 * depth.width)
    assert float("inf") in memoryview(depth.data).cast("f")
    table = json.loads(labels.data)
    assert (table["0"], table["1"], set(table["time_stamp"])) == (
        {"class": "BACKGROUND"},
        {"class": "UNLABELLED"},
        {"sec", "nanosec"},
    )
    assert {str(value) for value in memoryview(mask.data).cast("i")} <= set(table)
    assert (info.k[2], info.k[5], info.distortion_model, list(info.d)) == (
        80,
        60,
        "plumb_bob",
        [0] * 5,
    )
    assert (odometry.pose.pose.position.y, odometry.pose.pose.orientation.w) == (0, 1)
    assert not odometry.pose.covariance.any()

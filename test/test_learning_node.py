import signal
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from std_srvs.srv import SetBool, Trigger

from ocular_ros.api import OcularError, Settings, Status, load, load_transitions, model_from
from ocular_ros.learning.job import Job
from ocular_ros.learning.worker import Worker
from ocular_ros.messages import cdr
from ocular_ros.messages.gaussians import table_from
from ocular_ros.nodes.endpoints import LATCHED, message_class
from support.ros import PATIENCE, node_process, peer_session
from support.synthetic import transitions


def test_given_only_its_mount_a_guarded_robot_drives_itself_learns_and_saves():
    world = ("-p", "dynamics.model:=unicycle", "-p", "simulator.map:=practice")
    mount = ("-p", "camera.xyz:=[0.0, 0.0, 0.9]", "-p", "camera.rpy:=[0.0, 0.6, 0.0]")
    with (
        peer_session() as peer,
        node_process("simulator", *world, "-p", "simulator.speed:=2.0"),
        node_process("calibrator", "-p", "learning.save_to:=learned", *mount) as calibrator,
    ):
        rows = peer.listen("/ocular/gaussians", cdr.POINT_CLOUD)
        models = peer.listen("/ocular/model", cdr.BYTES, LATCHED)

        def drive(wanted):
            return peer.call(SetBool, "/ocular/calibration_drive", data=wanted)

        def drive_on():
            """A busy machine may starve the inputs for a moment, which rightly ends a drive."""
            if peer.says("ocular: calibration drive", "a fault in the inputs"):
                drive(True)

        def learned_ids():
            table = np.concatenate([table_from(each) for each in rows[-60:]])
            return set(table["model_id"][table["status"] != Status.UNCALIBRATED])

        def guard_has_the_model():
            said = {each.key: each.value for each in peer.diagnostics["ocular_guard: state"].values}
            return float(said["model_id"]) in learned_ids()

        peer.until(lambda: peer.says("ocular: learning", "not yet calibrated"))
        assert "nothing has been learned" in peer.call(Trigger, "/ocular/save").message
        assert "no guard publishes on /cmd_vel" in drive(True).message
        with node_process("guard"):
            peer.until(lambda: peer.says("ocular_guard: state", "idle"))
            assert table_from(rows[-1])["status"][0] == Status.UNCALIBRATED
            assert (answer := drive(True)).success, answer.message
            # The worker has low priority, so it may have to wait for the other tests to end.
            peer.until(lambda: table_from(rows[-1])["status"][0] == 0, 3 * PATIENCE, drive_on)
            peer.until(guard_has_the_model, meanwhile=drive_on)

            assert drive(True).success
            other = peer.node.create_publisher(
                message_class("geometry_msgs/msg/Twist"), "/cmd_vel", 1
            )
            peer.until(lambda: peer.says("ocular: calibration drive", "peer can command the base"))
            peer.node.destroy_publisher(other)

        stamps = np.unique([cdr.stamp_of(each) for each in rows[-100:]])
        assert np.diff(stamps).max() <= 0.3e9
        assert peer.call(Trigger, "/ocular/save").success
        saved = load("learned").fingerprint  # A later model may have taken over since.
        peer.until(lambda: saved in {model_from(each).fingerprint for each in models[-3:]})
        assert peer.set("ocular", "learning.save_to", "at_exit").successful
        Path("at_exit").write_text("Another program has since taken the name.")
        node = psutil.Process(calibrator.pid)
        mapped = " ".join(each.path for each in node.memory_maps())
        assert not any(f"/{name}/" in mapped for name in ("torch", "sklearn"))
        (worker,) = node.children()
        assert worker.nice() > node.nice()
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
    assert Path("at_exit").read_text().startswith("Another")
    (rescued,) = Path().glob("ocular-model-*")
    assert f"is in {rescued.absolute()} instead" in Path("calibrator.log").read_text()
    model = load(rescued)
    assert (model.settings.dynamics.model, model.method) == ("unicycle", "ocular-learned")
    assert {"asphalt", "snow"} <= set(model.settings.classes.names)
    assert np.abs(load_transitions(rescued, model).action).max() <= 1


def test_a_worker_without_torch_says_what_to_install_and_a_killed_one_starts_again(monkeypatch):
    Path("torch.py").write_text("raise ImportError('no torch')")
    monkeypatch.setattr(sys, "path", [str(Path.cwd()), *sys.path])
    worker, job = Worker(), Job(transitions(1, 0), Settings(), None, 0)
    before = set(psutil.Process().children())
    killed = worker.submit(job)
    (process,) = set(psutil.Process().children()) - before
    process.send_signal(signal.SIGKILL)
    with pytest.raises(OcularError, match="ended with -9"):
        killed.result()
    with pytest.raises(OcularError, match=r'pip install "ocular_ros\[train\]"'):
        worker.submit(job).result()
    worker.close()

"""Terrain from the colour camera: from bags to a model, and on to a node that learns."""

import shutil
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import pytest

from ocular_ros.api import (
    OcularError,
    Odometry,
    Settings,
    Status,
    evaluate,
    fit,
    grid_from,
    load,
    load_transitions,
    read_bags,
)
from ocular_ros.bags.writer import write_bag
from ocular_ros.calibrator import Calibrator
from ocular_ros.learning.learner import Learner
from ocular_ros.learning.refit import refit
from ocular_ros.learning.store import Store
from ocular_ros.messages import cdr
from ocular_ros.messages.feed import Feed
from ocular_ros.messages.gaussians import table_from
from ocular_ros.model.driving_groups import Driving
from ocular_ros.model.fit_looks import fit_looks
from ocular_ros.readings import SECOND
from ocular_ros.settings.file import save_settings
from ocular_ros.terrain.looks import UNFAMILIAR, VIEWS, codes_of
from support import synthetic, yard
from support.cli import ocular
from support.ros import node_process

BANDS = (yard.ROAD, yard.SHADED_ROAD, yard.ICE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("colour")
    write_bag(place / "bag", yard.drive(300, 0))
    save_settings(yard.SETTINGS, place / "robot.yaml")
    options = ("--config", place / "robot.yaml", "--method", "ocular-affine")
    ocular("calibrate", place / "bag", *options, "--out", place / "model")
    return place / "model"


@pytest.fixture(scope="module")
def model(folder):
    return load(folder)


@pytest.fixture(scope="module")
def elsewhere(model, tmp_path_factory):
    """Each look's rows, away from the edges, and the model's answers."""
    bands, bag = (*BANDS, yard.LAWN), tmp_path_factory.mktemp("colour") / "bag"
    write_bag(bag, yard.drive(100, 1, bands))
    found = evaluate(model, read_bags(bag, yard.SETTINGS, model))
    x = found.transitions.pose[:, 0]
    inside = (np.abs(x % yard.BAND - yard.BAND / 2) < 2) & (x > 2)
    return found, {look: inside & (yard.look_at(x, bands) == look) for look in bands}


def usual(codes):
    code = np.bincount(codes).argmax()
    assert np.mean(codes == code) > 0.9
    return code


def test_groups_follow_the_motion_and_not_the_shadow(elsewhere):
    found, on = elsewhere
    road, shaded, ice = (usual(found.transitions.terrain[on[look]]) for look in BANDS)
    assert road == shaded != ice
    assert UNFAMILIAR not in (road, ice)
    for look in BANDS:
        assert found.covered[on[look]].mean() > 0.85
        assert found.fell_back[on[look]].mean() < 0.1


def test_ground_that_was_never_driven_on_falls_back_but_is_no_wall(model, elsewhere):
    found, on = elsewhere
    assert set(found.gaussians.status[on[yard.LAWN]]) == {Status.NOVEL_INPUT}
    assert model.open_ground[UNFAMILIAR]


def test_held_out_ground_of_another_look_does_not_make_all_ground_familiar(elsewhere):
    found, on = elsewhere
    road, lawn = (found.transitions[on[look]] for look in (yard.ROAD, yard.LAWN))
    effort = np.abs(road.action)
    driving = Driving(road.action, road.outcome, effort, np.zeros(len(road), int))
    looks, _ = fit_looks(road, driving, lawn.appearance, 1, 0)
    assert usual(codes_of(looks, lawn.appearance[:, VIEWS[0]])) == UNFAMILIAR
    assert usual(codes_of(looks, road.appearance[:, VIEWS[0]])) != UNFAMILIAR


def test_the_report_has_photographs_and_a_user_can_name_the_groups(folder, model):
    report = (folder / "report.html").read_text()
    assert "Photographs of ground_1" in report
    assert "Photographs of ground_2" in report
    manifest = Path(shutil.copytree(folder, "named"), "manifest.yaml")
    manifest.write_text(manifest.read_text().replace("ground_1", "road"))
    assert load("named").settings.classes.names[:3] == ("unfamiliar", "road", "ground_2")


def test_a_model_is_refused_without_its_networks_or_on_another_source(folder, model):
    manifest = Path(shutil.copytree(folder, "short"), "manifest.yaml")
    manifest.write_text(manifest.read_text().replace("looks.onnx", "other.onnx"))
    with pytest.raises(OcularError, match=r"looks\.onnx is not part of a usable model"):
        load("short")
    with pytest.raises(OcularError, match="recorded with another"):
        evaluate(model, synthetic.transitions(10, 0))
    with pytest.raises(OcularError, match="recorded with another"):
        fit(load_transitions(folder, model), synthetic.SETTINGS)


def test_the_classes_of_masks_are_ignored(model):
    given = Settings(classes={"names": ["a", "b"], "ids": [1, 2], "obstacles": ["b"]})
    assert given.bound_to(model.settings).classes == model.settings.classes


def test_unfamiliar_ground_is_learned_while_driving_and_old_codes_stay(folder, model, elsewhere):
    said, jobs = [], []
    calibrator = Calibrator(model, yard.SETTINGS, said.append)

    def submit(job):
        jobs.append((job, Future()))
        return jobs[-1][1]

    kept = load_transitions(folder, model)[:1200]
    learner = Learner(calibrator, Store(kept, yard.DYNAMICS, 12_000), submit)
    feed = Feed(calibrator.stream)
    for topic, _, message in yard.drive(40, 2, [yard.LAWN]):
        feed.push(topic, message.__msgtype__, cdr.encode(message))
        if len(said) >= 300 and len(jobs) < 3 and not jobs[-1][1].done():
            jobs[-1][1].set_result(refit(jobs[-1][0]))
        learner.step()
    statuses = np.array([each.gaussians.status[0] for each in said])
    assert set(statuses[50:300]) == {Status.NOVEL_INPUT}
    assert np.mean(statuses[-50:] == 0) > 0.7
    before, on = elsewhere
    after = evaluate(calibrator.model, before.transitions).transitions.terrain
    old = on[yard.ROAD] | on[yard.ICE]
    assert np.mean(after[old] == before.transitions.terrain[old]) > 0.98
    lawn = usual(after[on[yard.LAWN]])
    assert lawn not in (UNFAMILIAR, *before.transitions.terrain[old])
    assert np.bincount(calibrator.stream.mapper.terrain.grid.codes.ravel())[1:].argmax() + 1 == lawn


def test_a_node_needs_only_the_model_folder(folder, elsewhere, peer, monkeypatch):
    monkeypatch.setenv("HF_HOME", "empty")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    save_settings(Settings(model=str(folder), camera=yard.SETTINGS.camera), Path("robot.yaml"))
    found, on = elsewhere
    ice = found.transitions.terrain[on[yard.ICE]][0]
    maps = peer.listen("/ocular/terrain", cdr.OCCUPANCY_GRID)
    rows, steps = peer.listen("/ocular/gaussians", cdr.POINT_CLOUD), iter(range(10**6))

    def frame(step):
        at = Odometry.planar(SECOND + step * SECOND // 10, (step / 10, 0, 0), (1.0, 0.0, 0.0))
        command = yard.build_command(np.array([1.0, 0.0]), yard.DYNAMICS)
        return yard.moment(at, [yard.ICE]) | {"cmd_vel": command}

    def play():
        for topic, message in frame(next(steps)).items():
            peer.send(topic, message)
        peer.spin(0.05)

    with node_process("calibrator", "--params-file", "robot.yaml"):
        peer.offer({topic: message.__msgtype__ for topic, message in frame(0).items()})
        peer.until(lambda: maps and rows and not table_from(rows[-1])["status"][0], meanwhile=play)
    assert np.bincount(grid_from(maps[-1]).codes.ravel())[1:].argmax() + 1 == ice

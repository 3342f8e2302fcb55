"""Robots and cameras that our simulator did not make. Run with -s to see the figures."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from ocular_ros.api import Settings, Transitions, evaluate, fit, load
from ocular_ros.bags.extract import extract, extract_all
from ocular_ros.messages import cdr
from ocular_ros.readings import DepthImage, Intrinsics, MaskImage, Odometry
from ocular_ros.settings import ClassSettings
from ocular_ros.settings.file import load_settings
from ocular_ros.stream import Stream
from support import logs
from support.cli import ROVER_SETTINGS, ocular
from support.ros import node_process, peer_session

TERRAINS = ["asphalt", "gravel", "ice"]


@pytest.fixture(scope="module")
def rover(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rover")
    (folder / "rover.yaml").write_text(ROVER_SETTINGS)
    ocular(
        "calibrate",
        *sorted(data.glob("rover/yard_[abc]_?")),
        "--config",
        folder / "rover.yaml",
        "--out",
        folder / "model",
    )
    return folder


def _yards(data, rover, pattern):
    return Transitions.join(
        [
            each.transitions
            for each in extract_all(
                sorted(data.glob(f"rover/yard_{pattern}_?")), load_settings(rover / "rover.yaml")
            )
        ]
    )


def _judge(name, model, test, terrain, names):
    """Coverage on each terrain, and the velocity ellipse's area over that of `ocular-affine`."""
    affine, stored = evaluate(model.memoryless, test), evaluate(model, test)
    found = []
    for label, result in (("stored", stored), ("online", evaluate(model, test, online=True))):
        coverage = [result.covered[terrain == code].mean() for code in range(1, len(names) + 1)]
        area = np.exp(_log_area(result) - _log_area(affine))
        each = ", ".join(f"{n} {share:.1%}" for n, share in zip(names, coverage, strict=True))
        print(f"{name}, {label}: {each}; area {area:.2f}; fallback {result.fell_back.mean():.1%}")
        found.append((min(coverage), area, result.fell_back.mean()))
    return found


def _log_area(result):
    return np.linalg.slogdet(result.gaussians.covariance[:, 3:, 3:])[1].mean() / 2


def test_the_rover_is_covered_on_each_terrain_of_an_unseen_yard(data, rover):
    test = _yards(data, rover, "d")
    terrain = np.zeros(len(test), int)
    for run in range(3):
        stamps, names = zip(
            *list(csv.reader((data / f"rover/yard_d_{run}.terrain.csv").read_text().splitlines()))[
                1:
            ],
            strict=True,
        )
        rows = np.searchsorted(np.array(stamps, float), test.stamp[test.run == run] / 1e9 - 0.05)
        terrain[test.run == run] = [TERRAINS.index(names[row]) + 1 for row in rows]
    stored, online = _judge("rover", load(rover / "model"), test, terrain, TERRAINS)
    assert stored[0] >= 0.88
    assert stored[1] <= 0.55
    assert stored[2] <= 0.03
    assert online[1] <= 1.15 * stored[1]


def test_the_warthog_is_covered_in_the_last_third_of_each_run_and_no_check_refuses_it(data):
    calibration, test, faults = logs.warthog(data)
    assert not faults
    model, terrain = fit(calibration, logs.WARTHOG), test.footprint[:, 0, 0]
    (coverage, area, fallback), _ = _judge(
        "warthog", model, test, terrain, logs.WARTHOG.classes.names
    )
    assert coverage >= 0.88
    assert area <= 0.5
    assert fallback <= 0.03


def test_a_drifting_car_is_covered_online_on_each_floor(data):
    calibration, test = logs.dart(data)
    model = fit(calibration, logs.DART)
    _, (coverage, area, _) = _judge("dart", model, test, test.footprint[:, 0, 0], logs.DART_FLOORS)
    assert coverage >= 0.87
    assert area <= 0.5


def test_walls_that_are_not_listed_as_obstacles_change_little(data, rover):
    Path("s.yaml").write_text(ROVER_SETTINGS.replace("      obstacles: [wall]\n", ""))
    listed, unlisted = (
        extract(data / "rover/yard_a_0", load_settings(file)).transitions
        for file in (rover / "rover.yaml", Path("s.yaml"))
    )
    np.testing.assert_array_equal(unlisted.status, listed.status)
    assert np.mean(unlisted.footprint == listed.footprint) > 0.999


def test_three_dialects_of_one_run_agree(data, rover):
    settings = load_settings(rover / "rover.yaml")
    by_table = Settings(
        dynamics=settings.dynamics,
        classes=ClassSettings(names=settings.classes.names, obstacles=["wall"]),
    )
    plain = extract(data / "rover/short_plain", settings).transitions
    for name, each in (("compressed", settings), ("isaac", by_table)):
        other = extract(data / f"rover/short_{name}", each).transitions
        for column in ("twist", "action", "outcome"):
            np.testing.assert_array_equal(getattr(other, column), getattr(plain, column))
        # Rounding depth to millimetres moves a point across a cell's edge now and then.
        assert np.mean(other.footprint == plain.footprint) > 0.999
        ours, theirs = (evaluate(load(rover / "model"), each).gaussians for each in (other, plain))
        np.testing.assert_array_equal(ours.leaf, theirs.leaf)
        np.testing.assert_allclose(ours.mean, theirs.mean, atol=1e-3)
        np.testing.assert_allclose(ours.scale, theirs.scale, rtol=0.02)


def test_the_live_node_gives_the_gaussians_of_evaluate(data, rover):
    bag, common = (
        data / "rover/yard_d_0",
        ("--model", rover / "model", "--config", rover / "rover.yaml"),
    )
    ocular("evaluate", bag, *common, "--predictions", "p.npz")
    with (
        peer_session() as peer,
        node_process(
            "calibrator", "--params-file", rover / "rover.yaml", "-p", f"model:={rover / 'model'}"
        ),
    ):
        heard = peer.listen("/ocular/next_state", cdr.ODOMETRY)
        peer.until(
            lambda: (
                peer.says("ocular: inputs", "listening") or peer.says("ocular: inputs", "silent")
            )
        )
        player = subprocess.Popen(
            [sys.executable, "-m", "ocular_ros", "replay", bag, "--rate", "3"]
        )
        peer.until(lambda: player.poll() is not None)
        assert player.returncode == 0
    live, offline = (
        {round(cdr.stamp_of(each) / 1e9 - 0.1, 3): each for each in heard},
        np.load("p.npz"),
    )
    same = []  # To within float32: the network's sums are ordered by the size of its batch.
    for stamp, mean, covariance in zip(
        offline["stamp"], offline["mean"], offline["covariance"], strict=True
    ):
        twist = live[round(stamp, 3)].twist if round(stamp, 3) in live else None
        same.append(
            twist is not None
            and np.allclose([twist.twist.linear.x, twist.twist.angular.z], mean[3:], atol=1e-6)
            and np.allclose(
                twist.covariance[[0, 5, 35]],
                covariance[[3, 3, 4], [3, 4, 4]],
                atol=1e-5 * covariance[3, 3],
            )
        )
    print(f"live: {sum(same)} of {len(same)} ticks equal")
    assert np.mean(same) >= 0.97


def test_a_dask_cluster_gives_the_same_model(data, rover):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        bags = sorted(data.glob("rover/yard_[abc]_?"))
        ocular(
            "calibrate",
            *bags,
            "--config",
            rover / "rover.yaml",
            "--out",
            "model",
            "--scheduler",
            cluster.scheduler_address,
        )
        assert cluster.scheduler.n_tasks >= len(bags)
    assert Path("model/manifest.yaml").read_text() == (rover / "model/manifest.yaml").read_text()


def test_a_real_frame_maps_alike_as_metres_with_nan_and_as_millimetres_with_zero(data):
    frame = np.load(data / "bags/images/arc2017/data.npz")
    k = np.ravel(json.loads((data / "bags/images/arc2017/camera_info.json").read_text())["K"])
    grids = []
    for pixels, unit in (
        (frame["depth"], 1.0),
        (np.nan_to_num(frame["depth"] * 1000).round().astype("u2"), 0.001),
    ):
        stream = Stream(
            Settings(
                classes={"names": ["a", "b"], "ids": [1, 2]},
                camera={"xyz": (0, 0, 0.6), "rpy": (0, 1.57, 0)},
                map={"resolution": 0.01, "range": 2},
            )
        )
        stream.mapper.set_intrinsics(Intrinsics(640, 480, k[0], k[4], k[2], k[5]))
        stream.add_odometry(Odometry.planar(0, (0, 0, 0), (0, 0, 0)))
        stream.add_depth(DepthImage(0, pixels, unit))
        stream.add_mask(MaskImage(0, 1 + frame["masks"].any(axis=0).astype("u1")))
        grids.append(stream.mapper.terrain.grid.codes)
    assert np.sum(grids[0] == 2) > 200
    assert np.sum(grids[0] != grids[1]) < 0.05 * np.count_nonzero(grids[0])

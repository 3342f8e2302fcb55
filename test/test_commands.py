import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest

from ocular_ros.bags.writer import write_bag
from ocular_ros.research.experiments import planning
from ocular_ros.research.experiments.suites import SUITES
from ocular_ros.settings.file import load_settings
from support import scene, wire
from support.cli import ROOT, SIMULATOR_SETTINGS, ocular


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bags")
    for seed, (name, storage) in enumerate(
        (("icyMain", "mcap"), ("icyMiddle", "sqlite3"), ("icySide", "mcap"))
    ):
        ocular(
            "simulate",
            "--map",
            name,
            "--out",
            folder / name,
            "--duration",
            150,
            "--storage",
            storage,
            "--seed",
            seed,
        )
    return folder


def _files(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def test_from_an_unknown_bag_to_a_model_is_two_commands(bags):
    shown = ocular("inspect", bags / "icyMain").out
    for words in (
        "/depth",
        "10.0",
        "of 1500 masks were paired",
        "Mount: xyz [0.0, 0.0, 0.9], rpy [0.0, 0.6, 0.0]",
        "snow",
        "usable",
    ):
        assert words in shown
    assert Path("settings.png").read_bytes().startswith(b"\x89PNG")
    settings = load_settings(Path("settings.yaml"))
    assert (settings.dynamics.model, settings.classes.obstacles) == ("double_integrator", ("snow",))

    ocular(
        "calibrate",
        bags / "icyMain",
        bags / "icyMiddle",
        "--config",
        "settings.yaml",
        "--out",
        "model",
    )
    assert set(_files("model")) == {
        "manifest.yaml",
        "encoder.onnx",
        "tree.pkl",
        "transitions.npz",
        "report.html",
    }
    result = ocular("evaluate", bags / "icySide", "--model", "model", "--predictions", "p.npz")
    saved = np.load("p.npz")
    error = saved["observed"] - saved["mean"]
    covered = np.einsum("ni,nij,nj->n", error, np.linalg.inv(saved["covariance"]), error) <= 7.77944
    assert f"held {covered.mean():.1%} of {len(covered)}" in result.out
    assert covered.mean() >= 0.88
    np.testing.assert_allclose(saved["stamp"][:3], [0, 0.1, 0.2])
    assert np.all((saved["leaf"] < 0) == (saved["status"] >= 2))

    ocular("evaluate", bags / "icySide", "--model", "model", "--predictions", "o.npz", "--online")
    widening = np.load("o.npz")["covariance"][:, 0, 0] / saved["covariance"][:, 0, 0]
    assert widening.min() == 1 < widening.max()
    assert np.all((np.load("o.npz")["status"] == 1) == ((widening > 1) & (saved["status"] == 0)))


def test_a_seed_fixes_the_bag_and_the_model(bags):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        Path(name).mkdir()
        ocular(
            "simulate", "--map", "icyMain", "--out", f"{name}/bag", "--duration", 2, "--seed", seed
        )
        ocular(
            "calibrate",
            bags / "icyMain",
            "--config",
            SIMULATOR_SETTINGS,
            "--out",
            f"{name}/model",
            "--method",
            "ocular-affine",
            "--seed",
            seed,
        )
    for part in ("bag", "model"):
        assert _files(f"a/{part}") == _files(f"b/{part}") != _files(f"c/{part}")


def test_a_model_is_extended_as_if_its_bags_were_still_there(bags):
    common = ("--config", SIMULATOR_SETTINGS, "--method", "split", "--out")
    ocular("calibrate", bags / "icyMain", *common, "first")
    ocular("calibrate", bags / "icyMain", bags / "icySide", *common, "both")
    ocular("calibrate", bags / "icySide", "--from", "first", *common, "more", "--no-transitions")
    assert _files("more")["tree.pkl"] == _files("both")["tree.pkl"] != _files("first")["tree.pkl"]
    for earlier, words in (("more", "keeps no transitions"), ("first", "already holds one of")):
        assert (
            words
            in ocular("calibrate", bags / "icyMain", "--from", earlier, *common, "no", expect=1).err
        )


def test_inspect_guesses_ids_and_colours_and_keeps_a_file_that_is_there():
    palette = np.array([(0, 0, 0), (1, 2, 3), (4, 5, 6), (7, 8, 9)], np.uint8)
    write_bag(Path("ids"), scene.messages())
    write_bag(
        Path("colours"),
        scene.messages(
            semantic_segmentation=lambda m: wire.image(m.header, palette[m.codes], "rgb8")
        ),
    )
    assert "camera.xyz" in ocular("inspect", "ids", expect=1).err
    assert "Kept the existing" in ocular("inspect", "colours", expect=1).out
    assert load_settings(Path("settings.yaml")).classes.ids == (7, 14, 21)
    ocular("inspect", "colours", "--force", expect=1)
    assert load_settings(Path("settings.yaml")).classes.colors == ("#010203", "#040506", "#070809")


def test_names_stay_text_and_reports_are_self_contained(bags):
    name = "<script>$\\x$[red]"
    Path("s.yaml").write_text(
        SIMULATOR_SETTINGS.read_text().replace("ice,", f"'{name}',")
        + f"    classes.aliases: ['ice={name}']\n"
    )
    shutil.copytree(bags / "icyMain", "<b>bag")
    assert f"on {name}" in ocular("calibrate", "<b>bag", "--config", "s.yaml", "--out", "model").out
    html = Path("model/report.html").read_text()
    assert ("<script>" in html, "<b>" in html, "on &lt;script&gt;" in html) == (False, False, True)
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', html))
    assert html.index("regions held") < html.index("<h2>")


def test_the_verdict_says_when_coverage_is_broken():
    def kicked(moment):
        vx, vy, wz = moment.odometry.twist
        return scene.PLAIN["odom"](
            moment._replace(
                odometry=moment.odometry._replace(twist=(vx + 0.2 * (moment.number % 2), vy, wz))
            )
        )

    write_bag(Path("bag"), scene.messages(odom=kicked))
    Path("s.yaml").write_text(SIMULATOR_SETTINGS.read_text() + "    classes.ids: [7, 14, 21]\n")
    assert (
        "Coverage falls short"
        in ocular("evaluate", "bag", "--model", ROOT / "models/icy_roads", "--config", "s.yaml").out
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("calibrate absent --config CONFIG --out m", "absent does not exist"),
        ("calibrate short --config CONFIG --out m", "too little data"),
        ("calibrate short --config CONFIG --out m --method best", "choose from"),
        ("calibrate short --config CONFIG --out short", "not a model folder"),
        ("calibrate short --config absent.yaml --out m", "absent.yaml"),
        ("evaluate short --model short", "manifest.yaml"),
        ("evaluate short --model short --report mine.html", "not one of our reports"),
        ("simulate --map moon --out bag", "icySide"),
        ("simulate --map icySide --out short", "already exists"),
        ("simulate --map icySide --storage sqlite3 --out mine.html#2", "leave ?, # and % out"),
        ("inspect mine.html", "is not a bag"),
        ("reproduce planning --suite rough", "camera, planar, random"),
    ],
)
def test_errors_are_one_message_and_nothing_is_lost(arguments, message):
    ocular("simulate", "--map", "icySide", "--out", "short", "--duration", 8)
    Path("mine.html").write_text("mine")
    before = _files("short")
    assert (
        message
        in ocular(*arguments.replace("CONFIG", str(SIMULATOR_SETTINGS)).split(), expect=1).err
    )
    assert (_files("short"), Path("mine.html").read_text(), Path("m").exists()) == (
        before,
        "mine",
        False,
    )


def test_help_imports_nothing_heavy():
    script = "import sys, ocular_ros.cli; print({'numpy', 'pydantic', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.fixture
def two_roads(monkeypatch):
    """Each held-out road takes its own calibrations, and a third would show nothing more."""
    for name in ("camera", "rough"):
        monkeypatch.setitem(SUITES, name, SUITES[name]._replace(maps=("icySide", "icyMiddle")))


def test_reproduce_coverage_writes_every_cell(two_roads):
    ocular(
        "reproduce",
        "coverage",
        "--suite",
        "rough",
        "--seeds",
        1,
        "--steps",
        6000,
        "--tests",
        400,
        "--json",
        "rows.json",
    )
    rows = {
        (row["map"], row["method"], row["region"]): row
        for row in json.loads(Path("rows.json").read_text())
    }
    assert len(rows) == 2 * 9 * 2
    for name in ("icySide", "icyMiddle"):
        ours, paper, none = (
            rows[name, method, "OOD"] for method in ("ocular-learned", "ocular", "nocp")
        )
        assert (
            none["coverage"]
            < 75
            < 87
            < min(ours["coverage_ice"], ours["coverage_gravel"], paper["coverage"])
        )
        assert ours["volume"] < paper["volume"]
    assert "ocular-plain-autoencoder" in Path("report.html").read_text()


def test_reproduce_planning_writes_every_cell(two_roads, monkeypatch):
    """The test of coverage calibrates all the methods, and on several cores."""
    monkeypatch.setattr(planning, "METHODS", ("nocp", "ocular", "ocular-learned"))
    with joblib.parallel_config("sequential"):
        ocular("reproduce", "planning", "--trials", 1, "--steps", 6000, "--json", "rows.json")
    rows = json.loads(Path("rows.json").read_text())
    assert len(rows) == 2 * 6
    for row in rows:
        assert row["success"] + row["collision"] + row["timeout"] == 100
        assert (row["steps"] is None) == (row["success"] == 0)
        assert row["success"] == 100 or row["method"] not in ("ocular-learned", "oracle")
        assert 0 <= row["fallback"] < 30
    assert "data:image/gif" in Path("report.html").read_text()

import os
import re
import resource
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from ocular_ros.api import OcularError, load, save
from ocular_ros.bags.writer import write_bag
from ocular_ros.installed import shipped_model
from ocular_ros.model.fit import Calibration
from ocular_ros.settings.file import load_settings
from support import scene
from support.cli import SIMULATOR_SETTINGS, ocular

CALIBRATE = ("calibrate", "bag", "--config", SIMULATOR_SETTINGS, "--method", "split")
EVALUATE = ("evaluate", "bag", "--model", shipped_model())


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    bag = tmp_path_factory.mktemp("recorded") / "bag"
    ocular("simulate", "--map", "icyMain", "--out", bag, "--duration", 60)
    return bag


@pytest.fixture
def bag(recorded):
    shutil.copytree(recorded, "bag")


def _everything():
    return {file: file.is_file() and file.read_bytes() for file in Path().rglob("*")}


@contextmanager
def _files_limited_to(size):
    """Writes fail part-way, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def _mounted(*arguments):
    if subprocess.run(["mount", *arguments], capture_output=True).returncode:
        pytest.skip("mounting is not allowed here")
    try:
        yield Path(arguments[-1])
    finally:
        subprocess.run(["umount", arguments[-1]], check=True)


def _small_disk(name, size):
    Path(name).mkdir()
    return _mounted("-t", "tmpfs", "-o", f"size={size}", "none", name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("evaluate --predictions bag/bag.mcap", "not one of our predictions"),
        ("evaluate --predictions link", "not one of our predictions"),
        ("evaluate --predictions mine.npz", "not one of our predictions"),
        ("evaluate --predictions pipe", "not one of our predictions"),
        ("evaluate --predictions absent/p.npz", "absent is not a folder"),
        ("evaluate --predictions one --report bag/../one", "cannot hold both"),
        ("reproduce coverage --suite absent --json mine.json", "not one of our result tables"),
        ("reproduce planning --suite absent --json report.html", "cannot hold both"),
        ("inspect absent --out x.png", "cannot hold both"),
        ("inspect absent --out bag/metadata.yaml --force", "not one of our settings"),
        ("inspect absent --out nav2.yaml --force", "not one of our settings"),
        ("inspect absent --out plot.yaml --force", "not one of our pictures"),
        ("inspect absent --out .", "is a folder"),
        ("calibrate --out theirs", "not a model folder"),
        ("calibrate --out theirs --force", "not a model folder"),
        ("calibrate --out model --force", "report.html exists and is not one of our reports"),
        ("calibrate --out mine.json/model", "mine.json is not a folder"),
    ],
)
def test_what_is_not_ours_is_refused_before_any_work(bag, arguments, message):
    Path("link").symlink_to("bag/bag.mcap")
    os.mkfifo("pipe")
    np.savez("mine.npz", mean=np.zeros(3))
    Path("mine.json").write_text('[{"map": "mine"}]')
    Path("nav2.yaml").write_text(
        "ocular: {ros__parameters: {alpha: 0.1}}\namcl: {ros__parameters: {alpha1: 0.2}}"
    )
    Figure(figsize=(12, 4), dpi=100).savefig("plot.png")
    Path("theirs").mkdir()
    Path("theirs/manifest.yaml").write_text("format_version: 1\nname: my dataset")
    shutil.copytree(shipped_model(), "model")
    Path("model/report.html").write_text("mine")
    before = _everything()
    command, *options = arguments.split()
    start = {"evaluate": EVALUATE, "calibrate": CALIBRATE}.get(command, [command])
    error = ocular(*start, *options, expect=1).err
    assert message in error
    assert "Reading" not in error
    assert _everything() == before


def test_our_own_outputs_are_replaced_through_links_and_keep_their_permissions(bag):
    Path("link.npz").symlink_to("p.npz")
    ocular(*EVALUATE, "--predictions", "link.npz")
    Path("p.npz").chmod(0o600)
    first = Path("p.npz").stat().st_ino
    ocular(*EVALUATE, "--predictions", "link.npz")
    assert Path("link.npz").is_symlink()
    assert Path("p.npz").stat().st_ino != first
    assert Path("p.npz").stat().st_mode & 0o777 == 0o600
    assert sorted(map(str, Path().iterdir())) == ["bag", "link.npz", "p.npz", "report.html"]


@pytest.mark.parametrize("edited", ["# Written by `ocular inspect`.\n[", "valid"])
def test_force_replaces_edited_settings_and_the_first_releases_picture(bag, edited):
    Path("settings.yaml").write_text(edited.replace("valid", SIMULATOR_SETTINGS.read_text()))
    Figure(figsize=(12, 4), dpi=100).savefig("settings.png")
    before = _everything()
    ocular("inspect", "bag", "--force")
    changed = {file.name for file, data in _everything().items() if data != before[file]}
    assert changed == {"settings.yaml", "settings.png"}


@pytest.mark.parametrize(
    "arguments",
    [("inspect", "bag", "--force"), EVALUATE, (*EVALUATE, "--predictions", "p.npz")],
)
def test_a_write_that_fails_leaves_the_old_file(bag, arguments):
    ocular(*arguments)
    before = _everything()
    with _files_limited_to(100):
        assert "cannot write to" in ocular(*arguments, expect=1).err
    assert _everything() == before


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_bag_that_fails_leaves_nothing(storage):
    messages = list(scene.messages())
    with _files_limited_to(1000), pytest.raises(OcularError, match="cannot write to bag"):
        write_bag(Path("bag"), messages, storage)
    assert not _everything()


def test_a_mount_point_takes_a_model_and_another(shipped):
    with _small_disk("disk", "8m") as disk:
        (disk / "lost+found").mkdir()
        save(shipped, disk)
        save(shipped.at(0.2), disk, force=True)
        assert load(disk).settings.alpha == 0.2


def test_a_file_mounted_on_its_own_is_written(bag):
    shutil.copy(SIMULATOR_SETTINGS, "host.yaml")
    Path("settings.yaml").touch()
    with _mounted("--bind", "host.yaml", "settings.yaml"):
        ocular("inspect", "bag", "--force")
    assert load_settings(Path("host.yaml")).camera.xyz == (0, 0, 0.9)


def test_a_disk_that_fills_keeps_the_old_model_and_the_new_one_goes_elsewhere(
    bag, shipped, monkeypatch
):
    def fill_then_fit(*arguments, fit=Calibration.model):
        with pytest.raises(OSError, match="No space"):
            Path("disk/filler").write_bytes(bytes(4 << 20))
        return fit(*arguments)

    monkeypatch.setattr(Calibration, "model", fill_then_fit)
    with _small_disk("disk", "4m") as disk:
        save(shipped, disk / "model")
        before = _everything()
        error = ocular(*CALIBRATE, "--out", disk / "model", "--force", expect=1).err
        assert before.items() <= _everything().items()
        assert len(list((disk / "model").iterdir())) == 3
    assert load(re.search(r"No space.* is in (\S+) instead", error)[1]).method == "split"

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import onnxruntime
import pytest

from ocular_ros import __version__
from ocular_ros.api import OcularError, load, shipped_model
from support.cli import ROOT


def _reuse_machine_code(installed):
    """Numba trusts its cache if the source's time and size are the same."""
    for file in (ROOT / "ocular_ros").rglob("*"):
        copy = installed / file.relative_to(ROOT / "ocular_ros")
        if file.suffix in (".nbi", ".nbc") and copy.parent.is_dir():
            shutil.copy(file, copy)
        elif file.suffix == ".py" and copy.exists():
            shutil.copystat(file, copy)


def test_a_wheel_runs_the_demo_outside_the_checkout():
    ignored = shutil.ignore_patterns(".*", "build", "install", "log", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, "source", ignore=ignored)
    options = ["--quiet", "--no-deps", "--ignore-installed", "--prefix", "prefix"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, "./source"], check=True)
    shutil.rmtree("source")
    (package,) = Path("prefix").resolve().rglob("ocular_ros/installed.py")
    _reuse_machine_code(package.parent)
    environment = os.environ | {
        "PYTHONPATH": f"{package.parents[1]}:{os.environ.get('PYTHONPATH', '')}"
    }
    script = "from ocular_ros.installed import share_folder; print(share_folder())"
    share = Path(
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip()
    )
    assert share.is_relative_to(Path("prefix").resolve())
    for file in ("launch/ocular.launch.py", "config/ocular.rviz", "isaac/icy_roads.py"):
        assert (share / file).is_file()
    programs = {each.name: each for each in Path("prefix").rglob("bin/*")}
    helpers = ("calibrator", "guard", "planner", "simulator", "parameters")
    assert set(programs) == {"ocular", *(f"ocular_{name}" for name in helpers)}
    for_ros = {each.name: each for each in share.parents[1].glob("lib/ocular_ros/*")}
    assert set(for_ros) == set(programs)
    shown = subprocess.check_output([for_ros["ocular"], "demo"], env=environment, text=True)
    assert all(words in shown for words in ("asphalt", "ice", "uncalibrated", "2 of 2 subgoals"))
    assert "Alone it hits the bank" in shown
    assert "behind the guard it stays" in shown
    assert Path("report.html").read_text().count("data:image/png") == 2


def test_the_versions_agree():
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == __version__
    assert f'version="{__version__}"' in (ROOT / "setup.py").read_text()


def test_an_old_onnxruntime_is_blamed_and_not_the_model(monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("Could not find an implementation for Equal(13)")

    monkeypatch.setattr(onnxruntime, "InferenceSession", refuse)
    with pytest.raises(OcularError, match="not part of a usable model"):
        load(shipped_model())
    monkeypatch.setattr(onnxruntime, "__version__", "1.20.1")
    with pytest.raises(OcularError, match=r"^onnxruntime 1\.20\.1 is too old"):
        load(shipped_model())

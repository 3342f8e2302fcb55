"""The manual's commands, settings, links and examples."""

import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from ruamel.yaml import YAML

from ocular_ros import api
from ocular_ros.cli import app
from ocular_ros.installed import shipped_model
from ocular_ros.messages import cdr
from ocular_ros.messages.interface import CALIBRATOR_OUTPUTS, GUARD_OUTPUTS, PLANNER_OUTPUTS
from ocular_ros.settings.file import flatten, load_settings
from ocular_ros.settings.reference import setting_fields
from support.cli import ROOT, ocular
from support.ros import node_process, peer_session

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def _blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def _commands(page):
    return [
        shlex.split(line, comments=True)
        for block in _blocks(page, "sh")
        for line in block.splitlines()
    ]


def _run(script):
    return subprocess.check_output([sys.executable, ROOT / script], text=True, encoding="utf-8")


def test_the_reference_is_current():
    assert _run("docs/make_reference.py") == (ROOT / "docs/reference.md").read_text()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_names_exists(page):
    text, fields = page.read_text(), setting_fields()
    assert set(re.findall(r"\bapi\.(?!py`)(\w+)", text)) <= set(api.__all__)
    groups = "|".join({name.partition(".")[0] for name in fields if "." in name})
    assert set(re.findall(rf"`((?:{groups})\.(?!py`)\w+)`", text)) <= set(fields)
    for block in _blocks(page, "yaml"):
        Path("block.yaml").write_text(block)
        load_settings(Path("block.yaml"))
    for program, *arguments in filter(None, _commands(page)):
        if program == "make":
            subprocess.run(
                ["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True
            )
        elif program == "ocular":
            command = typer.main.get_command(app)
            while hasattr(command, "commands"):
                command = command.commands[arguments.pop(0)]
            command.make_context("ocular", arguments)


def test_a_new_user_can_follow_the_tutorial():
    for seed, name in enumerate(("run_1", "run_2", "run_3", "other_site")):
        robot = ("--map", "icyMain", "--robot", "unicycle", "--seed", seed)
        ocular("simulate", *robot, "--out", name, "--duration", 30)
    commands = [each for each in _commands(ROOT / "docs/your-robot.md") if each[0] != "ros2"]
    *offline, (node, _, *node_arguments), replay = commands
    for _, *arguments in offline:
        ocular(*arguments)
    assert load_settings(Path("settings.yaml")).classes.obstacles == ("snow",)
    with peer_session() as peer, node_process(node.removeprefix("ocular_"), *node_arguments):
        heard = peer.listen("/ocular/gaussians", cdr.POINT_CLOUD)
        player = subprocess.Popen([sys.executable, "-m", "ocular_ros", *replay[1:], "--loop"])
        peer.until(lambda: heard and peer.says("ocular: coverage", "calibrated"))
        player.send_signal(signal.SIGINT)
        assert player.wait(20) == 0


def test_the_array_example_restores_coverage():
    ours, theirs = map(float, re.findall(r"([\d.]+)%", _run("examples/arrays.py")))
    assert theirs < 70 < 89 < ours < 94


def test_the_pytorch_mppi_example_arrives():
    options = ("--params-file", ROOT / "config/simulator.yaml", "-p", f"model:={shipped_model()}")
    lockstep = ("-p", "simulator.lockstep:=true", "-p", "simulator.speed:=4.0")
    with node_process("calibrator", *options), node_process("simulator", *options, *lockstep):
        assert float(_run("examples/with_pytorch_mppi.py").split()[0]) <= 0.5


def test_rviz_and_nav2_settings_name_our_topics():
    ours = {f"/ocular{name[1:]}" for name in CALIBRATOR_OUTPUTS}
    ours |= {f"/ocular_planner{name[1:]}" for name in PLANNER_OUTPUTS}
    ours |= {f"/ocular_guard{name[1:]}" for name in GUARD_OUTPUTS}
    displays = YAML(typ="safe").load(ROOT / "config/ocular.rviz")["Visualization Manager"][
        "Displays"
    ]
    assert {each["Topic"]["Value"] for each in displays if "Topic" in each} - ours == {"/odom"}
    nav2 = dict(flatten(YAML(typ="safe").load(ROOT / "config/nav2.yaml")))
    assert {value for name, value in nav2.items() if name.endswith("mask_topic")} < ours
    # Merged into a user's file, it must replace no list of theirs and cancel no speed zone.
    assert not [name for name in nav2 if name.endswith(("filters", "plugins", "speed_limit_topic"))]

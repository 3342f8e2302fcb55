import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from rcl_interfaces.srv import GetParameters

from ocular_ros.errors import OcularError
from ocular_ros.motion.presets import build_dynamics
from ocular_ros.settings import DynamicsSettings, Settings
from ocular_ros.settings.file import load_settings, parse_settings, save_settings
from ocular_ros.settings.ros_parameters import check_readable_by_ros, file_settings, parameters_of
from support.ros import node_process

HEAD = "/**:\n  ros__parameters:\n"
CLEAN = HEAD + "    alpha: 0.001\n    dynamics: {dt: 1.0}\n    classes: {names: [ice, on]}\n"


def _load(text, encoding="utf-8"):
    Path("settings.yaml").write_bytes(text.encode(encoding))
    return load_settings(Path("settings.yaml"))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("0.001", "1e-3").replace("1.0", "1"), "utf-8"),
        (CLEAN.replace("\n", "\r\n"), "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN.replace("[ice", "!!python/tuple [ice"), "utf-8"),
        (CLEAN.replace("ice", "' Ice'"), "utf-8"),
        (
            CLEAN.replace(
                "dynamics: {dt: 1.0}", "dynamics.dt: 1.0\n    use_sim_time: true\n    camera:"
            ),
            "utf-8",
        ),
        (
            CLEAN.replace("/**", "/robot/ocular") + "amcl:\n  ros__parameters: {alpha1: 2}\n",
            "utf-8",
        ),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(text, encoding):
    assert _load(text, encoding) == _load(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "    alhpa: 0.1", "alhpa is not a setting .did you mean alpha"),
        (HEAD + "    dt: 0.1", "did you mean dynamics.dt"),
        (HEAD + "    alpha: 0,1", "alpha: .*'0,1'"),
        (HEAD + "    alpha: 10", "alpha: .*less than 1"),
        (HEAD + "    alpha: 5e-324", "alpha: .*greater than or equal"),
        (HEAD + "    alpha: .nan", "alpha: "),
        (HEAD + "    alpha: 0.1\n    alpha: 0.2", "duplicate key"),
        (HEAD + "    dynamics.dt: 0.1\n    dynamics: {dt: 0.2}", "dynamics.dt is set twice"),
        (HEAD + "    classes: {names: [a, b], ids: [1]}", "1 values for 2 names"),
        (HEAD + "    classes: {names: [a], obstacles: [wal]}", "classes.obstacles names .'wal'"),
        (HEAD + "    camera: {xyz: [0, 0, 1]}", "together"),
        (HEAD + "    map: {range: 60, resolution: 0.01}", "limit is 2048"),
        (CLEAN.replace("/**", "/a/ocular") + CLEAN.replace("/**", "/b/ocular"), "different robots"),
        ("alpha: 0.1", "must stand under"),
        ("", "mapping"),
        ("[" * 5000, "nested deeper"),
        ("#" * 300_000, "larger than the limit"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9)),
            "expands past",
        ),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_file_is_refused_with_its_cause(text, message):
    with pytest.raises(OcularError, match=f"(?s)settings.yaml.*{message}"):
        _load(text)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("camera: {xyz: [0.2, 0, 1]}", "camera.xyz: .*decimal point"),
        ("dynamics: {A: [[1.0], [2.0]]}", "dynamics.A: .*list of lists"),
        ("camera:", "camera: .*leave it out"),
        ("camera: {}", "camera: .*leave it out"),
        ("model: ~", "model: .*leave it out"),
        ("classes: {ids: []}", "classes.ids: .*leave it out"),
        ("classes: {ids: [1, 010]}", "classes.ids: .*010 as octal"),
        ("classes: {names: [ice, on]}", "classes.names: .*on as true or false"),
    ],
)
def test_what_ros_would_refuse_or_misread_is_named(line, message):
    Path("settings.yaml").write_text(f"{HEAD}    {line}\n")
    with pytest.raises(OcularError, match=f"settings.yaml: line 3, {message}"):
        check_readable_by_ros(Path("settings.yaml"))
    Path("settings.yaml").write_text(
        f"{HEAD}    autostart: off\n    classes.names: ['on', '010']\n"
        f"amcl:\n  ros__parameters:\n    {line}\n"
    )
    check_readable_by_ros(Path("settings.yaml"))


def test_a_node_gets_the_sections_that_name_it_in_types_that_ros_takes():
    Path("settings.yaml").write_text(
        "/a/ocular:\n  ros__parameters: {alpha: 0.3}\n"
        "/*/ocular:\n  ros__parameters: {confidence: 0.5}\n"
        f"{HEAD}    alpha: 0.2\n    monitor:\n    dynamics: {{start_std: [0, 0.5], noise: []}}\n"
    )
    everywhere = {"alpha": 0.2, "dynamics.start_std": [0.0, 0.5]}
    assert repr(parameters_of("/ocular", [Path("settings.yaml")])) == repr(everywhere)
    named = parameters_of("/a/ocular", [Path("settings.yaml")])
    assert named == everywhere | {"alpha": 0.3, "confidence": 0.5}


SECTIONS = [
    "/**:\n  ros__parameters: {alpha: 0.2, model: any, planner.margin: 0.2}\n",
    "ocular:\n  ros__parameters:\n    {alpha: 0.3, model: own, planner.robot_radius: 0.6,\n"
    "     topics: {odom: fused, cmd_accel: muxed}}\n",
    "ocular_planner:\n  ros__parameters:\n"
    "    {alpha: 0.4, topics.cmd_vel: wish, planner.margin: 0.0, planner.max_speed: 1.0}\n",
]


@pytest.mark.parametrize("sections", itertools.permutations(SECTIONS))
def test_calibration_launch_and_node_agree_in_any_order_of_sections(sections):
    settings, files = _load("".join(sections)), ["--params-file", "settings.yaml"]
    assert (settings.alpha, settings.model, settings.topics.cmd_vel) == (0.3, "own", "cmd_vel")
    assert parse_settings(parameters_of("/ocular", [Path("settings.yaml")])) == settings
    assert parse_settings(file_settings("/ocular", files)) == settings
    guard = parse_settings(file_settings("/ocular_guard", files))
    limits, topics = guard.planner, guard.topics
    assert (limits.robot_radius, limits.margin, limits.max_speed) == (0.6, 0.2, 2.0)
    assert (topics.odom, topics.cmd_accel, topics.cmd_vel) == ("fused", "cmd_accel", "cmd_vel")
    with pytest.raises(OcularError, match="settings for ocular, but none for /robot/ocular"):
        file_settings("/robot/ocular", files)
    later = [*files, "-p", "model:=010", "-p", "ocular_guard:alpha:=0.5", "-p", "confidence:=0.5"]
    assert file_settings("/ocular", later) == file_settings("/ocular", files) | {"model": "010"}


def test_a_running_node_reads_its_file_as_calibration_does(peer):
    Path("s.yaml").write_text("ocular:\n  ros__parameters: {alpha: 0.3}\n" + SECTIONS[0])
    Path("own.yaml").write_text("/**/ocular:\n  ros__parameters: {model: own}\n")
    files = ("--params-file", "s.yaml", "--params-file", "own.yaml")
    with node_process("calibrator", *files, "-p", "model:=typed", "-p", "autostart:=false"):
        peer.until(lambda: "ocular" in peer.node.get_node_names() and peer.diagnostics)
        alpha, model = peer.call(
            GetParameters, "/ocular/get_parameters", names=["alpha", "model"]
        ).values
    assert (alpha.double_value, model.string_value) == (0.3, "typed")


@pytest.mark.parametrize("section", ["amcl", "/robot/*"])
def test_a_file_for_other_nodes_is_refused(section):
    Path("theirs.yaml").write_text(
        f"{HEAD}    use_sim_time: true\n{section}:\n  ros__parameters: {{alpha: 0.2}}\n"
    )
    with pytest.raises(OcularError, match=re.escape(f"for {section}, but none for /ocular")):
        file_settings("/ocular", ["--params-file", "theirs.yaml"])
    Path("ours.yaml").write_text(f"{HEAD}    alpha: 0.3\n")
    both = ["--params-file", "theirs.yaml", "--params-file", "ours.yaml"]
    assert file_settings("/ocular", both) == {"alpha": 0.3}


def test_the_launch_file_gets_a_matrix_row_by_row():
    _load(f"{HEAD}    dynamics: {{state: [vx, wz], A: [[1, 0.5], [0, 1]]}}\n")
    assert repr(parameters_of("/ocular", [Path("settings.yaml")])["dynamics.A"]) == (
        "[1.0, 0.5, 0.0, 1.0]"
    )


def test_an_alpha_near_zero_is_refused_by_a_model(shipped):
    with pytest.raises(OcularError, match="alpha must lie between"):
        shipped.at(5e-324)


def test_written_settings_read_back():
    settings = Settings(
        classes={"names": ["y", "1", "a: b"], "colors": ["#000001", "112233", "1e3456"]}
    )
    save_settings(settings, Path("settings.yaml"), "two\nlines")
    assert load_settings(Path("settings.yaml")) == settings


def test_a_model_fixes_dynamics_classes_and_geometry(shipped):
    bound = Settings(
        classes={"names": ["SNOW", "ice", "asphalt", "ice"], "ids": [1, 2, 3, 4]}
    ).bound_to(shipped.settings)
    assert (bound.classes.names, bound.classes.ids) == (
        ("asphalt", "ice", "ice", "snow"),
        (3, 2, 4, 1),
    )
    for given in (
        {"dynamics": {"dt": 0.2}},
        {"footprint": {"cells": 9}},
        {"classes": {"names": ["ice"]}},
    ):
        with pytest.raises(OcularError, match="the model was calibrated with"):
            Settings(**given).bound_to(shipped.settings)


def test_presets_integrate_their_equations():
    point = build_dynamics(DynamicsSettings(dt=0.5))
    np.testing.assert_allclose(point.gain @ [1, 2, 9, 4, -4, 1], [1, 0.5, 3, 0])
    unicycle = build_dynamics(DynamicsSettings(model="unicycle", dt=1.0, lag=1.0))
    kept = np.exp(-1)
    np.testing.assert_allclose(unicycle.gain @ [0, 9, 2, 1, 2, 1], [kept, 0, 2, 1 - kept, 2])


def test_outcomes_are_in_the_starting_frame():
    motion = (1, 1, np.pi / 2), (1, 3, -np.pi), (1, 0, 0.5)
    np.testing.assert_allclose(
        build_dynamics(DynamicsSettings()).outcome(*motion), [2, 0, 0, 1], atol=1e-12
    )
    unicycle = build_dynamics(DynamicsSettings(model="unicycle"))
    np.testing.assert_allclose(unicycle.outcome(*motion), [2, 0, np.pi / 2, 1, 0.5], atol=1e-12)


def test_a_linear_model_takes_the_users_matrices():
    given = {
        "model": "linear",
        "state": ["wz", "vx"],
        "action": ["angular.z"],
        "A": [1, 2, 3, 4],
        "B": [5, 6],
    }
    dynamics = build_dynamics(DynamicsSettings(**given, Q=[1, 0, 0, 1], start_std=[1, 0]))
    assert (dynamics.gain @ [1, 0, 10, 100, 1]).tolist() == [512, 634]
    assert dynamics.covariance.tolist() == [[2, 3], [3, 10]]
    for q, message in (([1], "needs 2 x 2"), ([1, 2, 2, 1], "positive definite")):
        with pytest.raises(OcularError, match=message):
            build_dynamics(DynamicsSettings(**given, Q=q))

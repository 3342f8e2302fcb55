"""Verdicts that can fail, sizes in physical units, and what a calibration lacks."""

import io
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ocular_ros import api
from ocular_ros.model.fit import Calibration
from ocular_ros.model.known_ground import KnownGround
from ocular_ros.model.novelty import ANY_MOTION
from ocular_ros.model.provenance import Provenance
from ocular_ros.model.transitions import OUTDATED
from ocular_ros.report.assessment import Assessment
from ocular_ros.report.gaps import gaps_in
from ocular_ros.report.pictures import frame_picture
from ocular_ros.report.tables import range_table, size_table, stop_table
from ocular_ros.research.methods import fit_method
from support import synthetic
from support.cli import SHIPPED_MODEL, SIMULATOR_SETTINGS, ocular

BLIND = api.Settings(dynamics={"model": "unicycle"}, terrain={"source": "none"})
NOISE = np.sqrt(np.diag(synthetic.DYNAMICS.Q))


def _road(count, seed, noise=1.0):
    data = synthetic.transitions(count, seed, terrain=1)
    mean = synthetic.DYNAMICS.mean(data.twist, data.action)
    outcome = mean + noise * (data.outcome - mean)
    return api.Transitions.from_arrays(data.twist, data.action, None, outcome)


def _in_fallback(data, rows=True):
    return replace(data, status=data.status + rows * api.Status.UNKNOWN_GROUND)


def _calibrated(*runs):
    calibration = Calibration(data := api.Transitions.join(runs), BLIND)
    model = fit_method(calibration, "split")
    held_out = api.evaluate(model, data[calibration.split.held_out])
    return Assessment("m", held_out, "abcd"[: len(runs)], is_held_out=True)


def test_calibration_fails_on_a_bag_that_is_unlike_the_rest():
    alike = [_calibrated(*(_road(1500, 4 * k + n) for n in range(4))) for k in range(10)]
    assert [found.failures for found in alike] == [[]] * 10
    found = _calibrated(*(_road(1500, n, 1.4 if n == 2 else 1) for n in range(4)))
    assert found.evaluation.coverage >= 0.9
    assert found.verdict.startswith("FAILED")
    assert [name for name in "abcd" if f"bag {name}" in found.verdict] == ["c"]


def test_one_bag_fails_if_its_end_is_unlike_its_start():
    changed = api.Transitions.concatenate([_road(3000, 0), _road(1500, 1, 1.6)])
    assert _calibrated(changed).failures
    assert not _calibrated(_road(4500, 0)).failures


@pytest.mark.parametrize(
    ("count", "noise", "status", "words"),
    [
        (2000, 1.0, 0, "Passed"),
        (2000, 1.25, 0, "falls short: all"),
        (2000, 1.0, 3, "100.0% of the answers were the fallback"),
        (20, 1.0, 0, "too few"),
    ],
)
def test_the_verdict_on_new_driving(count, noise, status, words):
    model, data = api.fit(_road(4000, 0), BLIND, "split"), _road(count, 1, noise)
    result = api.evaluate(model, replace(data, status=data.status + status))
    figures = api.write_report(result, "report.html")
    assert (figures["passed"], words in figures["verdict"]) == (words == "Passed", True)
    assert words in Path("report.html").read_text()


def test_the_fallback_does_not_make_up_for_the_misses_of_a_leaf():
    model, data = api.fit(_road(4000, 0), BLIND, "split"), _road(6000, 1)
    worse = api.Transitions.concatenate([_road(150, 2, 1.25), _in_fallback(_road(500, 3, 0.5))])
    result = api.evaluate(model, api.Transitions.join([data, worse]))
    found = Assessment("m", result, "ab")
    assert found.coverage.groups["bag b"].coverage.high > 0.9
    assert found.coverage.groups["all"].fallback < 0.1
    assert re.search(r"FAILED.* bag b \([67]\d% where it was not the fallback\)", found.verdict)


def test_kept_rows_from_before_a_change_are_answered_as_any_others():
    model, data = api.fit(_road(4000, 0), BLIND, "split"), _road(50, 1)
    outdated = api.evaluate(model, replace(data, status=data.status + OUTDATED))
    np.testing.assert_array_equal(outdated.ratio2, api.evaluate(model, data).ratio2)


def test_sizes_are_those_of_the_true_noise():
    model = api.fit(data := _road(20_000, 0, noise=2.0), BLIND, "split")
    figures = api.write_report(api.evaluate(model, _road(500, 1, 2.0)), "report.html", data)
    sizes = list(figures["sizes"]["all"].values())
    np.testing.assert_allclose(sizes[:3], 2 * NOISE[[0, 3, 4]] * 9.236**0.5, rtol=0.03)
    assert "± 3.1 cm" in Path("report.html").read_text()
    assert not api.write_report(api.evaluate(model, data), "report.html", data)["passed"]


@pytest.fixture(scope="module")
def forwards():
    data = synthetic.delayed_drive(300, 0, slope=0.0)
    return api.fit(data, BLIND, "ocular-affine"), data


def test_tube_stops_and_range_match_the_robot(forwards):
    model, _ = forwards
    result = api.evaluate(model, synthetic.delayed_drive(100, 1, slope=0.0))
    figures = api.write_report(result, "report.html")
    sizes, stops = figures["sizes"]["all"], figures["stops"]["any ground"]
    assert sizes["position_m"] < sizes["tube_m"] < 0.5
    assert 0.88 < sizes["tube_coverage"] < 1
    # It brakes 0.2 s late, with a time constant of 0.2 s.
    assert 0.35 < stops["distance_m"][stops["speed_m_s"].index(1.0)] < 0.4 + 2 * sizes["tube_m"]
    np.testing.assert_allclose(figures["range"]["any ground"]["speed_m_s"], (-0.2, 2.2), atol=0.1)


def test_a_tube_that_is_too_narrow_is_in_the_verdict_although_each_step_is_covered(forwards):
    model, data = forwards[0], synthetic.delayed_drive(100, 1, slope=0.0)
    assert "tube" not in Assessment("m", api.evaluate(model, data), "a").verdict
    narrow = replace(model, tube=model.tube._replace(shapes=model.tube.shapes / 4))
    verdict = Assessment("m", api.evaluate(narrow, data), "a").verdict
    assert re.search(r"^Passed.* too narrow as stored: all \([1-7]\d%\)", verdict)


def test_each_table_says_how_much_was_the_fallback(forwards):
    model, data = forwards
    data = _in_fallback(data[:2000], np.arange(2000) % 100 == 50)
    found = Assessment("m", result := api.evaluate(model, data), "a")
    assert result.fell_back.sum() == 20
    for table in (size_table, stop_table, range_table):
        assert dict(zip(*table(found).table, strict=True))["fallback"] == "1.0%"
    # Each of those steps is in ten rollouts of a second.
    assert found.sizes["all"].tube_fallback == pytest.approx(0.1, abs=0.005)
    all_along = Assessment("m", api.evaluate(model, _in_fallback(forwards[1][:200])), "a")
    assert all_along.sizes["all"][3:] == (1, None, None, 1)


def test_a_lack_of_stops_is_explained_by_what_the_guard_does_about_it(forwards):
    def told(model, data=forwards[1]):
        return gaps_in(model, replace(data, action=data.twist[:, ::2]))[0]

    def blind(**known):
        return replace(forwards[0], known_motion=ANY_MOTION._replace(**known))

    assert "may take those stops for too short" in told(forwards[0])
    assert "only a creep" in told(blind())
    assert "weakest hard braking that was met, 0.8 m/s²" in told(blind(weakest_braking=0.8))
    seeing = replace(blind(grip_limits=np.ones(256)), settings=synthetic.SETTINGS)
    seeing = replace(seeing, known_ground=KnownGround.anything(1))
    assert "no more grip than this ground has shown" in told(seeing)


def test_what_was_never_driven_is_named(forwards):
    model, data = forwards

    def missing(twist, action):
        text = " ".join(gaps_in(model, replace(data, twist=twist, action=action)))
        kinds = ("braking", "reversing", "left", "right", "slopes", "held", "smoothly", "waver")
        return {kind for kind in kinds if kind in text}

    stopping = data.action * (np.arange(len(data)) % 40 > 3)[:, None]
    assert missing(data.twist, stopping) == {"reversing", "slopes", "held"}
    stopping[data.twist[:, 0] > 1] = (2, 0)
    found = Assessment("m", api.evaluate(model, data[:99]), "a", replace(data, action=stopping))
    assert "No hard braking from over 1.0 m/s" in found.gaps[0]
    header, row = stop_table(found).table
    assert [row[header.index(f"{speed} m/s")][-1] for speed in (1, 1.5)] == ["m", "?"]
    wave = np.sin(np.arange(len(data)) / 30)[:, None] * (1, 0, 1) + (0, 0, 1)
    assert missing(wave, wave[:, ::2]) == {"braking", "right", "slopes", "smoothly"}
    noisy = wave[:, ::2] + np.random.default_rng(0).normal(0, 0.1, (len(data), 2))
    assert missing(wave, noisy) & {"waver", "smoothly"} == {"waver"}
    noisy[:1500] = wave[:1500, ::2]
    assert not missing(wave, noisy) & {"waver", "smoothly", "held"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Two bags, a model that keeps its transitions, and an uncalibrated one that does not."""
    folder = tmp_path_factory.mktemp("site")
    for seed, name in enumerate(("old", "new")):
        ocular(
            "simulate", "--map", "icyMain", "--out", folder / name, "--duration", 60, "--seed", seed
        )
    overconfident = "    dynamics.noise: [0.003, 0.003, 0.03, 0.03]\n"
    (folder / "s.yaml").write_text(SIMULATOR_SETTINGS.read_text() + overconfident)
    common = ("calibrate", folder / "old", "--config", folder / "s.yaml", "--check", "--out")
    ocular(*common, folder / "good", "--method", "split")
    ocular(*common, folder / "bad", "--method", "nocp", "--no-transitions", expect=3)
    return folder


def test_a_check_fails_if_any_of_the_models_does(site):
    shown = ocular("evaluate", site / "new", "--model", SHIPPED_MODEL, "--check").out
    assert all(words in shown for words in ("Passed", " cm", " m/s", "Stopping distance"))
    both = ("evaluate", site / "new", "--model", site / "bad", "--model", SHIPPED_MODEL)
    shown = ocular(*both, "--check", "--json", "f.json", expect=3).out
    assert ["verdict", "FAILED", "passed"] in [line.split() for line in shown.splitlines()]
    figures = json.loads(Path("f.json").read_text())
    bad, good = figures["models"]
    assert (figures["passed"], bad["model"], good["model"]) == (False, "bad", "icy_roads")
    assert bad["coverage"] == bad["uncalibrated"] < 0.8 < 0.88 < good["coverage"]
    assert "one --model" in ocular(*both, "--predictions", "p.npz", expect=1).err
    Path("mine.json").write_text("{}")
    assert "not one of our" in ocular(*both, "--json", "mine.json", expect=1).err


@pytest.mark.parametrize("model", ["good", "bad"])
def test_a_bag_of_the_calibration_is_known_under_any_name(site, model):
    shutil.copytree(site / "old", "renamed")
    shown = ocular("evaluate", "renamed", "--model", site / model, "--check", expect=3).out
    assert "so it is no test" in shown
    ocular("evaluate", "renamed", site / "new", "--model", site / model, "--json", "f.json")
    (found,) = json.loads(Path("f.json").read_text())["models"]
    assert found["bags_in_calibration"] == ["renamed"]
    assert found["transitions"] == found["groups"]["bag new"]["transitions"]


def test_evaluate_reads_bags_with_the_settings_of_the_calibration(site):
    Path("s.yaml").write_text(
        SIMULATOR_SETTINGS.read_text().replace("ice,", "glass,")
        + "    classes.aliases: [ice=glass]\n    topics.odom: odom\n"
    )
    ocular("calibrate", site / "old", "--config", "s.yaml", "--out", "m", "--method", "split")
    # Named, it is taken even where another topic would fit better.
    assert Provenance.read(Path("m"), api.load("m")).settings.topics.model_fields_set == {"odom"}
    command = ("evaluate", site / "new", "--model", "m")
    shown = ocular(*command).out
    assert "on glass" in shown
    assert shown == ocular(*command, "--config", "s.yaml").out


def test_a_notebook_reads_a_bag_and_prints_little(site):
    settings, model = api.load_settings(str(site / "s.yaml")), api.load(site / "good")
    data = api.read_bags(str(site / "old"), settings, model)
    np.testing.assert_array_equal(data.outcome, api.load_transitions(site / "good", model).outcome)
    for each in (settings, model, data, api.evaluate(model, data)):
        assert len(repr(each)) < 400


def test_matrices_may_be_arrays_but_not_transposed():
    given = {"model": "linear", "state": ["vx", "wz"], "action": ["linear.x"], "Q": np.eye(2)}
    given |= {"A": [[1, 2], [3, 4]], "start_std": np.zeros(2)}
    dynamics = api.Settings(dynamics=given | {"B": np.array([[5], [6]])}).dynamics
    assert (dynamics.A, dynamics.B, dynamics.Q) == ((1, 2, 3, 4), (5, 6), (1, 0, 0, 1))
    with pytest.raises(ValueError, match=r"B has the shape \(1, 2\)"):
        api.Settings(dynamics=given | {"B": np.array([[5, 6]])})


def test_a_padded_mask_lies_where_the_map_reads_it():
    def drawn(mask, **options):
        picture = frame_picture(np.full((30, 40), 2.0), mask, None, ["a", "b"], **options)
        return np.array(Image.open(io.BytesIO(picture.data)), dtype=float)

    mask = np.repeat([1, 2], [10, 20])[:, None].repeat(40, axis=1)
    padded, plain = np.pad(mask, ((5, 5), (0, 0))), drawn(mask)
    assert np.abs(drawn(padded, fit="pad_centre") - plain).mean() < 0.1
    assert np.abs(drawn(padded, fit="pad_end") - plain).mean() > 1
    assert np.abs(drawn(mask, colour=np.full((60, 80, 3), 255, np.uint8)) - plain).mean() > 1


def test_a_planner_that_imports_the_api_gets_no_matplotlib():
    script = "import sys, ocular_ros.api; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"

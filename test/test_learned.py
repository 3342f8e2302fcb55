from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from ocular_ros.api import (
    CalibratedRollouts,
    OcularError,
    Odometry,
    Settings,
    Status,
    Transitions,
    evaluate,
    fit,
    load,
    save,
)
from ocular_ros.model import windows
from ocular_ros.model.fit import Calibration
from ocular_ros.motion.presets import regressors
from ocular_ros.report.sizes import recorded_tubes
from ocular_ros.research.methods import fit_method
from ocular_ros.terrain.map import Grid
from support.synthetic import DYNAMICS, SETTINGS, delayed_drive, transitions


@pytest.fixture(scope="module")
def calibration():
    driven = [delayed_drive(150, seed, terrain) for seed, terrain in enumerate((1, 2))]
    return Calibration(Transitions.join(driven), SETTINGS)


@pytest.fixture(scope="module")
def model(calibration):
    return fit_method(calibration)


@pytest.fixture(scope="module")
def road():
    return delayed_drive(150, 10)


def _tube_on_ice(model):
    """Its median radius after a second, and the share of new driving that it holds."""
    tubes = recorded_tubes(evaluate(model, delayed_drive(100, 2, terrain=2)))
    return np.median(tubes.radius), tubes.held.mean()


@pytest.fixture(scope="module")
def mostly_road():
    return Transitions.join([delayed_drive(400, 0), delayed_drive(120, 1, terrain=2)])


def test_a_lower_alpha_never_narrows_a_tube(mostly_road):
    model = fit(mostly_road, SETTINGS, "ocular-affine")
    tables = [model.at(alpha).tube_thresholds2 for alpha in (0.2, 0.1, 0.07, 0.05)]
    assert np.diff(tables, axis=0).min() >= 0
    assert _tube_on_ice(model.at(0.05))[1] >= 0.95


@pytest.mark.parametrize("rare_terrain_windows", [200, 60])
def test_a_rare_terrain_does_not_get_the_tube_of_the_road(
    mostly_road, monkeypatch, rare_terrain_windows
):
    """As in a calibration of hours, few rows start a window. With 60, too few do to be ranked."""
    monkeypatch.setattr(windows, "_MOST_WINDOWS", 350)
    monkeypatch.setattr(windows, "_WINDOWS_OF_A_RARE_TERRAIN", rare_terrain_windows)
    model = fit(mostly_road, SETTINGS, "ocular-affine")
    assert (len(model.tube.scores[2][0].scores2) >= 50) == (rare_terrain_windows == 200)
    radius, held = _tube_on_ice(model)
    assert held >= 0.9
    assert radius < 0.7


def _area(result):
    return np.exp(np.linalg.slogdet(result.gaussians.covariance[:, 3:, 3:])[1].mean() / 2)


@pytest.mark.parametrize("terrain", [1, 2])
def test_the_history_makes_a_delayed_robots_regions_ten_times_tighter(model, terrain):
    test = delayed_drive(150, 10, terrain)
    learned, affine = evaluate(model, test), evaluate(model.memoryless, test)
    assert min(learned.coverage, affine.coverage) >= 0.88
    assert _area(learned) < 0.1 * _area(affine)
    assert learned.fell_back.mean() <= 0.03


@pytest.mark.parametrize("change", [{"jitter": 1.0}, {"slope": 0.17}])
def test_an_unseen_driver_or_slope_falls_back_and_is_covered(model, change):
    result = evaluate(model, delayed_drive(60, 11, **change))
    assert np.mean(result.gaussians.status == Status.NOVEL_INPUT) > 0.85
    assert result.covered[result.fell_back].mean() >= 0.9


def test_inputs_that_were_each_seen_but_never_together_are_novel(model, road):
    """Full acceleration under a command that has long matched the speed."""
    twist, history = np.array([[1.0, 0, 0]] * 2), np.zeros((2, road.history.shape[1]))
    history[:, 8::2], history[1, [2, 5]] = 1.0, (0.08, -0.4)
    assert model.predict(twist, twist[:, :2], road.footprint[:2], history).status.tolist() == [0, 4]


def test_a_caller_with_no_history_gets_the_calibrated_affine_answer(calibration, model, road):
    ours = model.predict(road.twist, road.action, road.footprint)
    affine = evaluate(fit_method(calibration, "ocular-affine"), road).gaussians
    np.testing.assert_array_equal(ours.covariance, affine.covariance)


def test_arrays_in_the_order_of_time_need_no_history(road):
    bare = Transitions.from_arrays(road.twist, road.action, road.footprint, road.outcome)
    derived = bare.with_history(DYNAMICS, 0.5).history
    np.testing.assert_allclose(derived[:, 5:], road.history[:, 5:], atol=1e-9)


def test_held_out_outcomes_do_not_reach_the_network(calibration, model):
    data = calibration.transitions
    other = fit(replace(data, outcome=data.outcome + calibration.split.held_out[:, None]), SETTINGS)
    for ours, theirs in zip(model.network, other.network, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(other.tree.threshold, model.tree.threshold)


def test_the_stored_network_gives_the_published_gaussian_in_plain_numpy(model, road):
    save(model, "model")
    loaded = load("model")
    for ours, theirs in zip(*(evaluate(m, road).gaussians for m in (model, loaded)), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    said = evaluate(loaded, road).gaussians
    rows = said.leaf >= 0
    latent = loaded.encoder(road.footprint)[:, :5]
    inputs = np.c_[road.twist, road.action, road.history, latent].astype(np.float32)
    network, ones = loaded.network, np.ones((len(inputs), 1))
    active = centred = np.c_[inputs - network.centre, ones]
    for layer in (network.first, *network.hidden):
        summed = active @ layer.T
        active = np.c_[summed / (1 + np.exp(-summed)), ones]
    output, states = active @ network.last.T, len(network.root)
    correction = output[:, :states] + centred @ network.linear[:states].T
    whitener = np.zeros((len(inputs), states, states))
    whitener[(..., *np.tril_indices(states))] = output[:, states + 6 :]
    diagonal = (..., *np.diag_indices(states))
    whitener[diagonal] = np.exp(whitener[diagonal].clip(-5, 5))
    mean = regressors(road.twist, road.action) @ DYNAMICS.gain.T + correction
    np.testing.assert_allclose(said.mean[rows], mean[rows], atol=1e-5)
    root = network.root @ np.linalg.inv(whitener)
    covariance = loaded.regions.scale[said.leaf, None, None] * root @ root.transpose(0, 2, 1)
    np.testing.assert_allclose(said.covariance[rows], covariance[rows], rtol=1e-3, atol=1e-11)


def test_rollouts_carry_the_commands_in_flight(model, road):
    rollouts, grid = CalibratedRollouts(model), Grid(np.ones((320, 320), np.uint8), (-8, -8), 0.05)
    start, history = Odometry.planar(0, (0, 0, 0), (1.6, 0, 0)), np.zeros(road.history.shape[1])
    history[8::2] = 1.6
    rollouts.update(grid, start, history=history)
    braking = np.tile([[1.0], [0.0]], (12, 1, 1))
    rolled = rollouts.rollout(braking)
    assert (rolled.status == 0).all()
    np.testing.assert_allclose(rolled.states[[1, 2, 11], 4, 0], [1.6, 1.35, 1.0], atol=0.1)
    state = rollouts.start.T
    for action in braking:
        state, _ = rollouts.step(state, action.T)
    np.testing.assert_allclose(state[0, :7], rolled.states[-1, :, 0], atol=1e-5)
    with pytest.raises(OcularError, match="N x 23 states"):
        rollouts.step(state[:, :7], braking[0].T)


def test_with_little_data_or_nothing_to_learn_it_keeps_the_affine_leaves():
    for data in (delayed_drive(60, 0), transitions(1500, 0, 1)):
        model = fit(data, SETTINGS)
        assert (model.method, model.network) == ("ocular-learned", None)


def test_minutes_of_fast_commands_that_differ_from_each_other_give_a_usable_model():
    drives = [delayed_drive(240, code, code, hertz=32, wander=0.5) for code in (1, 2, 3)]
    early, late = ([each[rows] for each in drives] for rows in (slice(4000), slice(4000, None)))
    model = fit(Transitions.join(early), SETTINGS)
    assert {leaf.terrain for leaf in model.leaves} == {1, 2, 3}
    for test in late:
        result = evaluate(model, test, online=True)
        assert result.coverage >= 0.89
        assert result.fell_back.mean() < 0.25


class _Cubic(torch.nn.Module):
    def forward(self, twist, action):
        return 0.1 * torch.cat([action**3, twist], dim=1)


def _cubic(twist, action):
    return _Cubic()(torch.tensor(twist), torch.tensor(action)).numpy()


def _cubic_robot(count, seed):
    data = transitions(count, seed, 1)
    noise = np.random.default_rng(seed).normal(0, 0.001, data.outcome.shape)
    return replace(data, outcome=_cubic(data.twist, data.action) + noise)


def test_a_users_own_function_is_the_nominal_model():
    data, test = _cubic_robot(700, 0), _cubic_robot(2000, 1)
    preset, own = (fit(data, SETTINGS, nominal=each) for each in (None, _cubic))
    result = evaluate(own, test)
    assert result.coverage >= 0.88
    assert np.median(result.volume) < 0.02 * np.median(evaluate(preset, test).volume)
    save(own, "model")
    np.testing.assert_array_equal(evaluate(load("model", _cubic), test).covered, result.covered)
    for wrong in (None, lambda twist, action: 2 * _cubic(twist, action)):
        with pytest.raises(OcularError, match="another nominal model"):
            load("model", wrong)


@pytest.mark.parametrize(
    ("nominal", "message"),
    [
        (lambda twist, _: twist, r"shape \(700, 3\); expected \(700, 5\)"),
        (lambda twist, action: np.nan * _cubic(twist, action), "row 0 is not finite"),
        (lambda twist: twist, "nominal model failed"),
    ],
)
def test_a_bad_nominal_function_is_named(nominal, message):
    with pytest.raises(OcularError, match=message):
        fit(_cubic_robot(700, 0), SETTINGS, nominal=nominal)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_users_onnx_file_goes_into_the_model_folder():
    names = ["twist", "action"]
    torch.onnx.export(
        _Cubic(), (torch.ones(1, 3), torch.ones(1, 2)), "mine.onnx", input_names=names,
        dynamic_axes={name: {0: "batch"} for name in names}, opset_version=17, dynamo=False,
    )  # fmt: skip
    dynamics = {"model": "unicycle", "nominal": "mine.onnx"}
    settings, test = Settings(dynamics=dynamics, classes=SETTINGS.classes), _cubic_robot(2000, 1)
    save(fit(_cubic_robot(700, 0), settings), "model")
    Path("mine.onnx").write_text("not a network")
    model = load("model")
    result = evaluate(model, test)
    assert result.covered_uncalibrated.all()
    assert result.coverage >= 0.88
    assert settings.bound_to(model.settings).dynamics == model.settings.dynamics
    with pytest.raises(OcularError, match=r"dynamics.nominal is 'mine.onnx' but"):
        settings.bound_to(SETTINGS)
    with pytest.raises(OcularError, match=r"dynamics.nominal: cannot use mine.onnx"):
        fit(test, settings)


def test_where_the_nominal_function_is_undefined_the_answer_is_a_finite_fallback():
    def partial(twist, action):
        return np.where(action[:, :1] == 0.5, np.nan, _cubic(twist, action))

    model = fit(data := _cubic_robot(700, 0), SETTINGS, "ocular-affine", nominal=partial)
    answer = model.predict(np.zeros((2, 3)), [(0.4, 0), (0.5, 0)], data.footprint[:2])
    assert answer.status.tolist() == [0, Status.NOVEL_INPUT]
    assert np.isfinite(answer.mean).all()


def test_rollouts_of_a_model_with_no_camera_need_no_map():
    settings = Settings(dynamics=SETTINGS.dynamics, terrain={"source": "none"})
    rollouts = CalibratedRollouts(fit(delayed_drive(60, 0), settings, "ocular-affine"))
    nothing_seen = Grid(np.zeros((8, 8), np.uint8), (0, 0), 0.05)
    rollouts.update(nothing_seen, Odometry.planar(0, (0, 0, 0), (1.0, 0, 0)))
    assert not rollouts.rollout(np.tile([[1.0], [0.0]], (20, 1, 1))).status.any()

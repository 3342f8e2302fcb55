from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from ocular_ros.api import OcularError, Status, Transitions, evaluate, fit
from ocular_ros.conformal.ranks import conformal_rank, mahalanobis2
from ocular_ros.conformal.tree import build_features, find_leaves
from ocular_ros.model.fit import Calibration
from ocular_ros.model.split import split_by_time
from ocular_ros.motion.axes import motion_axes
from ocular_ros.motion.presets import regressors
from ocular_ros.research.methods import fit_method
from ocular_ros.terrain.classes import FOREIGN
from support.synthetic import SETTINGS, transitions, uniform


@pytest.fixture(scope="module")
def calibration():
    return Calibration(transitions(8000, 0), SETTINGS)


@pytest.fixture(scope="module")
def model(calibration):
    return fit_method(calibration, "ocular-affine")


@pytest.mark.parametrize("terrain", [1, 2])
@pytest.mark.parametrize("method", ["ocular", "ocular-affine"])
def test_each_terrain_is_covered(calibration, method, terrain):
    assert (
        0.895
        <= evaluate(fit_method(calibration, method), transitions(20_000, 1, terrain)).coverage
        <= 0.935
    )


def test_one_global_threshold_is_not_enough(calibration):
    assert evaluate(fit_method(calibration, "split"), transitions(5000, 1, 2)).coverage < 0.85


def test_the_correction_recovers_the_true_size(calibration, model):
    ice = transitions(2000, 1, 2)
    volume = np.median(evaluate(model, ice).volume)
    assert 2**5 <= volume <= 1.25 * 2**5
    assert volume < 0.75 * np.median(evaluate(fit_method(calibration, "ocular"), ice).volume)


def test_whole_calibrations_put_leaf_coverage_where_the_beta_law_does():
    quantiles, met = [], []
    for seed in range(300):
        model = fit(transitions(400, seed, 1), SETTINGS, "split", seed)
        (leaf,), regions = model.leaves, model.regions
        coverage = stats.chi2.cdf(regions.scale[0] * regions.radius2, 5)
        rank = conformal_rank(len(leaf.scores2), 0.1, 0.9, leaf.design_effect)
        quantiles.append(stats.beta.cdf(coverage, rank, len(leaf.scores2) + 1 - rank))
        met.append(coverage >= 0.9)
    assert stats.kstest(quantiles, "uniform").pvalue > 0.001
    assert np.mean(met) >= 0.87


def test_held_out_outcomes_move_only_the_scores(calibration, model):
    data = calibration.transitions
    changed = replace(data, outcome=data.outcome + calibration.split.held_out[:, None] * 0.3)
    other = fit(changed, SETTINGS, "ocular-affine")
    assert other.encoder.onnx_model == model.encoder.onnx_model
    for ours, theirs in zip(model.leaves, other.leaves, strict=True):
        np.testing.assert_array_equal(ours.gain, theirs.gain)
        assert ours.design_effect == theirs.design_effect
        assert theirs.scores2[0] > ours.scores2[0]


def test_leaves_are_those_of_scikit_learn(calibration):
    model, data = fit_method(calibration, "ocular"), transitions(3000, 2)
    features = build_features(
        motion_axes(model.dynamics)[1],
        regressors(data.twist, data.action),
        model.encoder(data.footprint),
    )
    nodes = model.estimator.tree_
    inner = np.flatnonzero(nodes.children_left >= 0)
    features[inner, nodes.feature[inner]] = nodes.threshold[inner]
    on_path = model.estimator.decision_path(features).toarray()
    assert len(model.leaves) > 2
    np.testing.assert_array_equal(
        find_leaves(model.tree, features.T), (on_path * (model.tree.leaf + 1)).max(1) - 1
    )


def test_alpha_changes_without_recalibrating(model):
    test = transitions(20_000, 3)
    for alpha in (0.3, 0.05):
        assert evaluate(model.at(alpha), test).coverage == pytest.approx(
            1 - alpha + 0.008, abs=0.014
        )
    with pytest.raises(OcularError, match=r"needs \d+ held-out scores"):
        model.at(1e-5)


@pytest.mark.parametrize(
    ("twist", "action", "code", "status"),
    [
        ((0.5, 0, 0), (0.5, 0), 1, Status.CALIBRATED),
        ((0.5, 0, 0), (0.5, 0), 0, Status.UNKNOWN_GROUND),
        ((0.5, 0, 0), (0.5, 0), 3, Status.NOVEL_INPUT),
        ((0.5, 0, 0), (0.5, 0), FOREIGN, Status.NOVEL_INPUT),
        ((2.0, 0, 0), (0.5, 0), 1, Status.NOVEL_INPUT),
        ((0.5, 0.5, 0), (0.5, 0), 1, Status.NOVEL_INPUT),
        ((0.5, 0, 0), (0.5, -2), 2, Status.NOVEL_INPUT),
    ],
)
def test_novel_input_falls_back(model, twist, action, code, status):
    answer = model.predict([twist], [action], uniform([code]))
    assert (answer.status[0], answer.leaf[0] < 0) == (status, bool(status))


def test_a_terrain_driven_only_slowly_is_novel_when_fast():
    data = transitions(9000, 0)
    model = fit(
        data[(data.footprint[:, 0, 0] == 1) | (data.twist[:, 0] < 0.2)], SETTINGS, "ocular-affine"
    )
    assert model.predict([(0.9, 0, 0)] * 2, [(0, 0)] * 2, uniform([1, 2])).status.tolist() == [0, 4]


def test_a_rare_terrain_falls_back_instead_of_hiding_in_a_leaf():
    terrain = np.where(np.arange(6000) % 1000 < 15, 2, 1)
    result = evaluate(
        fit(transitions(6000, 0, terrain), SETTINGS, "ocular-affine"), transitions(100, 1, 2)
    )
    assert result.fell_back.all()


def test_a_model_of_uniform_footprints_reads_a_mixed_one_by_the_ground_under_the_robot(model):
    footprints = uniform([1, 2]).copy()
    footprints[:, :3], footprints[:, :, :3] = uniform([2, 1])[:, :3], 0
    leaves = model.predict(np.zeros((2, 3)), np.zeros((2, 2)), footprints).leaf
    assert [model.leaves[leaf].terrain for leaf in leaves] == [1, 2]


def test_the_fallback_encloses_every_leaf(calibration):
    rng = np.random.default_rng(0)
    for model in (fit_method(calibration, name) for name in ("ocular", "ocular-affine")):
        regions = model.regions
        for motion in rng.uniform(-3, 3, (20, 5)):
            fallback = model.predict([motion[:3]], [motion[3:]], uniform([0]))
            sphere = rng.standard_normal((500, 5))
            sphere *= np.sqrt(regions.radius2) / np.linalg.norm(sphere, axis=1, keepdims=True)
            for gain, shape, scale in zip(*(each[:-1] for each in regions[:3]), strict=True):
                edge = gain @ [*motion, 1] + sphere @ np.linalg.cholesky(scale * shape).T
                assert (
                    mahalanobis2(edge - fallback.mean, fallback.covariance[0]).max()
                    <= regions.radius2
                )


def test_noiseless_odometry_gives_no_degenerate_region():
    data = transitions(3000, 0, 1)
    exact = replace(data, outcome=np.zeros_like(data.outcome))
    result = evaluate(fit(exact, SETTINGS), exact)
    assert result.coverage >= 0.9
    assert np.linalg.eigvalsh(result.gaussians.covariance).min() > 0


@pytest.mark.parametrize("count", [0, 1, 120])
def test_too_little_data_says_how_much_more_and_that_is_enough(count):
    with pytest.raises(OcularError, match=r"Record about (\d+) more \(\d+ s") as refusal:
        fit(transitions(count, 0, 1), SETTINGS, "ocular-no-vision")
    more = int(str(refusal.value).split("about ")[1].split()[0])
    assert fit(transitions(count + more, 0, 1), SETTINGS, "ocular-no-vision").leaves


def test_the_split_is_by_blocks_with_a_guard_gap_and_every_run_is_on_both_sides():
    data = Transitions.join([transitions(3000, 0), transitions(1500, 1), transitions(250, 2)])
    block, partition, held_out = split_by_time(data, 0.1, np.random.default_rng(0))
    assert not np.any(partition & held_out)
    assert np.median(np.bincount(block)) == pytest.approx(100, abs=10)
    for run in range(3):
        ours, theirs = (np.flatnonzero(side & (data.run == run)) for side in (partition, held_out))
        assert min(len(ours), len(theirs)) > 0.4 * np.sum(data.run == run)
        assert np.abs(ours[:, None] - theirs).min() >= 5


@pytest.mark.parametrize(
    ("twist", "action", "footprint", "message"),
    [
        ([[0, 0, np.nan]], [[0, 0]], uniform([1]), "row 0 of twist"),
        ([[0, 0]], [[0, 0]], uniform([1]), "twist has the shape"),
        ([[0, 0, 0]], [[0, 0, 0]], uniform([1]), "action has the shape"),
        ([[0, 0, 0]], [[0, 0]], np.full((1, 15, 15), 257), "class codes"),
        ([[0, 0, 0]], [[0, 0]], np.ones((1, 9, 9), int), "footprint has the shape"),
    ],
)
def test_bad_arrays_are_named(model, twist, action, footprint, message):
    with pytest.raises(OcularError, match=message):
        model.predict(twist, action, footprint)


def test_an_empty_batch_gives_an_empty_answer(model):
    assert model.predict(np.empty((0, 3)), np.empty((0, 2)), uniform([])).mean.shape == (0, 5)

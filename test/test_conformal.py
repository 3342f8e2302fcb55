import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ocular_ros.conformal.ranks import (
    cautious_effect,
    conformal_rank,
    conformal_threshold,
    design_effect,
    scores_needed,
)

SCORES = {"skewed": stats.lognorm(1.5), "heavy-tailed": stats.pareto(1.1), "tied": stats.poisson(6)}


@pytest.mark.parametrize(
    ("count", "alpha", "expected"),
    [(9, 0.1, 9), (15, 0.1, 15), (19, 0.1, 18), (30, 0.1, 28), (99, 0.1, 90), (99, 0.45, 55)],
)
def test_ranks_are_exact(count, alpha, expected):
    assert conformal_threshold(np.arange(1.0, count + 1), alpha) == expected


@given(st.integers(1, 40), st.sampled_from([0, 0.5, 0.9, 0.99]), st.sampled_from([1, 1.5, 3]))
def test_too_few_scores_are_never_clipped_to_the_largest(percent, confidence, effect):
    levels = (percent / 100, confidence, effect)
    needed = scores_needed(*levels)
    assert conformal_threshold(np.ones(needed - 1), *levels) == math.inf
    assert conformal_threshold(np.ones(needed), *levels) == 1


@given(st.integers(30, 3000), st.integers(8, 30))
def test_the_confident_rank_is_the_smallest_that_the_beta_law_allows(count, percent):
    alpha = percent / 100
    rank = conformal_rank(count, alpha, 0.9)
    chances = [stats.beta.sf(1 - alpha, k, count + 1 - k) for k in (rank - 1, rank)]
    assert chances[0] < 0.9 <= chances[1] + 1e-12


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize("confidence", [0, 0.9])
def test_coverage_over_repeated_calibrations_follows_the_beta_law(kind, confidence):
    law, count = SCORES[kind], 150
    draws = np.sort(law.rvs((800, count), random_state=np.random.default_rng(1)))
    coverage = law.cdf([conformal_threshold(scores, 0.1, confidence) for scores in draws])
    rank = conformal_rank(count, 0.1, confidence)
    # Ties can only add coverage.
    side = "greater" if kind == "tied" else "two-sided"
    assert (
        stats.kstest(coverage, stats.beta(rank, count + 1 - rank).cdf, alternative=side).pvalue
        > 0.001
    )
    assert coverage.mean() >= 0.898
    assert np.mean(coverage >= 0.9) >= confidence - 0.03


def test_correlated_scores_keep_their_confidence_only_with_the_design_effect():
    rng, block = np.random.default_rng(2), np.arange(3000) // 100
    naive, corrected = [], []
    for _ in range(400):
        partition, held_out = rng.random((2, 300)).repeat(10, axis=1)
        effect = design_effect(partition > np.quantile(partition, 0.9), block)
        naive.append(conformal_threshold(np.sort(held_out), 0.1, 0.9) >= 0.9)
        corrected.append(conformal_threshold(np.sort(held_out), 0.1, 0.9, effect) >= 0.9)
    assert np.mean(naive) < 0.75
    assert np.mean(corrected) >= 0.87


def test_rare_bursts_in_few_blocks_need_the_cautious_effect():
    rng, block = np.random.default_rng(3), np.arange(500) // 50

    def draw(bursts, length):
        return 2.5 * (rng.random(bursts) < 0.1).repeat(length) + rng.normal(size=bursts * length)

    true_threshold, met = np.quantile(draw(400_000, 1), 0.9), []
    for _ in range(1000):
        partition, held_out = draw(20, 25), np.sort(draw(20, 25))
        seen = design_effect(partition > np.quantile(partition, 0.9), block)
        effects = (seen, cautious_effect(seen, 10, 0.9))
        met.append(
            [conformal_threshold(held_out, 0.1, 0.9, each) >= true_threshold for each in effects]
        )
    as_seen, cautious = np.mean(met, axis=0)
    assert as_seen < 0.86 < cautious


def _crepes(scores, alpha):
    crepes = pytest.importorskip("crepes")
    return (
        crepes.ConformalRegressor().fit(scores).predict_int(np.zeros(1), confidence=1 - alpha)[0, 1]
    )


def _mapie(scores, alpha):
    regression = pytest.importorskip("mapie.regression")
    from sklearn.dummy import DummyRegressor

    zero = DummyRegressor(strategy="constant", constant=0).fit([[0]], [0])
    regressor = regression.SplitConformalRegressor(zero, confidence_level=1 - alpha, prefit=True)
    regressor.conformalize(np.zeros((len(scores), 1)), scores)
    return regressor.predict_interval(np.zeros((1, 1)))[1][0, 1, 0]


@pytest.mark.parametrize("library", [_crepes, _mapie])
@pytest.mark.parametrize("alpha", [0.05, 0.1, 0.25, 0.45])
def test_other_libraries_agree_except_where_floating_point_misleads_them(library, alpha):
    for count in range(21, 140):
        scores = np.arange(1.0, count + 1)
        exact = (count + 1) * (1 - Fraction(str(alpha)))
        assert conformal_threshold(scores, alpha) == math.ceil(exact)
        # Where the product is a whole number, its float may fall on either side of it.
        allowed = {math.ceil(exact), exact + 1} if exact.denominator == 1 else {math.ceil(exact)}
        assert library(scores, alpha) in allowed

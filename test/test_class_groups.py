"""A general network's classes: synonyms, rare ones and specks."""

from dataclasses import replace

import numpy as np
import pytest

from ocular_ros.api import Settings, Status, Transitions, evaluate, fit, load, save
from ocular_ros.model.fit import Calibration
from support.synthetic import transitions, uniform

NAMES = ["road", "ice", "path", "sidewalk", "litter", "mud", "sheet"]
ROAD, ICE, PATH, SIDEWALK, LITTER, MUD, SHEET = range(1, 8)
SETTINGS = Settings(dynamics={"model": "unicycle"}, classes={"names": NAMES})


def shown_as(data, code):
    return replace(data, footprint=uniform([code] * len(data)).copy())


def noisy(count, seed):
    """Road flickers into path in bands, and litter lies on road and ice alike."""
    data, rng = transitions(count, seed), np.random.default_rng(seed)
    footprints = data.footprint.copy()
    footprints[(footprints == ROAD) & (rng.random((count, 15, 1)) < 0.4)] = PATH
    for row in np.flatnonzero(rng.random(count) < 0.4):
        top, left = rng.integers(2, 9, 2)
        footprints[row, top : top + 2, left : left + 4] = LITTER
    return replace(data, footprint=footprints)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    gentle = transitions(4000, 4, terrain=ROAD)
    gentle = gentle[np.abs(np.c_[gentle.twist, gentle.action]).max(axis=1) < 0.45][:130]
    rare = [
        shown_as(transitions(130, 2, terrain=ROAD), SIDEWALK),
        shown_as(replace(mud := transitions(130, 3, ROAD), outcome=0.85 * mud.outcome), MUD),
        shown_as(gentle, SHEET),
    ]
    data = Transitions.concatenate([noisy(3000, 1), *rare])
    folder = tmp_path_factory.mktemp("groups") / "model"
    save(fit(data, SETTINGS, "ocular-affine"), folder)
    return load(folder)


def test_synonyms_and_specks_make_no_edges_and_no_fallback(model):
    assert model.known_ground.counts_as[ROAD] == model.known_ground.counts_as[PATH]
    clean, found = (evaluate(model, make(2000, 7)) for make in (transitions, noisy))
    assert found.fell_back.mean() < 0.02
    assert found.coverage > 0.88
    assert np.median(found.volume / clean.volume) == pytest.approx(1)


def test_a_rare_class_that_drives_alike_shares_a_leaf(model):
    found = evaluate(model, shown_as(transitions(500, 8, terrain=ROAD), SIDEWALK))
    assert found.fell_back.mean() < 0.02
    assert found.coverage > 0.86


@pytest.mark.parametrize("code", [MUD, SHEET, LITTER])
def test_ground_that_differs_or_was_never_tried_hard_still_falls_back(model, code):
    found = evaluate(model, shown_as(transitions(50, 9, terrain=ROAD), code))
    assert set(found.gaussians.status) == {Status.NOVEL_INPUT}


def test_classes_with_data_enough_keep_their_own_leaves_although_they_drive_alike():
    data = Transitions.concatenate(
        [shown_as(transitions(800, code, terrain=ROAD), code) for code in (ROAD, SIDEWALK)]
        + [shown_as(transitions(130, 0, terrain=ROAD), PATH)]
    )
    counts_as = Calibration(data, SETTINGS).counts_as
    assert counts_as[[ROAD, SIDEWALK]].tolist() == [ROAD, SIDEWALK]
    assert counts_as[PATH] in (ROAD, SIDEWALK)

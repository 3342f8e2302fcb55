"""Gives each terrain leaves of its own, and the fallback to those with too little data for that."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.conformal.partition import Rows, smallest_group, smallest_leaf
from ocular_ros.model.evaluation import evaluate
from ocular_ros.model.known_ground import KnownGround
from ocular_ros.model.model import Model
from ocular_ros.model.regions import EDGE
from ocular_ros.terrain.classes import ITSELF
from ocular_ros.terrain.looks import UNFAMILIAR

if TYPE_CHECKING:
    from ocular_ros.model.fit import Calibration

_MIXTURE_AT_AN_EDGE = 0.12
"""The chance that two points around the robot differ in class: a 6% share of another."""
_REDUNDANT_SPREAD = 0.1
"""A unit only repeats the terrain if less than this share of its spread is within terrains."""
_FEWEST_TO_JUDGE, _MOST_MISSED = 20, 1.5
"""Held-out rows of a class that shares a leaf, and its misses as a multiple of alpha. At the
default alpha, so few rows of a class that is truly covered fail by chance one time in eight."""


class Fitted(NamedTuple):
    """A model, and the rows that it was fitted on."""

    model: Model
    rows: Rows
    usable: Bools
    """The rows that it does not answer with the fallback."""


def fit_any_ground(calibration: "Calibration", corrects: bool) -> Fitted:
    """Without a camera all ground is one terrain."""
    rows, usable = calibration.rows(calibration.latents), calibration.seen
    model = calibration.model(calibration.leaves(rows, usable, corrects=corrects), usable)
    return Fitted(model, rows, usable)


def fit_terrains(calibration: "Calibration", corrects: bool) -> Fitted:
    """Give up the edges, and then the rarest terrains, until all that are left have leaves."""
    footprints, classes = calibration.transitions.footprint, calibration.classes
    latents, learned = calibration.latents, calibration.seen & calibration.split.partition
    rows, touched = calibration.rows(latents), latents[:, :classes].argmax(axis=1) + 1
    _zero_redundant_units(rows.features[:, classes - latents.shape[1] :], touched, learned)
    terrain = np.where(latents[:, classes] > _MIXTURE_AT_AN_EDGE, EDGE, touched)
    counts = np.bincount(touched[learned])
    if calibration.looks:
        counts[UNFAMILIAR] = 0
    levels, eager = (calibration.settings.alpha, calibration.settings.confidence), calibration.eager
    if eager and np.count_nonzero(terrain[learned] == EDGE) < smallest_leaf(*levels):
        terrain = touched
    least = min(smallest_group(*levels, eager)[0], counts.max())
    driven = set(np.flatnonzero(counts >= least).tolist())
    while True:
        known = KnownGround.of(footprints[learned], classes, driven, calibration.counts_as)
        usable = calibration.seen & (known.status(footprints) == 0)
        rows = rows._replace(group=terrain)
        model = calibration.model(calibration.leaves(rows, usable, corrects=corrects), usable)
        with_leaves = {leaf.terrain for leaf in model.leaves}
        if EDGE in terrain and not driven | {EDGE} <= with_leaves:
            terrain = touched
        elif left_out := driven - with_leaves:
            # Rarest first: it may be all that kept the others from being parted.
            driven.remove(min(left_out, key=lambda code: counts[code]))
        else:
            model = replace(model, encoder=calibration.encoder, known_ground=known)
            return Fitted(covering(calibration, model), rows, usable)


def covering(calibration: "Calibration", model: Model) -> Model:
    """`model`, but with the fallback for each class that its shared leaves fail to cover."""
    known = model.known_ground
    if not len(guests := np.flatnonzero(known.driven & (known.counts_as != ITSELF))):
        return model
    data = calibration.transitions[calibration.split.held_out]
    found, driven = evaluate(model, data), known.driven.copy()
    for code in guests:
        covered = found.covered[(data.terrain == code) & ~found.fell_back]
        driven[code] = len(covered) >= _FEWEST_TO_JUDGE and (
            1 - covered.mean() <= _MOST_MISSED * model.settings.alpha
        )
    known = known._replace(driven=driven)
    affine = model.affine and replace(model.affine, known_ground=known)
    return replace(model, known_ground=known, affine=affine)


def _zero_redundant_units(shape_units: Floats, terrain: Ints, rows: Bools) -> None:
    """Hide from the tree the shape units that only repeat the terrain, as on uniform footprints.

    It could part terrains by them as well as by contact, and then misplace any mixed footprint.
    """
    within = sum(
        shape_units[rows & (terrain == code)].std(axis=0, dtype=float)
        for code in np.unique(terrain[rows])
    )
    shape_units[:, within <= _REDUNDANT_SPREAD * shape_units[rows].std(axis=0, dtype=float)] = 0

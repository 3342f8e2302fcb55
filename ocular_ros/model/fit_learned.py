"""The default method: a network corrects the nominal model, and leaves calibrate the network."""

from dataclasses import replace

import numpy as np

from ocular_ros.arrays import Bools, Floats, Ints
from ocular_ros.conformal.ranks import mahalanobis2
from ocular_ros.model.fit import Calibration, require_torch
from ocular_ros.model.fit_terrains import covering
from ocular_ros.model.grip import grip_limits, weakest_braking
from ocular_ros.model.model import AFFINE, LEARNED, Model
from ocular_ros.model.novelty import KnownMotion
from ocular_ros.model.situations import Ground, Situations
from ocular_ros.motion.basis import SMALLEST_SPREAD, input_basis
from ocular_ros.motion.history import COMMANDS, LATEST_CHANGE, SLOPE
from ocular_ros.motion.presets import Dynamics
from ocular_ros.terrain.encoder import EDGE_UNITS

_FEWEST_ROWS, _FEWEST_EAGER_ROWS, _FEWEST_BLOCKS = 400, 150, 6
"""Of the partition set, for a network to be tried. At 10 Hz, 400 are about 90 s of driving."""
_FEWEST_FOR_A_RIVAL = 1000
"""The affine leaves are scored on their own rows, so on fewer they would always win."""
_SPLIT_PENALTY = 60.0
"""The network has taken what the features tell, and its rare wide misses only mimic a split.
So it is set well above the tree's usual one. It affects how tight the regions are, not coverage."""
_SMALLEST_LATENT_SPREAD = 0.3
"""Of a class's share of the ground. With less, each edge of a rare terrain would be novel."""
_MIRRORED_FIELDS = ("linear.y", "angular.x", "angular.z", "steering_angle")
_PLANAR_MIRROR = np.array([1, -1, -1, 1, -1, -1])


def fit_learned(calibration: Calibration) -> Model:
    """Calibrate `ocular-learned`. Where no network beats the affine leaves, they are kept."""
    affine, rows, usable = calibration.by_terrain(corrects=True)
    data, split = calibration.transitions, calibration.split
    units = calibration.classes + EDGE_UNITS if affine.encoder else 0
    ground = Ground(calibration.latents, np.zeros(len(data), dtype=np.int64))
    situations = Situations.of(data.twist, data.history, ground)
    actions = data.action.T.copy()
    inputs = situations.inputs(actions, units)
    learned = usable & split.partition
    # Ground that has changed still shows much of how the robot moves, and in what range.
    taught = learned | (usable & calibration.outdated)
    motion_inputs = inputs.shape[1] - units
    floors = np.repeat([SMALLEST_SPREAD, _SMALLEST_LATENT_SPREAD], [motion_inputs, units])
    slope = 3 + len(actions) + SLOPE
    extra = calibration.extra_margin * np.ptp(inputs[usable], axis=0)
    extra[slope : slope + 2] = extra[motion_inputs:] = 0
    known = KnownMotion.of(
        inputs[taught],
        inputs[usable & split.held_out],
        floors + extra,
        (slope, units),
        calibration.seed,
    )
    known = known._replace(
        grip_limits=grip_limits(
            data[usable], rows.group[usable], calibration.dynamics, affine.known_ground.counts_as
        ),
        weakest_braking=weakest_braking(data[usable], calibration.dynamics),
    )
    simple = replace(affine, method=LEARNED, known_motion=known)
    blocks, block = np.unique(split.block[taught], return_inverse=True)
    fewest = _FEWEST_EAGER_ROWS if calibration.eager else _FEWEST_ROWS
    if len(block) < fewest or len(blocks) < _FEWEST_BLOCKS:
        return simple

    require_torch()
    from ocular_ros.motion.network_training import FOLDS, Examples, train_network

    examples = Examples(
        inputs[taught].astype(float),
        calibration.residual[taught],
        _unpublished(calibration, taught),
    )
    flipped = affine.describe(data.footprint[taught, ::-1].copy(), data.pose[taught])
    mirrored = Examples(*_mirrored(*examples, calibration.dynamics, flipped.latents[:, :units]))
    basis = input_basis(examples.inputs, floors, calibration.dynamics, units)
    outdated = calibration.outdated[taught]
    network, out_of_fold, log_volume = train_network(
        examples, mirrored, basis, calibration.dynamics.covariance, block % FOLDS, calibration.seed,
        outdated, calibration.eager,
    )  # fmt: skip
    out_of_fold, log_volume = out_of_fold[~outdated], log_volume[~outdated]
    rival = affine.predictor.gaussians(affine.predictor.step(situations, actions))
    rival_volume = _log_volume(
        mahalanobis2((data.outcome - rival.mean)[learned], rival.covariance[learned]),
        np.linalg.slogdet(rival.covariance[learned])[1] / 2,
        rows.group[learned],
        calibration,
    )
    volume = _log_volume((out_of_fold**2).sum(axis=1), log_volume, rows.group[learned], calibration)
    # A robot that is learning has few rows, and there the network is taken without a contest.
    is_fair = not calibration.eager or np.count_nonzero(learned) >= _FEWEST_FOR_A_RIVAL
    if is_fair and not volume < rival_volume:
        return simple

    white = network.whitened(inputs, calibration.residual)
    white[learned] = out_of_fold  # The network's own errors there would flatter it.
    usable = usable & (known.novelty(inputs) <= 1)
    found = calibration.leaves(
        rows._replace(residual=white), usable, np.eye(white.shape[1]), split_penalty=_SPLIT_PENALTY
    )
    model = calibration.model(found, usable)
    if not {leaf.terrain for leaf in affine.leaves} <= {leaf.terrain for leaf in model.leaves}:
        return simple
    model = replace(
        simple,
        tree=model.tree,
        leaves=model.leaves,
        estimator=model.estimator,
        network=network,
        affine=replace(affine, method=AFFINE),
    )
    return calibration.with_tube(covering(calibration, model), usable)


def _unpublished(calibration: Calibration, rows: Bools) -> Floats:
    """What a rollout needs of the next situation beyond the published state, as in `Correction`."""
    data, dynamics = calibration.transitions, calibration.dynamics
    after = data.successors(dynamics.step)[rows]
    latest = data.history[after, LATEST_CHANGE : LATEST_CHANGE + 3]
    targets = np.c_[data.twist[after] - data.twist[rows], latest]
    targets[(after < 0) | ~rows[after]] = np.nan
    targets[:, dynamics.planar_index[dynamics.planar_index >= 3] - 3] = np.nan
    return np.asarray(targets)


def _mirrored(
    inputs: Floats, residual: Floats, unpublished: Floats, dynamics: Dynamics, latents: Floats
) -> tuple[Floats, Floats, Floats]:
    """The same examples with left and right exchanged; `latents` are of flipped footprints."""
    twist, motion = _PLANAR_MIRROR[3:], inputs.shape[1] - latents.shape[1]
    action = [-1 if field in _MIRRORED_FIELDS else 1 for field in dynamics.action]
    history = np.resize(action, motion - 3 - len(action))
    history[SLOPE:COMMANDS] = (1, -1, *twist, *twist)
    return (
        np.c_[inputs[:, :motion] * np.r_[twist, action, history], latents],
        residual * _PLANAR_MIRROR[dynamics.planar_index],
        unpublished * _PLANAR_MIRROR,
    )


def _log_volume(
    scores2: Floats, log_volume: Floats, group: Ints, calibration: Calibration
) -> float:
    """The mean log volume of regions that are scaled to cover 1 - alpha of each group."""
    total, states = float(log_volume.sum()), len(calibration.dynamics.state)
    for members in group == np.unique(group)[:, None]:
        threshold2 = np.quantile(scores2[members], 1 - calibration.settings.alpha)
        total += members.sum() * states / 2 * np.log(threshold2 + 1e-300)
    return total / len(group)

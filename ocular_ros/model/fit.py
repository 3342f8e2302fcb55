"""Calibration from start to end: split, encode, partition, and rank the held-out scores."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ocular_ros.arrays import Array, Bools, ClassCodes, Floats, Ints
from ocular_ros.conformal.leaf_gaussian import LeafFitter, LeafGaussian
from ocular_ros.conformal.partition import Partition, Partitioner, PartitionRows, smallest_leaf
from ocular_ros.conformal.ranks import scores_needed
from ocular_ros.conformal.tree import build_features, find_leaves
from ocular_ros.errors import OcularError
from ocular_ros.model.methods import DEFAULT_METHOD, Method, method_named
from ocular_ros.model.model import Model, check_shapes
from ocular_ros.model.novelty import KnownGround
from ocular_ros.model.regions import EDGE, Leaf, with_determinant_of
from ocular_ros.model.split import split_by_time
from ocular_ros.model.transitions import Transitions
from ocular_ros.model.tube import calibrate_tube
from ocular_ros.motion.axes import motion_axes
from ocular_ros.motion.presets import build_dynamics, regressors
from ocular_ros.settings import Settings
from ocular_ros.terrain.encoder import Encoder

_MIXTURE_AT_AN_EDGE = 0.12
"""The chance that two points around the robot differ in class: a 6% share of another."""
_RANGE_MARGIN = 0.1
_SMALLEST_MARGIN = 0.02


class Calibration:
    """One split of one data set, on which any number of methods can be fitted."""

    def __init__(self, transitions: Transitions, settings: Settings, seed: int = 0) -> None:
        self.transitions = data = transitions
        self.settings = settings.for_model_folder()
        self.dynamics = build_dynamics(settings.dynamics)
        self._classes = len(self.settings.classes.names)
        if not self._classes:
            raise OcularError("classes.names is empty: list the terrain classes")
        columns = ("twist", "action", "footprint", "outcome")
        check_shapes(self.dynamics, settings, **{name: getattr(data, name) for name in columns})
        self._seed = seed
        self.split = split_by_time(data, self.dynamics.dt, np.random.default_rng(seed))
        self._regressors = regressors(data.twist, data.action)
        self._residual = data.outcome - self._regressors @ self.dynamics.gain.T
        self._axes = motion_axes(self.dynamics)[1]
        self._encoders: dict[str | None, Encoder] = {}
        self.reconstruct: Callable[[ClassCodes], ClassCodes] | None = None
        """The autoencoder last trained, from end to end."""

    def fit(self, name: str = DEFAULT_METHOD) -> Model:
        """Calibrate the method `name`.

        Raises:
            OcularError: There is too little data; the message says how much more is needed.
        """
        method, data = method_named(name), self.transitions
        known = KnownGround.anything(self._classes)
        usable = np.ones(len(data), dtype=bool)
        if method.sees:
            usable = (data.status == 0) & (known.status(data.footprint) == 0)
        self._require_enough(usable)
        encoder = self._encoder(method, usable) if method.sees else None
        if encoder:
            places = encoder(data.footprint)
        else:
            places = data.pose[:, : 2 * (method.place == "position")].astype(np.float32)
        features = build_features(self._axes, self._regressors, places)
        if method.place == "shaped latent":
            known, usable, partition = self._partition_terrains(method, features, places, usable)
        else:
            partition = self._partition(method, features, np.zeros(len(data), np.int64), usable)
        leaves = self._leaves(method, partition, find_leaves(partition.tree, features.T), usable)
        model = Model(
            self.settings,
            name,
            encoder,
            partition.tree,
            leaves,
            known,
            estimator=partition.estimator,
        )
        if method.corrects:
            model = replace(model, tube=calibrate_tube(model, data, self.split, places, usable))
        return model

    def _encoder(self, method: Method, usable: Bools) -> Encoder:
        if method.place not in self._encoders:
            try:
                from ocular_ros.terrain.autoencoder import train_autoencoder
            except ImportError as error:
                raise OcularError(
                    f'training the encoder needs PyTorch ({error}): pip install "ocular_ros[train]"'
                ) from error
            rows = usable & self.split.partition
            nowhere = np.empty((np.count_nonzero(rows), 0), dtype=np.float32)
            self._encoders[method.place], self.reconstruct = train_autoencoder(
                self.transitions.footprint[rows],
                build_features(self._axes, self._regressors[rows], nowhere),
                self._residual[rows],
                self._classes,
                shaped=method.place == "shaped latent",
                seed=self._seed,
            )
        return self._encoders[method.place]

    def _partition_terrains(
        self, method: Method, features: Floats, latents: Floats, usable: Bools
    ) -> tuple[KnownGround, Bools, Partition]:
        """Each terrain gets leaves of its own, and so do the edges between them.

        A terrain too rare for that falls back, since it must not hide in another's leaf.
        """
        footprints, rows = self.transitions.footprint, usable & self.split.partition
        touched = latents[:, : self._classes].argmax(axis=1) + 1
        _blank_echoes(features[:, self._classes - latents.shape[1] :], touched, rows)
        terrain = np.where(latents[:, self._classes] > _MIXTURE_AT_AN_EDGE, EDGE, touched)
        counts = np.bincount(touched[rows])
        least = min(smallest_leaf(self.settings.alpha, self.settings.confidence), counts.max())
        driven = set(np.flatnonzero(counts >= least).tolist())
        while True:
            known = KnownGround.of(footprints[rows], self._classes, driven)
            kept = usable & (known.status(footprints) == 0)
            partition = self._partition(method, features, terrain, kept)
            with_leaves = {leaf.terrain for leaf in partition.leaves}
            if EDGE in terrain and not driven | {EDGE} <= with_leaves:
                terrain = touched  # There is not data enough to set the edges apart as well.
            elif left_out := driven - with_leaves:
                # Rarest first: it may be all that kept the others from being parted.
                driven.remove(min(left_out, key=lambda code: counts[code]))
            else:
                return known, kept, partition

    def _partition(
        self, method: Method, features: Floats, terrain: Ints, usable: Bools
    ) -> Partition:
        self._require_enough(usable)
        rows = usable & self.split.partition
        columns: tuple[Array, ...] = (
            features,
            self._regressors,
            self._residual,
            self.split.block,
            terrain,
        )
        chosen = PartitionRows(*(column[rows] for column in columns))
        partitioner = Partitioner(
            chosen,
            features[usable & self.split.held_out],
            LeafFitter(
                chosen.regressors, chosen.residual, self.dynamics.covariance, method.corrects
            ),
            self.settings.alpha,
            self.settings.confidence,
        )
        partition = partitioner.best(self._seed) if method.partitions else partitioner.single_leaf()
        self._require_enough(usable, min(leaf.design_effect for leaf in partition.leaves))
        return partition

    def _leaves(
        self, method: Method, partition: Partition, leaf_of: Ints, usable: Bools
    ) -> list[Leaf]:
        motion = self._regressors[:, :-1]
        margin = _RANGE_MARGIN * np.ptp(motion[usable], axis=0) + _SMALLEST_MARGIN
        leaves = []
        for number, fitted in enumerate(partition.leaves):
            members = usable & (leaf_of == number)
            held_out = members & self.split.held_out
            correction = fitted.gaussian.correction
            shape = with_determinant_of(self.dynamics.covariance, fitted.gaussian.covariance)
            scores2 = LeafGaussian(correction, shape).scores2(
                self._regressors[held_out], self._residual[held_out]
            )
            reach = margin if method.sees else np.full_like(margin, 1e12)
            bounds = np.array([motion[members].min(0) - reach, motion[members].max(0) + reach])
            gain = self.dynamics.gain + correction
            typical = float(fitted.gaussian.covariance[0, 0] / shape[0, 0])
            effect = fitted.design_effect
            leaves.append(
                Leaf(gain, shape, np.sort(scores2), effect, bounds, fitted.terrain, typical)
            )
        return leaves

    def _require_enough(self, usable: Bools, design_effect: float = 1.0) -> None:
        alpha, confidence = self.settings.alpha, self.settings.confidence
        needed = max(
            smallest_leaf(alpha, confidence), scores_needed(alpha, confidence, design_effect)
        )
        have = min(np.count_nonzero(usable & side) for side in self.split[1:])
        if have >= needed:
            return
        total, usable_count = len(self.transitions), np.count_nonzero(usable)
        # Guard gaps and an uneven split take about a third.
        more = max(3 * needed - usable_count, 3 * (needed - have))
        unusable = (
            f" ({total - usable_count} more had stale images, unknown ground or a terrain that is "
            "unlisted or too rare)"
            if total > usable_count
            else ""
        )
        raise OcularError(
            f"too little data: {usable_count} usable transitions{unusable}. At alpha = {alpha} the "
            f"partition and held-out sets need {needed} each, and the smaller has {have}. Record "
            f"about {more} more ({math.ceil(more * self.dynamics.dt)} s of driving), and that "
            "much on each terrain"
        )


def _blank_echoes(shape_units: Floats, terrain: Ints, rows: Bools) -> None:
    """Hide from the tree the shape units that only repeat the terrain, as on uniform footprints.

    It could part terrains by them as well as by contact, and then misplace any mixed footprint.
    """
    within = sum(
        shape_units[rows & (terrain == code)].std(axis=0, dtype=float)
        for code in np.unique(terrain[rows])
    )
    shape_units[:, within <= 0.1 * shape_units[rows].std(axis=0, dtype=float)] = 0


def fit(
    transitions: Transitions, settings: Settings, method: str = DEFAULT_METHOD, seed: int = 0
) -> Model:
    """Calibrate a model. The same data, settings and seed give the same one.

    Raises:
        OcularError: The arrays do not fit the settings, or there is too little data.
    """
    return Calibration(transitions, settings, seed).fit(method)

"""Calibration from start to end: split, encode, partition, and rank the held-out scores."""

import importlib
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ocular_ros.arrays import Bools, ClassCodes, Floats
from ocular_ros.conformal.leaves import Leaves, calibrate_leaves
from ocular_ros.conformal.partition import Rows, smallest_group
from ocular_ros.conformal.tree import build_features
from ocular_ros.errors import InstallError, OcularError, TooLittleDataError
from ocular_ros.model.fit_terrains import Fitted, fit_any_ground, fit_terrains
from ocular_ros.model.known_ground import KnownGround
from ocular_ros.model.model import PAPER, Model, checked
from ocular_ros.model.novelty import RANGE_MARGIN
from ocular_ros.model.regions import Leaf
from ocular_ros.model.split import Split, split_by_time, split_rare_terrains
from ocular_ros.model.transitions import OUTDATED, Transitions
from ocular_ros.model.windows import calibrate_tube
from ocular_ros.motion.axes import motion_axes
from ocular_ros.motion.basis import SMALLEST_SPREAD
from ocular_ros.motion.nominal import OnnxNominal
from ocular_ros.motion.presets import Nominal, build_dynamics, regressors
from ocular_ros.settings import Settings
from ocular_ros.settings.classes import MAX_CLASSES
from ocular_ros.terrain.backbone import Backbone, backbone_for
from ocular_ros.terrain.classes import ITSELF
from ocular_ros.terrain.encoder import Encoder
from ocular_ros.terrain.looks import Looks, footprints_of

_EAGER_SPEED_STEP, _MOST_EAGER_MARGIN = 0.25, 0.5
"""An eager model answers for speeds this far (m/s) beyond its own, but for at most this share of
their range. A smaller step makes a guarded robot slower to learn its top speed."""
_MOST_TUBE_STEPS = 100
"""It bounds the time and the size of the tube where `dt` is short."""


class Calibration:
    """One split of one data set, on which any number of methods can be fitted.

    An `eager` one is for a robot that waits for it. A terrain gets a leaf from seconds of data,
    with no room to lower alpha later, and the networks train as suits few rows. A `backbone`
    takes the place of the one that `terrain.weights` names.
    """

    def __init__(
        self,
        transitions: Transitions,
        settings: Settings,
        seed: int = 0,
        nominal: Nominal | None = None,
        eager: bool = False,
        backbone: Backbone | None = None,
    ) -> None:
        if not nominal and settings.dynamics.nominal:
            nominal = OnnxNominal.read(Path(settings.dynamics.nominal))
        self.settings, self.seed, self.nominal = settings.for_model_folder(), seed, nominal
        self.dynamics = dynamics = build_dynamics(settings.dynamics, nominal)
        self.classes = len(self.settings.classes.names)
        if settings.terrain.has_camera and not self.classes:
            raise OcularError(
                "classes.names is empty: list the terrain classes, or set terrain.source to none"
            )
        self.transitions = data = checked(transitions, dynamics, settings)
        self.eager, self.outdated = eager, data.status == OUTDATED
        split = split_by_time(data, dynamics.dt, rng := np.random.default_rng(seed))
        current = ~self.outdated
        self.split = Split(split.block, split.partition & current, split.held_out & current)
        if eager:
            terrain = np.where(self.seen & current, data.terrain, -1)
            self.split = split_rare_terrains(self.split, terrain, dynamics.dt, rng)
        self.residual = data.outcome - dynamics.mean(data.twist, data.action)
        if not (finite := np.isfinite(self.residual).all(axis=1)).all():
            raise OcularError(f"the nominal model's answer to row {finite.argmin()} is not finite")
        self._regressors = regressors(data.twist, data.action)
        self._tube_steps = min(math.ceil(settings.tube_horizon / dynamics.dt), _MOST_TUBE_STEPS)
        self._by_terrain: dict[bool, Fitted] = {}
        self.reconstruct: Callable[[ClassCodes], ClassCodes] | None = None
        """The autoencoder last trained, from end to end."""
        self.backbone = backbone or backbone_for(settings.terrain)
        self.looks = self._discover_classes() if self.backbone else None

    def _discover_classes(self) -> Looks:
        """Learn them from appearance and motion, and from here on treat them as a mask's."""
        self._require_enough(self.seen)
        require_torch()
        from ocular_ros.model.fit_classes import discover_classes

        looks, classes = discover_classes(self)
        self.settings = self.settings.model_copy(update={"classes": classes})
        self.classes, data = len(classes.names), self.transitions
        footprints = footprints_of(looks, data.appearance, self.settings.footprint.cells)
        self.transitions = replace(data, footprint=footprints)
        return looks

    @cached_property
    def seen(self) -> Bools:
        """The rows with sound inputs, on ground of listed classes."""
        data = self.transitions
        sound = np.asarray((data.status == 0) | self.outdated)
        if self.settings.terrain.has_camera:
            classes = MAX_CLASSES if data.appearance.size else self.classes
            sound &= KnownGround.anything(classes).status(data.footprint) == 0
        return sound

    @cached_property
    def extra_margin(self) -> float:
        """The share of each range that an eager model answers for, beyond the usual margin.

        Behind a guard the range of speeds grows only by its margin, and a tenth of a creep is
        next to nothing. At such speeds a stop is short, however wrong its prediction.
        """
        if not self.eager:
            return 0.0
        speeds = float(np.ptp(self.transitions.twist[self.seen, 0])) + 1e-9
        return max(min(_EAGER_SPEED_STEP / speeds, _MOST_EAGER_MARGIN) - RANGE_MARGIN, 0)

    @cached_property
    def counts_as(self) -> ClassCodes:
        """As in `KnownGround`. A robot that is learning soon has a leaf for each class instead."""
        from ocular_ros.model.fit_classes import shared_classes

        return ITSELF if self.eager else shared_classes(self)

    @cached_property
    def encoder(self) -> Encoder:
        """Its latent starts with each class's share of the ground that the robot touches."""
        return self.train_encoder(shaped=True)

    @cached_property
    def latents(self) -> Floats:
        """N x L; L is 0 without a camera."""
        if not self.settings.terrain.has_camera:
            return np.empty((len(self.transitions), 0), dtype=np.float32)
        return self.encoder(self.transitions.footprint)

    def train_encoder(self, shaped: bool) -> Encoder:
        """Train an autoencoder on the partition set's footprints."""
        if not self.settings.terrain.has_camera:
            raise OcularError("this method needs a camera, and terrain.source is none")
        self._require_enough(self.seen)
        require_torch()
        from ocular_ros.terrain.autoencoder import train_autoencoder

        rows = self.seen & self.split.partition
        encoder, self.reconstruct = train_autoencoder(
            self.transitions.footprint[rows],
            self.rows(np.empty((len(rows), 0), dtype=np.float32)).features[rows],
            self.residual[rows],
            self.classes,
            shaped,
            self.seed,
            self.eager,
            self.counts_as if shaped else ITSELF,
        )
        return encoder

    def rows(self, latents: Floats) -> Rows:
        """The residuals of the nominal model, with features of motion and of `latents`."""
        features = build_features(motion_axes(self.dynamics)[1], self._regressors, latents)
        one_group = np.zeros(len(features), dtype=np.int64)
        return Rows(features, self._regressors, self.residual, self.split.block, one_group)

    def by_terrain(self, corrects: bool) -> Fitted:
        """The paper's method, with leaves for each terrain and for the edges between them.

        A terrain too rare for that falls back, since it must not hide in another's leaf. With
        `corrects`, each leaf fits its own mean and shape, and rollouts get a tube.
        """
        if corrects not in self._by_terrain:
            fit = fit_terrains if self.settings.terrain.has_camera else fit_any_ground
            model, rows, usable = fit(self, corrects)
            if corrects:
                model = self.with_tube(model, usable)
            self._by_terrain[corrects] = Fitted(model, rows, usable)
        return self._by_terrain[corrects]

    def leaves(
        self, rows: Rows, usable: Bools, covariance: Floats | None = None, **options: Any
    ) -> Leaves:
        """`calibrate_leaves` on the `usable` rows, by default under the nominal covariance.

        Raises:
            TooLittleDataError: There is too little data; the message says how much more is needed.
        """
        self._require_enough(usable)
        return calibrate_leaves(
            rows,
            usable & self.split.partition,
            usable & self.split.held_out,
            self.dynamics.covariance if covariance is None else covariance,
            (self.settings.alpha, self.settings.confidence),
            eager=self.eager,
            seed=self.seed,
            **options,
        )

    def model(self, found: Leaves, usable: Bools) -> Model:
        """A model of these leaves alone, each answering for the range of motion that it saw."""
        motion, leaves = self._regressors[:, :-1], []
        spans = np.ptp(motion[usable], axis=0)
        margin = (RANGE_MARGIN + self.extra_margin) * spans + SMALLEST_SPREAD
        for (correction, shape), scores2, effect, terrain, typical, members in found.leaves:
            seen = motion[members & usable]
            bounds = np.array([seen.min(axis=0) - margin, seen.max(axis=0) + margin])
            gain = self.dynamics.gain + correction
            leaves.append(Leaf(gain, shape, scores2, effect, bounds, terrain, typical))
        anywhere = KnownGround.anything(self.classes)
        return Model(
            self.settings, PAPER, None, found.tree, leaves, anywhere,
            estimator=found.estimator, nominal=self.nominal, backbone=self.backbone,
            looks=self.looks,
        )  # fmt: skip

    def with_tube(self, model: Model, usable: Bools) -> Model:
        """`model`, with its rollouts calibrated."""
        data = self.transitions
        data = replace(data, history=data.history[:, : model.history_width])
        tube = calibrate_tube(
            model.predictor, data, self.latents, usable, self.split, self._tube_steps,
            self.settings.confidence,
        )  # fmt: skip
        return replace(model, tube=tube)

    def _require_enough(self, usable: Bools) -> None:
        alpha = self.settings.alpha
        needed = max(smallest_group(alpha, self.settings.confidence, self.eager))
        have = min(np.count_nonzero(usable & side) for side in self.split[1:])
        if have >= needed:
            return
        total, usable_count = len(self.transitions), np.count_nonzero(usable)
        # The gaps between blocks and an uneven split take about a third.
        more = max(3 * needed - usable_count, 3 * (needed - have))
        unusable = (
            f" ({total - usable_count} more had stale images, unknown ground or a terrain that is "
            "unlisted or too rare)"
            if total > usable_count
            else ""
        )
        raise TooLittleDataError(
            f"too little data: {usable_count} usable transitions{unusable}. At alpha = {alpha} the "
            f"partition and held-out sets need {needed} each, and the smaller has {have}. Record "
            f"about {more} more ({math.ceil(more * self.dynamics.dt)} s of driving), and that "
            "much on each terrain"
        )


def require_torch() -> None:
    """Raise an OcularError unless PyTorch can be imported."""
    try:
        importlib.import_module("ocular_ros.training")
    except ImportError as error:
        raise InstallError(
            f'calibrating needs PyTorch ({error}): pip install "ocular_ros[train]"'
        ) from error

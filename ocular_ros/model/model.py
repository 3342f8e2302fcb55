"""A calibrated model: footprint, velocity and action in, calibrated Gaussian out."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ocular_ros.arrays import ClassCodes, Floats, Ints
from ocular_ros.conformal.tree import Tree, leaves_of
from ocular_ros.errors import OcularError
from ocular_ros.model.methods import METHODS
from ocular_ros.model.novelty import KnownGround
from ocular_ros.model.regions import (
    Gaussians,
    Leaf,
    Regions,
    answer,
    build_regions,
    calibrated_scales,
)
from ocular_ros.model.transitions import class_codes, finite_rows
from ocular_ros.motion.axes import motion_axes
from ocular_ros.motion.presets import Dynamics, build_dynamics, regressors
from ocular_ros.settings import Settings
from ocular_ros.settings.root import MIN_ALPHA
from ocular_ros.terrain.encoder import Encoder


class Places(NamedTuple):
    """What the tree needs to know about N places on the ground."""

    description: Floats
    """N x L, float32: the latent of the footprint, or what a baseline uses in its stead."""
    status: Ints
    """N: 0, or the fallback that the ground calls for."""


class TubeStep(NamedTuple):
    """The calibration of the predicted position some number of steps ahead."""

    shape: Floats
    """2 x 2 in the predicted body frame, with a longest axis of 1."""
    scores2: Floats
    design_effect: float


@dataclass(frozen=True, eq=False)
class Model:
    """Made by `fit` or `load`. It answers at `settings.alpha`; `at` gives it another."""

    settings: Settings
    method: str
    encoder: Encoder | None
    tree: Tree
    leaves: list[Leaf]
    known_ground: KnownGround
    tube: list[TubeStep] = field(default_factory=list)
    estimator: Any = None
    """The scikit-learn tree that `tree` was cut from, or its inert stand-in after loading."""

    @cached_property
    def dynamics(self) -> Dynamics:
        """The uncalibrated model."""
        return build_dynamics(self.settings.dynamics)

    @cached_property
    def axes(self) -> Floats:
        """The weights of the motion features."""
        return motion_axes(self.dynamics)[1]

    @cached_property
    def place_units(self) -> int:
        """L, the length of a place's description."""
        cells = self.settings.footprint.cells
        blank = self.describe(np.zeros((1, cells, cells), dtype=np.uint8), np.zeros((1, 3)))
        return int(blank.description.shape[1])

    @cached_property
    def boxes(self) -> Floats:
        """Leaves x 2 x features: the lower and upper limits of each leaf's cell."""
        return self.tree.boxes(2 * len(self.axes) + self.place_units)

    @cached_property
    def regions(self) -> Regions:
        """Each leaf's Gaussian at this model's alpha and confidence."""
        alpha = self.settings.alpha
        scales: Floats = np.ones(len(self.leaves))
        if METHODS[self.method].calibrates:
            scales = calibrated_scales(self.leaves, alpha, self.settings.confidence)
        return build_regions(self.leaves, scales, alpha)

    @cached_property
    def fingerprint(self) -> int:
        """A checksum by which a planner can tell that the calibrator runs the same model."""
        return zlib.crc32(
            b"".join(leaf.gain.tobytes() + leaf.scores2.tobytes() for leaf in self.leaves)
        )

    def at(self, alpha: float, confidence: float | None = None) -> "Model":
        """This model at another alpha, from the held-out scores that it keeps.

        Raises:
            OcularError: A leaf has too few scores for it.
        """
        confidence = self.settings.confidence if confidence is None else confidence
        if not (MIN_ALPHA <= alpha < 1 and 0 <= confidence < 1):
            raise OcularError(
                f"alpha must lie between {MIN_ALPHA:g} and 1, and confidence from 0 to below 1"
            )
        levels = {"alpha": alpha, "confidence": confidence}
        model = replace(self, settings=self.settings.model_copy(update=levels))
        _ = model.regions
        return model

    def describe(self, footprints: ClassCodes, poses: Floats) -> Places:
        """Encode N footprints. Only the position baseline looks at their `poses` (N x 3)."""
        if self.encoder:
            return Places(self.encoder(footprints), self.known_ground.status(footprints))
        used = 2 * (METHODS[self.method].place == "position")
        return Places(poses[:, :used].astype(np.float32), np.zeros(len(poses), dtype=np.int64))

    def predict_at(
        self, places: Places, motion: Floats, status: ArrayLike = 0, widening: float = 1.0
    ) -> Gaussians:
        """The Gaussians for N rows of `regressors`, at N places or all at one.

        A nonzero `status` calls for the fallback, as the ground itself may.
        """
        rows = np.arange(len(motion)) % max(len(places.status), 1)
        columns = np.ascontiguousarray(motion.T)
        leaves = leaves_of(self.tree, self.axes, columns, places.description, rows)
        statuses = np.where(status, status, places.status[rows])
        return answer(self.regions, motion, leaves, statuses, widening)

    def predict(self, twist: ArrayLike, action: ArrayLike, footprint: ArrayLike) -> Gaussians:
        """The calibrated next-state Gaussians for a batch, shaped as in `Transitions`.

        Raises:
            OcularError: A shape does not fit the model or a value is not finite.
        """
        twist, action = finite_rows("twist", twist), finite_rows("action", action)
        footprint = class_codes(footprint)
        check_shapes(self.dynamics, self.settings, twist=twist, action=action, footprint=footprint)
        places = self.describe(footprint, np.full((len(twist), 3), np.nan))
        return self.predict_at(places, regressors(twist, action))


def check_shapes(dynamics: Dynamics, settings: Settings, **arrays: Floats | ClassCodes) -> None:
    """Raise an OcularError unless the named arrays fit each other and the settings."""
    count, cells = len(arrays["twist"]), settings.footprint.cells
    expected = {
        "twist": (count, 3),
        "action": (count, len(dynamics.action)),
        "footprint": (count, cells, cells),
        "outcome": (count, len(dynamics.state)),
    }
    for name, values in arrays.items():
        if values.shape != expected[name]:
            raise OcularError(f"{name} has the shape {values.shape}; expected {expected[name]}")

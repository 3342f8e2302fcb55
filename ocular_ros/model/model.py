"""A calibrated model: footprint, velocity and action in, calibrated Gaussian out."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ocular_ros.arrays import Array, Bools, ClassCodes, Floats
from ocular_ros.conformal.tree import Tree
from ocular_ros.errors import OcularError
from ocular_ros.model.known_ground import KnownGround
from ocular_ros.model.novelty import KnownMotion
from ocular_ros.model.predictor import Gaussians, Predictor
from ocular_ros.model.regions import (
    Leaf,
    Regions,
    build_regions,
    calibrated_scales,
    with_fallback_of,
)
from ocular_ros.model.situations import Ground, Situations
from ocular_ros.model.transitions import Transitions, class_codes, finite_rows
from ocular_ros.model.tube import NO_TUBE, Tube
from ocular_ros.motion.axes import motion_axes
from ocular_ros.motion.history import history_width
from ocular_ros.motion.network import MotionNetwork
from ocular_ros.motion.presets import Dynamics, Nominal, build_dynamics
from ocular_ros.settings import ClassSettings, Settings
from ocular_ros.settings.root import MIN_ALPHA
from ocular_ros.status import Status
from ocular_ros.terrain.backbone import Backbone
from ocular_ros.terrain.classes import UNKNOWN
from ocular_ros.terrain.encoder import Encoder
from ocular_ros.terrain.looks import APPEARANCE, VIEWS, Looks, codes_of, footprints_of

LEARNED, AFFINE, PAPER = "ocular-learned", "ocular-affine", "ocular"
UNCALIBRATED, BY_POSITION = "nocp", "lucca"
"""The two of the paper's baselines that answer differently, since any method can be stored."""
PRESET = "preset"
"""No model yet."""
ANY_GROUND = "any ground"


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Made by `fit` or `load`. It answers at `settings.alpha`; `at` gives it another."""

    settings: Settings
    method: str
    encoder: Encoder | None
    tree: Tree
    leaves: list[Leaf]
    known_ground: KnownGround
    tube: Tube = NO_TUBE
    estimator: Any = None
    """The scikit-learn tree that `tree` was cut from, or its inert stand-in after loading."""
    nominal: Nominal | None = None
    """The user's own, in place of the preset's mean."""
    known_motion: KnownMotion | None = None
    network: MotionNetwork | None = None
    affine: "Model | None" = None
    """Beside a network: it gives the fallback, and answers callers that have no history."""
    is_learning: bool = False
    """Whether a running calibrator will learn the ground that it lacks; never so in a folder."""
    backbone: Backbone | None = None
    looks: Looks | None = None
    """With `terrain.source: rgb`: from an image to features, and from those to class codes."""

    def __repr__(self) -> str:
        dynamics = self.settings.dynamics
        return (
            f"<Model {self.method}: {dynamics.model}, dt {dynamics.dt} s, "
            f"alpha {self.settings.alpha}, {len(self.leaves)} leaves>"
        )

    @cached_property
    def dynamics(self) -> Dynamics:
        """The uncalibrated model."""
        return build_dynamics(self.settings.dynamics, self.nominal)

    @cached_property
    def memoryless(self) -> "Model":
        """The calibrated model that reads only the twist, the action and the ground."""
        return self.affine or (replace(self, known_motion=None) if self.known_motion else self)

    @cached_property
    def history_width(self) -> int:
        """How many numbers of history it reads."""
        return history_width(self.dynamics) if self.known_motion else 0

    @cached_property
    def terrain_names(self) -> dict[int, str]:
        """By code. Without a camera all ground is one terrain, of the code 0."""
        if not self.settings.terrain.has_camera:
            return {0: ANY_GROUND}
        return dict(enumerate(self.settings.classes.names, 1))

    @cached_property
    def driven_terrains(self) -> dict[int, str]:
        """Those of `terrain_names` on which it gives calibrated answers."""
        driven = self.known_ground.driven
        return {code: name for code, name in self.terrain_names.items() if driven[code]}

    @cached_property
    def latent_units(self) -> int:
        """L, the length of a latent."""
        cells = self.settings.footprint.cells
        blank = self.describe(np.zeros((1, cells, cells), dtype=np.uint8), np.zeros((1, 3)))
        return int(blank.latents.shape[1])

    @cached_property
    def boxes(self) -> Floats:
        """Leaves x 2 x features: the lower and upper limits of each leaf's cell."""
        return self.tree.boxes(2 * len(motion_axes(self.dynamics)[1]) + self.latent_units)

    @cached_property
    def regions(self) -> Regions:
        """Each leaf's Gaussian at this model's alpha and confidence."""
        alpha = self.settings.alpha
        scales: Floats = np.ones(len(self.leaves))
        if self.method not in (UNCALIBRATED, PRESET):
            scales = calibrated_scales(self.leaves, alpha, self.settings.confidence)
        regions = build_regions(self.leaves, scales, alpha)
        return with_fallback_of(self.affine.regions, regions) if self.affine else regions

    @cached_property
    def predictor(self) -> Predictor:
        """The step that every answer comes from."""
        return Predictor(self.dynamics, self.tree, self.regions, self.known_motion, self.network)

    @cached_property
    def tube_thresholds2(self) -> Floats:
        """TERRAINS x the calibrated steps, at this model's alpha; see `Tube.thresholds2`."""
        levels = self.settings.alpha, self.settings.confidence
        return self.tube.thresholds2(*levels)

    @cached_property
    def open_ground(self) -> Bools:
        """For each of the 256 codes, whether it cannot be a wall that nobody listed.

        Those are the classes driven on, specks, and all of colour's, whose walls come from depth.
        """
        known = self.known_ground
        return np.asarray(known.driven | (known.counts_as == UNKNOWN) | bool(self.backbone))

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
        settings = self.settings.model_copy(update={"alpha": alpha, "confidence": confidence})
        affine = self.affine and self.affine.at(alpha, confidence)
        model = replace(self, settings=settings, affine=affine)
        _ = model.regions
        return model

    def with_classes(self, classes: ClassSettings) -> "Model":
        """With other roles for its classes, or more after them, on which it gives the fallback."""
        if classes == self.settings.classes:
            return self
        settings = self.settings.model_copy(update={"classes": classes})
        return replace(
            self, settings=settings, affine=self.affine and self.affine.with_classes(classes)
        )

    def with_more_classes(self, names: tuple[str, ...]) -> "Model":
        """With those of a mask's `names` that it lacks. Colour has only the classes discovered."""
        is_colour, classes = self.settings.terrain.source == "rgb", self.settings.classes
        return self if is_colour else self.with_classes(classes.followed_by(names))

    def labelled(self, data: Transitions) -> Transitions:
        """`data`, with the footprints that this model reads from its appearance, if it has one."""
        if not data.appearance.size:
            return data
        cells = self.settings.footprint.cells
        return replace(data, footprint=footprints_of(self.looks, data.appearance, cells))

    def with_its_terrains(self, data: Transitions) -> Transitions:
        """A quick `labelled`, right only for `terrain`: each footprint is of that one class."""
        if not data.appearance.size:
            return data
        codes = codes_of(self.looks, data.appearance[:, VIEWS[0]])
        return replace(data, footprint=(data.footprint > 0) * codes[:, None, None])

    def describe(self, footprints: ClassCodes, poses: Floats) -> Ground:
        """Encode N footprints. Only the position baseline looks at their `poses` (N x 3)."""
        if self.encoder:
            return Ground(self.encoder(footprints), self.known_ground.status(footprints))
        latents = poses[:, : 2 if self.method == BY_POSITION else 0].astype(np.float32)
        status = Status.UNCALIBRATED if self.method == PRESET else Status.CALIBRATED
        return Ground(latents, np.full(len(poses), status, dtype=np.int64))

    def predict(
        self,
        twist: ArrayLike,
        action: ArrayLike,
        footprint: ArrayLike | None = None,
        history: ArrayLike | None = None,
    ) -> Gaussians:
        """The calibrated next-state Gaussians for a batch, shaped as in `Transitions`.

        Without a `history` the `memoryless` model answers: as true, but wider. A model whose
        `terrain.source` is `none` needs no `footprint`.

        Raises:
            OcularError: A shape does not fit the model or a value is not finite.
        """
        twist, action = finite_rows("twist", twist), finite_rows("action", action)
        footprint = class_codes(footprint, len(twist))
        model = self.memoryless if history is None else self
        arrays: dict[str, Array] = {"twist": twist, "action": action, "footprint": footprint}
        past: Floats = np.zeros((len(twist), 0))
        if history is not None:
            past = arrays["history"] = finite_rows("history", history)
        _check_shapes(self.dynamics, self.settings, **arrays)
        ground = self.describe(footprint, np.full((len(twist), 3), np.nan))
        step = model.predictor.step(Situations.of(twist, past, ground), action.T.copy())
        return model.predictor.gaussians(step)


def _check_shapes(dynamics: Dynamics, settings: Settings, **arrays: Floats | ClassCodes) -> None:
    """Raise an OcularError unless the named arrays fit each other and the settings."""
    count, cells = len(arrays["twist"]), settings.footprint.cells
    expected = {
        "twist": (count, 3),
        "action": (count, len(dynamics.action)),
        "footprint": (count, cells, cells),
        "outcome": (count, len(dynamics.state)),
        "history": (count, history_width(dynamics)),
    }
    if not settings.terrain.has_camera:
        del arrays["footprint"]
    elif not arrays["footprint"].shape[1]:
        raise OcularError(f"terrain.source is {settings.terrain.source}, so footprints are needed")
    for name, values in arrays.items():
        if values.shape != expected[name]:
            raise OcularError(f"{name} has the shape {values.shape}; expected {expected[name]}")


def checked(data: Transitions, dynamics: Dynamics, settings: Settings) -> Transitions:
    """`data`, with histories from the order of its rows if it has none.

    Raises:
        OcularError: Its arrays do not fit each other or the settings.
    """
    columns = ["twist", "action", "footprint", "outcome"]
    if data.history.size:
        columns.append("history")
    if data.appearance.shape[1:] != (APPEARANCE if settings.terrain.source == "rgb" else (0, 0)):
        raise OcularError(
            f"terrain.source is {settings.terrain.source}, but the transitions were recorded with "
            f"another: their appearance has the shape {data.appearance.shape}"
        )
    _check_shapes(dynamics, settings, **{name: getattr(data, name) for name in columns})
    return data if data.history.size else data.with_history(dynamics, settings.command_timeout)

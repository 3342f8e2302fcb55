"""The whole settings tree, and how it combines with what a model folder fixes."""

from typing import Any

from pydantic import Field, ValidationError

from ocular_ros.errors import OcularError
from ocular_ros.settings.classes import ClassSettings
from ocular_ros.settings.group import Group
from ocular_ros.settings.learning import LearningSettings
from ocular_ros.settings.planner import PlannerSettings
from ocular_ros.settings.robot import (
    CameraSettings,
    DynamicsSettings,
    FootprintSettings,
    MapSettings,
    OdometrySettings,
    TerrainSettings,
)
from ocular_ros.settings.topics import TopicSettings

MIN_ALPHA = 1e-9
"""Far below what any calibration can support, and safely within floating point."""
NOMINAL_FILE = "nominal.onnx"
_NOTHING_DISCOVERED = ClassSettings(names=("unfamiliar",))
"""The classes of colour before calibration, which take the place of any that a mask had."""


class MonitorSettings(Group):
    """The running node's watch on its own coverage."""

    enabled: bool = Field(
        default=True, description="Widen each terrain's regions as its outcomes require."
    )


class SimulatorSettings(Group):
    """The embedded simulator as a node. Its robot is the one that `dynamics.model` names."""

    map: str = Field(
        default="icySide", description="icySide, icyMain, icyMiddle, practice or random<N>."
    )
    seed: int = Field(default=0, ge=0, le=2**31, description="Seeds the noise and the mask ids.")
    speed: float = Field(
        default=1.0, gt=0, le=100, description="Simulated seconds for each real one."
    )
    delay: float = Field(default=0.0, ge=0, le=5, description="From a command to the wheels (s).")
    slip: bool = Field(
        default=False,
        description="Friction saturates and the base slides, as an ackermann or omnidirectional "
        "one always does.",
    )
    turning_base: bool = Field(
        default=False,
        description="For the planner: the double integrator's base turns to face its travel.",
    )
    lockstep: bool = Field(
        default=False,
        description="Wait for each command, so that a busy machine cannot change the run.",
    )


class Settings(Group):
    """One ROS 2 parameter file, read by the nodes and by `--config` alike."""

    model: str = Field(
        default="", description="The calibrator's model folder; if empty, it starts with no model."
    )
    alpha: float = Field(
        default=0.1, ge=MIN_ALPHA, lt=1, description="Share of outcomes allowed outside the region."
    )
    confidence: float = Field(
        default=0.9,
        ge=0,
        lt=1,
        description="Chance over the calibration draw that a leaf covers 1 - alpha; "
        "0 asks for that coverage on average only.",
    )
    command_timeout: float = Field(
        default=0.5, gt=0, le=3600, description="How long the base holds its last command (s)."
    )
    tube_horizon: float = Field(
        default=3.0,
        gt=0,
        le=20,
        description="How far calibration follows rollouts (s); later steps are extrapolated.",
    )
    autostart: bool = Field(
        default=True, description="Configure and activate the calibrator at start."
    )
    monitor: MonitorSettings = Field(default_factory=MonitorSettings)
    learning: LearningSettings = Field(default_factory=LearningSettings)
    dynamics: DynamicsSettings = Field(default_factory=DynamicsSettings)
    terrain: TerrainSettings = Field(default_factory=TerrainSettings)
    classes: ClassSettings = Field(default_factory=ClassSettings)
    odometry: OdometrySettings = Field(default_factory=OdometrySettings)
    camera: CameraSettings = Field(default_factory=CameraSettings)
    map: MapSettings = Field(default_factory=MapSettings)
    footprint: FootprintSettings = Field(default_factory=FootprintSettings)
    topics: TopicSettings = Field(default_factory=TopicSettings)
    planner: PlannerSettings = Field(default_factory=PlannerSettings)
    simulator: SimulatorSettings = Field(default_factory=SimulatorSettings)

    @property
    def learns(self) -> bool:
        """`learning.enabled`, whose default depends on `model`."""
        return self.learning.enabled or not (
            self.model or "enabled" in self.learning.model_fields_set
        )

    def for_model_folder(self) -> "Settings":
        """The part that a model stores: nothing that belongs to one robot's wiring."""
        classes = self.classes if self.terrain.has_camera else ClassSettings()
        if self.terrain.source == "rgb" and classes.names[:1] != _NOTHING_DISCOVERED.names:
            classes = _NOTHING_DISCOVERED
        return Settings(
            alpha=self.alpha,
            confidence=self.confidence,
            terrain=self.terrain.model_copy(update={"weights": ""}),
            classes=ClassSettings(
                names=classes.distinct,
                obstacles=classes.obstacles,
                passable=classes.passable,
                merged=classes.merged,
            ),
            dynamics=self.dynamics.model_copy(
                update={"nominal": self.dynamics.nominal and NOMINAL_FILE}
            ),
            map=self.map,
            footprint=self.footprint,
        )

    def bound_to(self, stored: "Settings") -> "Settings":
        """Fill in what was not set from a model's `stored` settings.

        Raises:
            OcularError: A setting contradicts the model's dynamics, terrain, classes or geometry.
        """
        given = self.model_dump(exclude_unset=True)
        if stored.dynamics.nominal:
            given.get("dynamics", {}).pop("nominal", None)  # The model has its own copy.
        for group in ("dynamics", "terrain", "footprint", "map"):
            fixed = getattr(stored, group).model_dump()
            for name, value in given.get(group, {}).items():
                is_free = name == "weights" or (group == "map" and name != "resolution")
                if value != fixed[name] and not is_free:
                    raise OcularError(
                        f"{group}.{name} is {value!r} but the model was calibrated with "
                        f"{fixed[name]!r}: remove the setting or calibrate again"
                    )
            given[group] = fixed | given.get(group, {})
        given["classes"] = (
            self._classes_in_order_of(stored.classes)
            if stored.terrain.source == "masks"
            else stored.classes
        )
        given.setdefault("learning", {})["enabled"] = self.learns
        try:
            return Settings(**{"alpha": stored.alpha, "confidence": stored.confidence, **given})
        except ValidationError as error:
            raise OcularError(f"with this model, {error.errors()[0]['msg']}") from error

    def _classes_in_order_of(self, stored: ClassSettings) -> dict[str, Any]:
        """Class codes follow the model's order, however the user listed the names."""
        own = self.classes.merging(stored.merged)
        names = own.names or stored.names
        if set(names) != set(stored.names):
            raise OcularError(
                f"classes.names is {list(names)} but the model was calibrated with "
                f"{list(stored.names)}: use those names or calibrate again"
            )
        classes = own.model_dump() | {"names": names}
        if not (own.names or own.mask_values):  # Only a guess is ever stored.
            classes |= {"ids": stored.ids, "colors": stored.colors}
        for role, other in (("obstacles", "passable"), ("passable", "obstacles")):
            inherited = [name for name in getattr(stored, role) if name not in getattr(own, other)]
            classes[role] = classes[role] or inherited
        order = sorted(range(len(names)), key=lambda row: stored.names.index(names[row]))
        for column in ("names", "ids", "colors"):
            if len(classes[column]) == len(names):
                classes[column] = [classes[column][row] for row in order]
        return classes

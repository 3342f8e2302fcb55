"""Settings that describe the robot and its world. An empty list means "not given"."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints, model_validator

from ocular_ros.settings.group import Group

MAX_CLASSES = 32
MAX_MAP_CELLS = 2048
SHORTEST_CAR, LONGEST_CAR = 0.01, 50.0

Preset = Literal["double_integrator", "unicycle", "omnidirectional", "ackermann", "linear"]
StateName = Literal["x", "y", "yaw", "vx", "vy", "wz"]
ActionField = Literal["linear.x", "linear.y", "linear.z", "angular.x", "angular.y", "angular.z"]
ClassName = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, min_length=1)]
Alias = Annotated[str, StringConstraints(to_lower=True, pattern=r"^[^=]+=[^=]+$")]
Colour = Annotated[str, StringConstraints(to_lower=True, pattern=r"^#?[0-9a-fA-F]{6}$")]


class DynamicsSettings(Group):
    """The approximate model s' = A s + B a + w, in the body frame at the start of the step."""

    model: Preset = Field(
        default="double_integrator", description="Preset that fills in A, B and Q."
    )
    dt: float = Field(default=0.1, ge=0.005, le=2.0, description="Prediction step (s).")
    lag: float = Field(
        default=0.3,
        gt=0,
        le=60,
        description="Unicycle, omnidirectional and ackermann: velocity time constant (s).",
    )
    wheelbase: float = Field(
        default=0.33,
        ge=SHORTEST_CAR,
        le=LONGEST_CAR,
        description="Ackermann: distance between the axles (m).",
    )
    noise: tuple[Annotated[float, Field(gt=0)], ...] = Field(
        default=(),
        description="Presets: standard deviation of w for each state (SI units per step).",
    )
    start_std: tuple[Annotated[float, Field(ge=0)], ...] = Field(
        default=(),
        description="Standard deviation of each starting state (SI units); zero if empty.",
    )
    state: tuple[StateName, ...] = Field(default=(), description="Linear: the state, in order.")
    command: Literal["twist", "accel"] = Field(
        default="twist", description="Linear: the message that carries the action."
    )
    action: tuple[ActionField, ...] = Field(
        default=(), description="Linear: the message fields that make up the action, in order."
    )
    A: tuple[float, ...] = Field(default=(), description="Linear: state matrix, row by row.")
    B: tuple[float, ...] = Field(default=(), description="Linear: action matrix, row by row.")
    Q: tuple[float, ...] = Field(default=(), description="Linear: covariance of w, row by row.")
    nominal: str = Field(
        default="",
        description="ONNX file whose mean replaces the preset's. Calibration copies it into the "
        "model folder.",
    )


class TerrainSettings(Group):
    """How the model learns what ground the robot is on."""

    source: Literal["masks", "none"] = Field(
        default="masks",
        description="Semantic masks with depth; or none, for odometry and commands alone.",
    )

    @property
    def has_camera(self) -> bool:
        """Whether there are images, and so a map and footprints."""
        return self.source != "none"


class ClassSettings(Group):
    """Terrain classes and how to recognise them in a mask."""

    names: tuple[ClassName, ...] = Field(
        default=(),
        description="Class names, in any letter case. Repeat one to give it several ids.",
    )
    ids: tuple[Annotated[int, Field(ge=-(2**31), lt=2**32)], ...] = Field(
        default=(), description="Mask value of each name; omit when a label table is published."
    )
    colors: tuple[Colour, ...] = Field(
        default=(),
        description="Palette colour of each name, as quoted '#rrggbb', for colour masks.",
    )
    aliases: tuple[Alias, ...] = Field(
        default=(), description="Label-table entries read as another class, each as 'label=class'."
    )
    obstacles: tuple[ClassName, ...] = Field(
        default=(), description="Classes the robot must not touch, even where they lie flat."
    )
    passable: tuple[ClassName, ...] = Field(
        default=(),
        description="Classes that are no obstacle although they are raised, such as tall grass.",
    )

    @property
    def distinct(self) -> tuple[str, ...]:
        """Each class once; class i has the code i + 1 in maps and footprints."""
        return tuple(dict.fromkeys(self.names))

    @property
    def mask_values(self) -> tuple[int, ...]:
        """The id of each name, or its colour as 0xRRGGBB; empty if a label table gives them."""
        return self.ids or tuple(int(colour.lstrip("#"), 16) for colour in self.colors)

    @property
    def class_of_alias(self) -> dict[str, str]:
        """The class that each aliased label stands for."""
        pairs = (alias.split("=") for alias in self.aliases)
        return {label.strip(): name.strip() for label, name in pairs}

    def followed_by(
        self, names: tuple[str, ...], source: "ClassSettings | None" = None
    ) -> "ClassSettings":
        """With those of `names` that are new, at the end so that no code changes, as far as fit.

        Their ids or colours come from `source`. Without one, these classes lose theirs too.
        """
        new = [name for name in names if name not in self.names][: MAX_CLASSES - len(self.distinct)]
        if not new:
            return self
        more: dict[str, tuple[object, ...]] = {
            "names": (*self.names, *new),
            "ids": (),
            "colors": (),
        }
        for column in ("ids", "colors") if source else ():
            value_of = dict(zip(names, getattr(source, column), strict=False))
            more[column] = (*getattr(self, column), *(value_of[n] for n in new if n in value_of))
        return self.model_copy(update=more)

    @model_validator(mode="after")
    def _consistent(self) -> "ClassSettings":
        if self.ids and self.colors:
            raise ValueError("give classes.ids or classes.colors, not both")
        if len(self.distinct) > MAX_CLASSES:
            raise ValueError(f"classes.names is limited to {MAX_CLASSES} classes")
        values = self.mask_values
        setting = "classes.ids" if self.ids else "classes.colors"
        if len(set(values)) != len(values):
            raise ValueError(f"{setting} lists a value twice")
        if both := sorted(set(self.obstacles) & set(self.passable)):
            raise ValueError(f"{both} cannot be in both classes.obstacles and classes.passable")
        if not self.names:  # The model folder supplies them, and this check then runs again.
            return self
        if values and len(values) != len(self.names):
            raise ValueError(f"{setting} has {len(values)} values for {len(self.names)} names")
        for setting, used in (
            ("obstacles", self.obstacles),
            ("passable", self.passable),
            ("aliases", self.class_of_alias.values()),
        ):
            if strangers := sorted(set(used) - set(self.names)):
                raise ValueError(f"classes.{setting} names {strangers}, not in classes.names")
        return self


class CameraSettings(Group):
    """The depth camera and its mount."""

    xyz: tuple[float, ...] = Field(
        default=(), description="Camera position in the base frame (m); from /tf_static if empty."
    )
    rpy: tuple[float, ...] = Field(
        default=(),
        description="Roll, pitch, yaw of an x-forward camera (rad); positive pitch looks down.",
    )
    depth_scale: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="Metres per depth unit; 0 means integer mm and float m.",
    )
    rectified: bool = Field(
        default=False, description="The images are rectified: use CameraInfo's P, not K and D."
    )
    square_pixels: bool = Field(
        default=False, description="Use fx for fy, which Isaac Sim 5.0 can report wrongly."
    )
    mask_fit: Literal["same", "stretch", "pad_centre", "pad_end"] = Field(
        default="same",
        description="How a mask of another aspect ratio than the depth was made: stretched, "
        "padded on both sides, or padded at the right or bottom.",
    )
    aligned: bool = Field(
        default=False, description="Mask and depth line up although their frame ids differ."
    )
    sync_tolerance: float = Field(
        default=0.05,
        ge=0,
        le=0.5,
        description="Largest gap between a mask's stamp and its depth's (s).",
    )

    @model_validator(mode="after")
    def _whole_mount(self) -> "CameraSettings":
        if (len(self.xyz), len(self.rpy)) not in ((0, 0), (3, 3)):
            raise ValueError("give camera.xyz and camera.rpy together, three numbers each")
        return self


class MapSettings(Group):
    """The rolling terrain map."""

    resolution: float = Field(default=0.05, ge=0.005, le=1, description="Cell size (m).")
    range: float = Field(
        default=6.0, ge=0.5, le=60, description="Farthest depth that is mapped (m)."
    )
    max_age: float = Field(
        default=60.0,
        ge=1,
        le=86400,
        description="Time after which a cell not seen again is unknown (s).",
    )
    robot_height: float = Field(
        default=1.0,
        gt=0,
        le=10,
        description="Obstacles above this height in the base frame overhang (m).",
    )
    step_height: float = Field(
        default=0.1,
        ge=0.02,
        le=10,
        description="Anything that stands this far above the ground is an obstacle (m).",
    )

    @property
    def cells(self) -> int:
        """Cells along a side: the camera's range in every direction, with room to roll."""
        return 2 * round(4 / 3 * self.range / self.resolution)

    @model_validator(mode="after")
    def _bounded(self) -> "MapSettings":
        if self.cells > MAX_MAP_CELLS:
            raise ValueError(
                f"the map would be {self.cells} cells wide and the limit is {MAX_MAP_CELLS}: "
                "lower map.range or raise map.resolution"
            )
        return self


class FootprintSettings(Group):
    """The square of ground around the robot that the encoder sees."""

    cells: int = Field(default=15, ge=7, le=64, description="Samples along a side.")
    spacing: float = Field(default=0.1, ge=0.005, le=1, description="Distance between samples (m).")

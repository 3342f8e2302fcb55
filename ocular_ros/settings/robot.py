"""Settings that describe the robot and its world. An empty list means "not given"."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from ocular_ros.settings.group import Group, rows_joined

MAX_MAP_CELLS = 2048
SHORTEST_CAR, LONGEST_CAR = 0.01, 50.0

Preset = Literal["double_integrator", "unicycle", "omnidirectional", "ackermann", "linear"]
StateName = Literal["x", "y", "yaw", "vx", "vy", "wz"]
ActionField = Literal["linear.x", "linear.y", "linear.z", "angular.x", "angular.y", "angular.z"]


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

    @model_validator(mode="before")
    @classmethod
    def _matrices(cls, given: Any) -> Any:
        shapes = {"A": ("state", "state"), "B": ("state", "action"), "Q": ("state", "state")}
        return rows_joined(given, shapes)


class TerrainSettings(Group):
    """How the model learns what ground the robot is on."""

    source: Literal["masks", "rgb", "none"] = Field(
        default="masks",
        description="Semantic masks with depth; colour images with depth; or none, for odometry "
        "and commands alone.",
    )
    weights: str = Field(
        default="",
        description="For rgb: a folder with the backbone's model.safetensors, or a model folder; "
        "from the model hub if empty.",
    )

    @property
    def has_camera(self) -> bool:
        """Whether there are images, and so a map and footprints."""
        return self.source != "none"


class OdometrySettings(Group):
    """For odometry that is a sensor's own, or whose world is not level."""

    base_frame: str = Field(
        default="",
        description="The frame that the commands move; if empty, base_link or base_footprint "
        "where TF has one, else the odometry's child frame.",
    )
    xyz: tuple[float, ...] = Field(
        default=(),
        description="Position of the odometry's child frame in the base frame (m); from TF if "
        "empty.",
    )
    rpy: tuple[float, ...] = Field(default=(), description="Its roll, pitch and yaw (rad).")
    up: tuple[float, ...] = Field(
        default=(),
        description="The upward direction in the odometry's fixed frame; if empty, judged from "
        "the first pose.",
    )

    @model_validator(mode="after")
    def _whole(self) -> "OdometrySettings":
        _check_pose("odometry", self.xyz, self.rpy)
        if self.up and (len(self.up) != 3 or not 0.5 < math.hypot(*self.up) < 2):
            raise ValueError("odometry.up must be three numbers, of a length near 1")
        return self


class CameraSettings(Group):
    """The depth camera and its mount."""

    xyz: tuple[float, ...] = Field(
        default=(), description="Camera position in the base frame (m); from TF if empty."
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
    depth_is_range: bool = Field(
        default=False, description="Depth is measured along each ray, not along the optical axis."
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
    mask_delay: float = Field(
        default=0.0,
        ge=0,
        le=1.5,
        description="How long after its image a mask is stamped, if it bears the time at which "
        "it was made (s).",
    )
    sync_tolerance: float = Field(
        default=0.05,
        ge=0,
        le=0.5,
        description="Largest gap between a mask's stamp and its depth's (s).",
    )

    @model_validator(mode="after")
    def _whole_mount(self) -> "CameraSettings":
        _check_pose("camera", self.xyz, self.rpy)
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


def _check_pose(group: str, xyz: tuple[float, ...], rpy: tuple[float, ...]) -> None:
    if (len(xyz), len(rpy)) not in ((0, 0), (3, 3)):
        raise ValueError(f"give {group}.xyz and {group}.rpy together, three numbers each")

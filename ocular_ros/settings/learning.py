"""Settings of learning while driving."""

from pydantic import Field

from ocular_ros.settings.group import Group


class LearningSettings(Group):
    """The calibrator's learning, and the limits of its calibration drive."""

    enabled: bool = Field(
        default=False, description="Calibrate while driving; true by default if `model` is empty."
    )
    save_to: str = Field(
        default="", description="Folder for what was learned, written by `~/save` and at exit."
    )
    capacity: int = Field(
        default=12_000, ge=1000, le=200_000, description="Transitions kept, at most one a step."
    )
    drive_speed: float = Field(
        default=1.0, gt=0, le=30, description="Calibration drive: speed limit (m/s)."
    )
    drive_turn_rate: float = Field(
        default=1.0, gt=0, le=10, description="Calibration drive: limit on the turn rate (rad/s)."
    )
    drive_radius: float = Field(
        default=10.0, ge=1, le=1000, description="Calibration drive: how far from its start (m)."
    )
    drive_duration: float = Field(
        default=900.0, gt=0, le=86400, description="Calibration drive: time limit (s)."
    )

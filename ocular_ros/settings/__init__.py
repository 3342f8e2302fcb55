"""Every setting, defined once with its unit, default and range."""

from ocular_ros.settings.classes import ClassSettings
from ocular_ros.settings.robot import (
    CameraSettings,
    DynamicsSettings,
    FootprintSettings,
    MapSettings,
)
from ocular_ros.settings.root import Settings

__all__ = [
    "CameraSettings",
    "ClassSettings",
    "DynamicsSettings",
    "FootprintSettings",
    "MapSettings",
    "Settings",
]

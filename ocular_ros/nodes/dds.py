"""The Fast DDS profile that lets large images through."""

import os
from importlib.metadata import version

from ocular_ros.installed import share_folder

_OLD_VARIABLE, _NEW_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
_RCLPY_OF_JAZZY = 7


def profile_environment() -> dict[str, str]:
    """The variable that selects our profile; empty if the user has chosen one."""
    if _OLD_VARIABLE in os.environ or _NEW_VARIABLE in os.environ:
        return {}
    is_old = int(version("rclpy").partition(".")[0]) <= _RCLPY_OF_JAZZY
    return {_OLD_VARIABLE if is_old else _NEW_VARIABLE: str(share_folder() / "config/fastdds.xml")}

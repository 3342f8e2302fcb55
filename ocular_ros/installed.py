"""Where the installed models, settings and launch files lie."""

import sys
from pathlib import Path

from ocular_ros.errors import OcularError


def share_folder() -> Path:
    """The folder of `models`, `config` and `launch`, in a checkout or any kind of install."""
    package = Path(__file__).resolve().parent
    prefixes = (*package.parents, Path(sys.prefix))
    for folder in (package.parent, *(prefix / "share" / "ocular_ros" for prefix in prefixes)):
        if (folder / "config" / "ocular.yaml").is_file():
            return folder
    raise OcularError(f"share/ocular_ros was not installed beside {package}: install again")


def shipped_model() -> Path:
    """The folder of the simulated robot's model."""
    return share_folder() / "models" / "icy_roads"


def model_folder(setting: str) -> Path:
    """The folder that a setting names, which may start with `~`."""
    try:
        return Path(setting).expanduser()
    except (RuntimeError, ValueError) as error:
        raise OcularError(f"model {setting!r} is in the home of a user who is unknown") from error

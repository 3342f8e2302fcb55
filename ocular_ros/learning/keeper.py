"""Where what was learned is saved: never over a model that this run did not write."""

import itertools
from pathlib import Path

from ocular_ros.errors import OcularError
from ocular_ros.installed import model_folder
from ocular_ros.model import folder
from ocular_ros.model.model import Model
from ocular_ros.model.storage import MANIFEST
from ocular_ros.model.transitions import Transitions
from ocular_ros.settings import Settings


class Keeper:
    """Saves to `learning.save_to`; or if a model is there, to that name with -2, -3, ... added."""

    def __init__(self) -> None:
        self._written: dict[Path, Path] = {}

    @staticmethod
    def check(settings: Settings) -> None:
        """Raise an OcularError unless `learning.save_to` is empty, or could be saved to."""
        if not settings.learning.save_to:
            return
        path = model_folder(settings.learning.save_to)
        if settings.model and path.resolve() == model_folder(settings.model).resolve():
            raise OcularError(
                f"learning.save_to is {path}, the model that the calibrator starts from: "
                "name another folder"
            )
        folder.check_destination(_first_free(path), force=False)

    def save(self, save_to: str, model: Model, rows: Transitions) -> Path:
        """Write the folder whole or not at all, and return where it is.

        Raises:
            OcularError: It cannot be written.
        """
        named = model_folder(save_to).absolute()
        path = self._written.get(named) or _first_free(named)
        provenance = {"learned": True, "transitions": len(rows)}
        folder.save(
            model, path, force=named in self._written, provenance=provenance, transitions=rows
        )
        self._written[named] = path
        return path


def _first_free(path: Path) -> Path:
    numbered = (
        path.absolute().with_name(f"{path.absolute().name}-{n}") for n in itertools.count(2)
    )
    return next(
        each for each in itertools.chain([path], numbered) if not (each / MANIFEST).exists()
    )

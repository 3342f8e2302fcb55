"""What a manifest remembers of a calibration: how its bags were read, and which they were."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ValidationError

from ocular_ros.arrays import Ints
from ocular_ros.errors import OcularError
from ocular_ros.model.folder import load_transitions
from ocular_ros.model.model import Model
from ocular_ros.model.storage import MANIFEST
from ocular_ros.model.transitions import Transitions
from ocular_ros.settings import Settings
from ocular_ros.yaml_files import read_yaml

_REMEMBERED = {"camera", "odometry", "topics", "planner", "monitor"}
_REMEMBERED |= {"command_timeout", "tube_horizon"}
"""The settings that a model does not hold, but that `evaluate` and `calibrate --from` need."""
_MARKS_OF_A_RUN, _MOST_MARKS = 8, 1000
"""One mark tells a whole run; a few also tell most parts of one. The manifest stays small."""


class _Stored(BaseModel):
    bags: list[str] = []
    marks: list[int] = []
    settings: Settings = Settings()


class Provenance(NamedTuple):
    """Of a model folder. One that `ocular calibrate` did not write has little of it."""

    settings: Settings
    """The classes' ids, the camera and the topics, which the model itself does not hold."""
    transitions: Transitions | None
    bags: list[str]
    marks: Ints
    """`marks_of` all its transitions, or of a few from each run."""

    @classmethod
    def read(cls, path: Path, model: Model) -> "Provenance":
        """Of the folder that `model` was loaded from.

        Raises:
            OcularError: It is damaged.
        """
        try:
            stored = _Stored.model_validate(read_yaml(path / MANIFEST).get("provenance", {}))
        except ValidationError as error:
            raise OcularError(f"the provenance in {path / MANIFEST} is damaged: {error}") from error
        kept = load_transitions(path, model)
        marks = np.array(stored.marks) if kept is None else marks_of(kept)
        return cls(stored.settings, kept, stored.bags, marks)


def provenance_of(data: Transitions, bags: Sequence[str], settings: Settings) -> dict[str, Any]:
    """For `folder.save`. A few marks of each run tell it again, even if it is not kept."""
    marks = marks_of(data)
    count = max(min(_MARKS_OF_A_RUN, _MOST_MARKS // len(bags)), 1)
    sample = [np.sort(marks[(data.run == run) & (marks > 0)])[:count] for run in range(len(bags))]
    # Classes found in colour are the model's alone, and a user may rename them there.
    groups = _REMEMBERED | ({"classes"} if settings.terrain.source == "masks" else set())
    return {
        "bags": list(bags),
        "transitions": len(data),
        # A topic that is set to its default is taken, while one that is not set is searched for.
        "settings": settings.model_dump(mode="json", include=groups, exclude_unset=True),
        "marks": np.concatenate(sample).tolist(),
    }


def runs_with(marks: Ints, data: Transitions) -> list[int]:
    """The runs that have a row with one of these marks, whatever their bags are called."""
    own = marks_of(data)
    return sorted(set(data.run[np.isin(own, marks) & (own > 0)].tolist()))


def marks_of(data: Transitions) -> Ints:
    """A checksum of each row's time and motion; 0 at rest, where any two robots are alike."""
    marks = data.stamp.astype(np.uint64)
    for column in np.c_[data.twist, data.outcome].astype(np.float32).view(np.uint32).T:
        marks = (marks ^ (marks >> np.uint64(32)) ^ column) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray((marks >> np.uint64(1)).astype(np.int64) * data.twist.any(axis=1))

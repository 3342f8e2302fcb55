"""Calibrating on from a model: its kept transitions, and settings in which their codes hold."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ocular_ros.errors import OcularError
from ocular_ros.model.folder import load, load_transitions
from ocular_ros.model.transitions import Transitions
from ocular_ros.motion.presets import Nominal
from ocular_ros.settings import Settings
from ocular_ros.terrain.backbone import Backbone


class Extension(NamedTuple):
    """What a model folder brings to a new calibration."""

    path: Path
    settings: Settings
    transitions: Transitions
    nominal: Nominal | None
    backbone: Backbone | None

    @classmethod
    def of(cls, path: Path, given: Settings) -> "Extension":
        """The `given` settings may add classes to the model's.

        Raises:
            OcularError: The folder keeps no transitions, or the settings contradict it.
        """
        model = load(path)
        if (transitions := load_transitions(path, model)) is None:
            raise OcularError(f"{path} keeps no transitions to extend: give its bags instead")
        stored = model.with_more_classes(given.classes.distinct)
        return cls(
            path,
            given.bound_to(stored.settings),
            model.labelled(transitions),
            model.nominal,
            model.backbone,
        )

    @property
    def names(self) -> list[str]:
        """One for each of its runs."""
        runs = range(1, int(self.transitions.run.max(initial=0)) + 2)
        return [f"{self.path.resolve().name}, run {number}" for number in runs]

    def joined(self, new: Transitions) -> Transitions:
        """Its transitions, and then the `new`.

        Raises:
            OcularError: It has some of them already, and they would count as independent.
        """
        old = self.transitions
        known = {
            (stamp, row.tobytes())
            for stamp, row in zip(old.stamp.tolist(), old.outcome, strict=True)
        }
        moving = new[np.abs(new.outcome).max(axis=1) > 0]
        if any(
            (stamp, row.tobytes()) in known
            for stamp, row in zip(moving.stamp.tolist(), moving.outcome, strict=True)
        ):
            raise OcularError(f"{self.path} already holds one of these recordings: leave it out")
        return Transitions.join([old, new])

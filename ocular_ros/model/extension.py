"""Calibrating on from a model: its kept transitions, and settings in which their codes hold."""

from pathlib import Path
from typing import NamedTuple

from ocular_ros.errors import OcularError
from ocular_ros.model.folder import load
from ocular_ros.model.provenance import Provenance, marks_of, runs_with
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
    def of(cls, path: Path, given: Settings | None) -> "Extension":
        """The `given` settings may add classes to the model's. Without any, it keeps its own.

        Raises:
            OcularError: The folder keeps no transitions, or the settings contradict it.
        """
        model = load(path)
        origin = Provenance.read(path, model)
        if (transitions := origin.transitions) is None:
            raise OcularError(f"{path} keeps no transitions to extend: give its bags instead")
        given = given or origin.settings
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
        if runs_with(marks_of(self.transitions), new):
            raise OcularError(f"{self.path} already holds one of these recordings: leave it out")
        return Transitions.join([self.transitions, new])

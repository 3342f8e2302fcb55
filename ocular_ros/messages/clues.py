"""What messages tell of the robot and its classes, when the settings do not name them."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ocular_ros.arrays import Bools, Ints
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.camera import label_table_from
from ocular_ros.messages.images import mask_from
from ocular_ros.settings import ClassSettings, Settings
from ocular_ros.settings.classes import MAX_CLASSES
from ocular_ros.terrain.classes import UNLABELLED

_LEAST_SHARE_OF_A_FRAME = 0.02
_RAISED_SHARE_OF_AN_OBSTACLE = 0.4
_MOST_REMEMBERED = 1000


class ClassClues:
    """A message that cannot be read is skipped, since the stream reports it."""

    def __init__(self, mask_topic: str) -> None:
        self._is_label_map = "labels_map" in mask_topic
        self._names: Counter[str] = Counter()
        self._frames_with: Counter[int] = Counter()
        self._is_colour = False

    def add_labels(self, raw: bytes | memoryview) -> None:
        """Take in a serialised label table."""
        try:
            table = label_table_from(cdr.decode(raw, cdr.STRING).data)
        except OcularError:
            return
        names = {labels[0].strip().lower() for labels in table.labels.values()} - UNLABELLED
        if len(self._names) < _MOST_REMEMBERED:
            self._names.update(sorted(names))

    def add_mask(self, raw: bytes | memoryview, typename: str) -> None:
        """Take in a serialised mask: the values that fill some part of it."""
        try:
            _, pixels, channels = mask_from(cdr.decode(raw, typename))
        except OcularError:
            return
        sample = pixels[:: len(pixels) // 48 + 1, :: pixels.shape[1] // 64 + 1].astype(np.int64)
        self._is_colour = sample.ndim == 3
        if self._is_colour:
            sample = sample[..., channels] @ np.array([1 << 16, 1 << 8, 1])
        seen, counts = np.unique(sample, return_counts=True)
        if len(self._frames_with) < _MOST_REMEMBERED:
            common = (counts > _LEAST_SHARE_OF_A_FRAME * sample.size) & (seen != 0)
            self._frames_with.update(seen[common].tolist())

    def classes(self) -> ClassSettings:
        """By the label table if there is one, else by the masks' values; perhaps none."""
        if self._names:
            return ClassSettings(names=tuple(_commonest(self._names)))
        values = _commonest(self._frames_with)
        if self._is_colour and (self._is_label_map or not any(each % 0x010101 for each in values)):
            values = sorted({each & 0xFF for each in values})
        elif self._is_colour:
            colours = [f"{each:06x}" for each in values]
            return ClassSettings(
                names=tuple(f"class_{each}" for each in colours),
                colors=tuple(f"#{each}" for each in colours),
            )
        return ClassSettings(names=tuple(f"class_{each}" for each in values), ids=tuple(values))


NO_CLASS_YET = ClassSettings(names=("class_1",), ids=(1,))
"""Stands in until a mask shows one, so that the stream can run and say what it lacks."""


def kind_of_robot(inputs: Collection[str], given: Settings, strafes: Callable[[], bool]) -> str:
    """By the command among `inputs`. Beside a Twist, an AckermannDrive reaches the wheels."""
    if "ackermann_cmd" in inputs and "cmd_vel" not in given.topics.model_fields_set:
        return "ackermann"
    if "cmd_accel" in inputs and "cmd_vel" not in inputs:
        return "double_integrator"
    return "omnidirectional" if strafes() else "unicycle"


def raised_classes(census: Ints) -> Bools:
    """For each code, whether `Mapper.census` has found it mostly above the ground."""
    return np.asarray(census[1] > _RAISED_SHARE_OF_AN_OBSTACLE * census.sum(axis=0))


def _commonest(counts: Counter[Any]) -> list[Any]:
    return sorted(each for each, _ in counts.most_common(MAX_CLASSES))

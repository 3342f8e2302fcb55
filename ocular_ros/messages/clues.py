"""What messages tell of the robot and its classes, when the settings do not name them."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ocular_ros.arrays import Bools, Ints
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.camera import labels_from
from ocular_ros.messages.images import mask_from
from ocular_ros.settings import ClassSettings, Settings
from ocular_ros.settings.classes import MAX_CLASSES, MAX_NAMES
from ocular_ros.terrain.classes import UNLABELLED

RESERVED = (0, 255, -1, 65535)
"""The mask values that networks use for "no label", unless they have a class of that id."""
_LEAST_SHARE_OF_A_FRAME = 0.02
"""Less is a speck, or too far off to be driven on soon."""
_FEWEST_FRAMES = 3
_RAISED_SHARE_OF_AN_OBSTACLE = 0.4
"""Under a half, since the foot of a low wall lies within the ground's band of height."""
_MOST_REMEMBERED = 1000


class ClassClues:
    """A message that cannot be read is skipped, since the stream reports it."""

    def __init__(self, mask_topic: str) -> None:
        self._is_label_map = "labels_map" in mask_topic
        self._names: Counter[str] = Counter()
        self._name_of: dict[int, str] = {}
        """By a LabelInfo, whose ids keep their meaning."""
        self._frames = 0
        self._pixels_of: Counter[int] = Counter()
        self._frames_with: Counter[int] = Counter()
        self._frames_ahead: Counter[int] = Counter()
        """In how many frames a value filled the ground ahead, as no sky, border or bumper does."""
        self._is_colour = False

    def add_labels(self, raw: bytes | memoryview, typename: str) -> None:
        """Take in a serialised label table."""
        try:
            table = labels_from(cdr.decode(raw, typename))
        except OcularError:
            return
        name_of = {value: labels[0].strip().lower() for value, labels in table.labels.items()}
        if typename == cdr.LABEL_INFO:
            self._name_of = name_of
        elif len(self._names) < _MOST_REMEMBERED:
            self._names.update(sorted(set(name_of.values()) - UNLABELLED))

    def add_mask(self, raw: bytes | memoryview, typename: str) -> None:
        """Take in a serialised mask."""
        try:
            _, pixels, channels = mask_from(cdr.decode(raw, typename))
        except OcularError:
            return
        sample = pixels[:: len(pixels) // 48 + 1, :: pixels.shape[1] // 64 + 1].astype(np.int64)
        self._is_colour = sample.ndim == 3
        if self._is_colour:
            sample = sample[..., channels] @ np.array([1 << 16, 1 << 8, 1])
        if len(self._pixels_of) >= _MOST_REMEMBERED:
            return
        self._frames += 1
        seen, counts = np.unique(sample, return_counts=True)
        self._pixels_of.update(dict(zip(seen.tolist(), counts.tolist(), strict=True)))
        self._frames_with.update(seen[counts > _LEAST_SHARE_OF_A_FRAME * sample.size].tolist())
        height, width = sample.shape
        ahead = sample[height * 6 // 10 : height * 8 // 10 + 1, width // 3 : width * 2 // 3 + 1]
        seen, counts = np.unique(ahead, return_counts=True)
        self._frames_ahead.update(seen[counts > 0.8 * ahead.size].tolist())

    @property
    def has_label_info(self) -> bool:
        """Whether the ids have names, so that classes can be known by either."""
        return bool(self._name_of)

    def classes(self) -> ClassSettings:
        """By the label table if there is one, else the values that fill some part of the masks.

        Where many come and go, as specks do, only those that have come several times.
        """
        fewest = _FEWEST_FRAMES if len(self._pixels_of) > MAX_CLASSES // 2 else 1
        counts = {
            value: count
            for value, count in self._frames_with.items()
            if count >= fewest and not self.is_doubtful(value)
        }
        return self._classes(Counter(counts), MAX_CLASSES)

    def every_class(self) -> ClassSettings:
        """Likewise with every value that is named or was seen at all, doubtful ones too."""
        return self._classes(self._pixels_of + Counter(self._name_of.keys()), MAX_NAMES)

    def is_doubtful(self, value: int) -> bool:
        """Whether the masks give no reason to take a value for more than "no label"."""
        if value in self._name_of:
            return self._name_of[value] in UNLABELLED
        if self._is_colour and not self._holds_ids and value in self._pixels_of:
            return not value
        packed = self._is_colour and self._holds_ids
        value &= 0xFF if packed else -1
        ahead = sum(
            count
            for each, count in self._frames_ahead.items()
            if (each & 0xFF if packed else each) == value
        )
        return value in RESERVED and ahead < max(_FEWEST_FRAMES, 0.03 * self._frames)

    @property
    def _holds_ids(self) -> bool:
        """Whether the values are ids, perhaps in the channels of a colour image."""
        is_grey = not any(each % 0x010101 for each in self._pixels_of)
        return not self._is_colour or self._is_label_map or is_grey

    def _classes(self, counts: Counter[int], most: int) -> ClassSettings:
        if self._names:
            return ClassSettings(names=tuple(_commonest(self._names, most)))
        values = _commonest(counts, most)
        if not self._holds_ids:
            colours = [f"{each:06x}" for each in values]
            return ClassSettings(
                names=tuple(f"class_{each}" for each in colours),
                colors=tuple(f"#{each}" for each in colours),
            )
        if self._is_colour:
            values = sorted({each & 0xFF for each in values})
        names = (self._name_of.get(each) or f"class_{each}" for each in values)
        return ClassSettings(names=tuple(names), ids=tuple(values))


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


def _commonest(counts: Counter[Any], most: int) -> list[Any]:
    return sorted(each for each, _ in counts.most_common(most))

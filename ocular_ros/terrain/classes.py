"""Mask values to class codes: 0 is unknown, class i is i + 1, and one code marks foreign labels."""

from collections.abc import Iterable

import numpy as np

from ocular_ros.arrays import Array, Bools, ClassCodes, Ints
from ocular_ros.compiled import compiled
from ocular_ros.errors import OcularError
from ocular_ros.readings import LabelTable
from ocular_ros.settings import ClassSettings
from ocular_ros.settings.classes import MAX_CLASSES, OTHER

UNKNOWN = 0
FOREIGN = 100
"""Labelled, but as none of the known classes. It is the largest value of an OccupancyGrid."""
RAISED = 64
"""Added in the map, but not in footprints, to the code of ground on which something stands."""
ITSELF = np.arange(256, dtype=np.uint8)
"""The table that leaves each code as it is."""

_FOREIGN_LABELS_KEPT = 20
UNLABELLED = {"background", "unlabelled", "unlabeled", "unknown", "void", "ignore", ""}


def class_flags(classes: ClassSettings, names: Iterable[str]) -> Bools:
    """For each of the 256 codes, whether it is one of the classes `names`."""
    return np.isin(np.arange(256), [classes.distinct.index(name) + 1 for name in names])


def obstacle_codes(classes: ClassSettings) -> Bools:
    """For each of the 256 codes, whether the robot must not touch it. Foreign things count."""
    blocked = class_flags(classes, classes.obstacles)
    blocked[RAISED : FOREIGN + 1] = True
    return blocked


def speck_codes(classes: ClassSettings) -> Bools:
    """For each of the 256 codes, whether it stands for ids that calibration saw only as specks."""
    merged_into = {entry.rpartition("=")[2] for entry in classes.merged} & set(classes.names)
    return class_flags(classes, (name for name in merged_into if name.rstrip("_") == OTHER))


class ClassLookup:
    """Turns mask values into codes, by the settings' ids or colours or else by a label table."""

    def __init__(self, classes: ClassSettings) -> None:
        if len(classes.distinct) > MAX_CLASSES:
            raise OcularError(
                f"classes.names has {len(classes.distinct)} classes, and a map holds "
                f"{MAX_CLASSES}: use a model from `ocular calibrate`, which merges them, or give "
                "several ids one name"
            )
        self._unknown, self._declared_unknown = classes.unknown_values, classes.unknown
        self._code_of_label = {name: code for code, name in enumerate(classes.distinct, 1)}
        for label, name in classes.class_of_alias.items():
            self._code_of_label[label] = self._code_of_label[name]
        self._blocked = obstacle_codes(classes)
        self._palette = bool(classes.colors)
        values = classes.mask_values
        self.needs_table = not values
        self.foreign_labels: set[str] = set()
        """A few of the labels met that are no known class, to show to the user."""
        self._table: LabelTable | None = None
        codes = [self._code_of_label[name] for name in classes.names]
        self._use(dict(zip(values, codes, strict=False)))

    def use_table(self, table: LabelTable) -> None:
        """Read the following masks by `table`."""
        if self._table is None or table.labels != self._table.labels:
            self._table = table
            self._use({value: self._code(labels, value) for value, labels in table.labels.items()})

    def codes(self, pixels: Array, rgb_channels: tuple[int, int, int]) -> ClassCodes:
        """The codes (N) of `pixels`, which are N ids or N x channels colours."""
        return _look_up(self.values(pixels, rgb_channels), self._values, self._codes)

    def values(self, pixels: Array, rgb_channels: tuple[int, int, int]) -> Ints:
        """The mask values (N) of `pixels`: ids, or colours as 0xRRGGBB."""
        if pixels.ndim == 2:
            red, green, blue = (pixels[:, channel].astype(np.int64) for channel in rgb_channels)
            # Without a palette this is a Gazebo label map, whose third channel is the id.
            pixels = red << 16 | green << 8 | blue if self._palette else blue
        return pixels.astype(np.int64, copy=False)

    def note_foreign(self, pixels: Array, rgb_channels: tuple[int, int, int]) -> None:
        """Remember the values of `pixels` that `codes` found foreign, unless a table names them."""
        for value in np.unique(self.values(pixels, rgb_channels)).tolist():
            if not (self._table and {value, value & 0xFFFFFFFF} & self._table.labels.keys()):
                self._remember_foreign(f"#{value:06x}" if self._palette else str(value))

    def _code(self, labels: tuple[str, ...], value: int) -> int:
        names = {label.strip().lower() for label in labels}
        known = {self._code_of_label[name] for name in names if name in self._code_of_label}
        if len(known) == 1:
            return known.pop()
        if obstacles := [code for code in known if self._blocked[code]]:
            return min(obstacles)
        if not (names := names - UNLABELLED) or value in self._declared_unknown:
            return UNKNOWN
        # Two terrains on one surface are as unusable as a terrain never seen.
        self._remember_foreign(",".join(sorted(names)))
        return FOREIGN

    def _remember_foreign(self, label: str) -> None:
        if len(self.foreign_labels) < _FOREIGN_LABELS_KEPT:
            self.foreign_labels.add(label[:80])

    def _use(self, code_of_value: dict[int, int]) -> None:
        # Isaac Sim's ids are unsigned but travel as 32SC1, so compare the low 32 bits.
        code_of_value = dict.fromkeys(self._unknown, UNKNOWN) | code_of_value
        table = {value & 0xFFFFFFFF: code for value, code in code_of_value.items()}
        self._values = np.array(sorted(table), dtype=np.int64)
        self._codes = np.array([table[value] for value in sorted(table)], dtype=np.uint8)


@compiled
def _look_up(pixels: Ints, values: Ints, codes: ClassCodes) -> ClassCodes:
    found = np.empty(len(pixels), dtype=np.uint8)
    previous, code = -1, np.uint8(UNKNOWN)
    for i in range(len(pixels)):
        value = pixels[i] & 0xFFFFFFFF
        if value != previous:  # Masks are made of long runs, so the search is rare.
            previous = value
            row = min(int(np.searchsorted(values, value)), len(values) - 1)
            code = codes[row] if values[row] == value else np.uint8(FOREIGN)
        found[i] = code
    return found

"""Pairs each mask with the depth image and label table of the same moment."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from ocular_ros.errors import OcularError
from ocular_ros.readings import SECOND, DepthImage, LabelTable, MaskImage

STALE_AFTER = SECOND
_MOST_WAITING = 32
_TABLE_WAIT = SECOND // 4
_SAME_MOMENT = SECOND // 1000


class Frame(NamedTuple):
    """What is needed to project one moment."""

    depth: DepthImage
    mask: MaskImage
    table: LabelTable | None


class FramePairer:
    """Buffers images until their partners and the odometry of their stamp have arrived."""

    def __init__(self, tolerance: float, needs_table: bool) -> None:
        self._tolerance = round(tolerance * SECOND)
        self._needs_table = needs_table
        self.depths: deque[DepthImage] = deque(maxlen=_MOST_WAITING)
        self.masks: deque[MaskImage] = deque(maxlen=_MOST_WAITING)
        self._tables: deque[LabelTable] = deque(maxlen=_MOST_WAITING)
        self._ids_are_stable = True
        self._last_table: LabelTable | None = None
        self._tables_distrusted = 0
        self.smallest_gap = {"depth": math.inf, "odom": math.inf, "semantic_labels": math.inf}
        """Seconds from a mask's stamp to the nearest stamp of each input, since last paired."""

    def add_table(self, table: LabelTable) -> None:
        """Keep `table`, and note whether ids have ever changed their meaning.

        Raises:
            OcularError: Two publishers share the topic, so no table on it can be trusted.
        """
        previous, self._last_table = self._last_table, table
        if previous and table.labels != previous.labels:
            known = previous.labels
            if any(known.get(value, labels) != labels for value, labels in table.labels.items()):
                self._ids_are_stable = False
                if table.stamp is not None and table.stamp == previous.stamp:
                    self._tables_distrusted = _MOST_WAITING
        if self._tables_distrusted:
            self._tables_distrusted -= 1
            self._tables.clear()
            raise OcularError(
                "two label tables with one time_stamp disagree in String.data, so boxes or "
                "instances share the topic: give the semantic labels their own and name it in "
                "topics.semantic_labels"
            )
        self._tables.append(table)

    def clear(self) -> None:
        """Drop everything that was stamped before a jump."""
        self.depths.clear()
        self.masks.clear()
        # A table that was sent once stays valid; it is kept, and only its stamp is forgotten.
        tables = [self._tables[-1]._replace(stamp=None)] if len(self._tables) == 1 else []
        self._tables = deque(tables, maxlen=_MOST_WAITING)

    def ready(self, now: int) -> Iterator[Frame]:
        """Yield the frames that can be projected with odometry up to `now`, oldest first."""
        while self.masks:
            mask = self.masks[0]
            depth = min(
                reversed(self.depths), key=lambda image: abs(image.stamp - mask.stamp), default=None
            )
            table = self._table_for(mask, now)
            self._note_gap("odom", mask, now)
            if depth:
                self._note_gap("depth", mask, depth.stamp)
            if abs(now - mask.stamp) > STALE_AFTER:
                self.masks.popleft()
                continue
            # A nearer depth may still come, unless one as late as the mask is already here.
            if not depth or self.depths[-1].stamp < mask.stamp - _SAME_MOMENT or depth.stamp > now:
                return
            if self._needs_table and not table and now - mask.stamp < _TABLE_WAIT:
                return
            self.masks.popleft()
            while self.depths[0] is not depth:
                self.depths.popleft()
            if abs(depth.stamp - mask.stamp) <= self._tolerance and (
                table or not self._needs_table
            ):
                self.smallest_gap = dict.fromkeys(self.smallest_gap, math.inf)
                yield Frame(depth, mask, table)

    def _table_for(self, mask: MaskImage, now: int) -> LabelTable | None:
        if not self._needs_table or not self._tables:
            return None
        for table in reversed(self._tables):
            self._note_gap(
                "semantic_labels", mask, mask.stamp if table.stamp is None else table.stamp
            )
            if table.stamp is not None and abs(table.stamp - mask.stamp) <= _SAME_MOMENT:
                return table
        newest = self._tables[-1]
        if newest.stamp is None:
            return newest
        # Another moment's table serves only once the right one is overdue, and only if no id has
        # been seen to change: otherwise it could turn ice into asphalt.
        return newest if self._ids_are_stable and now - mask.stamp >= _TABLE_WAIT else None

    def _note_gap(self, name: str, mask: MaskImage, stamp: int) -> None:
        self.smallest_gap[name] = min(self.smallest_gap[name], abs(stamp - mask.stamp) / SECOND)

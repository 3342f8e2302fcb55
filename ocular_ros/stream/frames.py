"""Pairs each mask with the depth image and label table of the same moment.

With `terrain.source: rgb`, the colour image takes the mask's place.
"""

import math
import statistics
from collections import Counter, deque
from collections.abc import Iterator
from typing import NamedTuple

from ocular_ros.errors import OcularError
from ocular_ros.readings import SECOND, ColourImage, DepthImage, LabelTable, MaskImage
from ocular_ros.settings import CameraSettings

_MOST_EARLY, _MOST_LATE = SECOND, 2 * SECOND
"""How far a mask's stamp may be from the odometry's."""
_USUAL_PATIENCE, _MOST_PATIENCE = SECOND, SECOND * 5 // 2
"""The most is for masks as late as is allowed, with half a second to spare."""
_MOST_WAITING, _MOST_BUFFERED, _MOST_BYTES = 32, 512, 128 << 20
_REPEATS_OF_A_STANDSTILL = 3
_TABLE_WAIT = SECOND // 4
"""A table is published with its mask, so one that is this late has been lost."""
_SAME_MOMENT = SECOND // 1000


class Frame(NamedTuple):
    """What is needed to project one moment."""

    depth: DepthImage
    mask: MaskImage | ColourImage
    table: LabelTable | None


class Freshness:
    """Whether the map is up to date. Masks that are always slow or late are given longer."""

    def __init__(self) -> None:
        self._newest: int | None = None
        self._ages: deque[int] = deque(maxlen=5)
        """How old each of the last frames was when the next one was mapped."""
        self._patience = _USUAL_PATIENCE

    def add(self, stamp: int, now: int) -> None:
        """Note that the frame of `stamp` has been mapped."""
        self._ages.append(now - (stamp if self._newest is None else self._newest))
        wanted = statistics.median_low(self._ages) + _USUAL_PATIENCE // 2
        self._newest, self._patience = stamp, min(max(wanted, _USUAL_PATIENCE), _MOST_PATIENCE)

    def is_stale(self, now: int) -> bool:
        """Whether the next frame is overdue."""
        return self._newest is None or now - self._newest > self._patience


class FramePairer:
    """Buffers images until their partners and the odometry of their stamp have arrived."""

    def __init__(
        self, camera: CameraSettings, needs_table: bool, mask_input: str = "semantic_segmentation"
    ) -> None:
        self._mask_input = mask_input
        self._tolerance = round(camera.sync_tolerance * SECOND)
        self._mask_delay = round(camera.mask_delay * SECOND)
        self._needs_table = needs_table
        self.depths: deque[DepthImage] = deque(maxlen=_MOST_BUFFERED)
        self.masks: deque[MaskImage | ColourImage] = deque(maxlen=_MOST_WAITING)
        self._tables: deque[LabelTable] = deque(maxlen=_MOST_BUFFERED // 4)
        self._ids_are_stable = True
        self._last_table: LabelTable | None = None
        self._tables_distrusted = 0
        self._first_sent: dict[str, tuple[int, int | None]] = {}
        """The newest stamp of each kind of image, and the time at which it first came."""
        self._repeats: Counter[str] = Counter()
        self._smallest_gap = {"depth": math.inf, "odom": math.inf, "semantic_labels": math.inf}
        """Seconds from a mask's stamp to the nearest stamp of each input, since last paired."""

    def add_depth(self, image: DepthImage, now: int | None) -> None:
        """Keep `image` for as long as its mask may take. `now` is the odometry's stamp, if any."""
        if self._is_repeat("depth", image.stamp, now):
            return
        depths = self.depths
        depths.append(image)
        while len(depths) > _MOST_WAITING and (
            not 0 <= image.stamp - depths[0].stamp <= _MOST_LATE
            or len(depths) * image.pixels.nbytes > _MOST_BYTES
        ):
            depths.popleft()

    def add_mask(self, image: MaskImage | ColourImage, now: int | None) -> None:
        """Keep `image` until it is paired, under the stamp of the moment that it shows."""
        if not self._is_repeat(self._mask_input, image.stamp, now):
            self.masks.append(image._replace(stamp=image.stamp - self._mask_delay))

    def clock_problem(self) -> str | None:
        """Why masks have arrived but none has been paired lately, if their stamps explain it."""
        for name, repeats in self._repeats.items():
            if repeats >= _REPEATS_OF_A_STANDSTILL:
                state = "stands still" if self._first_sent[name][0] else "is always zero"
                return f"header.stamp of {name} {state}: stamp each image as it is taken"
        limits = {"odom": _MOST_EARLY / SECOND, "depth": self._tolerance / SECOND}
        for name, gap in self._smallest_gap.items():
            if limits.get(name, 0.001) < gap < math.inf:
                cure = ", or raise camera.sync_tolerance" if name == "depth" else ""
                return (
                    f"header.stamp of {self._mask_input} never lines up with that of {name}: "
                    f"the smallest gap seen is {gap:.3f} s. Stamp both from one clock{cure}"
                )
        return None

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
        stamp = None if table.stamp is None else table.stamp - self._mask_delay
        self._tables.append(table._replace(stamp=stamp))

    def clear(self) -> None:
        """Drop everything that was stamped before a jump."""
        self.depths.clear()
        self.masks.clear()
        self._first_sent.clear()
        self._repeats.clear()
        # A table that was sent once stays valid; it is kept, and only its stamp is forgotten.
        tables = [self._tables[-1]._replace(stamp=None)] if len(self._tables) == 1 else []
        self._tables = deque(tables, maxlen=self._tables.maxlen)

    def ready(self, now: int, placed_until: int) -> Iterator[Frame]:
        """Yield the frames up to the stamp to which the camera's pose is known, oldest first."""
        while self.masks:
            mask = self.masks[0]
            depth = min(
                reversed(self.depths), key=lambda image: abs(image.stamp - mask.stamp), default=None
            )
            table = self._table_for(mask, now)
            self._note_gap("odom", mask, now)
            if depth:
                self._note_gap("depth", mask, depth.stamp)
            if not -_MOST_EARLY <= now - mask.stamp <= _MOST_LATE:
                self.masks.popleft()
                continue
            # A nearer depth may still come, unless one as late as the mask is already here.
            if (
                not depth
                or self.depths[-1].stamp < mask.stamp - _SAME_MOMENT
                or depth.stamp > placed_until
            ):
                return
            if self._needs_table and not table and now - mask.stamp < _TABLE_WAIT:
                return
            self.masks.popleft()
            while self.depths[0] is not depth:
                self.depths.popleft()
            if abs(depth.stamp - mask.stamp) <= self._tolerance and (
                table or not self._needs_table
            ):
                self._smallest_gap = dict.fromkeys(self._smallest_gap, math.inf)
                yield Frame(depth, mask, table)

    def _is_repeat(self, name: str, stamp: int, now: int | None) -> bool:
        """A stamp that stands still while time goes on would put new images in an old place."""
        known, since = self._first_sent.get(name, (None, None))
        if stamp != known:
            self._first_sent[name], self._repeats[name] = (stamp, now), 0
        elif now != since:
            self._repeats[name] += 1
        return self._repeats[name] > 0

    def _table_for(self, mask: MaskImage | ColourImage, now: int) -> LabelTable | None:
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

    def _note_gap(self, name: str, mask: MaskImage | ColourImage, stamp: int) -> None:
        self._smallest_gap[name] = min(self._smallest_gap[name], abs(stamp - mask.stamp) / SECOND)

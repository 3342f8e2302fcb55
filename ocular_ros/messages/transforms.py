"""TF messages, and the tree of frames that they describe."""

import math
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ocular_ros.arrays import Floats
from ocular_ros.errors import OcularError
from ocular_ros.messages.cdr import TF, build
from ocular_ros.readings import LARGEST_VALUE, SECOND, blend, blend_rotations
from ocular_ros.terrain.mount import rotation_matrix

_MAX_FRAMES = 4096
_KEPT, _MOST_KEPT = 3 * SECOND, 3000
"""Longer than a frame may wait for its mask, also for a joint at 1 kHz."""
_SAME_MOMENT, _LONGEST_GAP, _LONGEST_REST = SECOND // 100, SECOND * 6 // 10, SECOND * 3 // 2
"""A joint at 2 Hz can be interpolated, and one at rest may be sent at only 1 Hz."""


def build_transform(
    header: Any, child: str, xyz: Sequence[float], quaternion: Sequence[float]
) -> Any:
    """A TFMessage of one transform."""
    shift, turn = (
        build("geometry_msgs/msg/Vector3", *xyz),
        build("geometry_msgs/msg/Quaternion", *quaternion),
    )
    transform = build("geometry_msgs/msg/Transform", shift, turn)
    return build(TF, [build("geometry_msgs/msg/TransformStamped", header, child, transform)])


class _Link(NamedTuple):
    """From a frame to its parent."""

    stamp: int
    xyz: tuple[float, ...]
    quaternion: tuple[float, ...]

    @property
    def matrix(self) -> Floats:
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = rotation_matrix(self.quaternion), self.xyz
        return matrix


class Transforms:
    """The tree of frames, with the newest transform to each, and the recent ones of a joint."""

    def __init__(self) -> None:
        self._parent_of: dict[str, tuple[str, _Link]] = {}
        self._recent: dict[str, deque[_Link]] = {}

    @property
    def frames(self) -> set[str]:
        """Every frame that has been named."""
        return {*self._parent_of, *(parent for parent, _ in self._parent_of.values())}

    def add(self, message: Any, moving: bool = False) -> bool:
        """Take in a TFMessage, from /tf if `moving`. Returns whether the tree has a new branch.

        Raises:
            OcularError: A transform is not a finite rigid motion; the others are taken.
        """
        problem, has_grown = "", False
        for stamped in message.transforms:
            shift, turn = stamped.transform.translation, stamped.transform.rotation
            xyz, quaternion = (shift.x, shift.y, shift.z), (turn.x, turn.y, turn.z, turn.w)
            parent, child = stamped.header.frame_id.lstrip("/"), stamped.child_frame_id.lstrip("/")
            known = self._parent_of.get(child)
            if not (math.hypot(*xyz) < LARGEST_VALUE and 0.5 < math.hypot(*quaternion) < 2):
                problem = f"TFMessage has no valid transform to {stamped.child_frame_id!r}"
            elif not known and len(self._parent_of) >= _MAX_FRAMES:
                problem = f"TFMessage takes the tree past the limit of {_MAX_FRAMES} frames"
            else:
                time = stamped.header.stamp
                link = _Link(time.sec * SECOND + time.nanosec, xyz, quaternion)
                has_grown |= not known or known[0] != parent
                self._parent_of[child] = (parent, link)
                if moving:
                    _keep(self._recent.setdefault(child, deque(maxlen=_MOST_KEPT)), link)
                else:
                    self._recent.pop(child, None)
        if problem:
            raise OcularError(problem)
        return has_grown

    def between(self, target: str, source: str, stamp: int | None = None) -> Floats | None:
        """The 4 x 4 transform from `source` to `target`: the newest, or that at `stamp` (ns).

        None if they are not connected, or if a joint between them is not known at that time.
        """
        if (branches := self._branches(target, source)) is None:
            return None
        ends = [np.eye(4), np.eye(4)]
        for end, branch in zip(ends, branches, strict=True):
            for child in branch:
                link: _Link | None = self._parent_of[child][1]
                if stamp is not None and child in self._recent:
                    link = _link_at(self._recent[child], stamp)
                if link is None:
                    return None
                end[:] = link.matrix @ end
        return np.linalg.solve(*ends)

    def joints(self, target: str, source: str) -> dict[str, int]:
        """The frames between these two that came on /tf, each with its newest stamp (ns)."""
        branches = self._branches(target, source) or ()
        children = (child for branch in branches for child in branch if child in self._recent)
        return {child: self._recent[child][-1].stamp for child in children}

    def passes(self, target: str, source: str, frame: str) -> bool:
        """Whether the way between two frames leads through a third."""
        children = [child for branch in self._branches(target, source) or () for child in branch]
        return frame.lstrip("/") in {*children, *(self._parent_of[each][0] for each in children)}

    def is_under(self, frame: str, ancestor: str) -> bool:
        """Whether `frame` is `ancestor`, or hangs from it."""
        return ancestor.lstrip("/") in self._lineage(frame)

    def same_viewpoint(self, first: str, second: str) -> bool:
        """Whether two frames are one camera. Gazebo names its optical and its plain frame."""
        if (offset := self.between(first, second)) is not None:
            return bool(np.linalg.norm(offset[:3, 3]) < 0.005)
        stems = {re.sub(r"optical|frame|link|[\W_]", "", name.lower()) for name in (first, second)}
        return not first or not second or len(stems) == 1

    def _lineage(self, frame: str) -> list[str]:
        """`frame`, its parent, and so on to the root."""
        frames = [frame.lstrip("/")]
        for _ in self._parent_of:  # Bounded, in case the transforms form a loop.
            if frames[-1] not in self._parent_of:
                break
            frames.append(self._parent_of[frames[-1]][0])
        return frames

    def _branches(self, first: str, second: str) -> list[list[str]] | None:
        """From each frame up to, and without, the nearest that both hang from."""
        lineages = self._lineage(first), self._lineage(second)
        others = set(lineages[1])
        shared = next((frame for frame in lineages[0] if frame in others), None)
        return None if shared is None else [each[: each.index(shared)] for each in lineages]


def _keep(recent: deque[_Link], link: _Link) -> None:
    if recent and link.stamp <= recent[-1].stamp:
        if recent[-1].stamp - link.stamp < SECOND:  # A repeat, or overtaken in transport.
            return
        recent.clear()
    recent.append(link)
    while len(recent) > 2 and link.stamp - recent[1].stamp > _KEPT:
        recent.popleft()


def _link_at(recent: deque[_Link], stamp: int) -> _Link | None:
    """Interpolated. Past the newest, only a joint that was at rest is taken to have stayed."""
    index = bisect_left(recent, stamp, key=lambda link: link.stamp)
    if index == len(recent):
        rests = len(recent) == 1 or recent[-1][1:] == recent[-2][1:]
        overdue = stamp - recent[-1].stamp
        return recent[-1] if overdue <= (_LONGEST_REST if rests else _SAME_MOMENT) else None
    before, after = recent[max(index - 1, 0)], recent[index]
    if after.stamp - stamp <= _SAME_MOMENT * (index == 0):
        return after
    if index == 0 or (after.stamp - before.stamp > _LONGEST_GAP and after[1:] != before[1:]):
        return None
    share = (stamp - before.stamp) / (after.stamp - before.stamp)
    xyz = blend(before.xyz, after.xyz, share)
    return _Link(stamp, xyz, blend_rotations(before.quaternion, after.quaternion, share))

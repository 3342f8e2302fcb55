"""What masks say of the same spots of the world a second apart.

A terrain keeps its label. Two names of one terrain swap, a speck is gone, and the robot's own
bumper is always there but never on the same ground.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Array, Bools, Floats, Ints
from ocular_ros.readings import SECOND, MaskImage, Odometry
from ocular_ros.settings import ClassSettings, Settings
from ocular_ros.stream import Stream
from ocular_ros.stream.camera_watch import View
from ocular_ros.terrain.map import is_raised
from ocular_ros.terrain.mount import rotation_matrix

# The shares are judgements. They have been tried only on simulated masks.
_PERIOD, _APART, _FORGOTTEN = SECOND * 35 // 100, SECOND * 7 // 10, 20 * SECOND
"""Between the views that are kept; between two that are compared, so that their mistakes differ
while they still overlap; and after which the odometry may have drifted by a spot."""
_MOVED = 0.15
"""m or rad: a robot that stands still sees the same mistakes again."""
_SPOT = 0.2
"""m: wider than the error of a second's odometry, and narrower than a patch of terrain."""
_FOOT = 0.03
"""m. The `misfit` parts flat from raised this low, to notice a mask that is only a little off."""
_SAMPLES = 5000
_FEWEST_SPOTS, _FEWEST_PAIRS = 8, 3
_KEPT_SHARE = 0.1
"""Of its spots, that a real name has again. It is low, since synonyms take turns on theirs."""
_RAISED_SHARE = 0.4
"""Of an obstacle's samples. It is under half, since its foot lies within the ground's band."""
_ALWAYS, _IN_VIEW = 0.8, 0.005
"""The robot's body is in this share of the views, and fills at least this share of each."""
_INDEPENDENT = 0.4
"""The least of swaps² / (keeps x keeps) for two names of one terrain; chance alone gives 1."""
_RARE_NAME_SHARE, _ON_ONE_TERRAIN = 0.015, 0.85
"""A name that never stays is a terrain's synonym if it takes this share of that terrain's spots,
and this share of its own are there. A speck falls on any terrain."""
_GROUND, _OBSTACLE = "any ground", "any obstacle"


class _Seen(NamedTuple):
    pose: Odometry
    spots: Ints
    names: Ints


class Sightings:
    """Read bags with `settings`, giving each stream to `watch`. Arrays follow `names`."""

    def __init__(self, settings: Settings) -> None:
        classes = settings.classes
        self.names = classes.distinct
        self.settings = settings.model_copy(update={"classes": _as_two_classes(classes)})
        """With any number of names read as ground or obstacle, which is all that the checks ask."""
        number_of = {name: number for number, name in enumerate(self.names)}
        self._of_label = number_of | {
            label: number_of[name] for label, name in classes.class_of_alias.items()
        }
        self._of_value = {
            value & 0xFFFFFFFF: number_of[name]
            for value, name in zip(classes.mask_values, classes.names, strict=False)
        }
        count = len(self.names)
        self.views = 0
        self._views_with = np.zeros(count, np.int64)
        self.census = np.zeros((2, count), np.int64)
        """Samples of each name: on the ground, and above it."""
        self._levels = np.zeros((2, count), np.int64)
        """Likewise, parted at the very foot of things."""
        self._spots = np.zeros((count, count), np.int64)
        """How many spots had the one name in one view and the other in a second."""
        self._pairs = np.zeros((count, count), np.int64)
        """In how many pairs of views any did."""
        self._recent: deque[_Seen] = deque(maxlen=4)

    def watch(self, stream: Stream) -> None:
        """Take the frames of another run."""
        self._recent.clear()
        self._lookup, stream.mapper.on_view = stream.mapper.classes, self._add

    @property
    def is_real(self) -> Bools:
        """Whether a name stays on the same spots."""
        kept = np.diag(self._spots)
        often = (kept >= _FEWEST_SPOTS) & (np.diag(self._pairs) >= _FEWEST_PAIRS)
        return np.asarray(often & (kept > _KEPT_SHARE * self._spots.sum(axis=1)))

    @property
    def is_raised(self) -> Bools:
        """Whether it is real, or another name of what is, and mostly stands above the ground."""
        raised = self.census[1] > _RAISED_SHARE * self.census.sum(axis=0)
        return np.asarray(raised & (self.groups() >= 0))

    @property
    def is_own_body(self) -> Bools:
        """Whether it is in nearly every view, but never twice on a spot."""
        is_constant = self._views_with > _ALWAYS * max(self.views, 2 * _FEWEST_PAIRS)
        return np.asarray(is_constant & ~self.is_real)

    @property
    def misfit(self) -> float:
        """The share of samples that lie flat while most of their name do not, or the reverse."""
        return float(self._levels.min(axis=0).sum() / max(self._levels.sum(), 1))

    def groups(self) -> Ints:
        """For each name, the number of the commonest that means the same; -1 for a speck."""
        spots, totals = self._spots.astype(float), self._spots.sum(axis=1)
        real = [each for each in np.argsort(-totals, kind="stable").tolist() if self.is_real[each]]
        groups = np.full(len(self.names), -1)
        for name in real:
            groups[name] = name
            for leader in np.unique(groups[(groups >= 0) & (groups != name)]).tolist():
                members = groups == leader
                swaps, keeps = spots[name, members].sum(), spots[np.ix_(members, members)].sum()
                is_often = self._pairs[name, members].sum() >= 2 * _FEWEST_PAIRS
                if is_often and swaps**2 >= _INDEPENDENT * spots[name, name] * keeps:
                    groups[name] = leader
                    break
        belongs: Floats = (groups[:, None] == np.unique(groups[groups >= 0])).astype(float)
        for name in np.flatnonzero((groups < 0) & ~self.is_own_body & bool(real)):
            met = spots[name] @ belongs
            members = belongs[:, met.argmax()] > 0
            is_often = self._pairs[name, members].sum() >= 4 * _FEWEST_PAIRS
            least = max(_ON_ONE_TERRAIN * met.sum(), _RARE_NAME_SHARE * totals[members].sum())
            if is_often and met.max() >= least:
                groups[name] = groups[members][0]
        return groups

    def _add(self, view: View, pose: Odometry) -> None:
        recent = self._recent
        if recent and not 0 <= pose.stamp - recent[-1].pose.stamp < _FORGOTTEN:
            recent.clear()
        if recent and (
            pose.stamp - recent[-1].pose.stamp < _PERIOD or not _has_moved(recent[-1].pose, pose)
        ):
            return
        seen = self._look(view, pose)
        if older := [each for each in recent if pose.stamp - each.pose.stamp >= _APART]:
            _, then, now = np.intersect1d(older[-1].spots, seen.spots, True, True)
            counts = np.zeros_like(self._spots)
            np.add.at(counts, (older[-1].names[then], seen.names[now]), 1)
            self._spots += counts + counts.T
            self._pairs += counts + counts.T > 2
        recent.append(seen)

    def _look(self, view: View, pose: Odometry) -> _Seen:
        sampler, settings = view.sampler, self.settings
        some = np.flatnonzero((view.depths > 0) & (view.depths < settings.map.range))
        some = np.random.default_rng(self.views).permutation(some)[:_SAMPLES]
        names = self._names_at(view, some)
        points = (sampler.rays[:, some] * view.depths[some]).T + sampler.origin
        is_used = (names >= 0) & np.isfinite(points).all(axis=1) & (points[:, 2] < sampler.ceiling)
        names, points, depths = names[is_used], points[is_used], view.depths[some][is_used]
        raised = is_raised(points[:, 2], depths)
        np.add.at(self.census, (raised.astype(int), names), 1)
        np.add.at(self._levels, ((points[:, 2] > _FOOT).astype(int), names), 1)
        self.views += 1
        self._views_with += np.bincount(names, minlength=len(self.names)) > _IN_VIEW * len(names)
        world = points @ rotation_matrix(pose.orientation)[:2].T + pose.position[:2]
        column, row = (np.floor(world / _SPOT).astype(np.int64) % 2**30).T
        spots, first = np.unique((column << 31) + (row << 1) + raised, return_index=True)
        return _Seen(pose, spots, names[first])

    def _names_at(self, view: View, samples: Ints) -> Ints:
        """The number of each sample's name; -1 if it has none."""
        mask, table = view.frame.mask, view.frame.table
        assert isinstance(mask, MaskImage)
        pixels: Array = view.sampler.mask_values(mask, self.settings.camera.mask_fit)[samples]
        values, back = np.unique(
            self._lookup.values(pixels, mask.rgb_channels) & 0xFFFFFFFF, return_inverse=True
        )
        of_value = self._of_value
        if table:
            of_value = {
                value & 0xFFFFFFFF: self._number_of(labels)
                for value, labels in table.labels.items()
            }
        return np.array([of_value.get(value, -1) for value in values.tolist()], np.intp)[back]

    def _number_of(self, labels: Sequence[str]) -> int:
        return max((self._of_label.get(each.strip().lower(), -1) for each in labels), default=-1)


def _as_two_classes(classes: ClassSettings) -> ClassSettings:
    return classes.merging(
        tuple(
            f"{name}={_OBSTACLE if name in classes.obstacles else _GROUND}"
            for name in classes.distinct
        )
    )


def _has_moved(start: Odometry, end: Odometry) -> bool:
    turn = math.remainder(end.planar_pose[2] - start.planar_pose[2], math.tau)
    return max(math.dist(start.position, end.position), abs(turn)) > _MOVED

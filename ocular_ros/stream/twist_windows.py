"""Compares the twist with the motion of the pose, over windows of recent samples."""

from collections.abc import Sequence
from typing import NamedTuple

from ocular_ros.arrays import Floats
from ocular_ros.readings import Odometry

CLEAR_MOTION = 0.15
"""m or rad: several times what a localiser's pose jitters by."""
_DENYING_SHARE = 0.15
"""Of the pose's speed. A filter's lag, or a wrong wheel radius, leaves the twist far more."""
_ONE_WAY_SHARE = 0.8
"""Of the summed steps. For noise it is about one over the root of their number."""
_LARGEST_STEP_SHARE = 0.7
"""Of a motion. Three even steps have a third each, and a localiser's correction has it all."""
_NEARLY = 0.94
"""Samples come a little early, so three of them must count as 0.3 s."""


class Sample(NamedTuple):
    """A reading, about a tenth of a second after the one before."""

    odometry: Odometry
    seconds: float
    moved: tuple[float, float, float]
    """By the pose since the sample before: ahead, to the left and about z."""
    action: Floats


def last_window(samples: Sequence[Sample], span: float) -> Sequence[Sample]:
    """The fewest newest samples that cover `span` seconds; none if all of them do not."""
    covered = 0.0
    for count, sample in enumerate(reversed(samples), 1):
        covered += sample.seconds
        if covered >= _NEARLY * span:
            return samples[-count:]
    return []


def may_deny(axis: int, shortest: Sequence[Sample], longest: Sequence[Sample]) -> bool:
    """A quick test that `denied_speed` must pass for any window between these two."""
    if not shortest:
        return False
    twist = shortest[-1].odometry.twist[axis]
    against = fastest = 0.0
    for _, seconds, moved, _ in longest:
        if moved[axis] * twist > 0:
            fastest = max(fastest, abs(moved[axis]) / seconds)
        else:
            against += abs(moved[axis])
    return against >= CLEAR_MOTION or 0 < abs(twist) <= _DENYING_SHARE * fastest


def denied_speed(axis: int, window: Sequence[Sample]) -> float:
    """The speed of a steady motion of the pose that no twist in `window` shows, else 0."""
    steps = [each.moved[axis] for each in window]
    if abs(moved := sum(steps)) < CLEAR_MOTION:
        return 0.0
    speed = moved / sum(each.seconds for each in window)
    if any(each.odometry.twist[axis] / speed > _DENYING_SHARE for each in window):
        return 0.0
    return speed if _is_steady(steps) else 0.0


def agrees(axis: int, window: Sequence[Sample]) -> bool:
    """Whether the pose moves one way over `window`, and the twist shows most of that."""
    steps = [each.moved[axis] for each in window]
    moved = abs(sum(steps))
    one_way = moved > max(CLEAR_MOTION / 3, _ONE_WAY_SHARE * sum(map(abs, steps)))
    return one_way and share_shown(axis, window) > 0.5


def share_shown(axis: int, window: Sequence[Sample]) -> float:
    """The twist's integral over the pose's motion."""
    shown = sum(each.odometry.twist[axis] * each.seconds for each in window)
    return shown / sum(each.moved[axis] for each in window)


def _is_steady(steps: Sequence[float]) -> bool:
    """Noise goes back and forth, and a correction by a localiser is one jump."""
    sizes = [abs(step) for step in steps]
    return max(sizes) / _LARGEST_STEP_SHARE < abs(sum(steps)) > _ONE_WAY_SHARE * sum(sizes)

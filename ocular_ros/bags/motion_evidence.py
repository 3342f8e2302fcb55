"""Which command explains a robot's motion, which odometry sees it, and how long commands hold."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from ocular_ros.arrays import Floats
from ocular_ros.bags.reader import Bag
from ocular_ros.messages.response import Response
from ocular_ros.motion.presets import Dynamics
from ocular_ros.settings import Settings

# These are judgements. They only choose topics and settings that the user has left open.
_PERIOD = 0.1
_FEWEST_STEPS = 50
_VARYING, _MOVING = 0.05, 0.15
"""m/s and rad/s: above the noise of odometry, and clearly above it."""
_SATURATION = 0.3
"""m/s: a gap between command and speed beyond which a motor gives about all that it has."""
_LONGEST_DELAY, _LONGEST_RESPONSE = 6, 15
"""Steps until a base begins to answer a command, and until it has settled."""
_TWIST_ERROR, _SOUND_FOLLOWING = 0.4, 0.3
"""Sound odometry's twist is within this share of its pose's speed, and correlates this well with
the commands. Both are loose, for ice; a twist with a wrong sign or frame is far outside them."""
_SILENCE, _SLIDE = 1.0, 1.5
"""Seconds: twice the usual time-out, and how long a robot that was stopped may slide on."""
_GOING, _STOPPED, _UNSLOWED = 0.5, 0.2, 0.9
"""Shares of the commanded speed."""


def read_response(
    bag: Bag, topics: Mapping[str, str], dynamics: Dynamics, settings: Settings
) -> Response:
    """Of those `topics` that hold odometry, the command of `dynamics`, and transforms."""
    wanted = ("odom", dynamics.command_input, "tf_static", "tf")
    names = {topics[name]: name for name in wanted if name in topics}
    messages = ((names[each.topic], *each[1:]) for each in bag.messages(names))
    return Response.read(messages, dynamics, settings.odometry)


class Steps(NamedTuple):
    """A response at N even steps. Each array is N x 3: along x and y, and about z."""

    asked: Floats
    """By the command that holds as the step begins."""
    twists: Floats
    moved: Floats
    """The speed of the pose until the next step."""

    @classmethod
    def of(cls, response: Response) -> "Steps | None":
        """None if it is too short to tell anything."""
        if not len(response.times) or np.ptp(response.times) < _FEWEST_STEPS * _PERIOD:
            return None
        times = np.arange(response.times[0], response.times[-1], _PERIOD)
        sent = np.searchsorted(response.sent, times + _PERIOD / 10)
        asked = np.r_[np.zeros((1, 3)), response.asked()][sent]
        poses = np.c_[response.poses[:, :2], np.unwrap(response.poses[:, 2])]
        x, y, yaw, *twists = (
            np.interp(times, response.times, each) for each in np.c_[poses, response.twists].T
        )
        way = np.diff(x + 1j * y) * np.exp(-0.5j * (yaw[1:] + yaw[:-1]))
        moved = np.c_[way.real, way.imag, np.diff(yaw)] / _PERIOD
        return cls(asked[:-1], np.transpose(twists)[:-1], moved)

    def unexplained(self) -> float:
        """The share of the twist's changes that the commands leave to be explained."""
        shares = []
        for axis in np.flatnonzero(self.twists.std(axis=0) > _VARYING):
            twist = _recent(self.twists[:, axis], _LONGEST_DELAY + 1)
            change, known = twist[:, 0] - twist[:, 1], np.c_[twist[:, 1:], np.ones(len(twist))]
            asked = _recent(self.asked[:, axis], _LONGEST_DELAY + 1)[:, 1:]
            told = np.c_[known, asked, np.tanh((asked - twist[:, 1:2]) / _SATURATION)]
            before, after = (np.mean(_errors(each, change) ** 2) + 1e-9 for each in (known, told))
            shares.append(after / before)
        return float(np.mean(shares)) if shares else 1.0

    def following(self) -> float | None:
        """The correlation of the twist with the delayed commands, along the axis where it is least.

        None if the commands hardly vary.
        """
        found = []
        for axis in (0, 2):
            asked, twist = _recent(self.asked[:, axis], _LONGEST_RESPONSE), self.twists[:, axis]
            if asked.std(axis=0).min() > _MOVING and twist.std() > _VARYING:
                each = np.corrcoef(twist[-len(asked) :], asked.T)[0, 1:]
                found.append(float(each[np.abs(each).argmax()]))
        return min(found, default=None)

    def own_motion(self) -> float:
        """How far the speed departs from any fixed response to the commands (m/s, rms).

        Wheels and filters answer alike everywhere, and a robot that slips does not.
        """
        speed = uniform_filter1d(self.twists[:, 0], 5)
        asked = _recent(uniform_filter1d(self.asked[:, 0], 5), _LONGEST_RESPONSE)
        errors = _errors(np.c_[asked, np.ones(len(asked))], speed[-len(asked) :])
        # White noise of 1 has second differences of a median size of 0.674 sqrt(6), and smoothing
        # leaves 1 / sqrt(5) of it. The ratio of those is 3.7.
        noise = np.median(np.abs(np.diff(self.twists[:, 0], 2))) / 3.7
        return math.sqrt(max(float(np.mean(errors**2) - noise**2), 0.0))

    def is_sound(self) -> bool:
        """Whether the twist shows the motion of the pose, and that goes with the commands."""
        moved, twists = (uniform_filter1d(each, 10, axis=0) for each in (self.moved, self.twists))
        errors, sizes = (np.quantile(np.abs(each), 0.8, axis=0) for each in (moved - twists, moved))
        following = self.following()
        agrees = np.all((errors < _TWIST_ERROR * sizes + _VARYING / 2)[[0, 2]])
        follows = following is None or following > _SOUND_FOLLOWING
        return bool(agrees and sizes.max() > _VARYING and follows)


def holding_time(response: Response, delay: float) -> tuple[float, bool] | None:
    """How long the base goes on after a command (s), and whether it was seen to stop then.

    None unless there are silences of over a second after commands that moved it.
    """
    asked, held, stopped = response.asked(), [], []
    ends = np.r_[response.sent[1:], response.times[-1:]]
    for number in np.flatnonzero(ends - response.sent > _SILENCE):
        sent, wanted = response.sent[number], asked[number]
        first, last = np.searchsorted(response.times, (sent + delay, ends[number]))
        if np.linalg.norm(wanted) < _MOVING or last - first < 3:
            continue
        shares = response.twists[first:last] @ wanted / (wanted @ wanted)
        if shares[-1] > _GOING:
            held.append(float(ends[number] - sent))
        elif shares.max() > _GOING and shares[-1] < _STOPPED:
            slowing = np.flatnonzero(shares > _UNSLOWED * min(shares.max(), 1.0))[-1]
            stopped.append(max(float(response.times[first + slowing] - sent - delay), 0.0))
    if stopped and sum(each > np.median(stopped) + _SLIDE for each in held) < len(stopped):
        return float(np.median(stopped)), True
    return (max(held), False) if len(held) >= 2 and max(held) > _SLIDE else None


def _recent(values: Floats, count: int) -> Floats:
    """(N - count + 1) x count: each value, and those before it."""
    return np.lib.stride_tricks.sliding_window_view(values, count)[:, ::-1]


def _errors(inputs: Floats, outputs: Floats) -> Floats:
    return np.asarray(outputs - inputs @ np.linalg.lstsq(inputs, outputs, rcond=1e-8)[0])

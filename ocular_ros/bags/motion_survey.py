"""Proposes the settings of a robot's odometry, step and commands from a bag."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ocular_ros.arrays import Floats
from ocular_ros.bags.motion_evidence import Steps, holding_time
from ocular_ros.bags.reader import Bag
from ocular_ros.errors import OcularError
from ocular_ros.messages import cdr
from ocular_ros.messages.base_odometry import BaseOdometry
from ocular_ros.messages.response import Response
from ocular_ros.settings import Settings
from ocular_ros.settings.robot import LONGEST_CAR, SHORTEST_CAR
from ocular_ros.stream.checks import fitting_step

_READINGS = 500
_TILTED = math.radians(6)
"""A steady tilt of less is put down to the load or the ground, and costs vx under 1%."""
_LEAST_FOLLOWING = 0.2
"""A correlation. It refuses the bag, so it is far below that of a robot on ice."""
_TIMEOUT_TOLERANCE = 0.25
"""Seconds. A time-out is seen through the base's delay and lag, and no more exactly than this."""


@dataclass
class Findings:
    """Settings by their dotted names, why some were chosen, and what stands in the way."""

    guessed: dict[str, Any] = field(default_factory=dict)
    reasons: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def survey_frames(bag: Bag, topics: Mapping[str, str], given: Settings, found: Findings) -> None:
    """Where the odometry's child frame sits on the base, and which way is up in its world."""
    base = BaseOdometry(given.odometry.model_copy(update={"up": (0.0, 0.0, 1.0)}))
    names = {topics[name]: name for name in ("odom", "tf_static", "tf") if name in topics}
    rows, count = [], 0
    for topic, typename, _, raw in bag.messages(names, (cdr.ODOMETRY, cdr.TF)):
        count += typename == cdr.ODOMETRY
        try:
            if typename == cdr.TF:
                if names[topic] != "tf" or base.wants_tf:
                    base.add_transforms(cdr.decode(raw, typename), names[topic] == "tf")
            elif not (count - 1) % (bag.topics[topic].messages // _READINGS + 1):
                reading = base.read(cdr.decode(raw, typename))
                if reading.is_finite:
                    speeds = reading.twist[0], reading.off_plane_twist[0]
                    rows.append((base.revision, *reading.up, *speeds))
        except OcularError:
            continue  # The stream reports it.
    table = np.reshape([row[1:] for row in rows if row[0] == base.revision], (-1, 5))
    if not len(table):
        return
    fixed, child = base.given_frames
    if base.sensor is not None and not given.odometry.xyz:
        found.guessed |= pose_settings("odometry", base.sensor[:3, 3], base.sensor[:3, :3])
        found.guessed["odometry.base_frame"] = base.frames[1]
        found.reasons.append(f"The odometry is that of {child}, and is moved to {base.frames[1]}")
    if not given.odometry.up:
        _survey_up(table[:, :3], base, found)
    ahead, upward = table[:, 3:].T
    slope = float(ahead @ upward / (ahead @ ahead + 1e-9))
    # Bumps also move a base up and down, but not in proportion to its speed.
    is_in_step = np.std(upward - slope * ahead) < 0.3 * np.std(upward)
    if abs(slope) > math.tan(_TILTED) and ahead.std() > 0.1 and is_in_step:
        found.problems.append(
            f"Odometry.child_frame_id {child!r} is tilted by "
            f"{math.degrees(math.atan(abs(slope))):.0f} degrees against the way that the robot "
            f"drives in {fixed!r}: publish its transform to base_link, or set odometry.xyz and "
            "odometry.rpy"
        )


def _survey_up(ups: Floats, base: BaseOdometry, found: Findings) -> None:
    if (length := np.linalg.norm(mean := ups.mean(axis=0))) < 0.5:
        return
    up = base.likely_up(mean / length)
    # Ground rises and falls, so a tilt that never changes is the world's.
    spread = float(np.linalg.norm(ups.std(axis=0)))
    if math.dist(up, mean / length) > _TILTED + 2 * spread:
        up = mean / length
    if (tilt := math.degrees(math.acos(np.clip(up[2], -1, 1)))) > 1:
        found.reasons.append(
            f"The odometry's frame {base.given_frames[0]} is tilted by {tilt:.0f} degrees, and is "
            "turned upright. If it is the ground that slopes so, set odometry.up to [0.0, 0.0, 1.0]"
        )
    if tilt > 1 or base.sensor is not None:
        found.guessed["odometry.up"] = (up.round(6) + 0.0).tolist()


def survey_response(response: Response, given: Settings, found: Findings) -> float | None:
    """The step, the wheelbase and the commands' time-out. Returns their delay (s), if it shows."""
    dynamics, delay = response.dynamics, response.delay()
    if dynamics.steers and (wheelbase := response.wheelbase(delay or 0.0)):
        length = min(max(wheelbase, SHORTEST_CAR), LONGEST_CAR)
        found.guessed["dynamics.wheelbase"] = round(length, 2)
    if len(response.times) < 10:
        return delay
    period = float(np.median(np.diff(response.times)))
    if "dt" not in given.dynamics.model_fields_set and (dt := fitting_step(period, dynamics.dt)):
        found.guessed["dynamics.dt"] = dt
        found.reasons.append(f"Odometry comes every {period:.2f} s, so dynamics.dt is {dt} s")
    if dynamics.command == "accel":
        return delay
    if "command_timeout" not in given.model_fields_set:
        _survey_timeout(response, delay or 0.0, given.command_timeout, found)
    following = steps.following() if (steps := Steps.of(response)) else None
    if following is not None and following < _LEAST_FOLLOWING:
        name = dynamics.command_input
        found.problems.append(
            f"the commands on {name} do not explain the motion: their correlation with "
            f"Odometry.twist is {following:.2f}. Point topics.{name} at the command that reaches "
            "the base, and check the axes of Odometry.child_frame_id"
        )
    return delay


def _survey_timeout(response: Response, delay: float, usual: float, found: Findings) -> None:
    if not (holding := holding_time(response, delay)):
        return
    seconds, stops = holding
    if not stops:
        timeout = float(min(math.ceil(1.5 * seconds), 3600))
        reason = f"holds a command for at least {seconds:.1f} s, and was never seen to give one up"
    elif abs(seconds - usual) > _TIMEOUT_TOLERANCE:
        timeout = min(max(round(seconds, 1), 0.1), 3600.0)
        reason = f"gives up a command after {seconds:.1f} s"
    else:
        return
    found.guessed["command_timeout"] = timeout
    found.reasons.append(f"The base {reason}, so command_timeout is {timeout} s")


def pose_settings(group: str, xyz: Floats, rotation: Floats) -> dict[str, list[float]]:
    """`xyz` and `rpy` of a group of settings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pointing straight down, any of several answers is right.
        rpy = Rotation.from_matrix(rotation).as_euler("xyz")
    return {
        f"{group}.{name}": (numbers.round(6) + 0.0).tolist()
        for name, numbers in (("xyz", xyz), ("rpy", rpy))
    }

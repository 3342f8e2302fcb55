"""Checks for wiring faults that would otherwise pass as uncertainty.

Each reports to `Faults` only when its evidence can tell a fault from sound data.
"""

import math
import statistics
from collections.abc import Sequence

import numpy as np

from ocular_ros.arrays import Bools, ClassCodes, Floats
from ocular_ros.readings import LARGEST_VALUE, SECOND, Odometry
from ocular_ros.stream.faults import Faults
from ocular_ros.terrain.camera import PixelSampler
from ocular_ros.terrain.classes import FOREIGN, UNKNOWN
from ocular_ros.terrain.map import GROUND_BAND

_POINTS_CHECKED = 400
"""Enough to tell shares of a twentieth, and to fit a plane to the nearest third."""
_STILL = 0.02
"""m/s and rad/s: above the noise of odometry at rest."""
_STEEPEST_BASE = math.radians(40)
"""Twice the steepest ground that is mapped as such, and well short of a frame on its side."""
_FARTHEST_NEAR, _NEAREST_FAR = 100.0, 0.05
"""Metres. A wrong unit is off by 1000, which takes ground at 0.1 to 50 m past one of these."""
_FEWEST_KNOWN, _LEAST_GROUND = 0.05, 0.2
"""Shares of a frame. Wrong ids match next to nothing, and with less ground a wall fills it."""
_SLOWEST_ODOMETRY = 1.25
"""Steps between readings. It lets odometry at the rate of the steps pass despite its jitter."""
_CLEAR_DIFFERENCE = 0.3
"""Of a displacement: the two frames differ by this at a heading of 17 degrees."""


def check_frame(
    faults: Faults, depths: Floats, codes: ClassCodes, sampler: PixelSampler, blocked: Bools
) -> Floats | None:
    """Check the depth's unit and the mask's classes on one frame's samples.

    Returns the nearest ground, if it shows enough: N x 3, from the camera, in the base's axes.
    """
    every = slice(None, None, max(len(depths) // _POINTS_CHECKED, 1))
    depths, codes, rays = depths[every], codes[every], sampler.rays[:, every]
    valid = (depths > 0) & (depths < LARGEST_VALUE) & (np.abs(rays).max(axis=0) < LARGEST_VALUE)
    if np.count_nonzero(valid) < 30:
        return None
    ordered = np.sort(depths[valid])
    near, far = ordered[len(ordered) // 20], ordered[-len(ordered) // 4]
    if near > _FARTHEST_NEAR or far < _NEAREST_FAR:
        faults.report(
            "depth unit",
            f"the depth's Image.data reads as {near:.3g} to {far:.3g} m, so its unit is wrong: "
            "set camera.depth_scale (0.001 for float depth in millimetres)",
        )
        return None
    faults.report("depth unit", None)
    known = valid & (codes != UNKNOWN) & (codes != FOREIGN)
    low = valid & (sampler.origin[2] + np.where(valid, depths, 0) * rays[2] < GROUND_BAND)
    if np.count_nonzero(known) > _FEWEST_KNOWN * np.count_nonzero(valid):
        faults.report("classes", None)
    elif np.count_nonzero(low) > _LEAST_GROUND * np.count_nonzero(valid):
        faults.report(
            "classes",
            "the values in the mask's Image.data are not known classes: check classes.names and "
            "classes.ids (classes.colors for a colour mask, classes.aliases for a label table)",
        )
    ground = np.flatnonzero(known & ~blocked[codes])
    # Walls that were not listed as obstacles stand behind the ground, so take the nearest points.
    ground = ground[np.argsort(depths[ground])[: len(ground) // 3]]
    return (rays[:, ground] * depths[ground].astype(float)).T if len(ground) >= 20 else None


def fitting_step(period: float, dt: float) -> float | None:
    """A step (s) for odometry that comes each `period`, if `dt` is too short for it."""
    return min(math.ceil(20 * period - 0.1) / 20, 2.0) if period > _SLOWEST_ODOMETRY * dt else None


def check_rate(faults: Faults, periods: Sequence[float], dt: float) -> None:
    """Check that odometry, which lately came at these `periods` (s), can show a step's outcome."""
    period = statistics.median(periods)
    problem = None
    if step := fitting_step(period, dt):
        problem = (
            f"odometry comes every {period:.2f} s, too seldom to show the outcome of a step of "
            f"{dt} s: calibrate with a dynamics.dt of {step}, or publish it faster"
        )
    faults.report("odom rate", problem)


def check_upright(faults: Faults, reading: Odometry) -> None:
    """Check that the base stands as a ground robot can."""
    problem = None
    if (tilt := math.acos(max(min(reading.up[2], 1.0), -1.0))) > _STEEPEST_BASE:
        problem = (
            f"Odometry.pose has the base tilted by {math.degrees(tilt):.0f} degrees. If it is a "
            "sensor's, publish the transform to base_link; if its world is tilted, set odometry.up"
        )
    faults.report("odom tilt", problem)


def check_twist_frame(faults: Faults, readings: Sequence[Odometry]) -> None:
    """Compare about a second of twists with the poses that they should integrate to."""
    poses = np.array([reading.planar_pose for reading in readings])
    velocity = np.array([complex(*reading.twist[:2]) for reading in readings])
    seconds = np.diff([reading.stamp for reading in readings]) / SECOND
    moved = complex(*(poses[-1, :2] - poses[0, :2]))
    if abs(moved) < 0.1:
        return
    as_body, as_world = (
        complex((each[1:] + each[:-1]) / 2 @ seconds)
        for each in (velocity * np.exp(1j * poses[:, 2]), velocity)
    )
    if abs(as_body - as_world) > _CLEAR_DIFFERENCE * abs(moved):  # Along x they agree.
        faults.report(
            "twist frame",
            "Odometry.twist.linear is in the world frame, but must be in child_frame_id: fix the "
            "publisher (in Isaac Sim wire linearVelocity) or point topics.odom at another"
            if abs(as_world - moved) < _CLEAR_DIFFERENCE * abs(as_body - moved)
            else None,
        )


def check_response(faults: Faults, actions: Floats, twists: Floats, topic: str) -> None:
    """Check that a few seconds of commands (N x m) are followed by some twist (N x 3)."""
    commanded = np.abs(actions).max(axis=1) > 5 * _STILL
    if commanded.mean() < 0.5:
        return
    moving = np.abs(twists[commanded]).max(axis=1) > _STILL
    faults.report(
        "commands",
        f"the commands on {topic} do not move the robot: Odometry.twist stays at zero. Point "
        f"topics.{topic} at the command that reaches the base, and release any stop"
        if moving.mean() < 0.1
        else None,
    )

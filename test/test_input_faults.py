"""What the stream calls a fault, and what it must not."""

import cmath
import math

import numpy as np
import pytest

from ocular_ros.readings import SECOND, Odometry
from ocular_ros.settings import Settings
from ocular_ros.status import Fault, Status
from ocular_ros.stream import Recorder, Stream
from support.rig import ICE, MS, ROAD, WALL, Rig

STRIKES = 3.0


def _path(seconds=6.0, rate=50, command=lambda t: (1 + 0.3 * math.sin(3 * t), 0.6), lag=0.2):
    """The time, command and true odometry of a base that starts at rest."""
    at, yaw, twist = 0j, 0.0, np.zeros(2)
    for step in range(round(seconds * rate)):
        time, (v, w) = step / rate, twist.tolist()
        action = np.array(command(time), float)
        stamp = step * SECOND // rate
        yield time, action, Odometry.planar(stamp, (at.real, at.imag, yaw), (v, 0.0, w))
        twist += (action - twist) * (1 - math.exp(-1 / rate / lag))
        at, yaw = at + cmath.rect(twist[0] / rate, yaw), yaw + twist[1] / rate


def _run(path, rig=None, look=False):
    """The kinds of fault at each time, with commands at 10 Hz."""
    rig, found = rig or Rig(), {}
    for time, action, odometry in path:
        rig.stream.add_odometry(odometry)
        if round(time * 100) % 10 == 0:
            if look and rig.stream.odometry:
                rig.look(64, 48)
            rig.stream.add_command(action)
        found[time] = rig.stream.faults.kinds
    return found


def _struck(path, change, start=STRIKES, end=math.inf):
    """`change(now, then)` gives what is reported instead; `then` is the last sound reading."""
    then = None
    for time, action, now in path:
        then = now if time <= start else then
        yield time, action, change(now, then) if start < time < end else now


def _scaled(*factors):
    return lambda now, _: now._replace(twist=tuple(np.multiply(now.twist, factors).tolist()))


def _frozen(*parts):
    return lambda now, then: now._replace(**{part: getattr(then, part) for part in parts})


FROZEN = _frozen("position", "orientation", "twist")
ODOMETRY_FAULTS = {
    "repeats": (lambda _, then: then, Fault.FROZEN_ODOMETRY, 0.45, "stamp stands still"),
    "stamp alone": (_frozen("stamp"), Fault.FROZEN_ODOMETRY, 0.45, "stamp stands still"),
    "freezes": (FROZEN, Fault.FROZEN_ODOMETRY, 0.45, "position is frozen"),
    "position alone": (_frozen("position"), Fault.FROZEN_ODOMETRY, 0.45, "position is frozen"),
    "heading alone": (_frozen("orientation"), Fault.FROZEN_ODOMETRY, 0.45, "orientation is frozen"),
    "zero": (_scaled(0, 0, 0), Fault.WRONG_TWIST, 0.45, "zero in linear.x"),
    "flipped": (_scaled(-1, -1, -1), Fault.WRONG_TWIST, 0.45, "wrong sign in linear.x"),
    "zero turn": (_scaled(1, 1, 0), Fault.WRONG_TWIST, 0.45, "zero in angular.z"),
    "flipped turn": (_scaled(1, 1, -1), Fault.WRONG_TWIST, 0.45, "wrong sign in angular.z"),
}


@pytest.mark.parametrize("name", ODOMETRY_FAULTS)
def test_faulty_odometry_is_named_soon_and_is_neither_calibrated_nor_data(name):
    change, kind, within, words = ODOMETRY_FAULTS[name]
    rig = Rig()
    found = _run(_struck(_path(), change), rig, look=True)
    assert not any(fault for time, fault in found.items() if time <= STRIKES)
    assert all(kind in fault for time, fault in found.items() if time > STRIKES + within)
    assert words in "; ".join(rig.stream.faults.active.values())
    assert sum(tick.status == 0 for tick in rig.ticks) <= 10 * (STRIKES + within) + 1
    recorder = Recorder(rig.stream.settings)
    for transition in rig.transitions:
        recorder.add(transition)
    data = recorder.result()
    assert len(data) == len(recorder)
    assert 1.5 < data.stamp[data.status == 0].max() / SECOND <= STRIKES - 0.1


@pytest.mark.parametrize("name", ODOMETRY_FAULTS)
def test_standing_still_clears_no_fault_but_sound_odometry_does(name):
    change, kind, *_ = ODOMETRY_FAULTS[name]

    def command(time):
        return (0, 0) if 4 < time < 12 else (1, 0.6)

    found = _run(_struck(_path(14, command=command), change, end=12))
    assert all(kind in fault for time, fault in found.items() if 3.5 < time < 12)
    assert not any(fault for time, fault in found.items() if time > 13)


@pytest.mark.parametrize(("name", "cleared"), [("zero", True), ("zero turn", False)])
def test_driving_straight_proves_a_twist_sound_unless_only_its_turn_rate_was_wrong(name, cleared):
    path = _path(8, command=lambda t: (1, 0.6 * (t < 4)))
    *_, last = _run(_struck(path, ODOMETRY_FAULTS[name][0], end=6)).values()
    assert last == (Fault.NONE if cleared else Fault.WRONG_TWIST)


@pytest.mark.parametrize(
    ("change", "command", "start", "kind"),
    [
        (_scaled(0, 0, 0), lambda t: (0.2, 0), STRIKES, Fault.WRONG_TWIST),
        (_scaled(-1, -1, -1), lambda t: (t > 3, 0), 0, Fault.WRONG_TWIST),
        (_frozen("twist"), lambda t: (0.5 + (t > 3) + t / 50, 0), STRIKES, Fault.WRONG_TWIST),
        (FROZEN, lambda t: (t >= 3, 0), 0, Fault.NO_RESPONSE),
    ],
    ids=["zero at a crawl", "flipped from the start", "twist alone frozen", "frozen at rest"],
)
def test_a_fault_with_little_evidence_is_still_found_in_time(change, command, start, kind):
    found = _run(_struck(_path(command=command), change, start))
    assert STRIKES < min(time for time, fault in found.items() if kind in fault) <= STRIKES + 1.4


def _jerky(time):
    return np.random.default_rng(int(time / 0.7)).uniform((-1, -1.5), (2, 1.5))


def _held(path, messages, *parts):
    for number, (time, action, now) in enumerate(path):
        if number % messages == 0:
            then = now
        yield time, action, _frozen(*parts)(now, then)


def _filtered(path, lag, twist_noise=0.0, pose_noise=0.0):
    rng, twist = np.random.default_rng(0), np.zeros(3)
    for time, action, now in path:
        twist += (now.twist - twist) * 0.02 / (0.02 + lag)
        pose = now.planar_pose + rng.normal(0, pose_noise, 3)
        told = twist + rng.normal(0, twist_noise, 3)
        yield time, action, Odometry.planar(now.stamp, tuple(pose), tuple(told))


def _spinning_wheels():
    for time, _, now in _path(20, command=lambda t: (0.02 * t, 0)):
        yield time, np.array([2.0, 0]), now._replace(twist=(2.0, 0, 0))


def _late(delay):
    for time, _, now in _path(command=lambda t: (t > 1 + delay, 0)):
        yield time, np.array([time > 1, 0.0]), now


def _relocalised():
    for time, action, now in _path(20, command=lambda t: (0, 0)):
        yield time, action, now._replace(position=(0.5 * (time // 2), 0, 0))


VALUES = ("position", "orientation", "twist")
SOUND = {
    "each value ten times": lambda: _held(_path(40, 100, _jerky), 10, *VALUES),
    "each message ten times": lambda: _held(_path(40, 100, _jerky), 10, "stamp", *VALUES),
    "a pose at 2 Hz": lambda: _held(_path(40, 50, _jerky), 25, "position", "orientation"),
    "a twist at 4 Hz": lambda: _held(_path(40, 100, _jerky), 25, "twist"),
    "a slow filter": lambda: _filtered(_path(60, 50, _jerky, 0.1), 0.4),
    "noise": lambda: _filtered(_path(60, 50, _jerky), 0.1, 0.1, 0.02),
    "parked": lambda: _path(30, command=lambda t: (0, 0)),
    "parked with noise": lambda: _filtered(_path(120, command=lambda t: (0, 0)), 0, 0.01, 0.05),
    "cruising without noise": lambda: _path(30, command=lambda t: (1, 0)),
    "a late start": lambda: _late(0.8),
    "spinning wheels": _spinning_wheels,
    "a localiser's corrections": _relocalised,
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_odometry_is_no_fault(name):
    assert not any(_run(SOUND[name]()).values())


def test_slow_odometry_is_a_fault_only_with_a_step_that_is_too_short_for_it():
    rig = Rig()
    assert _run(_path(20, 3, _jerky), rig)[19.0] == Fault.UNUSABLE_INPUT
    assert "dynamics.dt of 0.35" in rig.stream.faults.active["odom rate"]
    rig.stream = Stream(
        Settings(dynamics={"model": "unicycle", "dt": 0.35}, terrain={"source": "none"})
    )
    assert not any(_run(_path(40, 3, _jerky), rig).values())


@pytest.mark.parametrize(("repeats", "fault"), [(1, Fault.NONE), (3, Fault.FROZEN_ODOMETRY)])
def test_overdue_odometry_is_named_frozen_only_if_it_keeps_coming(repeats, fault):
    rig = Rig()
    rig.drive(0, 20, 40, *[40] * repeats)
    rig.stream.expire_odometry()
    rig.command()
    assert (rig.ticks, rig.stream.faults.kinds) == ([], fault)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_a_command_that_is_not_finite_ends_the_older_one(value):
    rig = Rig()
    rig.drive(0)
    rig.look()
    rig.command(0.7)
    for now in range(50, 900, 50):
        rig.drive(now)
        rig.command(value)
    first, *later = rig.ticks
    assert (first.status, first.fault) == (0, 0)
    assert {(t.status, t.fault, t.action[0]) for t in later} == {(4, Fault.BAD_COMMAND, 0)}
    recorder = Recorder(rig.stream.settings)
    recorder.add(*rig.transitions)
    assert not len(recorder.result())
    rig.command(0.7)
    assert rig.ticks[-1].status == 0


def _scene(x, wall=math.inf, ice=math.inf, sides=math.inf, noise=None):
    """From `x`: a wall across the way, ice from some point on, and a corridor's two sides."""

    def paint(rays, depth, mask):
        mask[x + rays[:, 0] * depth > ice] = ICE
        reach = np.minimum((wall - x) / rays[:, 0], sides / (np.abs(rays[:, 1]) + 1e-9))
        mask[reach < depth] = WALL
        np.minimum(depth, reach, out=depth, casting="unsafe")
        if noise is not None:
            depth *= 1 + 0.003 * np.random.default_rng(noise).standard_normal(len(depth))

    return paint


def _film(rig, depth_scene, mask_scene, steps=range(30), speed=1.0, width=96, noise=0.0):
    """The status at each step of 0.1 s. Each scene is a function of the step."""
    rng, statuses = np.random.default_rng(0), []
    for step in steps:

        def paint(rays, depth, mask, step=step):
            mask_scene(step)(rays, depth.copy(), mask)
            depth_scene(step)(rays, depth, mask.copy())

        pose = rng.normal((speed * step / 10, 0, 0), noise)
        rig.stream.add_odometry(Odometry.planar(100 * step * MS, tuple(pose), (speed, 0, 0)))
        rig.look(width, width * 3 // 4, paint)
        statuses.append(rig.stream.status_at(100 * step * MS))
    return statuses


@pytest.mark.parametrize("width", [96, 640])
@pytest.mark.parametrize("frozen", ["depth", "mask", "depth and mask"])
def test_a_frozen_image_is_named_and_is_not_painted_into_the_map(frozen, width):
    def live(step):
        return _scene(step / 10, wall=4, ice=2.5)

    scenes = [
        (lambda step: live(min(step, 10))) if name in frozen else live for name in ("depth", "mask")
    ]
    rig = Rig()
    statuses = _film(rig, *scenes, range(25), width=width)
    assert set(statuses[:11]) == {0}
    assert set(statuses[17:]) == {Status.STALE_IMAGES}
    assert set(rig.stream.faults.active) == {f"{name} frozen" for name in frozen.split(" and ")}
    assert rig.cells(WALL)[:, 0].max() < 4.15
    assert rig.cells(ROAD)[:, 0].max() < 2.7
    assert _film(rig, live, live, [25], width=width) == [0]


def test_noise_that_repeats_gives_away_a_frozen_view_of_flat_ground():
    def scene(step):
        return _scene(0, noise=min(step, 10))

    statuses = _film(Rig(), scene, scene)
    assert (set(statuses[:11]), set(statuses[16:])) == ({0}, {Status.STALE_IMAGES})


@pytest.mark.parametrize("width", [64, 320])
@pytest.mark.parametrize(
    ("scene", "speed"),
    [
        (lambda _: _scene(0), 1.0),
        (lambda _: _scene(0, sides=0.8), 1.0),
        (lambda _: _scene(0, sides=2.5), 0.3),
        (lambda step: _scene(0, sides=1.5, noise=step), 1.0),
        (lambda _: _scene(0, wall=3, ice=2, noise=0), 0.0),
        (lambda step: _scene(0.02 * step, wall=7), 0.2),
        (lambda step: _scene(step // 3 * 0.3, wall=7, noise=step // 3), 1.0),
    ],
    ids=["flat", "corridor", "wide road", "noisy depth", "parked", "far wall", "each frame thrice"],
)
def test_a_view_that_does_not_change_is_no_fault(scene, speed, width):
    assert set(_film(Rig(), scene, scene, range(50), speed, width, noise=0.003)) == {0}

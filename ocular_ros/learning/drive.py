"""The calibration drive: what to ask of the guard, so that the robot gathers the data it lacks."""

import cmath
import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from ocular_ros.arrays import Array, Bools, Floats
from ocular_ros.calibrator import Calibrator
from ocular_ros.learning.store import Store, manoeuvres, pushes
from ocular_ros.planning.commands import actions_for
from ocular_ros.planning.fields import clearance_field, values_at
from ocular_ros.readings import SECOND, Odometry
from ocular_ros.settings import Settings
from ocular_ros.terrain.classes import UNKNOWN, obstacle_codes

_ARCS, _POINTS, _STRIDE = 48, 8, 4
_SHORTEST, _LONGEST, _LONGEST_STOP = 0.8, 2.0, 3.0
"""Seconds for which a command is held."""
_SHARE_OF_STOPS = 0.35
_SPEED_SHARES = (0.15, 1.5)
"""Of the limit, and then cut off there: the calibrated range grows only from its end."""
_BERTH = 0.7
_TURNING_BACK = (0.4, 0.8)
"""The least and the largest share of the radius at which it starts to turn back."""
_SMALLEST_PATCH = 4.0
"""Square metres of a terrain that are worth a visit."""
_ENOUGH_SECONDS, _ENOUGH_BRAKING_SECONDS, _ENOUGH_AT_ANY_SPEED = 60.0, 4.0, 150.0
_VELOCITY_GAIN = 3.0
_DETOUR_COST, _STRAYING_COST, _CROWDING_COST = 0.5, 3.0, 20.0
"""For each metre, where a manoeuvre that was never made is worth 1."""


class _Leg(NamedTuple):
    start: Odometry
    seconds: float
    speed: float = 0.0
    turn: float = 0.0
    sideways: float = 0.0


class CalibrationDrive:
    """Holds one command after another, with hard stops between them. Call `wish` at each step."""

    def __init__(
        self, calibrator: Calibrator, store: Store, settings: Settings, start: Odometry
    ) -> None:
        self._calibrator, self._store, self._settings = calibrator, store, settings
        self._start, self._stamp = start, start.stamp
        self._rng = np.random.default_rng(start.stamp)
        self._leg, limits = _Leg(start, 0.0), settings.learning
        # Room for a U-turn, after the leg that it is on.
        overshoot = limits.drive_speed * (1 / limits.drive_turn_rate + _LONGEST)
        share = np.clip(1 - overshoot / limits.drive_radius, *_TURNING_BACK)
        self._inner_radius = share * limits.drive_radius
        self._rim = (self._inner_radius + limits.drive_radius) / 2
        self._seen: set[int] = set()
        self._wanted: dict[int, float] = {}
        """The seconds of data on each terrain that has too little."""
        self.outcome = ""
        """Why it has ended; empty until it has."""
        self.has_enough = False

    @property
    def lacking(self) -> str:
        """The terrains that it still wants data on, in words."""
        names = self._calibrator.model.settings.classes.names
        return ", ".join(names[code - 1] for code in self._wanted) or "any ground"

    def wish(self) -> Floats | None:
        """The action (m) to ask for now; None once it has ended."""
        stream, leg = self._calibrator.stream, self._leg
        now = stream.odometry
        if now is None or now.stamp < self._stamp or stream.status_at(now.stamp):
            self.outcome = self.outcome or "stopped by a fault in the inputs"
        elif math.dist(now.position, self._start.position) > self._settings.learning.drive_radius:
            self.outcome = self.outcome or "the robot has left learning.drive_radius"
        if now is None or self.outcome:
            return None
        self._stamp, held = now.stamp, (now.stamp - leg.start.stamp) / SECOND
        at_rest = math.hypot(*now.twist[:2]) < self._settings.planner.rest_speed / 2
        has_stopped = not leg.speed and at_rest and held >= _SHORTEST
        if held >= leg.seconds or has_stopped or (leg.speed > 0 and self._way_back(now)):
            self._take_stock()
            if self.outcome:
                return None
            self._leg = self._next_leg(now)
        return self._action(now)

    def _action(self, now: Odometry) -> Floats:
        model, (_, _, speed, turn, sideways) = self._calibrator.model, self._leg
        if model.dynamics.headingless:
            wanted = speed * np.array([math.cos(turn / 2), math.sin(turn / 2)])
            push = _VELOCITY_GAIN * (wanted - now.twist[:2])
            most = self._settings.planner.max_acceleration
            return np.asarray(push * most / max(math.hypot(*push), most))
        action = actions_for(model, np.array([[speed]]), np.array([[turn]]))[0, :, 0]
        return np.where(np.isin(model.dynamics.action, "linear.y"), sideways, action)

    def _take_stock(self) -> None:
        """Find which terrains lack data, and end the drive if none does or its time is up."""
        model, rows, limits = self._calibrator.model, self._store.rows, self._settings.learning
        cell = _STRIDE * model.settings.map.resolution
        area = np.bincount(self._surroundings()[0], minlength=256) * cell**2
        self._seen |= set(np.flatnonzero(area >= _SMALLEST_PATCH).tolist()) - {UNKNOWN}
        time = (rows.status == 0) * model.dynamics.dt
        brakes = pushes(rows.twist, rows.action, model.dynamics) < 0
        seconds, braking = (np.bincount(rows.terrain, each, 256) for each in (time, time * brakes))

        def has_enough(code: int) -> bool:
            fastest = self._fastest(code)
            is_fast = fastest >= limits.drive_speed or seconds[code] >= _ENOUGH_AT_ANY_SPEED
            is_long = seconds[code] >= _ENOUGH_SECONDS and braking[code] >= _ENOUGH_BRAKING_SECONDS
            return bool(fastest and is_fast and is_long)

        terrains = sorted(code for code in self._seen if not self._blocked[code])
        self._wanted = {code: seconds[code] for code in terrains if not has_enough(code)}
        if terrains and not self._wanted:
            self.outcome, self.has_enough = "it has enough data", True
        elif self._stamp - self._start.stamp > limits.drive_duration * SECOND:
            self.outcome = f"its time is up, with too little data on {self.lacking}"

    def _way_back(self, now: Odometry) -> float:
        """For a robot that faces outward at the rim, 1 to turn left or -1 to turn right; else 0."""
        x, y, yaw = now.planar_pose
        inward = (complex(*self._start.position[:2]) - complex(x, y)) * cmath.rect(1, -yaw)
        return math.copysign(1, inward.imag) if abs(inward) > self._rim and inward.real < 0 else 0

    def _next_leg(self, now: Odometry) -> _Leg:
        leg, rng, limits = self._leg, self._rng, self._settings.learning
        creep = min(self._settings.planner.creep_speed, limits.drive_speed)
        moved, way_back = math.dist(now.position, leg.start.position), self._way_back(now)
        if way_back or (leg.speed > 0 and moved < creep * leg.seconds / 4):
            # It has found no room to turn back, or the guard holds it. So it backs out, on the
            # arc that is known to be clearest.
            turn = limits.drive_turn_rate * np.array([-1, -0.5, 0.5, 1])
            turn = turn[turn * way_back >= 0]
            path = _arcs(now, np.full(len(turn), -creep * _LONGEST), turn * _LONGEST)
            room = self._room(path, self._blocked | (np.arange(256) == UNKNOWN)).sum(axis=0)
            return _Leg(now, _LONGEST, -creep, turn[room.argmax()])
        if leg.speed > 0 and rng.random() < _SHARE_OF_STOPS:
            return _Leg(now, _LONGEST_STOP)
        speed = limits.drive_speed * np.minimum(rng.uniform(*_SPEED_SHARES, _ARCS), 1)
        turn = limits.drive_turn_rate * rng.uniform(-1, 1, _ARCS)
        best = self._worth(now, speed, turn).argmax()
        slant = rng.uniform(-0.5, 0.5) * ("linear.y" in self._calibrator.model.dynamics.action)
        ahead, sideways = speed[best] * math.cos(slant), speed[best] * math.sin(slant)
        return _Leg(now, rng.uniform(_SHORTEST, _LONGEST), ahead, turn[best], sideways)

    def _worth(self, now: Odometry, speed: Floats, turn: Floats) -> Floats:
        """Of each arc: a rare manoeuvre, towards thin ground, clear and within the radius."""
        settings, rows, dynamics = self._settings, self._store.rows, self._calibrator.model.dynamics
        middle = settings.footprint.cells // 2
        here = int(self._calibrator.stream.footprint_at(now)[middle, middle])
        allowed = np.minimum(speed, max(self._fastest(here), settings.planner.creep_speed))
        made = Counter(manoeuvres(rows.twist, rows.action, dynamics)[rows.terrain == here].tolist())
        asked = allowed - now.twist[0] * dynamics.headingless
        kinds = manoeuvres(np.c_[allowed, np.zeros(_ARCS), turn], asked[:, None], dynamics)
        worth = (1 + np.array([made[kind] for kind in kinds.tolist()]) * dynamics.dt) ** -0.5
        if allowed.max() < speed.max():  # Only a straight run and a stop extend the range.
            worth += allowed / allowed.max() - np.abs(turn) / np.abs(turn).max() / 2

        path = _arcs(now, 1 + _LONGEST * allowed, _LONGEST * turn)
        # The ground that it is on gets a head start, or it would only ever be on its way.
        needs = {
            code: each - _ENOUGH_SECONDS / 3 * (code == here) for code, each in self._wanted.items()
        }
        codes, centres = self._surroundings()
        if in_sight := [code for code in needs if code in codes]:
            patch = centres[codes == min(in_sight, key=needs.__getitem__)]
            detour = np.abs(path[-1, :, None] - patch[:: len(patch) // 200 + 1]).min(axis=1)
            worth -= _DETOUR_COST * detour
        away = np.abs(path - complex(*self._start.position[:2]))
        straying = (away - self._inner_radius).clip(min=0)
        room = self._room(path, self._blocked)
        crowding = (settings.planner.robot_radius + _BERTH - room).clip(min=0)
        return np.asarray(worth - (_STRAYING_COST * straying + _CROWDING_COST * crowding).mean(0))

    @property
    def _blocked(self) -> Bools:
        return obstacle_codes(self._calibrator.stream.settings.classes)

    def _fastest(self, code: int) -> float:
        """The highest speed (m/s) that the running model answers for on this terrain, or 0."""
        model = self._calibrator.model
        own = model.regions.terrain == model.known_ground.counts_as[code]
        return float(model.regions.bounds[own, 1, 0].max(initial=0)) * bool(code)

    def _room(self, path: Array, blocked: Bools) -> Floats:
        grid = self._calibrator.stream.mapper.terrain.grid
        field = clearance_field(blocked[grid.codes], grid)
        return values_at(field, path.real.ravel(), path.imag.ravel()).reshape(path.shape)

    def _surroundings(self) -> tuple[Array, Array]:
        """The codes of a sample of the map's cells within the radius, and their centres."""
        grid = self._calibrator.stream.mapper.terrain.grid
        along = (np.arange(0, len(grid.codes), _STRIDE) + 0.5) * grid.resolution
        centres = complex(*grid.origin) + along + 1j * along[:, None]
        away = np.abs(centres - complex(*self._start.position[:2]))
        within = away < self._inner_radius
        return grid.codes[::_STRIDE, ::_STRIDE][within], centres[within]


def _arcs(start: Odometry, length: Floats, turn: Floats) -> Array:
    """Points x N, as complex numbers in `odom`, along arcs of these lengths (m) and turns (rad)."""
    x, y, yaw = start.planar_pose
    heading = yaw + turn * (np.arange(_POINTS)[:, None] + 0.5) / _POINTS
    return np.asarray(complex(x, y) + np.cumsum(length / _POINTS * np.exp(1j * heading), axis=0))

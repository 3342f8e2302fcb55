"""Real robots' logs, which have no camera, as transitions with a uniform footprint."""

import csv
import gzip
from dataclasses import replace
from itertools import groupby

import numpy as np

from ocular_ros.api import Odometry, Settings, Stream, Transitions
from ocular_ros.readings import SECOND
from ocular_ros.stream import Recorder

WARTHOG = Settings(
    dynamics={"model": "unicycle", "dt": 0.2},
    classes={"names": ["asphalt", "grass", "gravel", "ice", "sand"]},
)
DART_FLOORS = {
    "racetrack": ("50", "60", "70"),
    "rubber": ("80",),
    "tape and tiles": ("81",),
    "slippery": ("83_16",),
    "slippery without tape": ("83_24",),
    "free driving": ("91",),
}
# Throttle and steering are not velocities, so the nominal model only says that the car coasts.
DART = Settings(
    dynamics={
        "model": "linear",
        "state": ["x", "y", "yaw", "vx", "vy", "wz"],
        "action": ["linear.x", "angular.z"],
        "A": (np.eye(6) + 0.1 * np.eye(6, k=3)).ravel().tolist(),
        "B": [0.0] * 12,
        "Q": np.diag(np.square([0.005, 0.005, 0.01, 0.05, 0.05, 0.1])).ravel().tolist(),
    },
    classes={"names": list(DART_FLOORS)},
)


def _rows(path):
    with gzip.open(path, "rt") as file:
        return list(csv.DictReader(file))


def _columns(rows, *names):
    return np.array([[float(row[name]) for name in names] for row in rows]).T


def _replay(settings, code, stretches, every):
    """Each stretch is seconds, poses, twists and commands; one command in `every` is sent."""
    recorder = Recorder(settings)
    stream = Stream(settings, on_transition=recorder.add)
    for stretch in stretches:
        for number, (time, pose, twist, command) in enumerate(zip(*stretch, strict=True)):
            stream.add_odometry(Odometry.planar(round(time * SECOND), tuple(pose), tuple(twist)))
            if number % every == 0:
                stream.add_command(command)
    found = recorder.result()
    uniform = np.full_like(found.footprint, code)
    return replace(found, footprint=uniform, status=0 * found.status), stream.faults.prevailing()


def warthog(data):
    """The first two thirds of each run, the last third, and any fault that the stream saw.

    The pose is integrated from the wheels and the gyro, so it does not show slip.
    """
    sides, faults = ([], []), []
    rows = _rows(data / "warthog/drive_warthog.csv.gz")
    for (_, terrain), run in groupby(rows, lambda row: (row["run"], row["terrain"])):
        stretches = []
        for step, samples in groupby(run, lambda row: int(row["step"])):
            v, w, *command = _columns(samples, "wheel_v", "gyro_w", "cmd_v", "cmd_w")
            yaw = _integral(w)
            position = _integral(v * np.exp(1j * yaw))
            # Steps are a minute apart, since the real pauses between them are not known.
            seconds = 60 * step + np.arange(len(v)) / 20
            poses = np.c_[position.real, position.imag, yaw]
            stretches.append((seconds, poses, np.c_[v, 0 * v, w], np.transpose(command)))
        cut, code = 2 * len(stretches) // 3, WARTHOG.classes.names.index(terrain) + 1
        for side, part in zip(sides, (stretches[:cut], stretches[cut:]), strict=True):
            found, problems = _replay(WARTHOG, code, part, 4)
            side.append(found)
            faults += problems
    return Transitions.join(sides[0]), Transitions.join(sides[1]), faults


def _integral(rate):
    return np.r_[0, np.cumsum(rate[1:] + rate[:-1]) * 0.025]


def dart(data):
    """Of each floor's recordings, in the order of their names: the odd ones, and the even ones."""
    sides = ([], [])
    for code, prefixes in enumerate(DART_FLOORS.values(), 1):
        files = sorted(f for each in prefixes for f in data.glob(f"dart/{each}*/**/*.csv.gz"))
        for number, file in enumerate(files):
            sides[number % 2].append(_dart_run(_rows(file), code))
    return Transitions.join(sides[0]), Transitions.join(sides[1])


def _dart_run(rows, code):
    """At 20 Hz, with the twist from the Vicon poses up to each moment, and never after it."""
    time, x, y, yaw = _columns(rows, *(f"vicon {name}" for name in ("time", "x", "y", "yaw")))
    throttle, steering, enabled = _columns(rows, "throttle", "steering", "safety_value")
    time = time - time[0]
    seconds = np.arange(0, time[-1], 0.05)
    poses = np.transpose([np.interp(seconds, time, each) for each in (x, y, np.unwrap(yaw))])
    rates = np.diff(poses, axis=0, prepend=poses[:1]) / 0.05
    velocity = (rates[:, 0] + 1j * rates[:, 1]) * np.exp(-1j * (poses[:, 2] - 0.025 * rates[:, 2]))
    commands = np.c_[throttle * enabled, steering][np.searchsorted(time, seconds, "right") - 1]
    twists = np.c_[velocity.real, velocity.imag, rates[:, 2]]
    return _replay(DART, code, [(seconds, poses, twists, commands)], 2)[0]

"""Transitions of a unicycle on terrains whose true dynamics are known."""

import math
from collections import deque
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from ocular_ros.api import Odometry, Settings, Stream, Transitions
from ocular_ros.motion.presets import build_dynamics, regressors
from ocular_ros.stream import Recorder

SETTINGS = Settings(dynamics={"model": "unicycle"}, classes={"names": ["road", "ice", "mud"]})
DYNAMICS = build_dynamics(SETTINGS.dynamics)


def uniform(codes):
    return np.broadcast_to(np.array(codes, dtype=np.uint8)[:, None, None], (len(codes), 15, 15))


def transitions(count, seed, terrain=None):
    """Road follows the model; on ice the command does less and the noise is doubled."""
    rng = np.random.default_rng(seed)
    terrain = 1 + np.arange(count) // 37 % 2 if terrain is None else np.broadcast_to(terrain, count)
    twist = rng.uniform(-1, 1, (count, 3)) * (1, 0, 1)
    action = rng.uniform(-1, 1, (count, 2))
    icy = (terrain > 1)[:, None]
    mean = regressors(twist, action * np.where(icy, 0.3, 1)) @ DYNAMICS.gain.T
    noise = rng.standard_normal((count, 5)) * np.sqrt(np.diag(DYNAMICS.Q)) * np.where(icy, 2, 1)
    return Transitions.from_arrays(twist, action, uniform(terrain), mean + noise)


def delayed_drive(seconds, seed, terrain=1, hertz=10, jitter=0.0, slope=0.02, wander=0.0):
    """A unicycle whose commands act 0.2 s late, up to a grip that is low on ice.

    `jitter` is fresh noise on each command. `wander` is the size of a push that the robot cannot
    see, and which changes every 15 s.
    """
    rng, recorder = np.random.default_rng(seed), Recorder(SETTINGS)
    stream, tick = Stream(SETTINGS, on_transition=recorder.add), 1 / (hertz * max(50 // hertz, 1))
    velocity, pose, sent = np.zeros(2), np.zeros(3), deque([np.zeros(2)] * round(0.2 / tick))
    for number in range(round(seconds / tick)):
        now = number * tick
        if number % round(1.2 / tick) == 0:
            wanted = rng.uniform((0, -1), (2, 1))
        if number % round(15 / tick) == 0:
            push = rng.normal(0, wander, 2) * rng.exponential()
        pitch = slope * math.sin(now / 3)
        turn = Rotation.from_euler("ZY", (pose[2], -pitch)).as_quat()
        noise = rng.normal(0, 0.003, 4)
        twist = (velocity[0] + noise[0], 0.0, velocity[1] + noise[1])
        position = (*(pose[:2] + noise[2:] / 10), 0.0)
        stream.add_odometry(Odometry(round(now * 1e9), position, tuple(turn), twist))
        if number % round(1 / hertz / tick) == 0:
            stream.add_command(command := wanted + rng.normal(0, jitter, 2))
        sent.append(command)
        grip = (4.0, 1.0, 2.0)[terrain - 1]
        pull = np.clip((sent.popleft() - velocity) / 0.2, -grip, grip) - (9.8 * pitch, 0) + push
        velocity = velocity + tick * pull
        pose += tick * np.array(
            [*velocity[0] * np.array([np.cos(pose[2]), np.sin(pose[2])]), velocity[1]]
        )
    found = recorder.result()
    return replace(found, footprint=uniform([terrain] * len(found)).copy(), status=0 * found.status)

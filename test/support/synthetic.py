"""Transitions of a unicycle on terrains whose true dynamics are known."""

import numpy as np

from ocular_ros.api import Settings, Transitions
from ocular_ros.motion.presets import build_dynamics, regressors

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

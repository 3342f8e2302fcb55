"""Notices odometry that is blind to slip, by which ice looks like asphalt."""

import numpy as np

from ocular_ros.model.transitions import Transitions
from ocular_ros.motion.history import COMMANDS
from ocular_ros.motion.presets import build_dynamics
from ocular_ros.settings import Settings

_FEWEST_ROWS = 40
_CHANGING = 0.3
"""The acceleration (m/s²) from which a change of speed tells anything of the grip."""
_SATURATIONS = (0.1, 0.5)
"""m/s: gaps between command and speed at which a motor may run out of force, early and late."""
_GRIPPING = 2.0
"""An acceleration that slippery ground does not allow (m/s²)."""
_NO_SIDESLIP, _PLAIN_SIDESLIP = 1e-3, 0.1
"""m/s. Wheel odometry reports a vy of exactly 0, and one that reports this much sees slides."""
_ALIKE = 1.15
"""The ratio of the briskest terrain's response to the most sluggish one's. It is a
judgement: higher would warn of sound odometry on mild ground, and lower would miss noisy wheels."""


def slip_notes(data: Transitions, settings: Settings) -> list[str]:
    """A warning, if the speed follows the commands on each of several terrains."""
    dynamics, classes = build_dynamics(settings.dynamics), settings.classes
    if not (data.footprint.size and data.history.size and "vx" in dynamics.state):
        return []
    data = data[data.status == 0]
    speed, terrain = data.twist[:, 0], data.terrain
    change = data.outcome[:, dynamics.state.index("vx")] - speed
    asked = np.c_[data.action[:, 0], data.history[:, COMMANDS :: len(dynamics.action)]]
    gaps = asked if dynamics.command == "accel" else asked - speed[:, None]
    inputs = np.column_stack(
        [gaps, *(np.tanh(gaps / each) for each in _SATURATIONS), speed, np.ones(len(data))]
    )
    usual = inputs @ np.linalg.lstsq(inputs, change, rcond=1e-8)[0]
    gains, hardest = {}, []
    for code, name in enumerate(classes.distinct, 1):
        rows = (terrain == code) & (np.abs(usual) > _CHANGING * dynamics.dt)
        if np.count_nonzero(rows) >= _FEWEST_ROWS and name not in classes.obstacles:
            gains[name] = float(change[rows] @ usual[rows] / (usual[rows] @ usual[rows]))
            hardest.append(np.quantile(np.abs(change[rows]), 0.9) / dynamics.dt)
    sideslip = np.abs(data.twist[:, 1]).max(initial=0)
    if len(gains) < 2 or sideslip > _PLAIN_SIDESLIP:
        return []
    # Wheels answer faster on ice, as the body answers on asphalt, but they never go sideways.
    is_brisk = min(hardest) > _GRIPPING and sideslip < _NO_SIDESLIP
    if not is_brisk and max(gains.values()) > _ALIKE * min(gains.values()):
        return []
    return [
        f"The odometry follows the commands on every terrain ({', '.join(gains)}), as that "
        "of the wheels does. If any of them is slippery, the model cannot see it slip: point "
        "topics.odom at a lidar's, a camera's or a filter that fuses one."
    ]

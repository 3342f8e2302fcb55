"""Calibrate from arrays, with no bags and no ROS."""

import numpy as np

from ocular_ros.api import Settings, Transitions, evaluate, fit, load, save

rng = np.random.default_rng(0)


def drive(count: int) -> Transitions:
    """Stand-in for your logs: a robot whose commands act at a third of their strength on ice."""
    terrain = 1 + np.arange(count) // 50 % 2  # Class i of `names` has the code i + 1.
    twist = rng.uniform(-1, 1, (count, 3)) * (1, 0, 0)  # vx, vy, wz
    action = rng.uniform(-1, 1, (count, 1))
    gain = np.where(terrain == 2, 0.1, 0.3)[:, None]
    outcome = 0.7 * twist[:, :1] + gain * action + rng.normal(0, 0.02, (count, 1))
    footprint = np.tile(terrain[:, None, None], (1, 15, 15))
    return Transitions.from_arrays(twist, action, footprint, outcome)


model_as_given = {"state": ["vx"], "action": ["linear.x"], "A": [0.7], "B": [0.3], "Q": [4e-4]}
settings = Settings(
    dynamics={"model": "linear", **model_as_given}, classes={"names": ["asphalt", "ice"]}
)
save(fit(drive(6000), settings), "my_model", force=True)

model, test = load("my_model"), drive(4000)
gaussians = model.predict(test.twist[:3], test.action[:3], test.footprint[:3])
print("means:", gaussians.mean.ravel())
print("half-widths:", np.sqrt(gaussians.radius2 * gaussians.covariance.ravel()))
result = evaluate(model, test)
print(f"coverage {result.coverage:.1%}, uncalibrated {result.covered_uncalibrated.mean():.1%}")

"""Learning while driving: the worker's fit, and what the learner adds to the node's ticks."""

from concurrent.futures import Future

import numpy as np

from benchmarks.common import ROBOT, drive, driving, fitted, now
from ocular_ros.calibrator import Calibrator
from ocular_ros.learning.job import Job
from ocular_ros.learning.learner import Learner
from ocular_ros.learning.refit import refit, rehearse
from ocular_ros.learning.store import Store


def run() -> None:
    """There is no baseline: nothing else calibrates while it drives."""
    rehearse()
    for minutes in (1, 5, 15):
        start = now()
        assert refit(Job(driving()[: 600 * minutes], ROBOT.settings, None, 0))
        print(f"  a fit on {minutes} min of driving: {now() - start:.1f} s")
    calibrator = Calibrator(fitted(), ROBOT.settings, lambda _: None)
    store = Store(driving(), fitted().dynamics, ROBOT.settings.learning.capacity)
    learner, seconds = Learner(calibrator, store, lambda _: Future()), []
    for simulator, action in drive(ROBOT, 600):
        simulator.observe(calibrator.stream)
        calibrator.stream.add_command(action)
        start = now()
        learner.step()
        seconds.append(1e3 * (now() - start))
    print(
        f"  after each tick, with 15 min stored: {np.mean(seconds):.2f} ms on average, "
        f"{np.percentile(seconds, 99):.1f} ms at p99"
    )

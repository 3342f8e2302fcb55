"""Simulated driving as the messages that a recorder would have received."""

from collections.abc import Iterable, Iterator
from typing import Any

from ocular_ros.messages.motion import build_command
from ocular_ros.research.sim.bridge import latched_messages, step_messages
from ocular_ros.research.sim.explorer import explore
from ocular_ros.research.sim.simulator import Simulator


def record(
    simulator: Simulator, steps: Iterable[object], seed: int
) -> Iterator[tuple[str, int, Any]]:
    """Explore for one step for each of `steps`, yielding topic, log time (ns) and message."""
    model = simulator.robot.physics.model
    yield "/tf_static", 0, latched_messages(simulator)["/tf_static"]
    for _, action in zip(steps, explore(simulator, seed), strict=False):
        messages = step_messages(simulator) | {model.command_input: build_command(action, model)}
        # Log times differ, so that every storage format replays the same order.
        for order, (topic, message) in enumerate(messages.items(), 1):
            yield topic, simulator.stamp + 1000 * order, message
        simulator.step(action)

"""The one causal stream that bags, the node and the simulator all feed, in arrival order."""

from ocular_ros.stream.recorder import Recorder
from ocular_ros.stream.stream import Stream, Tick, Transition

__all__ = ["Recorder", "Stream", "Tick", "Transition"]

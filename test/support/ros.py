"""Real node processes, and a peer that talks to them over DDS."""

import importlib.util
import os
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import rclpy
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter

from ocular_ros.messages import cdr
from ocular_ros.messages.gaussians import table_from
from ocular_ros.nodes.endpoints import message_class
from ocular_ros.nodes.scenario import node_command
from ocular_ros.nodes.spinning import ros_context
from support import scene

PATIENCE = 120
"""Seconds; the first start of a node compiles."""

# The project's own launch/ folder would pass for the `launch` package, so ask for launch_ros.
_PREFIXES = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
_IS_BUILT = any(Path(prefix, "share/ocular_ros/launch").is_dir() for prefix in _PREFIXES)
HAS_LAUNCH = _IS_BUILT and importlib.util.find_spec("launch_ros") is not None
needs_launch = pytest.mark.skipif(not HAS_LAUNCH, reason="needs launch_ros and a sourced workspace")


class Peer:
    def __init__(self):
        self.node = rclpy.create_node("peer")
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self.heard = defaultdict(list)
        self.publishers = {}
        self.diagnostics = {}
        array = message_class("diagnostic_msgs/msg/DiagnosticArray")
        self.node.create_subscription(
            array,
            "/diagnostics",
            lambda m: self.diagnostics.update({s.name: s for s in m.status}),
            50,
        )

    def listen(self, topic, typename, qos=2000):
        """Collect messages as rclpy itself decodes them."""
        self.node.create_subscription(message_class(typename), topic, self.heard[topic].append, qos)
        return self.heard[topic]

    def advertise(self, topic, typename, qos=100):
        self.publishers[topic] = self.node.create_publisher(message_class(typename), topic, qos)

    def offer(self, typenames, qos=100):
        """Create publishers, and wait until each has a subscriber."""
        for topic, typename in typenames.items():
            self.advertise(topic, typename, qos)
        self.until(
            lambda: all(self.publishers[topic].get_subscription_count() for topic in typenames)
        )

    def send(self, topic, message):
        self.publishers[topic].publish(
            cdr.encode(message) if hasattr(message, "__msgtype__") else message
        )

    def spin(self, seconds):
        deadline = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > deadline, seconds + 5)

    def until(self, condition, seconds=PATIENCE, meanwhile=lambda: None):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, {k: v.message for k, v in self.diagnostics.items()}
            meanwhile()
            self._executor.spin_once(timeout_sec=0.005)

    def says(self, part, words):
        return part in self.diagnostics and words in self.diagnostics[part].message

    def call(self, service, name, meanwhile=lambda: None, **fields):
        client = self.node.create_client(service, name)
        self.until(client.service_is_ready, meanwhile=meanwhile)
        future = client.call_async(service.Request(**fields))
        self.until(future.done, meanwhile=meanwhile)
        self.node.destroy_client(client)
        return future.result()

    def set(self, node, name, value, meanwhile=lambda: None):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        service = f"/{node}/set_parameters"
        return self.call(SetParameters, service, meanwhile, parameters=parameters).results[0]


class Live:
    """A calibrator node, fed the scene one moment at a time."""

    def __init__(self, peer, process):
        self.peer, self.process = peer, process
        self.gaussians = peer.listen("/ocular/gaussians", cdr.POINT_CLOUD)

    def connect(self, qos=100, **dialect):
        moment = scene.moments()[0]
        self.peer.offer(
            {
                topic: make(moment).__msgtype__
                for topic, make in (scene.PLAIN | dialect).items()
                if make
            },
            qos,
        )
        self.peer.until(lambda: self.peer.node.count_publishers("/ocular/gaussians"))
        self.peer.spin(0.5)

    def play(self, steps=slice(30), later=0, answered=True, **dialect):
        """Return the row that answers each moment."""
        rows = []
        for moment in scene.moments()[steps]:
            moment = moment._replace(
                odometry=moment.odometry._replace(stamp=moment.odometry.stamp + later)
            )
            self.gaussians.clear()
            for topic, make in (scene.PLAIN | dialect).items():
                if make:
                    self.peer.send(topic, make(moment))
            if answered:
                self.peer.until(
                    lambda m=moment: any(
                        cdr.stamp_of(g) == m.odometry.stamp + scene.STEP for g in self.gaussians
                    ),
                    10,
                )
                rows.append(table_from(self.gaussians[-1]))
        return np.concatenate(rows) if rows else None


@contextmanager
def other_context(name):
    """A node in a DDS participant of its own, as if in another process."""
    context = rclpy.Context()
    context.init([], initialize_logging=False)
    node = rclpy.create_node(name, context=context)
    try:
        yield node
    finally:
        node.destroy_node()
        context.shutdown()


@contextmanager
def peer_session():
    with ros_context():
        peer = Peer()
        yield peer
        peer.node.destroy_node()


@contextmanager
def node_process(name, *arguments):
    """Run a node, and require that Ctrl-C ends it with 0 and no traceback."""
    log = Path(f"{name}.log")
    with log.open("w") as file:
        process = subprocess.Popen(
            node_command(name, list(map(str, arguments))), stdout=file, stderr=file
        )
    try:
        yield process
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    finally:
        process.kill()
        process.wait()
        print(log.read_text())
    assert "Traceback" not in log.read_text()

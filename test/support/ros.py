"""Real node processes, and a peer that talks to them over DDS."""

import signal
import subprocess
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import rclpy
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter

from ocular_ros.messages import cdr
from ocular_ros.nodes.endpoints import message_class
from ocular_ros.nodes.scenario import node_command
from ocular_ros.nodes.spinning import ros_context

PATIENCE = 120
"""Seconds; the first start of a node compiles."""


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

    def listen(self, topic, typename):
        """Collect messages as rclpy itself decodes them."""
        self.node.create_subscription(
            message_class(typename), topic, self.heard[topic].append, 2000
        )
        return self.heard[topic]

    def offer(self, typenames, qos=100):
        """Create publishers, and wait until each has a subscriber."""
        for topic, typename in typenames.items():
            self.publishers[topic] = self.node.create_publisher(message_class(typename), topic, qos)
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

    def call(self, service, name, **fields):
        client = self.node.create_client(service, name)
        self.until(client.service_is_ready)
        future = client.call_async(service.Request(**fields))
        self.until(future.done)
        self.node.destroy_client(client)
        return future.result()

    def set(self, node, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return self.call(SetParameters, f"/{node}/set_parameters", parameters=parameters).results[0]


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

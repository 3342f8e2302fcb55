"""Subscriptions over real DDS, in one process. Nothing spins while a backlog is sent."""

import time

import pytest
import rclpy
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter

from ocular_ros.messages import cdr
from ocular_ros.nodes import subscriptions
from ocular_ros.nodes.endpoints import LATCHED, message_class
from ocular_ros.nodes.spinning import ros_context
from ocular_ros.nodes.subscriptions import Input, Subscriptions
from support.ros import PATIENCE, other_context

TWIST, STAMPED = cdr.INPUT_TYPES["cmd_vel"]


class Listener:
    """A node on simulated time whose /clock never comes."""

    def __init__(self):
        sim_time = [Parameter("use_sim_time", value=True)]
        self.node = rclpy.create_node("listener", parameter_overrides=sim_time)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.heard = []

    def subscribe(self, **inputs):
        self.subscriptions = Subscriptions(self.node, inputs, self.heard.extend)

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            self.executor.spin_once()

    def connect(self, *publishers):
        self.until(lambda: all(each.get_subscription_count() for each in publishers))
        self.spin(0.5)

    def spin(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def numbers(self, count):
        self.until(lambda: len(self.heard) >= count)
        messages = (cdr.decode(raw, typename) for _, typename, raw in self.heard)
        return [getattr(each, "twist", each).linear.x for each in messages]


@pytest.fixture
def listener():
    with ros_context():
        each = Listener()
        yield each
        each.subscriptions.destroy()
        each.node.destroy_node()


@pytest.fixture
def talker():
    with other_context("talker") as node:
        yield node


def offer(node, topic, typename=TWIST, qos=100):
    return node.create_publisher(message_class(typename), topic, qos)


def send(publisher, number):
    message = publisher.msg_type()
    getattr(message, "twist", message).linear.x = float(number)
    publisher.publish(message)


def send_in_turn(publishers):
    for number, publisher in enumerate(publishers):
        send(publisher, number)
        time.sleep(0.002)
    for publisher in set(publishers):
        publisher.wait_for_all_acked(Duration(seconds=0.2))


@pytest.mark.parametrize(
    ("has_info", "pattern"),
    [(True, "cooocoooooooccoocooo" * 3), (False, "oc"), (False, "oc" * 9), (False, "oooooc" * 9)],
)
def test_a_backlog_keeps_its_order_across_topics(listener, talker, monkeypatch, has_info, pattern):
    if has_info and not subscriptions.HAS_MESSAGE_INFO:
        pytest.skip("this rclpy gives no time of arrival")
    monkeypatch.setattr(subscriptions, "HAS_MESSAGE_INFO", has_info)
    listener.subscribe(o=Input("o", (TWIST,), 100), c=Input("c", (TWIST,), 100))
    publishers = {topic: offer(talker, topic) for topic in "oc"}
    listener.connect(*publishers.values())
    send_in_turn([publishers[topic] for topic in pattern])
    assert listener.numbers(len(pattern)) == list(range(len(pattern)))


def test_an_urgent_message_does_not_overtake_a_backlog(listener, talker):
    listener.subscribe(o=Input("o", (TWIST,)), c=Input("c", (TWIST,), is_urgent=True))
    listener.subscriptions.create_timer(0.01, lambda: None)
    listener.connect(odometry := offer(talker, "o"), commands := offer(talker, "c"))
    time.sleep(0.1)
    send_in_turn([odometry] * 5 + [commands])
    assert listener.numbers(6) == list(range(6))


def test_a_timer_sees_what_arrived_while_the_node_was_busy(listener, talker):
    listener.subscribe(o=Input("o", (TWIST,)))
    listener.connect(publisher := offer(talker, "o"))
    seen = []
    listener.subscriptions.create_timer(0.001, lambda: seen.append(len(listener.heard)))
    send_in_turn([publisher] * 5)
    listener.until(lambda: len(seen) > 1)
    assert seen == [5, 5]


def test_both_types_on_one_topic_are_heard_in_order(listener, talker):
    listener.subscribe(c=Input("c", (TWIST, STAMPED), 100))
    plain = offer(talker, "c")
    listener.connect(plain)
    with other_context("teleop") as teleop:
        stamped = offer(teleop, "c", STAMPED)
        listener.connect(stamped)
        send_in_turn([stamped, stamped, plain, stamped, stamped, stamped, plain])
        order = listener.numbers(7)
        assert (order if subscriptions.HAS_MESSAGE_INFO else sorted(order)) == list(range(7))
        send(stamped, 7)
        assert listener.numbers(8)[-1] == 7
    listener.until(lambda: listener.node.count_subscribers("/c") == 1)


def test_a_node_hears_the_other_type_on_a_topic_that_it_publishes(listener, talker):
    offer(listener.node, "c")
    listener.subscribe(c=Input("c", (TWIST, STAMPED)))
    listener.connect(stamped := offer(talker, "c", STAMPED))
    send(stamped, 3)
    assert listener.numbers(1) == [3]


def test_a_volatile_publisher_does_not_hide_a_latched_message(listener, talker):
    volatile = offer(talker, "mount")
    send(offer(talker, "mount", qos=LATCHED), 1)
    listener.subscribe(mount=Input("mount", (TWIST,), takes_latched=True))
    assert listener.numbers(1) == [1]
    listener.connect(volatile)
    send(volatile, 2)
    listener.until(lambda: 2 in listener.numbers(1))


@pytest.mark.skipif(not subscriptions.HAS_MESSAGE_INFO, reason="needs sequence numbers")
def test_losses_are_counted_but_a_second_publisher_is_none(listener, talker):
    listener.subscribe(c=(source := Input("c", (TWIST,), depth=10)))
    listener.connect(first := offer(talker, "c"))
    send(first, 0)
    listener.numbers(1)
    send_in_turn([first] * 50)
    listener.until(lambda: source.lost)
    assert (source.lost, source.received, source.publishers) == (40, 11, 1)
    listener.connect(second := offer(talker, "c"))
    send_in_turn([second, first] * 5)
    listener.numbers(21)
    listener.spin(2.5)
    assert (source.lost, source.publishers) == (40, 2)

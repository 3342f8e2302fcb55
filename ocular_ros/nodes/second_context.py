"""A home for the second type on a topic, since DDS allows a context only one."""

from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from ocular_ros.nodes.spinning import create_steady_timer

_POLL_SECONDS = 0.005


def has_other_type(node: Node, topic: str, message_class: type) -> bool:
    """Whether `node` already uses the topic of this full name with another type."""
    return any(
        each.topic_name == topic and each.msg_type is not message_class
        for each in (*node.publishers, *node.subscriptions)
    )


def second_name(name: str) -> str:
    """What the hidden node of the node `name` is called."""
    return f"_{name}_second_type"


class SecondContext:
    """A hidden node in a context of its own, whose callbacks run on the thread of `owner`.

    One executor cannot wait on two contexts, and a thread would reorder messages, so `owner`
    polls it.
    """

    def __init__(self, owner: Node, polled: bool = True) -> None:
        """A node that only publishes need not be `polled`."""
        context = Context()
        context.init([], initialize_logging=False, domain_id=owner.context.get_domain_id())
        self.node = Node(
            second_name(owner.get_name()),
            namespace=owner.get_namespace(),
            context=context,
            enable_rosout=False,
            start_parameter_services=False,
        )
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)
        self._owner, self._timer = owner, create_steady_timer(owner, _POLL_SECONDS, self.poll)
        if not polled:
            self._timer.cancel()

    def poll(self) -> None:
        """Take a message if one is waiting."""
        # Twice, because a call that ends the executor's last turn does not look for more.
        for _ in range(2):
            self._executor.spin_once(timeout_sec=0)

    def destroy(self) -> None:
        """Leave the ROS graph."""
        self._owner.destroy_timer(self._timer)
        self._executor.shutdown()
        self.node.destroy_node()
        self.node.context.shutdown()

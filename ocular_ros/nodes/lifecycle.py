"""Makes a lifecycle node answer every request."""

from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.lifecycle import LifecycleNode


def refuse_invalid_transitions(node: LifecycleNode) -> None:
    """Make `change_state` answer False where rclpy would raise and leave the caller waiting."""
    (service,) = (each for each in node.services if each.srv_type is ChangeState)
    change_state = service.callback

    def answer(request: Any, response: Any) -> Any:
        try:
            return change_state(request, response)
        except Exception as error:  # rclpy's own exception types are private.
            node.get_logger().warning(
                f"transition {request.transition.label or request.transition.id} is refused "
                f"({error}). Under a lifecycle manager, set autostart to false"
            )
            response.success = False
            return response

    service.callback = answer

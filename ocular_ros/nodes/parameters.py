"""ROS parameters, generated from the settings' one definition."""

import math
import sys
from collections.abc import Callable
from typing import Any

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.validate_full_topic_name import validate_full_topic_name
from rclpy.validate_topic_name import validate_topic_name

from ocular_ros.errors import OcularError
from ocular_ros.messages.cdr import COMPRESSED_SUFFIXES
from ocular_ros.nodes.diagnostics import describe
from ocular_ros.settings import Settings
from ocular_ros.settings.file import flatten, parse_settings
from ocular_ros.settings.reference import allowed_values, numeric_range, setting_fields
from ocular_ros.settings.ros_parameters import file_settings

_LONGEST_SUFFIX = max(COMPRESSED_SUFFIXES, key=len)


class Parameters:
    """Declares a node's settings, and passes each change to `apply`, which may refuse it.

    The node must be made with `automatically_declare_parameters_from_overrides`, so that a
    mistyped name is seen and can be refused.
    """

    def __init__(
        self, node: Node, apply: Callable[[Settings], None], without: tuple[str, ...]
    ) -> None:
        """`without` lists the groups of settings that belong to other nodes."""
        self._node, self._apply = node, apply
        self._given = {name: each.value for name, each in node.get_parameters_by_prefix("").items()}
        self._given |= file_settings(node.get_fully_qualified_name(), sys.argv)
        self.settings = self._parse(self._given)
        values = dict(flatten(self.settings.model_dump(mode="json")))
        self._showing = False
        self.changing: set[str] = set()
        """While `apply` runs: the names that are being set."""
        for name, field in setting_fields().items():
            if node.has_parameter(name):
                node.undeclare_parameter(name)
            if name.partition(".")[0] not in without:
                node.declare_parameter(name, values[name], _descriptor(field), ignore_override=True)
        node.add_on_set_parameters_callback(self._on_change)

    def show(self, settings: Settings) -> None:
        """Make the parameters that were not given read as the values in use."""
        self._showing = True
        for name, value in flatten(settings.model_dump(mode="json")):
            if self._node.has_parameter(name) and name not in self._given and value != []:
                self._node.set_parameters([Parameter(name, value=value)])
        self._showing = False

    def _parse(self, given: dict[str, Any]) -> Settings:
        settings = parse_settings(given)
        # Not checked with the rest, since a ROS 1 bag may hold names that ROS 2 forbids.
        for name, topic in settings.topics.model_dump().items():
            try:
                validate_topic_name(topic)
                validate_full_topic_name(self._node.resolve_topic_name(topic) + _LONGEST_SUFFIX)
            except Exception as error:  # rclpy's own exception types are private.
                reason = str(error).partition("\n")[0].rstrip(":")
                raise OcularError(f"topics.{name} is {topic!r:.60}: {reason}") from error
        return settings

    def _on_change(self, changes: list[Any]) -> SetParametersResult:
        if not self._showing:
            given = self._given | {each.name: each.value for each in changes}
            self.changing = {each.name for each in changes}
            try:
                settings = self._parse(given)
                self._apply(settings)
            except Exception as error:  # Whatever it is, the caller is owed an answer.
                return SetParametersResult(successful=False, reason=describe(error))
            self._given, self.settings = given, settings
        return SetParametersResult(successful=True)


def _descriptor(field: FieldInfo) -> ParameterDescriptor:
    # Dynamic typing lets 1 stand for 1.0; the settings do the checking.
    descriptor = ParameterDescriptor(
        description=field.description,
        additional_constraints=allowed_values(field),
        dynamic_typing=True,
    )
    low, high = numeric_range(field)
    if math.isfinite(high - low):
        if field.annotation is int:
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high))]
        else:
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    return descriptor

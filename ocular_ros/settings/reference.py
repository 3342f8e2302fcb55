"""What the settings' definitions say about themselves: for parameters, errors and the manual."""

import math
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from ocular_ros.settings.group import Group
from ocular_ros.settings.root import Settings

_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def setting_fields(group: type[Group] = Settings, prefix: str = "") -> dict[str, FieldInfo]:
    """The definition of every setting, by its dotted name."""
    fields: dict[str, FieldInfo] = {}
    for name, field in group.model_fields.items():
        if isinstance(field.default_factory, type) and issubclass(field.default_factory, Group):
            fields |= setting_fields(field.default_factory, f"{prefix}{name}.")
        else:
            fields[prefix + name] = field
    return fields


def numeric_range(field: FieldInfo) -> tuple[float, float]:
    """The lowest and highest value; infinite where there is no bound."""
    bounds = _bounds(field)
    low = bounds.get("gt", bounds.get("ge", -math.inf))
    high = bounds.get("lt", bounds.get("le", math.inf))
    return low, high


def allowed_values(field: FieldInfo) -> str:
    """The range or the choices in words; empty if anything goes."""
    for annotation in (field.annotation, *get_args(field.annotation)[:1]):
        if get_origin(annotation) is Literal:
            return ", ".join(get_args(annotation))
    return ", ".join(f"{_BOUNDS[kind]} {value:g}" for kind, value in _bounds(field).items())


def _bounds(field: FieldInfo) -> dict[str, float]:
    return {
        kind: float(getattr(each, kind))
        for kind in _BOUNDS
        for each in field.metadata
        if hasattr(each, kind)
    }

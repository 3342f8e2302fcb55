"""A settings file as ROS parameters. ROS's own parser reads a narrower YAML than we do."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from ocular_ros.errors import OcularError
from ocular_ros.settings.file import for_ros, is_our_node, parse_settings, read_sections

_WILDCARDS = {"**": r"(/\w+)*", "*": r"/\w+"}
_BOOLEAN = re.compile("y|n|yes|no|on|off", re.IGNORECASE)
_OCTAL = re.compile(r"[-+]?0\d+")


def parameters_of(node: str, paths: Sequence[Path]) -> dict[str, Any]:
    """The files' values for the node of this full name, by dotted name, in types that ROS takes.

    Raises:
        OcularError: A file is unreadable, is no parameter file or holds a bad setting.
    """
    values: dict[str, Any] = {}
    for sections in map(read_sections, paths):
        for pattern in sorted(sections, key=lambda each: "*" not in each):
            parts = pattern.strip("/").split("/")
            if re.fullmatch(
                "".join(_WILDCARDS.get(part, f"/{re.escape(part)}") for part in parts), node
            ):
                values |= sections[pattern]
    values = dict(for_ros(values))
    try:
        parse_settings(values)
    except OcularError as error:
        raise OcularError(f"{paths[-1]}: {error}") from error
    return values


def main() -> int:
    """`ocular_parameters /NODE FILE...`: print `parameters_of` as JSON; a later file wins."""
    if len(sys.argv) < 3:
        print("usage: ocular_parameters /NODE FILE...", file=sys.stderr)
        return 2
    try:
        found = parameters_of(sys.argv[1], [Path(each) for each in sys.argv[2:]])
    except OcularError as error:
        print(error, file=sys.stderr)
        return 1
    print(json.dumps(found))
    return 0


def check_readable_by_ros(path: Path) -> None:
    """Refuse a file in which ROS would refuse or misread one of our settings.

    Raises:
        OcularError: Each such setting is named, with its line and its cure.
    """
    read_sections(path)
    document = YAML(typ="safe", pure=True).compose(path.read_bytes())
    problems = []
    for name, line, value in _leaves(document, ""):
        node, found, setting = name.partition(".ros__parameters.")
        if found and is_our_node(node.replace(".", "/")) and (problem := _problem(value)):
            problems.append(f"line {line}, {setting}: {problem}")
    if problems:
        raise OcularError(f"{path}: {'; '.join(problems)}")


def _leaves(mapping: MappingNode, prefix: str) -> Iterator[tuple[str, int, Any]]:
    for key, value in mapping.value:
        if isinstance(value, MappingNode) and value.value:
            yield from _leaves(value, f"{prefix}{key.value}.")
        else:
            yield f"{prefix}{key.value}", key.start_mark.line + 1, value


def _problem(value: Any) -> str:
    is_list = isinstance(value, SequenceNode)
    items = value.value if is_list else [value]
    kinds = {str(each.tag).rpartition(":")[2] for each in items}
    if value.value == [] or "null" in kinds:
        return "ROS takes no empty value, so leave it out"
    if kinds == {"int", "float"}:
        return "ROS takes no list that mixes 1 with 1.0, so give each number a decimal point"
    for text in (each.value for each in items if isinstance(each, ScalarNode) and not each.style):
        if _OCTAL.fullmatch(text):
            return f"ROS reads {text} as octal, so drop the leading zero, or quote it if it is text"
        if is_list and _BOOLEAN.fullmatch(text):
            return f"ROS reads {text} as true or false, so quote it"
    return ""

"""Settings files as ROS parameters, by the rules of `--config`.

ROS's own parser reads a narrower YAML. It also applies sections in the order in which their names
first appear, so `/**` can beat a node's own section, and a file can beat a later `-p`.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, ScalarNode, SequenceNode

from ocular_ros.errors import OcularError
from ocular_ros.settings.file import (
    CALIBRATOR,
    NODES,
    SHARED_GROUPS,
    applies,
    by_precedence,
    for_ros,
    is_our_node,
    is_ros_parameter,
    named_calibrators,
    parse_settings,
    read_sections,
)
from ocular_ros.settings.topics import GUARDED

_COMMAND_TOPICS = [f"topics.{name}" for name in GUARDED]
_BOOLEAN = re.compile("y|n|yes|no|on|off", re.IGNORECASE)
_OCTAL = re.compile(r"[-+]?0\d+")


def parameters_of(node: str, paths: Sequence[Path]) -> dict[str, Any]:
    """The files' values for the node of this full name, by dotted name, in types that ROS takes.

    Raises:
        OcularError: A file is unreadable, is no parameter file or holds a bad setting.
    """
    values = {name: each for path in paths for name, each in _values(node, path).items()}
    try:
        parse_settings(values)
    except OcularError as error:
        raise OcularError(f"{paths[-1]}: {error}") from error
    return dict(for_ros(values))


def file_settings(node: str, arguments: Sequence[str]) -> dict[str, Any]:
    """The settings that the files among a node's `arguments` hold. A later file or `-p` wins.

    Raises:
        OcularError: As `check_meant_for`.
    """
    values: dict[str, Any] = {}
    paths = []
    for option, text in itertools.pairwise(arguments):
        if option == "--params-file":
            paths.append(Path(text))
            values |= _values(node, paths[-1])
        elif option in ("-p", "--param"):
            target, _, value = text.partition(":=")
            pattern, _, name = target.rpartition(":")
            if name in values and applies(pattern or "**", node):
                values[name] = YAML(typ="base").load(value)
    check_meant_for(node, paths)
    return {name: value for name, value in values.items() if not is_ros_parameter(name)}


def check_meant_for(node: str, paths: Sequence[Path]) -> None:
    """Refuse files that are for other nodes, as Nav2's is, since ours would run on defaults.

    Also refuse one whose only calibrator is in another namespace: `--config` reads that section.
    """
    nodes = [node, *(_beside(node, name) for name in NODES)]
    files, foreign = [read_sections(path) for path in paths], []
    for path, sections in zip(paths, files, strict=True):
        named = named_calibrators(sections)
        if len(named) == 1 and not applies(named[0], _beside(node, CALIBRATOR)):
            raise OcularError(
                f"{path} has settings for {named[0]}, but none for {_beside(node, CALIBRATOR)}: "
                f"name that section '/**/{CALIBRATOR}:', or add one for this robot"
            )
    for sections in files:
        for pattern, values in sections.items():
            if not any(applies(pattern, each) for each in nodes):
                foreign.append(pattern)
            elif not all(map(is_ros_parameter, values)):
                return
    if foreign:
        others = ", ".join(foreign[:3]) + (" and more" if len(foreign) > 3 else "")
        raise OcularError(
            f"{', '.join(map(str, paths))} has settings for {others}, but none for {node}: give "
            "the file that `ocular inspect` wrote, or put the settings under '/**:'"
        )


def _values(node: str, path: Path) -> dict[str, Any]:
    """Its own sections, over what it shares with the nodes beside it.

    Guard and planner must see the robot as the calibrator does. But they may command it through
    another topic than the one on which the calibrator hears the result.
    """
    sections, own, others = read_sections(path), dict[str, Any](), dict[str, Any]()
    is_calibrator = node == _beside(node, CALIBRATOR)
    partners = [_beside(node, name) for name in (NODES if is_calibrator else [CALIBRATOR])]
    for pattern in by_precedence(sections):
        if applies(pattern, node):
            own |= sections[pattern]
        elif any(applies(pattern, partner) for partner in partners):
            others |= sections[pattern]
    return {
        name: value
        for name, value in others.items()
        if (name.startswith(SHARED_GROUPS) if is_calibrator else name not in _COMMAND_TOPICS)
    } | own


def _beside(node: str, name: str) -> str:
    return f"{node.rpartition('/')[0]}/{name}"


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
    if is_list and "seq" in kinds:
        return "ROS takes no list of lists, so write the rows one after another"
    if kinds == {"int", "float"}:
        return "ROS takes no list that mixes 1 with 1.0, so give each number a decimal point"
    for text in (each.value for each in items if isinstance(each, ScalarNode) and not each.style):
        if _OCTAL.fullmatch(text):
            return f"ROS reads {text} as octal, so drop the leading zero, or quote it if it is text"
        if is_list and _BOOLEAN.fullmatch(text):
            return f"ROS reads {text} as true or false, so quote it"
    return ""

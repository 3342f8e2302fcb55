"""Reading and writing settings as a ROS 2 parameter file."""

import difflib
import fnmatch
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from ocular_ros.errors import OcularError
from ocular_ros.saving import FileKind
from ocular_ros.settings.reference import setting_fields
from ocular_ros.settings.root import Settings
from ocular_ros.yaml_files import dump_yaml, read_yaml

_PARAMETERS = "ros__parameters"
CALIBRATOR = "ocular"
NODES = (CALIBRATOR, "ocular_guard", "ocular_planner", "ocular_simulator")
SHARED_GROUPS = ("planner.", "simulator.")
"""Where its own sections leave these unset, the calibrator takes the other nodes'."""
_WILDCARDS = {"**": r"(/\w+)*", "*": r"/\w+"}


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested mappings, under dotted names."""
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def parse_settings(values: Mapping[str, Any]) -> Settings:
    """Settings from dotted names. Those that ROS itself defines are ignored.

    Raises:
        OcularError: A name is unknown or a value is out of range; every one is listed.
    """
    known = setting_fields()
    tree: dict[str, Any] = {}
    problems = []
    for name, value in values.items():
        if name in known:
            *groups, leaf = name.split(".")
            (tree.setdefault(groups[0], {}) if groups else tree)[leaf] = value
        elif not is_ros_parameter(name) and not (value is None and name in Settings.model_fields):
            problems.append(f"{name} is not a setting{_suggestion(name, list(known))}")
    try:
        settings = Settings(**tree)
    except ValidationError as error:
        for each in error.errors():
            name = ".".join(part for part in each["loc"] if isinstance(part, str))
            message = each["msg"].removeprefix("Value error, ")
            got = "" if each["type"] == "value_error" else f" (got {each['input']!r:.60})"
            problems.append(f"{name}: {message}{got}")
    if problems:
        raise OcularError("; ".join(problems))
    return settings


def is_ros_parameter(name: str) -> bool:
    """Whether every ROS node has this parameter."""
    return name.partition(".")[0] in (
        "use_sim_time",
        "qos_overrides",
        "start_type_description_service",
    )


def load_settings(path: Path | str) -> Settings:
    """The settings that the calibrator reads in a parameter file.

    Raises:
        OcularError: The file is unreadable, is no parameter file or holds a bad setting.
    """
    sections = read_sections(Path(path))
    ours = by_precedence(filter(is_our_node, sections))
    own = [node for node in ours if is_our_node(node, [CALIBRATOR])]
    named = named_calibrators(sections)
    try:
        if len(named) > 1:
            raise OcularError(f"{' and '.join(named)} are different robots: give each a file")
        if not ours:
            raise OcularError(f"no settings stand under '/**:' or 'ocular:', then '{_PARAMETERS}:'")
        values = {name: value for node in ours for name, value in sections[node].items()}
        parse_settings(values)
        shared = {name: value for name, value in values.items() if name.startswith(SHARED_GROUPS)}
        calibrators: dict[str, Any] = {}
        for node in own:
            if not named or applies(node, f"/{named[0].strip('/')}"):
                calibrators |= sections[node]
        return parse_settings(shared | calibrators)
    except OcularError as error:
        raise OcularError(f"{path}: {error}") from error


def is_our_node(pattern: str, nodes: Sequence[str] = NODES) -> bool:
    """Whether a section of this name or pattern can apply to one of `nodes`, in any namespace."""
    return bool(fnmatch.filter(nodes, pattern.rpartition("/")[2]))


def named_calibrators(patterns: Iterable[str]) -> list[str]:
    """The sections that are for one calibrator, by its full name."""
    return [each for each in patterns if "*" not in each and is_our_node(each, [CALIBRATOR])]


def applies(pattern: str, node: str) -> bool:
    """Whether a section applies to the node of this full name, by ROS's rules for wildcards."""
    parts = pattern.strip("/").split("/")
    expression = "".join(_WILDCARDS.get(part, f"/{re.escape(part)}") for part in parts)
    return bool(re.fullmatch(expression, node))


def by_precedence(patterns: Iterable[str]) -> list[str]:
    """The one that wins comes last: a node's own section, wherever it stands in the file."""
    return sorted(patterns, key=lambda each: (not each.endswith("*"), "*" not in each))


def _holds_settings(path: Path) -> bool:
    """One that `ocular` wrote, however edited, or a valid one with nothing for other nodes."""
    with path.open("rb") as file:
        if file.readline(100).startswith(b"# Written by `ocular"):
            return True
    load_settings(path)
    return all(map(is_our_node, read_sections(path)))


SETTINGS_FILES = FileKind("settings files", _holds_settings)


def save_settings(settings: Settings, path: Path, comment: str = "") -> None:
    """Write the settings that were set as a parameter file, under `comment`.

    Raises:
        OcularError: `path` holds something other than settings, or cannot be written.
    """
    values = settings.model_dump(mode="json", exclude_unset=True)
    heading = "".join(f"# {line}\n" for line in comment.splitlines()).encode()
    SETTINGS_FILES.write(path, heading + dump_yaml({"/**": {_PARAMETERS: for_ros(values)}}))


def read_sections(path: Path) -> dict[str, dict[str, Any]]:
    """For each node name or pattern, its values by dotted name."""
    sections: dict[str, dict[str, Any]] = {}
    for name, value in flatten(read_yaml(path)):
        node, found, setting = name.partition(f".{_PARAMETERS}.")
        if found:
            section = sections.setdefault(node.replace(".", "/"), {})
            if setting in section:
                raise OcularError(f"{path}: {setting} is set twice")
            section[setting] = value
        elif not name.endswith(_PARAMETERS):
            raise OcularError(f"{path}: {name} must stand under '/**:' and then '{_PARAMETERS}:'")
    return sections


def for_ros(value: Any) -> Any:
    """ROS refuses empty values and lists that mix 1 with 1.0, and reads a bare y as true.

    It also takes no matrix, so the rows of one are joined.
    """
    if isinstance(value, Mapping):
        kept = {name: for_ros(each) for name, each in value.items()}
        return {name: each for name, each in kept.items() if each not in (None, [], {})}
    if isinstance(value, list):
        if all(isinstance(row, list) for row in value):
            value = [each for row in value for each in row]
        mixed = {type(each) for each in value} == {int, float}
        return [float(each) if mixed else for_ros(each) for each in value]
    return DoubleQuotedScalarString(value) if isinstance(value, str) else value


def _suggestion(name: str, known: list[str]) -> str:
    misplaced = [each for each in known if each.rpartition(".")[2] == name.rpartition(".")[2]]
    close = misplaced or difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.5)
    return f" (did you mean {' or '.join(close)}?)" if close else ""

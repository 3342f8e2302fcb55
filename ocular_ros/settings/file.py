"""Reading and writing settings as a ROS 2 parameter file."""

import difflib
import fnmatch
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent

from ocular_ros.errors import OcularError
from ocular_ros.settings.group import Group
from ocular_ros.settings.root import Settings

MAX_FILE_BYTES = 256 * 1024
_MAX_DEPTH = 12
_MAX_ENTRIES = 20_000
_PARAMETERS = "ros__parameters"
_NODES_BY_PRIORITY = ("ocular_simulator", "ocular_planner", "ocular")


def setting_fields(group: type[Group] = Settings, prefix: str = "") -> dict[str, FieldInfo]:
    """The definition of every setting, by its dotted name."""
    fields = {}
    for name, field in group.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Group):
            fields |= setting_fields(field.annotation, f"{prefix}{name}.")
        else:
            fields[prefix + name] = field
    return fields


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
    return name.partition(".")[0] in ("use_sim_time", "qos_overrides", "start_type_description_service")


def load_settings(path: Path) -> Settings:
    """Read the sections of a parameter file that apply to this package's nodes.

    Raises:
        OcularError: The file is unreadable, is no parameter file or holds a bad setting.
    """
    document = read_yaml(path)
    try:
        sections: dict[str, dict[str, Any]] = {}
        for name, value in flatten(document):
            node, found, setting = name.partition(f".{_PARAMETERS}.")
            if found:
                sections.setdefault(node.replace(".", "/").rpartition("/")[2], {})[setting] = value
            elif not name.endswith(_PARAMETERS):
                raise OcularError(f"{name} must stand under '/**:' and then '{_PARAMETERS}:'")
        ours = [name for name in sections if fnmatch.filter(_NODES_BY_PRIORITY, name)]
        if not ours:
            raise OcularError(f"no settings stand under '/**:' or 'ocular:', then '{_PARAMETERS}:'")
        ours.sort(key=lambda name: _NODES_BY_PRIORITY.index(name) if name.isidentifier() else -1)
        return parse_settings({k: v for name in ours for k, v in sections[name].items()})
    except OcularError as error:
        raise OcularError(f"{path}: {error}") from error


def save_settings(settings: Settings, path: Path, comment: str = "") -> None:
    """Write the settings that were set as a parameter file, under `comment`."""
    values = settings.model_dump(mode="json", exclude_unset=True)
    # ROS cannot read an empty list, which means "not given" anyway.
    given = {
        name: {k: v for k, v in value.items() if v != []} if isinstance(value, dict) else value
        for name, value in values.items()
    }
    yaml = YAML()
    yaml.default_flow_style = None
    yaml.width = 1000
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"# {line}\n" for line in comment.splitlines())
        yaml.dump({"/**": {_PARAMETERS: {k: v for k, v in given.items() if v != {}}}}, file)


def read_yaml(path: Path) -> dict[Any, Any]:
    """A small YAML mapping, in which no key is repeated.

    Raises:
        OcularError: The file is unreadable, malformed or past the limits of size and nesting.
    """
    try:
        with path.open("rb") as file:
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES // 1024} KiB")
        yaml = YAML(typ="safe", pure=True)
        depth = 0
        for event in yaml.parse(text):
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            if depth > _MAX_DEPTH:
                raise ValueError(f"it is nested deeper than the limit of {_MAX_DEPTH}")
        document = yaml.load(text)
        if not isinstance(document, dict):
            raise ValueError("it does not hold a YAML mapping")
        _refuse_alias_explosion(document)
    except (OSError, ValueError, TypeError, YAMLError) as error:
        raise OcularError(f"cannot read {path}: {error}") from error
    return document


def _refuse_alias_explosion(document: object) -> None:
    level, entries = [document], 0
    for _ in range(_MAX_DEPTH + 1):
        containers = [
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        ]
        entries += sum(map(len, containers))
        if entries > _MAX_ENTRIES:
            break
        if not (level := [value for container in containers for value in container]):
            return
    raise ValueError(f"it expands past {_MAX_ENTRIES} entries or {_MAX_DEPTH} levels")


def _suggestion(name: str, known: list[str]) -> str:
    misplaced = [each for each in known if each.rpartition(".")[2] == name.rpartition(".")[2]]
    close = misplaced or difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.5)
    return f" (did you mean {' or '.join(close)}?)" if close else ""

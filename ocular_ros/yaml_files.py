"""Small YAML files: settings and manifests. The limits keep a bad one from exhausting a node."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent

from ocular_ros.errors import OcularError

_MAX_BYTES = 256 * 1024
_MAX_DEPTH = 12
_MAX_ENTRIES = 20_000


class _Constructor(SafeConstructor):
    """Also takes the tag that launch_ros puts on each list that it writes."""


_Constructor.add_constructor("tag:yaml.org,2002:python/tuple", SafeConstructor.construct_yaml_seq)


def dump_yaml(document: Mapping[str, Any]) -> bytes:
    """In block style, with each list or mapping of plain values on one line."""
    yaml = YAML()
    yaml.default_flow_style, yaml.width = None, 1000
    yaml.dump(document, text := io.BytesIO())
    return text.getvalue()


def read_yaml(path: Path) -> dict[Any, Any]:
    """A small YAML mapping, in which no key is repeated.

    Raises:
        OcularError: The file is unreadable, malformed or past the limits of size and nesting.
    """
    try:
        with path.open("rb") as file:
            text = file.read(_MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        raise OcularError(f"cannot read {path}: {error}") from error
    return parse_yaml(text, path)


def parse_yaml(text: bytes, path: Path) -> dict[Any, Any]:
    """As `read_yaml`, for the `text` that came from `path`."""
    try:
        if len(text) > _MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {_MAX_BYTES // 1024} KiB")
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor, depth = _Constructor, 0
        for event in yaml.parse(text):
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            if depth > _MAX_DEPTH:
                raise ValueError(f"it is nested deeper than the limit of {_MAX_DEPTH}")
        document = yaml.load(text)
        if not isinstance(document, dict):
            raise ValueError("it does not hold a YAML mapping")
        _refuse_alias_explosion(document)
    except (ValueError, TypeError, YAMLError) as error:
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

"""Writes ROS 2 bags."""

import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rosbags.interfaces import (
    Connection,
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from ocular_ros.bags.reader import URI_SYNTAX
from ocular_ros.errors import OcularError
from ocular_ros.messages.cdr import TYPESTORE, encode
from ocular_ros.saving import new_folder

_NEVER = QosTime(9223372036, 854775807)
_LATCHED = Qos(
    QosHistory.KEEP_LAST,
    1,
    QosReliability.RELIABLE,
    QosDurability.TRANSIENT_LOCAL,
    _NEVER,
    _NEVER,
    QosLiveliness.AUTOMATIC,
    _NEVER,
    False,
)
"""Without it `ros2 bag play` offers /tf_static as volatile, which no TF listener accepts."""


def write_bag(
    path: Path,
    messages: Iterable[tuple[str, int, Any]],
    storage: str = "mcap",
    compress: bool = True,
) -> None:
    """Write (topic, log time in ns, message) triples to a new folder, as `mcap` or `sqlite3`.

    Raises:
        OcularError: The folder exists or cannot be written; no part of the bag is left.
    """
    if storage == "sqlite3" and URI_SYNTAX & set(str(path)):
        raise OcularError(f"a sqlite3 bag cannot be written at {path}: leave ?, # and % out")
    with new_folder(path) as folder:
        try:
            _write(folder, messages, storage, compress)
        except sqlite3.OperationalError as error:
            raise OSError(error) from error


def _write(
    path: Path, messages: Iterable[tuple[str, int, Any]], storage: str, compress: bool
) -> None:
    writer = Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()])
    if compress:
        mode = CompressionMode.STORAGE if storage == "mcap" else CompressionMode.MESSAGE
        writer.set_compression(mode, CompressionFormat.ZSTD)
    connections: dict[tuple[str, str], Connection] = {}
    with writer:
        for topic, log_time, message in messages:
            if (key := (topic, message.__msgtype__)) not in connections:
                name = "/" + topic.lstrip("/")
                connections[key] = writer.add_connection(
                    name,
                    message.__msgtype__,
                    typestore=TYPESTORE,
                    offered_qos_profiles=[_LATCHED] if name.endswith("/tf_static") else [],
                )
            writer.write(connections[key], log_time, encode(message))

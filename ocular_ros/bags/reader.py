"""Reads a bag whole, or refuses it by name.

Storage files are opened one by one, because rosbags' folder reader silently skips topics whose
metadata differs from the storage file's, and cannot open a folder without metadata.
"""

import re
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import NamedTuple

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection
from ruamel.yaml import YAML

from ocular_ros.errors import OcularError
from ocular_ros.messages.cdr import TF, TYPESTORE
from ocular_ros.readings import SECOND

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

URI_SYNTAX = frozenset("?#%")
"""rosbags hands SQLite its path as a URI, unquoted, so with these it would open another file."""

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_REPAIRS = {
    ".mcap": "`mcap recover`, then `ros2 bag reindex`",
    ".db3": "`sqlite3 FILE .recover`, then `ros2 bag reindex`",
    ".bag": "`rosbag reindex`",
    ".zstd": "`zstd -d`, then `ros2 bag reindex`",
    ".yaml": "`ros2 bag reindex`, or delete metadata.yaml",
}
_STORAGE_NAME = re.compile(r".*?(?:_(\d+))?\.(?:mcap|db3)(?:\.zstd)?")


class Topic(NamedTuple):
    """A topic that has messages."""

    typenames: tuple[str, ...]
    """Usually one; but Twist and TwistStamped, say, can share a topic."""
    messages: int


class Message(NamedTuple):
    """One message as CDR bytes, whatever the bag's own format."""

    topic: str
    typename: str
    log_time: int
    raw: bytes | memoryview


class Bag:
    """A ROS 2 bag folder, a bare .mcap or .db3 file, or a ROS 1 .bag; a context manager.

    Raises:
        OcularError: On opening or reading, if any part is missing, damaged or unsupported.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.parent if path.name == "metadata.yaml" else path
        self.topics: dict[str, Topic] = {}
        self.duration = 0.0
        """Seconds of log time."""
        self._parts: list[tuple[Path, rosbag1.Reader | rosbag2.Reader]] = []

    def __enter__(self) -> "Bag":
        files, declared = _storage_files(self.path)
        with ExitStack() as stack:
            for file in files:
                with _blaming(file):
                    self._parts.append((file, _open(file, stack)))
            self._index(declared)
            self._open_files = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._open_files.close()

    def messages(
        self, topics: Collection[str], typenames: Collection[str] = ()
    ) -> Iterator[Message]:
        """The messages on `topics`, as they were recorded; only those of `typenames`, if any."""
        for file, reader in self._parts:
            wanted = [each for each in reader.connections if _topic(each) in topics]
            wanted = [each for each in wanted if not typenames or _typename(each) in typenames]
            names = {each.id: (_topic(each), _typename(each)) for each in wanted}
            read, is_ros1 = 0, file.suffix == ".bag"
            with _blaming(file):
                for connection, log_time, data in reader.messages(wanted) if wanted else ():
                    topic, typename = names[connection.id]
                    raw: bytes | memoryview = data
                    if is_ros1:
                        if typename in TYPESTORE.types:
                            raw = TYPESTORE.ros1_to_cdr(raw, typename)
                    elif raw[:4] == _ZSTD_MAGIC:
                        raw = zstd.decompress(raw)
                    read += 1
                    yield Message(topic, typename, log_time, raw)
                if read < (declared := sum(each.msgcount for each in wanted)):
                    raise ValueError(f"only {read} of its {declared} messages can be read")

    def check_whole(self) -> None:
        """Read every message, to be sure that all are there."""
        for _ in self.messages(self.topics):
            pass

    def _index(self, declared: int) -> None:
        for file, reader in self._parts:
            for connection in reader.connections:
                wire_format = getattr(connection.ext, "serialization_format", "cdr")
                if wire_format != "cdr":
                    raise OcularError(f"{file} is serialised as {wire_format!r}; only cdr is read")
                if connection.msgcount:
                    topic = _topic(connection)
                    typenames, count = self.topics.get(topic, Topic((), 0))
                    typenames = tuple(sorted({*typenames, _typename(connection)}))
                    self.topics[topic] = Topic(typenames, count + connection.msgcount)
        stored = sum(topic.messages for topic in self.topics.values())
        if stored < declared:
            raise OcularError(
                f"{self.path / 'metadata.yaml'} declares {declared} messages but "
                f"{', '.join(file.name for file, _ in self._parts)} hold only {stored}: copy the "
                "bag again, or accept the loss with `ros2 bag reindex`"
            )
        if filled := [reader for _, reader in self._parts if reader.message_count]:
            self.duration = (filled[-1].end_time - filled[0].start_time) / SECOND


def _storage_files(path: Path) -> tuple[list[Path], int]:
    """The files of a bag in order, and the number of messages that its metadata declares."""
    if not path.exists():
        raise OcularError(f"{path} does not exist")
    if not path.is_dir():
        if path.suffix != ".bag" and not _STORAGE_NAME.fullmatch(path.name):
            raise OcularError(f"{path} is not a bag: expected a folder, .mcap, .db3 or .bag")
        return [path], 0
    if (metadata := path / "metadata.yaml").exists():
        with _blaming(metadata):
            info = YAML(typ="safe").load(metadata)["rosbag2_bagfile_information"]
            files = [path / PurePath(name).name for name in info["relative_file_paths"]]
            return files, int(info["message_count"])
    names = (_STORAGE_NAME.fullmatch(file.name) for file in path.iterdir())
    parts = sorted((int(name[1] or 0), path / name[0]) for name in names if name)
    if not parts:
        raise OcularError(f"{path} is not a bag: it holds no metadata.yaml, .mcap or .db3 file")
    if [number for number, _ in parts] != list(range(parts[0][0], parts[0][0] + len(parts))):
        raise OcularError(
            f"{path} has no metadata.yaml, and its files are not the consecutive parts of one "
            "bag: restore the missing part, or name each file as a bag of its own"
        )
    return [file for _, file in parts], 0


def _open(file: Path, stack: ExitStack) -> rosbag1.Reader | rosbag2.Reader:
    if file.suffix == ".bag":
        return stack.enter_context(rosbag1.Reader(file))
    if (journal := file.with_name(f"{file.name}-wal")).exists() and journal.stat().st_size:
        raise OcularError(
            f"{journal} holds messages that are not yet in {file.name}: stop the recorder, or "
            f"run `sqlite3 {file.name} 'PRAGMA wal_checkpoint(TRUNCATE)'`"
        )
    if file.suffix == ".zstd" or URI_SYNTAX & set(str(file)):
        suffix = Path(file.name.removesuffix(".zstd")).suffix
        plain = Path(stack.enter_context(TemporaryDirectory()), f"storage{suffix}")
        if file.suffix == ".zstd":
            with zstd.open(file) as source, plain.open("wb") as target:
                shutil.copyfileobj(source, target)
        else:
            plain.symlink_to(file.resolve(strict=True))
        file = plain
    return stack.enter_context(rosbag2.Reader(file))


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except OcularError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise OcularError(f"cannot open {file}: {error}") from error
    except Exception as error:  # Each storage library has its own ways to fail on damaged bytes.
        raise OcularError(
            f"{file} is truncated or damaged ({error}). Copy it again, or repair it with "
            f"{_REPAIRS.get(file.suffix, '`ros2 bag reindex`')}"
        ) from error


def _topic(connection: Connection) -> str:
    return "/" + connection.topic.lstrip("/")


def _typename(connection: Connection) -> str:
    """The ROS 2 name of the type; Dashing left out `msg`, and ROS 1 had its own TF message."""
    name = connection.msgtype
    if name.count("/") == 1:
        name = name.replace("/", "/msg/")
    return TF if name == "tf/msg/tfMessage" else name

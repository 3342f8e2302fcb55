"""One rule for every output: write beside, rename, and replace only what we can tell we wrote."""

import errno
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ocular_ros.errors import OcularError

_PARTIAL = re.compile(r"\..+\.[0-9a-f]{16}\.partial")


class FileKind(NamedTuple):
    """A kind of output file: its name in the plural, and how to tell one by its content."""

    name: str
    recognises: Callable[[Path], bool]

    def holds(self, path: Path) -> bool:
        """Whether `path` is a file of this kind."""
        try:
            return path.is_file() and self.recognises(path)
        except Exception:  # Foreign bytes can fail in any way, and each way means the same.
            return False

    def check(self, path: Path) -> None:
        """Raise an OcularError if writing to `path` would fail or destroy something else."""
        if path.exists():
            empty = path.is_file() and not path.stat().st_size
            if not (empty or self.holds(path)):
                raise OcularError(
                    f"{path} exists and is not one of our {self.name}: move it, or write elsewhere"
                )
            if not os.access(path, os.W_OK):
                raise OcularError(f"{path} is read-only: write elsewhere")
        check_writable(_followed(path).parent)

    def write(self, path: Path, data: bytes) -> None:
        """Check `path`, then write it whole or not at all. A link is followed."""
        self.check(path)
        with replacing(_followed(path), data):
            pass


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return b'<meta name="generator" content="ocular_ros">' in file.read(500)


REPORTS = FileKind("reports", _is_report)


def check_outputs(*outputs: tuple[FileKind, Path | None]) -> None:
    """Check each file that a command will write, before its work starts. None is no file."""
    kinds: dict[Path, FileKind] = {}
    for kind, path in outputs:
        if path:
            if (other := kinds.setdefault(_followed(path), kind)) is not kind:
                raise OcularError(
                    f"{path} cannot hold both {other.name} and {kind.name}: choose another name"
                )
            kind.check(path)


def check_writable(folder: Path) -> None:
    """Raise an OcularError unless a file can be made in `folder`."""
    if not folder.is_dir():
        raise OcularError(f"{folder} is not a folder")
    with _naming(folder), tempfile.TemporaryFile(dir=folder) as probe:
        probe.write(b"\0")


def partial_path(path: Path, tag: str = "") -> Path:
    """A hidden name beside `path` for it to be written under. `tag` is hexadecimal, or random."""
    return path.with_name(f".{path.name[:50]}.{(tag or uuid.uuid4().hex)[:16]}.partial")


def is_partial(path: Path) -> bool:
    """Whether `partial_path` gave this name."""
    return bool(_PARTIAL.fullmatch(path.name))


@contextmanager
def replacing(path: Path, data: bytes) -> Iterator[None]:
    """Write `data` beside `path` on entry, and rename it to `path` unless the block raises.

    A replaced file keeps its permissions.
    """
    partial = partial_path(path)
    try:
        with _naming(path):
            partial.write_bytes(data)
            _sync(partial)
            if path.exists() and path.stat().st_mode != partial.stat().st_mode:
                shutil.copymode(path, partial)
        yield
        with _naming(path):
            rename(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def rename(source: Path, target: Path) -> None:
    """Put the file `source` in the place of `target`, durably."""
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        # A file mounted on its own, as into a container, can only be written in place.
        data = source.read_bytes()
        with target.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, len(data))
            file.write(data)
            file.truncate()
        _sync(target)
        source.unlink()
    _sync(target.parent)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a path with the same last name, to make a folder at; it then becomes `path`."""
    if os.path.lexists(path):
        raise OcularError(f"{path} already exists: choose another name")
    staging = partial_path(path)
    try:
        with _naming(path):
            staging.mkdir(parents=True)
            yield (folder := staging / path.name)
            for written in (*folder.iterdir(), folder):
                _sync(written)
            folder.rename(path)
            _sync(path.parent)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _followed(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OcularError(f"cannot write to {path}: {error.strerror or error}") from error

"""Replacing a folder in one step."""

import ctypes
import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ocular_ros.errors import OcularError

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def replacing_folder(path: Path, owned: Collection[str]) -> Iterator[Path]:
    """Yield a new folder that then takes the place of `path`, even if the process is killed.

    Entries of the old folder whose names are not `owned` are carried over.
    """
    path = path.resolve()
    staging = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    staging.mkdir(parents=True)
    try:
        yield staging
        for file in staging.iterdir():
            with file.open("rb") as written:
                os.fsync(written.fileno())
        if path.exists() and any(path.iterdir()):
            shutil.copytree(
                path,
                staging,
                symlinks=True,
                ignore=lambda folder, _: owned if Path(folder) == path else (),
                dirs_exist_ok=True,
            )
            _exchange(staging, path)
        else:
            staging.replace(path)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _exchange(first: Path, second: Path) -> None:
    """Two renames would leave a moment with no folder at all; Linux can swap them in one."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None)
    if not swap or swap(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE):
        raise OcularError(f"this file system cannot replace {second} in one step: use a new folder")

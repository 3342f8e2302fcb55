"""The files of a model folder, replaced as a whole by plain renames inside the folder.

The manifest lists each file's SHA-256, and renaming it is the one step that changes the model.
Until then, and until it has its own name, a new file waits under a hidden name made from its
SHA-256. A reader looks there first, so a save that is killed leaves one whole model or the other.
"""

import fcntl
import hashlib
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ocular_ros import saving
from ocular_ros.errors import OcularError
from ocular_ros.yaml_files import read_yaml

MANIFEST, REPORT = "manifest.yaml", "report.html"


def digest_of(data: bytes) -> str:
    """The SHA-256, as the manifest lists it."""
    return hashlib.sha256(data).hexdigest()


def locate(file: Path, digest: str) -> Path:
    """Where the content is that the manifest lists for `file`."""
    waiting = saving.partial_path(file, digest)
    return waiting if waiting.exists() else file


def check(folder: Path, names: Collection[str], force: bool) -> None:
    """Raise an OcularError if writing a model's files `names` would fail or destroy something."""
    if not folder.exists():
        saving.check_writable(next(each for each in folder.absolute().parents if each.exists()))
        return
    if not (folder.is_dir() and all(map(_is_no_content, folder.iterdir()))):
        if not (listed := _listed(folder)):
            raise OcularError(f"{folder} exists and is not a model folder: choose another")
        if not force:
            raise OcularError(
                f"{folder} already holds a model: replace it with --force, or choose another"
            )
        for name in names:
            if name == REPORT:
                saving.REPORTS.check(folder / name)
            elif (folder / name).is_dir() or (name not in listed and (folder / name).exists()):
                raise OcularError(
                    f"{folder / name} is not part of the model there: move it, or write elsewhere"
                )
    saving.check_writable(folder)


def write(
    folder: Path, manifest: bytes, files: Mapping[str, bytes], report: str | None, force: bool
) -> None:
    """Write the manifest, the `files` that it lists and the report; touch no file that is not ours.

    Raises:
        OcularError: As `check`, or a write failed and the folder is as it was.
    """
    if not folder.exists():
        with saving.new_folder(folder) as staging:
            staging.mkdir()
            write(staging, manifest, files, report, force)
        return
    with _locked(folder):
        check(folder, [*files] if report is None else [*files, REPORT], force)
        _settle(folder)
        try:
            _switch(folder, manifest, files, report)
        finally:
            _settle(folder)


def _switch(folder: Path, manifest: bytes, files: Mapping[str, bytes], report: str | None) -> None:
    for name, data in files.items():
        with saving.replacing(saving.partial_path(folder / name, digest_of(data)), data):
            pass
    with ExitStack() as renames:  # In reverse: the manifest, then the report.
        if report is not None:
            renames.enter_context(saving.replacing(folder / REPORT, report.encode()))
        renames.enter_context(saving.replacing(folder / MANIFEST, manifest))
        for name, digest in _listed(folder).items():
            if name not in files and (folder / name).is_file():
                (folder / name).replace(saving.partial_path(folder / name, digest))
        if report is None and saving.REPORTS.holds(folder / REPORT):
            (folder / REPORT).unlink()


def _settle(folder: Path) -> None:
    """Give the listed files their own names, and delete what else a save left waiting."""
    for name, digest in _listed(folder).items():
        if (found := locate(folder / name, digest)) != folder / name:
            saving.rename(found, folder / name)
    for entry in folder.iterdir():
        if saving.is_partial(entry) and entry.is_file():
            entry.unlink()


def _listed(folder: Path) -> dict[str, str]:
    """The SHA-256 of each file of the model in `folder`; empty unless the manifest is ours."""
    with suppress(OcularError, KeyError, TypeError, AttributeError):
        manifest = read_yaml(folder / MANIFEST)
        if "format_version" in manifest and "ocular_ros" in manifest["provenance"]:
            digests = manifest["sha256"].items()
            return {name: digest for name, digest in digests if Path(name).name == name}
    return {}


def _is_no_content(entry: Path) -> bool:
    """A newly made file system has a `lost+found`."""
    return entry.name == "lost+found" or saving.is_partial(entry)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Two saves at once would delete each other's waiting files."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a folder.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)

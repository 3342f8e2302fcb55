"""The model folder: `manifest.yaml`, `tree.pkl`, and an ONNX file for each network."""

import pickle
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ocular_ros import __version__
from ocular_ros.errors import InstallError, OcularError
from ocular_ros.inference import OnnxModel
from ocular_ros.model import kept, safe_pickle, storage
from ocular_ros.model.contents import contents_of, has_same_nominal, model_from, upgraded
from ocular_ros.model.model import Model
from ocular_ros.model.storage import MANIFEST, REPORT
from ocular_ros.model.transitions import Transitions
from ocular_ros.motion.nominal import OnnxNominal
from ocular_ros.motion.presets import Nominal
from ocular_ros.settings.file import flatten, parse_settings
from ocular_ros.settings.root import NOMINAL_FILE
from ocular_ros.terrain.backbone import BACKBONE_FILE, Backbone
from ocular_ros.terrain.encoder import Encoder
from ocular_ros.terrain.looks import Looks
from ocular_ros.yaml_files import dump_yaml, parse_yaml, read_yaml

FORMAT_VERSION = 2
MAX_FILE_BYTES = 256 << 20
ENCODER, LOOKS, TREE = "encoder.onnx", "looks.onnx", "tree.pkl"
TRANSITIONS = "transitions.npz"
_NETWORKS = {
    ENCODER: ("encoder", Encoder),
    NOMINAL_FILE: ("nominal", OnnxNominal),
    BACKBONE_FILE: ("backbone", Backbone),
    LOOKS: ("looks", Looks),
}
_STORED_SETTINGS = {"alpha", "confidence", "dynamics", "terrain", "classes", "map", "footprint"}
_Reader = Callable[[Path, str], bytes]


def check_destination(path: Path, force: bool) -> None:
    """Raise an OcularError unless a model and its report can be saved to `path`.

    It must be new or empty, or hold a model if `force` is set, with nobody else's file in the way.
    """
    storage.check(path, (*_NETWORKS, TREE, TRANSITIONS, REPORT), force)


def save(
    model: Model,
    path: Path | str,
    *,
    force: bool = False,
    provenance: Mapping[str, Any] | None = None,
    report: str | None = None,
    transitions: Transitions | None = None,
) -> None:
    """Write the folder whole or not at all. Other files in the folder are not touched.

    With the `transitions` that it was fitted on, the model can be extended later. `force` replaces
    a model that is there, with its transitions and its report.

    Raises:
        OcularError: As `check_destination`, or a write failed and the folder is as it was.
    """
    files = files_of(replace(model, is_learning=False), provenance, transitions)
    storage.write(Path(path), files.pop(MANIFEST), files, report, force)


def save_or_rescue(save_to: Callable[[Path], object], path: Path) -> None:
    """Call `save_to` on `path`. A model is costly, so if that fails it is kept where it can be.

    Raises:
        OcularError: It is not at `path`; the message says where it is instead, if anywhere.
    """
    try:
        save_to(path)
    except (OcularError, OSError) as error:
        name = f"ocular-model-{uuid.uuid4().hex[:8]}"
        for place in (Path.cwd, tempfile.gettempdir, Path.home):
            with suppress(OcularError, OSError, RuntimeError):
                save_to(rescue := Path(place(), name))
                break
        else:
            raise
        raise OcularError(f"{error}. The new model is in {rescue} instead") from error


def files_of(
    model: Model,
    provenance: Mapping[str, Any] | None = None,
    transitions: Transitions | None = None,
) -> dict[str, bytes]:
    """What the folder holds, by name, with the manifest."""
    files = {TREE: pickle.dumps(contents_of(model), safe_pickle.PROTOCOL)}
    for name, (part, _) in _NETWORKS.items():
        if isinstance(network := getattr(model, part), OnnxModel):
            files[name] = network.onnx_model
    if transitions is not None:
        files[TRANSITIONS] = kept.pack(transitions)
    manifest = {
        "format_version": FORMAT_VERSION,
        "method": model.method,
        **({"learning": True} if model.is_learning else {}),
        "settings": model.settings.model_dump(mode="json", include=_STORED_SETTINGS),
        "provenance": {"ocular_ros": __version__, **(provenance or {})},
        "sha256": {name: storage.digest_of(data) for name, data in files.items()},
    }
    return {MANIFEST: dump_yaml(manifest), **files}


def load(path: Path | str, nominal: Nominal | None = None) -> Model:
    """Read and check a model folder. Nothing in it is run as code.

    A model that was fitted with a `nominal` function needs that function again.

    Raises:
        OcularError: A file is missing, damaged, foreign or of a newer format; it is named.
    """
    path = Path(path)
    return _parse(path, read_yaml(path / MANIFEST), _stored, nominal)


def load_transitions(path: Path | str, model: Model) -> Transitions | None:
    """The transitions that the folder of `model` keeps, if it keeps any.

    Raises:
        OcularError: As `load`.
    """
    file, manifest = Path(path, TRANSITIONS), read_yaml(Path(path, MANIFEST))
    if (digest := manifest["sha256"].get(TRANSITIONS)) is None:
        return None
    data = _verified(file, digest, _stored)
    with _blaming(file):
        return kept.unpack(data, model)


def from_files(files: Mapping[str, bytes], source: str) -> Model:
    """The inverse of `files_of`, with the checks and errors of `load`, which name `source`."""
    path = Path(source)
    manifest = parse_yaml(files.get(MANIFEST, b""), path / MANIFEST)
    return _parse(path, manifest, lambda file, _: files[file.name], None)


def _parse(path: Path, manifest: dict[Any, Any], read: _Reader, nominal: Nominal | None) -> Model:
    with _blaming(path / MANIFEST):
        if (version := manifest["format_version"]) not in range(1, FORMAT_VERSION + 1):
            raise ValueError(f"its format is {version!r} and the newest known is {FORMAT_VERSION}")
        settings = parse_settings(dict(flatten(manifest["settings"])))
        method = str(manifest["method"])
        listed = manifest["sha256"]
        digests = {name: listed[name] for name in (TREE, *(_NETWORKS.keys() & listed))}
    _check_names(settings.classes.names, path / MANIFEST)
    data = {name: _verified(path / name, digest, read) for name, digest in digests.items()}
    parts: dict[str, Any] = {
        "encoder": None,
        "nominal": nominal,
        "is_learning": manifest.get("learning") is True,
    }
    for name in _NETWORKS.keys() & data:
        part, kind = _NETWORKS[name]
        with _blaming(path / name):
            parts[part] = kind(data[name])
    with _blaming(path / ENCODER):
        if encoder := parts["encoder"]:
            encoder(np.zeros((1, settings.footprint.cells, settings.footprint.cells), np.uint8))
    if settings.terrain.source == "rgb":
        with _blaming(path / BACKBONE_FILE):
            parts["backbone"].check()
        with _blaming(path / LOOKS):
            if parts["encoder"]:
                parts["looks"].check(len(settings.classes.names))
    with _blaming(path / TREE):
        contents = safe_pickle.load_plain(data[TREE])
        contents = upgraded(contents) if version == 1 else contents
        model = model_from(contents, settings=settings, method=method, **parts)
    if not has_same_nominal(model, contents):
        raise OcularError(
            f"{path} was calibrated with another nominal model: give `load` the function that "
            "`fit` had, if any. For a node, export it as ONNX and calibrate with dynamics.nominal"
        )
    return model


def _check_names(names: tuple[str, ...], manifest: Path) -> None:
    """Users rename classes there. Two of one name would shift the codes of all after them."""
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise OcularError(
            f"{manifest} has {', '.join(twice)} twice in classes.names: give each class a name of "
            f"its own, such as {twice[0]}_1 and {twice[0]}_2"
        )


def _stored(file: Path, digest: str) -> bytes:
    stored = storage.locate(file, digest)
    if stored.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    return stored.read_bytes()


def _verified(file: Path, digest: str, read: _Reader) -> bytes:
    with _blaming(file):
        data = read(file, digest)
        if storage.digest_of(data) != digest:
            raise ValueError(f"its SHA-256 is not the one in {MANIFEST}")
    return data


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except InstallError:
        raise
    except Exception as error:  # Foreign bytes can fail in any way, and each way means the same.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise OcularError(
            f"{file} is not part of a usable model: {cause}. Copy the folder again, calibrate "
            "again, or upgrade ocular_ros if a newer release wrote it"
        ) from error

"""The model folder: `manifest.yaml`, `encoder.onnx` and `tree.pkl`."""

import io
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from ocular_ros import __version__
from ocular_ros.conformal.tree import Tree
from ocular_ros.errors import OcularError
from ocular_ros.model import safe_pickle, storage
from ocular_ros.model.methods import method_named
from ocular_ros.model.model import Model, TubeStep
from ocular_ros.model.novelty import KnownGround
from ocular_ros.model.regions import Leaf
from ocular_ros.model.storage import MANIFEST, REPORT
from ocular_ros.settings import Settings
from ocular_ros.settings.file import read_yaml
from ocular_ros.terrain.encoder import Encoder

FORMAT_VERSION = 1
MAX_FILE_BYTES = 256 << 20
ENCODER, TREE = "encoder.onnx", "tree.pkl"
_STORED_SETTINGS = {"alpha", "confidence", "dynamics", "classes", "map", "footprint"}


def check_destination(path: Path, force: bool) -> None:
    """Raise an OcularError unless a model and its report can be saved to `path`.

    It must be new or empty, or hold a model if `force` is set, with nobody else's file in the way.
    """
    storage.check(path, (ENCODER, TREE, REPORT), force)


def save(
    model: Model,
    path: Path | str,
    *,
    force: bool = False,
    provenance: Mapping[str, Any] | None = None,
    report: str | None = None,
) -> None:
    """Write the folder whole or not at all. Other files in the folder are not touched.

    Raises:
        OcularError: As `check_destination`, or a write failed and the folder is as it was.
    """
    content = {
        "tree": model.estimator,
        "leaf_of_node": model.tree.leaf,
        "leaves": [leaf._asdict() for leaf in model.leaves],
        "known_ground": model.known_ground._asdict(),
        "tube": [step._asdict() for step in model.tube],
    }
    files = {TREE: pickle.dumps(content, safe_pickle.PROTOCOL)}
    if model.encoder:
        files[ENCODER] = model.encoder.onnx_model
    manifest = {
        "format_version": FORMAT_VERSION,
        "method": model.method,
        "settings": model.settings.model_dump(mode="json", include=_STORED_SETTINGS),
        "provenance": {"ocular_ros": __version__, **(provenance or {})},
        "sha256": {name: storage.digest_of(data) for name, data in files.items()},
    }
    yaml = YAML()
    yaml.default_flow_style, yaml.width = None, 1000
    yaml.dump(manifest, text := io.BytesIO())
    storage.write(Path(path), text.getvalue(), files, report, force)


def load(path: Path | str) -> Model:
    """Read and check a model folder. Nothing in it is run as code.

    Raises:
        OcularError: A file is missing, damaged, foreign or of a newer format; it is named.
    """
    path = Path(path)
    manifest = read_yaml(path / MANIFEST)
    with _blaming(path / MANIFEST):
        if (version := manifest["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"its format is {version!r} and this release reads {FORMAT_VERSION}")
        settings, method = Settings(**manifest["settings"]), manifest["method"]
        names = [TREE, ENCODER] if method_named(method).sees else [TREE]
        digests = {name: manifest["sha256"][name] for name in names}
    data = {name: _verified(path / name, digest) for name, digest in digests.items()}
    footprint = np.zeros((1, settings.footprint.cells, settings.footprint.cells), dtype=np.uint8)
    with _blaming(path / ENCODER):
        encoder = Encoder(data[ENCODER]) if ENCODER in data else None
        if encoder:
            encoder(footprint)
    with _blaming(path / TREE):
        content = safe_pickle.load_plain(data[TREE])
        model = Model(
            settings,
            method,
            encoder,
            Tree.from_nodes(content["tree"]["tree_"]["nodes"], content["leaf_of_node"]),
            [Leaf(**leaf) for leaf in content["leaves"]],
            KnownGround(**content["known_ground"]),
            [TubeStep(**step) for step in content["tube"]],
            content["tree"],
        )
        _check_arrays(model)
    return model


def _verified(file: Path, digest: str) -> bytes:
    with _blaming(file):
        stored = storage.locate(file, digest)
        if stored.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB")
        data = stored.read_bytes()
        if storage.digest_of(data) != digest:
            raise ValueError(f"its SHA-256 is not the one in {MANIFEST}")
    return data


def _check_arrays(model: Model) -> None:
    """Compiled loops index these arrays unchecked, so every index must be proved in range here."""
    tree, (states, width) = model.tree, model.dynamics.gain.shape
    features = 2 * len(model.axes) + model.place_units
    scored: list[Leaf | TubeStep] = [*model.leaves, *model.tube]
    sound = {
        "splits": tree.leaf.ndim == 1
        and sorted(tree.leaf[tree.leaf >= 0]) == list(range(len(model.leaves)))
        and np.all((tree.feature >= 0) & (tree.feature < features)),
        "leaves": all(
            (leaf.gain.shape, leaf.shape.shape, leaf.bounds.shape)
            == ((states, width), (states, states), (2, width - 1))
            and np.linalg.eigvalsh(leaf.shape)[0] > 0
            and leaf.typical_scale > 0
            for leaf in model.leaves
        )
        and all(step.shape.shape == (2, 2) for step in model.tube),
        "scores": all(
            each.design_effect >= 1 and each.scores2[0] >= 0 and np.all(np.diff(each.scores2) >= 0)
            for each in scored
        )
        and all(np.isfinite(part).all() for each in scored for part in each),
        "classes": all(each.shape == (256,) and each.dtype == bool for each in model.known_ground),
    }
    if faulty := [part for part, passed in sound.items() if not passed]:
        raise ValueError(f"its {' and '.join(faulty)} do not fit the model in {MANIFEST}")
    _ = model.regions


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Foreign bytes can fail in any way, and each way means the same.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise OcularError(
            f"{file} is not part of a usable model: {cause}. Copy the folder again, calibrate "
            "again, or upgrade ocular_ros if a newer release wrote it"
        ) from error

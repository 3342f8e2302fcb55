"""Finds the `ocular_ros` package for an interpreter that it was not installed into."""

import importlib.util
import sys
from pathlib import Path

_NAME = "ocular_ros"


def import_ocular_ros() -> None:
    """Import the copy that came with this folder, or else whichever is on `sys.path`.

    `sys.path` is left alone: the package's neighbours were built for another Python.

    Raises:
        ImportError: There is neither.
    """
    above = Path(__file__).resolve().parents[1]
    candidates = [above / _NAME / "__init__.py"]
    if above.parent.name == "share":
        for pattern in ("lib*/python3*", "local/lib*/python3*"):
            candidates += sorted(above.parents[1].glob(f"{pattern}/*-packages/{_NAME}/__init__.py"))
    for file in filter(Path.is_file, candidates):
        if (spec := importlib.util.spec_from_file_location(_NAME, file)) and spec.loader:
            sys.modules[_NAME] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[_NAME])
            return
    if not importlib.util.find_spec(_NAME):
        raise ImportError(f"{_NAME} is not installed beside {above}: run this from a checkout")

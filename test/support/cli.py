import contextlib
import io
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from ocular_ros.cli import main

ROOT = Path(__file__).resolve().parents[2]
SIMULATOR_SETTINGS = ROOT / "config" / "simulator.yaml"
SHIPPED_MODEL = ROOT / "models" / "icy_roads"
ROVER_SETTINGS = """\
/**:
  ros__parameters:
    monitor: {enabled: false}
    dynamics: {model: unicycle, dt: 0.1}
    classes:
      names: [asphalt, gravel, ice, wall]
      ids: [7, 14, 21, 28]
      obstacles: [wall]
    camera: {xyz: [0.25, 0.0, 0.7], rpy: [0.0, 0.5, 0.0]}
"""


class Result(NamedTuple):
    code: int
    out: str
    err: str


def ocular(*arguments, expect=0):
    """Run the command line in this process."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["ocular", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            code = main()
        except SystemExit as stop:
            code = stop.code
    assert code == expect, out.getvalue() + err.getvalue()
    return Result(code, out.getvalue(), err.getvalue())

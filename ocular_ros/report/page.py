"""The parts of a report, and its HTML."""

import base64
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2

from ocular_ros.errors import OcularError

_OUR_MARK = b'<meta name="generator" content="ocular_ros">'


class Picture(NamedTuple):
    """An image file in memory."""

    data: bytes
    kind: str = "png"

    @property
    def uri(self) -> str:
        """The image as a data URI."""
        return f"data:image/{self.kind};base64,{base64.b64encode(self.data).decode()}"


class Section(NamedTuple):
    """A heading, then any of a paragraph, a picture and a table whose first row is its header."""

    title: str
    text: str = ""
    picture: Picture | None = None
    table: Sequence[Sequence[object]] = ()


class Page(NamedTuple):
    """A report."""

    title: str
    verdict: str
    good: bool
    sections: Sequence[Section]

    def html(self) -> str:
        """One self-contained page; every name in it is escaped."""
        source = files("ocular_ros.report").joinpath("template.html").read_text("utf-8")
        return (
            jinja2.Environment(autoescape=True, trim_blocks=True)
            .from_string(source)
            .render(page=self)
        )


def check_report_path(path: Path) -> None:
    """Raise an OcularError if writing a report to `path` would fail or destroy something else."""
    if not path.parent.is_dir():
        raise OcularError(f"{path.parent} is not a folder")
    if path.exists():
        with path.open("rb") as file:
            if _OUR_MARK not in file.read(500):
                raise OcularError(
                    f"{path} exists and is not one of our reports: choose another with --report"
                )

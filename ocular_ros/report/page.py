"""The parts of a report, and its HTML."""

import base64
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

import jinja2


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

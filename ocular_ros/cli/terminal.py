"""Tables and progress bars. Names from users' files are printed as they are, never as markup."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from ocular_ros.saving import REPORTS

if TYPE_CHECKING:
    from ocular_ros.report.page import Page

Item = TypeVar("Item")
ReportOption = Annotated[Path, typer.Option(help="Where to write the report.")]
SeedOption = Annotated[
    int, typer.Option(min=0, max=2**31, help="The same seed gives the same result.")
]
DEFAULT_REPORT = Path("report.html")


def print_table(table: Sequence[Sequence[object]]) -> None:
    """Print rows in columns; the first row is the header."""
    from rich.console import Console
    from rich.table import Table

    columns = Table(*map(str, table[0]), box=None, pad_edge=False)
    for row in table[1:]:
        columns.add_row(*map(str, row))
    Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 250
    ).print(columns)


def finish(page: "Page", path: Path) -> None:
    """Write the report, and print its verdict."""
    REPORTS.write(path, page.html().encode())
    print(f"{page.verdict}\nReport: {path}")


@contextmanager
def progress_bar(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Show a bar on standard error, and yield the function that advances it."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False) as progress:
        task = progress.add_task(title, total=total)
        yield lambda amount: progress.advance(task, amount)
        progress.update(task, completed=total)


def track(items: Iterable[Item], count: int, title: str) -> Iterator[Item]:
    """Yield `items` under a progress bar."""
    with progress_bar(title, count) as advance:
        for item in items:
            yield item
            advance(1)

"""The `ocular` command. Each command imports what it needs when it runs, so `--help` is quick."""

import sys

import typer

from ocular_ros.cli import bags, models, simulation
from ocular_ros.errors import OcularError

app = typer.Typer(
    help="Learn from rosbags how a robot moves and stops on each kind of ground.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    simulation.demo,
    simulation.simulate,
    bags.inspect,
    models.calibrate,
    models.evaluate,
    bags.replay,
):
    app.command()(command)
app.add_typer(simulation.reproduce, name="reproduce")


def main() -> int:
    """Run `ocular`; an error is one message on standard error."""
    try:
        app(prog_name="ocular")
    except (OcularError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0

"""The `bevinstructor` command."""

import logging
import sys

import typer

from bevinstructor.cli import bev, demo, extract, generate, prepare, score, train
from bevinstructor.cli.options import ManyValues
from bevinstructor.errors import InputError

app = typer.Typer(
    help="Turns the panoramas along a route into directions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (demo.demo, extract.extract, prepare.prepare, train.train, generate.generate, score.score):
    app.command(cls=ManyValues)(command)
app.add_typer(bev.app, name="bev")


def main() -> None:
    logger = logging.getLogger("bevinstructor")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app()
    except InputError as error:
        sys.exit(f"Error: {error}")

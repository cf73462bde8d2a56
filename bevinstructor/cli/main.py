"""The `bevinstructor` command."""

import logging
import re
import sys
from pathlib import Path

import typer

from bevinstructor.cli import bev, demo, export, extract, follower, generate, prepare, sample, score, sweep, train
from bevinstructor.cli.options import ManyValues
from bevinstructor.collector import spare_collector
from bevinstructor.errors import InputError

MISSING = re.compile(r"has no \S+\.json|is not a folder|is neither|Cannot (read|open)")
IN_A_JOB = (
    "\nA job runs in Ray's copy of --working-dir, which lacks all that git ignores, such as data_shards/ and runs/. "
    "Name data, models and outputs by absolute paths on a shared folder, or by addresses such as s3://bucket/x."
)

app = typer.Typer(
    help="Turns the panoramas along a route into directions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    extract.extract,
    prepare.prepare,
    train.train,
    sweep.sweep,
    generate.generate,
    score.score,
    sample.sample,
    export.export,
):
    app.command(cls=ManyValues)(command)
app.add_typer(bev.app, name="bev")
app.add_typer(follower.app, name="follower")


def main(args: list[str] | None = None) -> None:
    spare_collector()
    logger = logging.getLogger("bevinstructor")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    here = Path.cwd()
    try:
        app(args)
    except InputError as error:
        from bevinstructor.storage import is_job_copy

        left_behind = MISSING.search(str(error)) and is_job_copy(here)
        sys.exit(f"Error: {error}{IN_A_JOB if left_behind else ''}")

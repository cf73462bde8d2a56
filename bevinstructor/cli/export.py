"""`bevinstructor export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

FOLLOWERS = "envdrop, recurrent, recurrent-aug, hamt, hamt-pretrain, duet or duet-pretrain."


def export(
    routes: Annotated[str, Argument(help="What `generate` wrote, or any routes with instructions.")],
    follower: Annotated[str, Option("--for", metavar="FOLLOWER", help=FOLLOWERS)],
    connectivity: Annotated[Path, Option(metavar="DIR", help="The folder of <scan>_connectivity.json files.")],
    out: Annotated[str, Option(metavar="FILE", help="The file to write: .jsonl for pretraining, and else .json.")],
    vocab: Annotated[
        Path | None, Option(metavar="FILE", help="bert-base-uncased's vocab.txt. Default: the Hugging Face Hub's.")
    ] = None,
) -> None:
    """Write instructions in the layout that a follower trains from, with its token ids."""
    from bevinstructor.augment.export import export as run

    typer.echo(f"Wrote {run(routes, follower, connectivity, out, vocab)} instructions to {out}.")

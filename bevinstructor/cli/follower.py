"""`bevinstructor follower`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer(help="Judge instructions by where a follower ends up.", no_args_is_help=True)


@app.command("eval")
def evaluate(
    results: Annotated[Path, Argument(help="The trajectories that EnvDrop, HAMT or DUET wrote.")],
    references: Annotated[Path, Option(metavar="FILE", help="The routes that the follower was to walk.")],
    connectivity: Annotated[Path, Option(metavar="DIR", help="The folder of <scan>_connectivity.json files.")],
    against: Annotated[
        Path | None, Option(metavar="FILE", help="Other results on these routes, to compare by a paired bootstrap.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object instead of a table.")] = False,
) -> None:
    """Score a follower's walks: TL, NE, OSR, SR, SPL, nDTW, SDTW and CLS."""
    from bevinstructor.follower.scoring import format_walk_scores, score_results

    scores = score_results(results, references, connectivity, against)
    typer.echo(scores.model_dump_json() if as_json else format_walk_scores(scores))

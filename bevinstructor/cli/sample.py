"""`bevinstructor sample`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option


def sample(
    connectivity: Annotated[Path, Option(metavar="DIR", help="The folder of <scan>_connectivity.json files.")],
    out: Annotated[str, Option(metavar="FILE", help="The .json or .jsonl file to write.")],
    routes: Annotated[
        list[Path] | None,
        Option(metavar="FILE...", help="Your splits. None of their routes is drawn. Training ones give the buildings."),
    ] = None,
    count: Annotated[int | None, Option(help="How many routes. Default: all that the buildings hold.")] = None,
    scans: Annotated[
        list[str] | None, Option(metavar="SCAN...", help="Buildings to use in place of the training ones, or `all`.")
    ] = None,
    viewpoints: Annotated[tuple[int, int], Option(metavar="LEAST MOST", help="In a route.")] = (4, 7),
    least_metres: Annotated[float, Option(help="A route's length.")] = 5.0,
    seed: int = 0,
    validation: Annotated[bool, Option(help="Whether the buildings have validation routes to keep out.")] = True,
) -> None:
    """Draw new routes, for `prepare` and `generate` to give instructions."""
    from bevinstructor.augment import sampling

    drawn = sampling.sample(
        connectivity,
        out,
        routes or (),
        count=count,
        scans=scans or (),
        lengths=sampling.Lengths(*viewpoints, least_metres),
        seed=seed,
        has_validation=validation,
    )
    typer.echo(f"Wrote {drawn.routes} routes to {out}, of {drawn.supply} new ones in {drawn.buildings} building(s).")

from typing import Annotated

import typer


def sweep(
    config: Annotated[str, typer.Argument(help="A recipe's name, such as r2r_sweep, or a YAML file.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(help="data=DIR out=DIR, values to try as sweep.space.model.queries=4,10, and any key=value."),
    ] = None,
) -> None:
    """Train and score many settings. The best are written to OUT/best.yaml, and their model to OUT/model."""
    from bevinstructor.recipes import load_sweep_config

    settings = load_sweep_config(config, overrides or [])

    from bevinstructor.cluster.sweep import sweep as run
    from bevinstructor.sweep.results import summary

    typer.echo(summary(run(settings)))

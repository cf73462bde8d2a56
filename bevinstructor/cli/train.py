from typing import Annotated

import typer


def train(
    config: Annotated[str, typer.Argument(help="A recipe's name, such as r2r_cpu, or a YAML file.")],
    overrides: Annotated[list[str] | None, typer.Argument(help="data=DIR out=DIR, and any key=value.")] = None,
) -> None:
    """Train a speaker. The best model is written to OUT/model."""
    from bevinstructor.recipes import load_config

    settings = load_config(config, overrides or [])

    from bevinstructor.cluster.train import train as run

    typer.echo(f"The best model is in {run(settings)}.")

from pathlib import Path
from typing import Annotated

import typer


def generate(
    model: Annotated[Path, typer.Argument(help="A run's `model` folder.")],
    data: Annotated[Path, typer.Option(help="A folder that `prepare` wrote.")],
    split: Annotated[str, typer.Option(help="Named after its routes file, such as R2R_val_unseen.")],
    out: Annotated[Path, typer.Option(help="The JSON file to write.")],
    overrides: Annotated[list[str] | None, typer.Argument(help="Such as refine=2, or workers=8 for Ray.")] = None,
) -> None:
    """Write instructions for every route of a split."""
    from bevinstructor.cluster.generate import generate as run
    from bevinstructor.storage import locate

    count = run(model, data, split, out, overrides or [])
    typer.echo(f"Wrote instructions for {count} routes to {locate(out)}.")

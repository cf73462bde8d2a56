"""`bevinstructor bev`."""

import json
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Train the BEV encoder by 3D detection, score it, and cache its output.", no_args_is_help=True)

Data = Annotated[Path, typer.Option(help="A folder that `prepare` wrote.")]


@app.command()
def train(
    config: Annotated[str, typer.Argument(help="A recipe's name, such as bev_cpu, or a YAML file.")],
    overrides: Annotated[list[str] | None, typer.Argument(help="data=DIR out=DIR, and any key=value.")] = None,
) -> None:
    """Train a detector. The best model is written to OUT/model."""
    from bevinstructor.recipes import load_detector_config

    settings = load_detector_config(config, overrides or [])

    from bevinstructor.cluster.train import train as run

    typer.echo(f"The best model is in {run(settings)}.")


@app.command("eval")
def evaluate(
    model: Annotated[Path, typer.Argument(help="The `model` folder of a `bev train` run.")],
    data: Data,
    split: Annotated[str, typer.Option(help="Named after its boxes file, such as mp3d_valunseen.")],
    overrides: Annotated[list[str] | None, typer.Argument(help="Such as control=wrong_patches.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Print each class's average precision at 3D IoU 0.25 and 0.5."""
    from bevinstructor.data.scene import CLASSES
    from bevinstructor.inference.detector import evaluate as run
    from bevinstructor.storage import locate

    scores = run(locate(model), locate(data), split, overrides or [])
    if as_json:
        return typer.echo(json.dumps(scores))
    typer.echo(
        f"{scores['boxes']} boxes around {scores['viewpoints']} viewpoints; {scores['boxes_out_of_range']} more lie "
        f"outside the BEV.\n\n{'':12}{'AP@0.25':>9}{'AP@0.5':>9}"
    )
    for name, first, second in [*((n, f"ap25/{n}", f"ap50/{n}") for n in CLASSES), ("mean", "map25", "map50")]:
        values = f"{scores[first]:9.3f}{scores[second]:9.3f}" if first in scores else f"{'no boxes':>18}"
        typer.echo(f"{name:12}{values}")


@app.command()
def cache(
    model: Annotated[Path, typer.Argument(help="The `model` folder of a detector or a speaker.")],
    data: Data,
    out: Annotated[Path, typer.Option(help="The folder to create.")],
    overrides: Annotated[list[str] | None, typer.Argument(help="device= and precision=.")] = None,
) -> None:
    """Compute every panorama's BEV once, for `train` and `generate` to read with bev_cache=OUT."""
    from bevinstructor.inference.caching import make_cache
    from bevinstructor.storage import locate

    panoramas = make_cache(locate(model), locate(data), locate(out), overrides or [])
    typer.echo(f"Wrote {locate(out)}, with the BEVs of {panoramas} panoramas.")

"""`bevinstructor prepare`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def prepare(
    routes: Annotated[
        list[Path] | None, Option(metavar="FILE...", help="R2R or REVERIE JSON files, a split each.")
    ] = None,
    boxes: Annotated[list[Path] | None, Option(metavar="FILE...", help="BEV-Scene-Graph pickles.")] = None,
    connectivity: Annotated[Path | None, Option(metavar="DIR", help="Holds <scan>_connectivity.json.")] = None,
    views: Annotated[Path | None, Option(metavar="FILE", help="View features, as HDF5 or TSV.")] = None,
    # An option takes one value, so the files after the first --routes arrive as arguments.
    more_routes: Annotated[list[Path] | None, Argument(hidden=True, metavar="FILE")] = None,
    patches: Annotated[Path | None, Option(metavar="FILE", help="Patch maps of 12 level views, for the BEV.")] = None,
    depth: Annotated[Path | None, Option(metavar="FILE", help="A depth for each patch, in units of 10 m.")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to create.")] = Path("data_shards/default"),
    view_encoder: Annotated[str | None, Option(help="What made the view features. Default: the file's hash.")] = None,
    patch_encoder: Annotated[str | None, Option(help="What made the patch maps. Default: the file's hash.")] = None,
    view_width: Annotated[int | None, Option(help="Keep only this many leading view features.")] = None,
    objects: Annotated[Path | None, Option(help="REVERIE's BBox folder or BBoxes.json, to name the targets.")] = None,
    routes_per_shard: Annotated[int, Option(help="Training shuffles 8 shards at a time.")] = 1000,
) -> None:
    """Turn routes, graphs and features into the folder that train and generate read."""
    from bevinstructor.prepare import build

    manifest = build.prepare(
        routes=[*(routes or []), *(more_routes or [])],
        connectivity=connectivity,
        views=views,
        out=out,
        boxes=boxes or [],
        patches=patches,
        depth=depth,
        view_encoder=view_encoder,
        patch_encoder=patch_encoder,
        view_width=view_width,
        objects=objects,
        routes_per_shard=routes_per_shard,
    )
    for name, split in manifest.splits.items():
        typer.echo(f"{name}: {split.routes} routes, {split.instructions} instructions, {len(split.scans)} buildings")
    megabytes = sum(file.size for file in manifest.store.arrays.values()) / 1e6
    arrays = ", ".join(manifest.store.arrays)
    typer.echo(f"Wrote {out}, with {manifest.store.panoramas} panoramas ({arrays}; {megabytes:.1f} MB).")

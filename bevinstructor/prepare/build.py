"""Users' routes, boxes, graphs and features into shards, a panorama store and a manifest."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bevinstructor.data.features import FeatureSpec
from bevinstructor.data.graphs import Graphs
from bevinstructor.data.manifest import BoxSplit, Manifest, Split, write_manifest
from bevinstructor.data.routes import split_name
from bevinstructor.data.shards import write_shards
from bevinstructor.errors import InputError
from bevinstructor.files import refuse_existing, staged
from bevinstructor.prepare.boxes import read_boxes
from bevinstructor.prepare.feature_files import open_features
from bevinstructor.prepare.houses import read_houses
from bevinstructor.prepare.objects import ObjectNames
from bevinstructor.prepare.panoramas import plan_depth, plan_patches, plan_views, write_store
from bevinstructor.prepare.splits import Draft, check_drafts, draft_routes, draft_scenes, draft_urbanwalk

# What each option cannot do without.
NEEDS = {
    "routes": ("connectivity", "views"),
    "boxes": ("patches",),
    "houses": ("connectivity", "patches"),
    "urbanwalk": ("pictures", "views"),
    "pictures": ("urbanwalk",),
    "objects": ("routes",),
    "depth": ("patches",),
    "patch_encoder": ("patches",),
    "view_encoder": ("views",),
    "view_width": ("views",),
}


def prepare(
    routes: Sequence[Path] = (),
    connectivity: Path | None = None,
    views: Path | None = None,
    out: Path = Path("data_shards/default"),
    patches: Path | None = None,
    depth: Path | None = None,
    view_encoder: str | None = None,
    patch_encoder: str | None = None,
    view_width: int | None = None,
    objects: Path | None = None,
    routes_per_shard: int = 1000,
    boxes: Sequence[Path] = (),
    houses: Sequence[Path] = (),
    urbanwalk: Sequence[Path] = (),
    pictures: Path | None = None,
) -> Manifest:
    """Write `out` whole or not at all. Everything but the features' values is checked before they are copied."""
    _check_options(locals())
    refuse_existing(out)
    walks, scenes = _draft_indoors(routes, houses, Graphs(connectivity), objects) if connectivity else ([], [])
    walks += draft_urbanwalk(urbanwalk, pictures) if pictures else []
    scenes += [draft_scenes(split_name(file), str(file), read_boxes(file)) for file in boxes]
    check_drafts([*walks, *scenes])
    users = dict(sorted({key: user for draft in reversed(walks + scenes) for key, user in draft.users.items()}.items()))

    with ExitStack() as stack:
        plans = {}
        if views:
            plans["views"] = plan_views(stack.enter_context(open_features(views)), users, view_width)
        if patches:
            plans["patches"] = plan_patches(stack.enter_context(open_features(patches)), users)
        if depth:
            plans["depth"] = plan_depth(stack.enter_context(open_features(depth)), users, plans["patches"])
        with staged(out) as folder:
            folder.mkdir()
            manifest = Manifest(
                splits={draft.name: Split(**_write(folder, draft, routes_per_shard)) for draft in walks},
                boxes={draft.name: BoxSplit(**_write(folder, draft, routes_per_shard)) for draft in scenes},
                store=write_store(folder, list(users), plans),
                features=FeatureSpec(
                    views=plans["views"].features(view_encoder) if views else None,
                    patches=plans["patches"].features(patch_encoder) if patches else None,
                ),
            )
            write_manifest(folder, manifest)
    return manifest


def _check_options(options: Mapping[str, Any]) -> None:
    if not any(options[name] for name in ("routes", "boxes", "houses", "urbanwalk")):
        raise InputError(
            "There is nothing to prepare. Give at least one file to --routes, --boxes, --houses or --urbanwalk."
        )
    for name, needs in NEEDS.items():
        for need in needs:
            if options[name] and not options[need]:
                flag = "--" + name.replace("_", "-")
                raise InputError(f"{flag} needs --{need}. Add --{need}, or leave out {flag}.")
    if options["routes_per_shard"] < 1:
        raise InputError(f"--routes-per-shard is {options['routes_per_shard']}. Give 1 or more.")


def _draft_indoors(
    routes: Sequence[Path], houses: Sequence[Path], graphs: Graphs, objects: Path | None
) -> tuple[list[Draft], list[Draft]]:
    names = ObjectNames(objects) if objects else None
    walks = [draft_routes(file, graphs, names) for file in routes]
    splits = read_houses(houses, graphs, {draft.name: draft.scans for draft in walks}) if houses else {}
    return walks, [draft_scenes(name, "--houses", scenes) for name, scenes in splits.items()]


def _write(folder: Path, draft: Draft, per_shard: int) -> dict[str, Any]:
    return {**draft.counts, "scans": draft.scans, "shards": write_shards(folder, draft.name, draft.samples, per_shard)}

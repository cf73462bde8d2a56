"""Users' routes, graphs and features into shards, a panorama store and a manifest."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from bevinstructor.data.features import FeatureSpec
from bevinstructor.data.graphs import Graphs
from bevinstructor.data.manifest import Manifest, Split, write_manifest
from bevinstructor.data.routes import RouteEntry, split_name
from bevinstructor.data.shards import write_shards
from bevinstructor.data.store import panorama_key
from bevinstructor.errors import InputError
from bevinstructor.files import refuse_existing, staged
from bevinstructor.geometry import PATCH_RIG, VIEW_RIG
from bevinstructor.prepare.feature_files import open_features
from bevinstructor.prepare.objects import ObjectNames
from bevinstructor.prepare.panoramas import Users, plan_depth, plan_patches, plan_views, write_store
from bevinstructor.prepare.splits import build_route, read_splits


def prepare(
    routes: Sequence[Path],
    connectivity: Path,
    views: Path,
    out: Path,
    patches: Path | None = None,
    depth: Path | None = None,
    view_encoder: str | None = None,
    patch_encoder: str | None = None,
    view_width: int | None = None,
    objects: Path | None = None,
    routes_per_shard: int = 1000,
) -> Manifest:
    """Write `out` whole or not at all. Everything but the features' values is checked before they are copied."""
    refuse_existing(out)
    if patches is None and (depth or patch_encoder):
        flag = "--depth" if depth else "--patch-encoder"
        raise InputError(f"{flag} describes patch features, but there are none. Add --patches, or leave it out.")
    if routes_per_shard < 1:
        raise InputError(f"--routes-per-shard is {routes_per_shard}. Give 1 or more.")
    graphs, entries = Graphs(connectivity), read_splits(routes)
    names = ObjectNames(objects) if objects else None
    users = _panorama_users(entries, graphs)

    with ExitStack() as stack:
        plans = {"views": plan_views(stack.enter_context(open_features(views)), users, view_width)}
        if patches:
            plans["patches"] = plan_patches(stack.enter_context(open_features(patches)), users)
        if depth:
            plans["depth"] = plan_depth(stack.enter_context(open_features(depth)), users, plans["patches"])
        try:
            with staged(out) as folder:
                folder.mkdir()
                splits = {
                    split_name(file): _write_split(folder, file, split, graphs, names, routes_per_shard)
                    for file, split in entries.items()
                }
                store = write_store(folder, list(users), plans)
                features = FeatureSpec(
                    views=plans["views"].features(view_encoder, VIEW_RIG),
                    patches=plans["patches"].features(patch_encoder, PATCH_RIG) if patches else None,
                )
                manifest = Manifest(features=features, store=store, splits=splits)
                write_manifest(folder, manifest)
        except OSError as error:
            raise InputError(f"Cannot write {out}: {error.strerror}. Make room, or choose another place.") from None
    return manifest


def _panorama_users(entries: Mapping[Path, Sequence[RouteEntry]], graphs: Graphs) -> Users:
    users: dict[str, str] = {}
    for file, split in entries.items():
        for entry in split:
            graphs.positions(entry, file)  # so that a mistyped viewpoint is blamed on its route, not on the features
            for viewpoint in entry.path:
                users.setdefault(panorama_key(entry.scan, viewpoint), f"{file}, route {entry.id}")
    return dict(sorted(users.items()))


def _write_split(
    folder: Path, file: Path, entries: Sequence[RouteEntry], graphs: Graphs, names: ObjectNames | None, per_shard: int
) -> Split:
    routes = (build_route(entry, file, graphs, names) for entry in entries)
    return Split(
        routes=len(entries),
        instructions=sum(len(entry.instructions) for entry in entries),
        scans=tuple(sorted({entry.scan for entry in entries})),
        shards=write_shards(folder, split_name(file), routes, per_shard),
    )

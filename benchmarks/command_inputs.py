"""A small and a large input for each command, cut from R2R and its features. Each is made when it is first needed."""

import pickle
import shutil
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import Any

from bevinstructor.data.manifest import Manifest, read_manifest
from bevinstructor.files import read_json, write_json
from bevinstructor.prepare.build import prepare
from bevinstructor.prepare.pickles import read_pickle

SPLIT, BOX_SPLIT = "R2R_val_unseen", "boxes_val_unseen"


@dataclass
class Inputs:
    data: Path
    features: Path
    folder: Path
    scale: int  # of everything but the validation splits, which a training's start-up includes

    def _routes(self, name: str, count: int) -> Path:
        write_json(path := self.folder / f"{name}.json", read_json(self.data / "r2r" / path.name)[:count])
        return path

    def _boxes(self, name: str, count: int, spread: bool = False) -> Path:
        entries: Any = read_pickle(self.features / f"{name}.pkl")
        stride = max(1, len(entries) // count) if spread else 1
        (path := self.folder / f"{name}.pkl").write_bytes(pickle.dumps(entries[::stride][:count]))
        return path

    @cached_property
    def sources(self) -> dict[str, Any]:
        """The arguments of `prepare`."""
        routes = {"R2R_train": 20 * self.scale, "R2R_val_seen": 4, SPLIT: 4 * self.scale}
        return {
            "routes": [self._routes(name, count) for name, count in routes.items()],
            "boxes": [self._boxes("boxes_train", 40 * self.scale, True), self._boxes(BOX_SPLIT, 40 * self.scale)],
            "connectivity": self.data / "connectivity",
            "views": self.features / "views.hdf5",
            "patches": self.features / "patches.hdf5",
        }

    @cached_property
    def prepared(self) -> Path:
        prepare(**self.sources, out=(out := self.folder / "prepared"))
        return out

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.prepared)

    @property
    def panoramas(self) -> int:
        return self.manifest.store.panoramas

    @property
    def routes(self) -> int:
        return self.manifest.splits[SPLIT].routes

    @cached_property
    def pictures(self) -> Path:
        """`scale` panoramas of 4096x2048."""
        (folder := self.folder / "pictures").mkdir()
        for index in range(self.scale):
            shutil.copyfile(self.data / "pixels" / "equirect_jfk.jpg", folder / f"{index}.jpg")
        return folder

    def predictions(self, count: int) -> list[str | Path]:
        """The arguments of `score`, for R2R's training routes repeated. A route's first text plays the model's."""
        known = cycle(read_json(self.data / "r2r" / "R2R_train.json"))
        routes = [next(known) | {"path_id": place} for place in range(count)]
        said, references = self.folder / f"said-{count}.json", self.folder / f"references-{count}.json"
        write_json(said, [route | {"instructions": route["instructions"][:1]} for route in routes])
        write_json(references, [route | {"instructions": route["instructions"][1:]} for route in routes])
        return [said, "--references", references, *self.graphs]

    @property
    def graphs(self) -> list[str | Path]:
        return ["--connectivity", self.data / "connectivity"]

    @cached_property
    def instructed(self) -> tuple[Path, int]:
        """`scale` copies of R2R's training routes, and the number of their instructions."""
        routes = read_json(self.data / "r2r" / "R2R_train.json") * self.scale
        write_json(path := self.folder / "many.json", [one | {"path_id": place} for place, one in enumerate(routes)])
        return path, sum(len(route["instructions"]) for route in routes)

    @cached_property
    def walks(self) -> tuple[list[str | Path], int]:
        """The arguments of `follower eval`, and the number of walks. Each goes to the goal and back."""
        references, results = self.instructed[0], self.folder / "walks.json"
        walks = [
            {"instr_id": f"{route['path_id']}_0", "trajectory": [route["path"], route["path"][-2::-1]]}
            for route in read_json(references)
        ]
        write_json(results, walks)
        return [results, "--references", references, *self.graphs], len(walks)

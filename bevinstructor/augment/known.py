"""What the user's route files rule out for new routes. A file's name says what it is for."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bevinstructor.data.atlas import Atlas
from bevinstructor.data.graphs import Graphs
from bevinstructor.data.leaks import HOLDOUT, is_held_out, is_training, is_validation, listing
from bevinstructor.data.routes import split_name, stream_routes
from bevinstructor.errors import InputError
from bevinstructor.evaluation.navigation import SUCCESS_M

FIRST_ID = 10_000_000  # above R2R's and PREVALENT's, since followers merge files by path_id
OR_NONE = "or --no-validation if there is none."

Ends = dict[str, set[tuple[str, str]]]  # by building, each route's first and last viewpoints


class Known:
    def __init__(self, files: Sequence[Path]) -> None:
        self.next_id = FIRST_ID
        self._scored: Ends = defaultdict(set)
        self._others: Ends = defaultdict(set)
        self._trained_in: set[str] = set()
        self._unseen: set[str] = set()
        for file in files:
            name, scans = split_name(file), set()
            ends = self._scored if is_validation(name) else self._others
            for entry in stream_routes(file):
                scans.add(entry.scan)
                ends[entry.scan].add((entry.path[0], entry.path[-1]))
                if entry.id.isdecimal():
                    self.next_id = max(self.next_id, int(entry.id) + 1)
            if is_held_out(name) or name.endswith(HOLDOUT):
                self._unseen |= scans
            elif is_training(name) and not is_validation(name):
                self._trained_in |= scans

    def buildings(self, graphs: Graphs, asked: Sequence[str], has_validation: bool) -> list[str]:
        scans = set(graphs.scans() if list(asked) == ["all"] else asked or self._trained_in - self._unseen)
        if not scans:
            raise InputError(
                f"There is no building to sample in {graphs.folder}. Give --routes a file with train or aug in its "
                "name, whose buildings no held-out split shares, or name buildings with --scans."
            )
        if missing := scans - set(graphs.scans()):
            raise InputError(f"{graphs.folder} has no graph for {listing(missing)}. Add it, or choose with --scans.")
        if has_validation and (unknown := scans.difference(self._trained_in, self._scored)):
            raise InputError(
                f"No training, validation or test file in --routes has a route in {listing(unknown)}, so routes that "
                f"are scored there could be drawn. Add the file, {OR_NONE}"
            )
        if has_validation and (seen := scans & self._trained_in - self._unseen) and seen.isdisjoint(self._scored):
            raise InputError(
                "No file in --routes with val, dev or test in its name has a route in the training buildings, so "
                f"validation routes could be drawn. Add the file, such as R2R_val_seen.json, {OR_NONE}"
            )
        return sorted(scans)

    def free(self, scan: str, atlas: Atlas) -> NDArray[np.bool]:
        """[N, N]: whether a route from one viewpoint to another is new, and solves no scored route either way."""

        def places(ends: Ends) -> list[list[int]]:
            return [atlas.places(pair) for pair in ends.get(scan, ()) if all(name in atlas.indices for name in pair)]

        free_NN = np.ones_like(atlas.metres_NN, bool)
        for start, end in places(self._others):
            free_NN[start, end] = False
        for start, end in places(self._scored):
            if start == end:  # a test split hides its goals
                free_NN[start] = False
            free_NN[start] &= atlas.metres_NN[end] >= SUCCESS_M
            free_NN[end] &= atlas.metres_NN[start] >= SUCCESS_M
        return free_NN

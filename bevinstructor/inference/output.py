"""The file of instructions and its provenance, written a piece at a time so that neither is ever held whole."""

import json
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

from bevinstructor.files import refuse_existing, sha256, staged
from bevinstructor.storage import Location

logger = logging.getLogger(__name__)

CUT = "cut_at_max_tokens"
BY_ROUTE = {CUT: "[]", "landmarks_cut": "[]", "routes": "{}"}  # what grows with the routes in a provenance
HARDWARE = ("device", "precision")  # the settings in which `auto` can mean something else for each piece


class Piece(NamedTuple):
    """Both files' content, for some of the routes."""

    routes: list[dict[str, Any]]
    provenance: dict[str, Any]


def provenance_path(out: Location) -> Location:
    return out.with_name(f"{out.stem}.provenance.json")


class _Spool:
    """A JSON list or object that grows on disk."""

    def __init__(self, file: IO[str], brackets: str) -> None:
        self.file, self.brackets, self.count = file, brackets, 0

    def extend(self, members: list[Any] | dict[str, Any]) -> None:
        if members:
            self.file.write("," * bool(self.count) + json.dumps(members, indent=1)[1:-2])
            self.count += len(members)

    def copy(self, target: IO[str], depth: int) -> None:
        line = "\n" + " " * depth
        target.write(self.brackets[0])
        self.file.seek(0)
        while text := self.file.read(2**20):
            target.write(text.replace("\n", line))
        target.write(line * bool(self.count) + self.brackets[1])


class Output:
    def __init__(self, routes: _Spool, by_route: dict[str, _Spool]) -> None:
        self.routes, self.by_route = routes, by_route
        self.origin: dict[str, Any] = {}
        self.hardware: dict[str, set[str]] = {key: set() for key in HARDWARE}
        self.first_cut: str | None = None
        self.by_count = Counter[int]()  # routes, by the number of their instructions

    def add(self, piece: Piece) -> None:
        self.routes.extend(piece.routes)
        self.by_count.update(len(route["instructions"]) for route in piece.routes)
        for key, spool in self.by_route.items():
            spool.extend(piece.provenance[key])
        self.origin = self.origin or {key: value for key, value in piece.provenance.items() if key not in BY_ROUTE}
        for key, used in self.hardware.items():
            used.add(piece.provenance["settings"][key])
        self.first_cut = self.first_cut or next(iter(piece.provenance[CUT]), None)

    def write(self, routes: Path, provenance: Path) -> None:
        with routes.open("w", encoding="utf-8") as file:
            self.routes.copy(file, 0)
            file.write("\n")
        settings = self.origin["settings"] | {key: ", ".join(sorted(used)) for key, used in self.hardware.items()}
        with provenance.open("w", encoding="utf-8") as file:
            file.write(json.dumps(self.origin | {"settings": settings}, indent=1)[:-2])
            for key, spool in self.by_route.items():
                file.write(f',\n "{key}": ')
                spool.copy(file, 1)
            file.write("\n}\n")


@contextmanager
def open_output(out: Location) -> Iterator[Output]:
    """`out` appears last. A crash just before that leaves its provenance, which the same pieces may write again."""
    beside = provenance_path(out)
    with staged(out) as routes, staged(beside) as provenance, ExitStack() as stack:

        def spool(brackets: str) -> _Spool:
            return _Spool(stack.enter_context(TemporaryFile("w+", encoding="utf-8", dir=routes.parent)), brackets)

        output = Output(spool("[]"), {key: spool(brackets) for key, brackets in BY_ROUTE.items()})
        yield output
        output.write(routes, provenance)
        refuse_existing(out)
        if not (beside.is_file() and sha256(beside) == sha256(provenance)):
            refuse_existing(beside)
    _warn(output, beside)


def _warn(output: Output, beside: Location) -> None:
    total, settings = output.routes.count, output.origin["settings"]
    by_consensus = settings.get("strategy") == "consensus"
    if cut := output.by_route[CUT].count:
        logger.warning(
            f"In {cut} of {total} routes, among them {output.first_cut}, an instruction reached "
            f"max_tokens={settings['max_tokens']} before it ended. {beside} lists them. Raise max_tokens, or "
            f"{'candidates' if by_consensus else 'try strategy=consensus'}."
        )
    wanted = settings.get("instructions", 1)
    if short := sum(routes for count, routes in output.by_count.items() if count < wanted):
        logger.warning(
            f"{short} of {total} routes have fewer than instructions={wanted}, since the model kept writing the same "
            f"ones. Raise {'candidate_temperature' if by_consensus else 'temperature'}."
        )

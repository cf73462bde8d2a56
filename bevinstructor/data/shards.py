"""WebDataset shards of routes or scenes, and the order in which training reads them.

webdataset is imported late because it imports torch. It is only handed open streams, since it would take a file name
for a URL, a shell pipe or a brace pattern.
"""

import hashlib
import io
import itertools
import random
import tarfile
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from bevinstructor.data.manifest import Shard
from bevinstructor.storage import Location

WINDOW_SHARDS = 8
# Keys are numbers, since a dot or a slash in a route's id would change how files group into samples.
MEMBER = b"%09d.json"
CHECKSUM = slice(148, 154)  # in a tar header


@lru_cache(maxsize=4096)
def _frame(size: int) -> tuple[bytes, int, bytes]:
    """For a member of this size: a header that lacks its name and checksum, the sum so far, and the padding."""
    info = tarfile.TarInfo("")
    info.size, info.mode, info.uname, info.gname = size, 0o444, "bigdata", "bigdata"  # as webdataset writes them
    header = info.tobuf(tarfile.USTAR_FORMAT)
    template = header[: CHECKSUM.start] + b"%06o" + header[CHECKSUM.stop :]
    return template, int(header[CHECKSUM], 8), bytes(-size % tarfile.BLOCKSIZE)


class ShardWriter:
    """Writes the bytes that webdataset's TarWriter would, which takes longer over a header than we do over a route."""

    def __init__(self, folder: Path, split: str, per_shard: int) -> None:
        self.folder, self.split, self.per_shard, self.samples = folder, split, per_shard, 0
        self._parts: list[bytes] = []
        self._shards: list[Shard] = []

    def add(self, sample: bytes) -> None:
        header, checksum, padding = _frame(len(sample))
        name = MEMBER % self.samples
        self._parts += name, header[len(name) :] % (checksum + sum(name)), sample, padding
        self.samples += 1
        if self.samples % self.per_shard == 0:
            self._write()

    def finish(self) -> tuple[Shard, ...]:
        if self._parts:
            self._write()
        return tuple(self._shards)

    def _write(self) -> None:
        size = sum(map(len, self._parts)) + 2 * tarfile.BLOCKSIZE
        tar = b"".join([*self._parts, bytes(2 * tarfile.BLOCKSIZE + -size % tarfile.RECORDSIZE)])
        name = f"shards/{self.split}-{len(self._shards):06d}.tar"
        samples = self.samples - len(self._shards) * self.per_shard
        (self.folder / "shards").mkdir(exist_ok=True)
        with (self.folder / name).open("xb") as file:
            file.write(tar)
        self._shards.append(Shard(name=name, size=len(tar), sha256=hashlib.sha256(tar).hexdigest(), samples=samples))
        self._parts = []


def read_shard(folder: Location, shard: Shard) -> list[bytes]:
    """Each sample's JSON. The hash is checked first, because a cut tar can end without an error."""
    from webdataset.tariterators import group_by_keys, tar_file_expander

    files = tar_file_expander([{"url": shard.name, "stream": io.BytesIO(shard.read(folder))}])
    return [sample["json"] for sample in group_by_keys(files)]


def stream_shards(folder: Location, shards: Sequence[Shard], seed: int, start: int) -> Iterator[bytes]:
    """Shuffled epochs without end, from sample `start`. Windows that end before it are not read."""
    first_epoch, skip = divmod(start, sum(shard.samples for shard in shards))
    for epoch in itertools.count(first_epoch):
        order = list(shards)
        random.Random(f"{seed}/{epoch}").shuffle(order)
        for first in range(0, len(order), WINDOW_SHARDS):
            window = order[first : first + WINDOW_SHARDS]
            if skip >= (count := sum(shard.samples for shard in window)):
                skip -= count
                continue
            samples = [sample for shard in window for sample in read_shard(folder, shard)]
            random.Random(f"{seed}/{epoch}/{first}").shuffle(samples)
            yield from samples[skip:]
            skip = 0

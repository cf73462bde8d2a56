"""WebDataset shards of routes or scenes, and the order in which training reads them.

webdataset is imported late because it imports torch. It is only handed open streams, since it would take a file name
for a URL, a shell pipe or a brace pattern.
"""

import io
import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from bevinstructor.data.manifest import Shard, StoredFile
from bevinstructor.storage import Location

WINDOW_SHARDS = 8


def write_shards(folder: Path, split: str, samples: Iterable[BaseModel], per_shard: int) -> tuple[Shard, ...]:
    from webdataset.writer import TarWriter

    (folder / "shards").mkdir(exist_ok=True)
    shards: list[Shard] = []
    numbered = enumerate(samples)
    while chunk := list(itertools.islice(numbered, per_shard)):
        name = f"shards/{split}-{len(shards):06d}.tar"
        with (folder / name).open("xb") as file, TarWriter(file, encoder=False, mtime=0) as tar:
            for number, sample in chunk:
                # Keys are numbers, since a dot or a slash in a route's id would change how files group into samples.
                tar.write({"__key__": f"{number:09d}", "json": sample.model_dump_json().encode()})
        shards.append(Shard(**dict(StoredFile.describe(folder, name)), samples=len(chunk)))
    return tuple(shards)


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

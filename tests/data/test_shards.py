import io
import json
import shutil
from itertools import islice

import pytest
import webdataset
from hypothesis import given
from hypothesis import strategies as st

from bevinstructor.data.dataset import Dataset
from bevinstructor.data.leaks import refuse_leaks, refuse_trained_in
from bevinstructor.data.shards import ShardWriter
from bevinstructor.errors import InputError
from tests.prepare.inputs import Inputs, assert_names, route, write_json

# Twelve shards of uneven size make two windows. The names would mislead webdataset if it were shown them.
SPLITS = {"train": [f"t.{number}/x" for number in range(25)], "aug é {0..1}": [f"a{number}" for number in range(7)]}
NAMES, EPOCH = list(SPLITS), 32


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    inputs = Inputs(tmp_path_factory.mktemp("shards"))
    files = [write_json(inputs.folder / f"{name}.json", list(map(route, ids))) for name, ids in SPLITS.items()]
    inputs.prepare(routes=[*files, inputs.unseen], routes_per_shard=3)
    return Dataset(inputs.out)


@pytest.fixture
def copy(dataset, tmp_path):
    return Dataset(shutil.copytree(dataset.folder, tmp_path / "copy"))


def ids(dataset, seed, start, count, names=NAMES):
    return [json.loads(sample)["id"] for sample in islice(dataset.stream(names, seed, start), count)]


def test_routes_come_once_in_file_order(dataset):
    assert {name: [found.id for found in dataset.routes(name)] for name in NAMES} == SPLITS


def test_a_manifest_without_boxes_opens(copy):
    path = copy.folder / "manifest.json"
    content = json.loads(path.read_text().replace('"samples"', '"routes"'))
    del content["boxes"]
    assert Dataset(write_json(path, content).parent).manifest == copy.manifest
    with pytest.raises(InputError, match=r"no box split train\. It was prepared without --boxes"):
        copy.scenes("train")


def test_stock_webdataset_reads_the_shards(dataset):
    urls = [str(dataset.folder / shard.name) for shard in dataset.split("train").shards]
    samples = webdataset.WebDataset(urls, shardshuffle=False)
    assert [json.loads(sample["json"])["id"] for sample in samples] == SPLITS["train"]


@given(st.lists(st.integers(0, 1100) | st.sampled_from([512, 8704, 8705]), min_size=1, max_size=12))
def test_a_shard_has_the_bytes_that_webdataset_writes(tmp_path_factory, sizes):
    writer, expected = ShardWriter(tmp_path_factory.mktemp("tar"), "train", 12), io.BytesIO()
    with webdataset.TarWriter(expected, encoder=False, mtime=0) as tar:
        for number, size in enumerate(sizes):
            writer.add(b"%" * size)
            tar.write({"__key__": f"{number:09d}", "json": b"%" * size})
    [shard] = writer.finish()
    assert (shard.read(writer.folder), shard.samples) == (expected.getvalue(), len(sizes))


@given(seed=st.integers(), start=st.integers(0, 2 * EPOCH))
def test_seeking_equals_skipping(dataset, seed, start):
    assert ids(dataset, seed, start, EPOCH) == ids(dataset, seed, 0, start + EPOCH)[start:]


@given(seed=st.integers(), epoch=st.integers(0, 10**12))
def test_each_epoch_has_each_route_once(dataset, seed, epoch):
    assert sorted(ids(dataset, seed, epoch * EPOCH, EPOCH)) == sorted(name for part in SPLITS.values() for name in part)


def test_the_order_changes_with_seed_and_epoch_even_in_one_shard(tmp_path):
    inputs = Inputs(tmp_path)
    write_json(inputs.train, list(map(route, range(20))))
    inputs.prepare()
    dataset = Dataset(inputs.out)
    orders = {tuple(ids(dataset, seed, start, 20, ["R2R_train"])) for seed in (0, 1) for start in (0, 20)}
    assert len(orders) == 4


def test_seeking_does_not_read_what_it_skips(copy):
    order = ids(copy, 0, 5 * EPOCH, EPOCH)
    for name in NAMES:
        for number, shard in enumerate(copy.split(name).shards):
            if SPLITS[name][3 * number] in order[:10]:  # so it is in the first window, which has at least 20 routes
                (copy.folder / shard.name).unlink()
    assert ids(copy, 0, 6 * EPOCH - 1, 1) == order[-1:]
    with pytest.raises(InputError, match="missing"):
        ids(copy, 0, 5 * EPOCH, 1)


@pytest.mark.parametrize(
    ("damage", "part"),
    [(lambda tar: tar[:1024], "has 1024 bytes"), (lambda tar: tar.replace(b"Turn", b"Burn"), "SHA-256")],
)
@pytest.mark.parametrize(
    "use",
    [lambda data: data.verify(["train"]), lambda data: list(data.routes("train")), lambda data: ids(data, 0, 0, EPOCH)],
)
def test_a_cut_or_altered_shard_is_named(copy, damage, part, use):
    path = copy.folder / copy.split("train").shards[2].name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError) as error:
        use(copy)
    assert_names(error, path, part, "Copy it again")


@pytest.mark.parametrize(
    "use",
    [Dataset.split, Dataset.routes, lambda d, name: d.stream([name], 0, 0), lambda d, name: d.refuse_leaks([name])],
)
def test_a_mistyped_split_lists_the_real_ones(dataset, use):
    with pytest.raises(InputError) as error:
        use(dataset, "trian")
    assert_names(error, "no split trian", *NAMES, "R2R_val_unseen")


def test_the_unseen_split_cannot_be_trained_on(dataset):
    dataset.refuse_leaks(NAMES)
    with pytest.raises(InputError, match=r"R2R_val_unseen is a held-out split.*villa"):
        dataset.refuse_leaks(["train", "R2R_val_unseen"])


@pytest.mark.parametrize("held_out", ["R2R_val_unseen_enc", "ValUnseen", "R2R_test", "test2"])
def test_only_held_out_splits_must_have_their_own_buildings(held_out):
    scans = {"mine": ["a", "b", "c"], "val_seen": ["a"], "shortest_paths": ["a"]}
    refuse_leaks(scans | {held_out: ["d"]}, ["mine"])
    with pytest.raises(InputError) as error:
        refuse_leaks(scans | {held_out: ["c", "b", "d"]}, ["mine"])
    assert_names(error, "split mine", f"{held_out}: b, c.")


def test_a_model_that_trained_in_held_out_buildings_is_refused_in_few_words():
    scans = {"val_seen": ["z"], "boxes_val_unseen": list("abcdefghijk")}
    refuse_trained_in("runs/one", ["z"], scans)
    with pytest.raises(InputError) as error:
        refuse_trained_in("runs/one", list("abcdefghijz"), scans)
    assert_names(error, "runs/one trained in", "boxes_val_unseen: a, b, c, d, e, f, g, h and 2 more.")

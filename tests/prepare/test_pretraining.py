import gzip
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bevinstructor.data.dataset import Dataset
from bevinstructor.data.graphs import Graphs
from bevinstructor.data.route import Route, Step
from bevinstructor.data.routes import parse_routes
from bevinstructor.geometry import arrival_headings
from bevinstructor.prepare.route_files import CHECK_EVERY
from bevinstructor.prepare.walks import Renderer
from bevinstructor.storage import locate
from tests.prepare.inputs import POSITIONS, connectivity, features, route, write_hdf5, write_json, write_lines

WORDS = ["don", "'", "t", "pass", "the", "stair", "##case", "."]
IDS, SAID = [101, *range(1000, 1000 + len(WORDS)), 102, 0, 0], "don't pass the staircase."
WALK = {"scan": "house", "path": ["a", "b", "c"]}


@pytest.fixture
def vocab(tmp_path):
    known = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]"} | dict(enumerate(WORDS, 1000))
    (tmp_path / "vocab.txt").write_text("".join(known.get(place, f"w{place}") + "\n" for place in range(30522)))
    return tmp_path / "vocab.txt"


def stored(inputs, name):
    return list(Dataset(inputs.out).routes(name))


def test_gzipped_lines_give_the_bytes_of_the_list(inputs, tmp_path):
    entries = [route(f"r{number}", instr_enc=IDS if number else None) for number in range(3)]
    lines = tmp_path / "aug.jsonl.gz"
    lines.write_bytes(gzip.compress(write_lines(lines, entries).read_bytes()))
    from_list = inputs.prepare(routes=[write_json(tmp_path / "aug.json", entries)])
    assert inputs.prepare(routes=[lines], out=tmp_path / "other") == from_list
    assert [found.instructions for found in stored(inputs, "aug")] == [("Turn right.",)] * 3


@pytest.mark.parametrize(
    ("entry", "texts"),
    [
        ({"instr_id": "7_0", "heading": math.pi / 2, "instr_encoding": IDS}, 1),
        ({"instr_ids": ["7_0", "7_1"], "path_viewindex": [15, 12, 15], "instr_encodings": [IDS, IDS]}, 2),
        ({"path_id": "7_0", "heading": math.pi / 2, "instr_enc": IDS}, 1),
    ],
)
def test_token_ids_need_a_vocabulary(inputs, refused, vocab, entry, texts):
    file = write_lines(inputs.folder / "aug.jsonl", [WALK | entry])
    refused(file, "line 1 (route 7_0)", "no text", "--vocab", routes=[file])
    inputs.prepare(routes=[file], vocab=vocab)
    [found] = stored(inputs, "aug")
    assert (found.id, found.instructions) == ("7_0", (SAID,) * texts)
    assert found.steps[0].heading == found.source["heading"] == pytest.approx(math.pi / 2)


@pytest.mark.parametrize("ids", [[101, 30522], [-1], [1.5], "abc", [[101]]])
def test_impossible_token_ids_are_refused(inputs, refused, vocab, ids):
    write_json(inputs.train, [route(7, instructions=None, instr_enc=ids)])
    refused("route 7", repr(ids), "0 to 30521", vocab=vocab)


def test_another_vocabulary_is_refused(refused, vocab):
    vocab.write_text(vocab.read_text() + "more\n")
    refused(vocab, "30523 lines", "bert-base-uncased", vocab=vocab)


def test_a_duet_line_names_its_reverie_target(inputs):
    line = WALK | {"instr_id": "7_5_0", "heading": 0, "instruction": "Go.", "pos_vps": ["c"]}
    objects = write_json(inputs.folder / "BBoxes.json", {"house_c": {"5": {"name": "lamp"}}})
    inputs.prepare(routes=[write_lines(inputs.folder / "train.jsonl", [line])], objects=objects)
    assert stored(inputs, "train")[0].target == "lamp"


def test_two_ends_are_joined_by_the_shortest_path(inputs, log):
    paths = ["ad", "ab", "dcb", "ca"]
    file = write_json(inputs.folder / "aug_paths.json", [route(path, path=path) for path in paths])
    inputs.prepare(routes=[file])
    found = stored(inputs, "aug_paths")
    assert ["".join(one.source["path"]) for one in found] == ["abcd", "ab", "dcb", "cba"]
    assert [step.key for step in found[3].steps] == ["house_c", "house_b", "house_a"]
    assert "2 routes give only their two ends" in log.text


@pytest.mark.parametrize(("path", "part"), [("abd", "b to d is not an edge"), ("aa", "a to a"), ("aq", "viewpoint q")])
def test_no_other_gap_is_filled(inputs, refused, path, part):
    refused(part, routes=[write_json(inputs.folder / "aug_paths.json", [route(path=path)])])


@pytest.fixture(scope="module")
def tower(tmp_path_factory):
    """The usual corridor, but with c straight above b."""
    points, folder = connectivity(), tmp_path_factory.mktemp("tower")
    points[2]["pose"][3:12:4] = 0, 2, 4
    write_json(folder / "house_connectivity.json", points)
    return Graphs(folder), POSITIONS | {"c": (0, 2, 4)}


@given(
    st.lists(st.tuples(st.sampled_from(["a", "abc", "bc", "bcb", "dcb", "dcba", "cb"]), st.floats(-6, 6)), max_size=8),
    st.text().filter(str.split),
)
def test_a_sample_is_the_json_of_its_route_whatever_came_before(tower, walks, text):
    graphs, places = tower
    renderer = Renderer(Path("train.json"), graphs)
    for path, heading in walks:
        [entry] = parse_routes([route(path=path, heading=heading, instructions=[text], note=text)], Path("train.json"))
        headings = arrival_headings([places[name] for name in path], heading)
        steps = [Step(key=f"house_{at}", position=places[at], heading=h) for at, h in zip(path, headings, strict=True)]
        fields = {"instructions": entry.instructions, "target": text, "source": entry.source}
        assert (
            renderer.render(entry, text, {}).decode()
            == Route(id="1", scan="house", steps=steps, **fields).model_dump_json()
        )


def test_half_a_surrogate_pair_is_refused(inputs, refused):
    refused("route '7'", "cannot be stored", routes=[write_lines(inputs.folder / "a.jsonl", [route(7, note="\ud83d")])])


def test_wrong_features_are_found_long_before_the_last_route(inputs, refused):
    file = write_lines(inputs.folder / "aug.jsonl", [*map(route, range(CHECK_EVERY)), "never read"])
    write_hdf5(inputs.views, features(35, 4))
    refused(inputs.views, "36 views", routes=[file])


def test_extremes_name_the_shards_that_ask_the_most(inputs):
    entries = [route(number, objId=5) for number in range(14)]
    entries[1]["instructions"] = ["a" * 30]
    entries[3]["path"] = list("abcd")
    entries[4]["instructions"] = ["Go.", "é" * 20]
    entries[8]["instructions"] = entries[12]["instructions"] = []
    entries[11]["objId"] = entries[13]["objId"] = None
    write_json(inputs.train, entries)
    objects = write_json(inputs.folder / "BBoxes.json", {"house_c": {"5": {"name": "lamp"}}})
    assert inputs.prepare(routes_per_shard=2, objects=objects).splits["R2R_train"].extremes == (1, 2, 4, 5)


def test_held_out_buildings_leave_every_training_split(inputs):
    entries = [route(1, "villa"), route(2), route(3, "villa", "ab")]
    files = [write_json(inputs.folder / f"{name}.json", entries) for name in ("aug", "val_seen")]
    manifest = inputs.prepare(routes=[inputs.train, *files], hold_out=["villa"])
    ids = {name: "".join(found.id for found in stored(inputs, name)) for name in manifest.splits}
    assert ids == {"R2R_train": "12", "aug": "2", "aug_holdout": "13", "val_seen": "123"}
    assert (manifest.splits["aug"].scans, manifest.splits["aug_holdout"].scans) == (("house",), ("villa",))
    assert "villa_c" in Dataset(inputs.out).store.keys


def test_impossible_hold_outs_are_refused(inputs, refused):
    refused("barn", "no graph", hold_out=["barn"])
    refused("villa", "no training route", "Choose from: house", hold_out=["villa"])
    refused(inputs.train, "nothing of it to train on", hold_out=["house"])
    refused("needs a training split", routes=[inputs.unseen], hold_out=["villa"])
    taken = write_json(inputs.folder / "R2R_train_holdout.json", [route()])
    refused(taken, "both be the split R2R_train_holdout", routes=[inputs.train, taken], hold_out=["house"])


def test_an_address_is_no_input(refused):
    refused("--routes starts with s3://", "Download it", routes=[Path("s3://bucket/R2R_train.json")])
    refused("--views starts with https://", views=Path("https://example.invalid/views.hdf5"))


def test_the_output_may_be_in_a_store(inputs, tmp_path):
    out = f"memory://{tmp_path.name}/data"
    locate(out).parent.mkdir()
    assert inputs.prepare(out=out) == inputs.prepare()
    assert list(Dataset(locate(out)).routes("R2R_train")) == stored(inputs, "R2R_train")

import json
import pickle

import numpy as np
import pytest

from bevinstructor.data.dataset import Dataset
from bevinstructor.errors import InputError
from tests.prepare.inputs import Inputs, assert_names, features, route, write_hdf5, write_json


@pytest.fixture
def inputs(tmp_path):
    inputs = Inputs(tmp_path)
    inputs.prepare()
    return inputs


def test_rows_find_each_panorama(inputs):
    store, keys = Dataset(inputs.out).store, ["villa_b", "house_a", "villa_b"]
    np.testing.assert_allclose(store.views[store.rows(keys)], [features(36, 4)[key] for key in keys], atol=1e-3)
    with pytest.raises(InputError, match="no panorama villa_d"):
        store.rows(["house_a", "villa_d"])


def test_a_pickled_store_maps_the_files_again(inputs):
    store = Dataset(inputs.out).store
    pickled = pickle.dumps(store)
    assert store.views.tobytes() not in pickled
    views = pickle.loads(pickled).views
    assert isinstance(views, np.memmap) and not views.flags.writeable
    np.testing.assert_array_equal(views, store.views)


@pytest.mark.parametrize("name", ["store/views.npy", "store/keys.json"])
@pytest.mark.parametrize("use", [lambda dataset: dataset.store, lambda dataset: dataset.verify([])])
def test_a_cut_store_file_is_named(inputs, name, use):
    path = inputs.out / name
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(InputError) as error:
        use(Dataset(inputs.out))
    assert_names(error, path, f"has {path.stat().st_size} bytes", "Copy it again")


@pytest.mark.parametrize(
    ("changes", "parts"),
    [({"format_version": 2, "store": None}, ["version 2", "Upgrade"]), ({"store": None}, ["store is None", "Copy it"])],
)
def test_an_unknown_or_damaged_manifest_is_named(inputs, changes, parts):
    path = inputs.out / "manifest.json"
    write_json(path, json.loads(path.read_bytes()) | changes)
    with pytest.raises(InputError) as error:
        Dataset(inputs.out)
    assert_names(error, path, *parts)


def test_a_folder_without_a_manifest_is_refused(tmp_path):
    with pytest.raises(InputError, match="`bevinstructor prepare` wrote"):
        Dataset(tmp_path)


def test_hashes_change_only_with_their_data(inputs):
    before = Dataset(inputs.out).hashes()
    write_json(inputs.unseen, [route(3, "villa", "ab", instructions=["Stop."])])
    write_hdf5(inputs.views, features(36, 5))
    inputs.prepare(out=inputs.folder / "again")
    after = Dataset(inputs.folder / "again").hashes()
    changed = {name: before[name] != after[name] for name in before}
    assert changed == {"R2R_train": False, "R2R_val_unseen": True, "store/views": True}

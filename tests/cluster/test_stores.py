"""Jobs on two nodes whose data, checkpoints and outputs are all on a real S3 server."""

import json

import pytest
from testbed.cluster import start_cluster
from testbed.processes import kill
from testbed.services import BUCKET

from bevinstructor.data.dataset import Dataset
from bevinstructor.files import read_json, sha256
from bevinstructor.inference.saved import Card
from bevinstructor.recipes import load_config
from bevinstructor.storage import locate
from bevinstructor.training.mlflow_store import open_store

pytestmark = pytest.mark.cluster

DATA, RUN, SAID = (f"s3://{BUCKET}/{name}" for name in ("data", "runs/a", "said.json"))
STEPS = 30


@pytest.fixture(scope="module")
def cluster(s3):
    with start_cluster(cpus=1, env=s3) as started:
        started.add_node()
        yield started


def fetches(cluster):
    """When each array in the nodes' caches was written."""
    return {path: path.stat().st_mtime_ns for path in cluster.folder.glob("node-*.cache/*/*.npy")}


def test_prepare_train_through_a_crash_and_generate(cluster, mlflow, sources, settings_for, data):
    cluster.submit("prepare", *sources, "--out", DATA).finish()
    assert Dataset(locate(DATA)).hashes() == data.hashes()

    more = f"data={DATA} out={RUN} workers=2 steps={STEPS} validation.every={STEPS} mlflow.uri={mlflow.uri} resume=true"
    train = ["train", "demo", *settings_for(*more.split())]
    job, checkpoints = cluster.submit(*train), locate(RUN) / "checkpoints" / "speaker"
    job.until(lambda: any(checkpoints.glob("step-*/state.json")))
    kill(cluster.drivers() + cluster.workers())
    job.finish(1)
    assert not (locate(RUN) / "model").exists()

    first = fetches(cluster)
    arrays = sorted(file.sha256 for file in data.manifest.store.arrays.values())
    for cache in ("node-0.cache", "node-1.cache"):
        assert sorted(sha256(path) for path in first if cache in path.parts) == arrays

    assert "Resuming" in cluster.submit(*train).finish()
    assert [read_json(path)["step"] for path in checkpoints.glob("step-*/state.json")] == [STEPS]
    (run,) = mlflow.runs("bevinstructor")
    assert run.info.status == "FINISHED" and mlflow.steps(run) == list(range(1, STEPS + 1))

    cluster.submit("generate", f"{RUN}/model", "--data", DATA, "--split", "demo_val_unseen", "--out", SAID).finish()
    said = read_json(locate(SAID))
    assert [str(route["path_id"]) for route in said] == [route.id for route in data.routes("demo_val_unseen")]
    assert fetches(cluster) == first


def test_a_sweep_with_its_own_mlflow_store(cluster, settings_for):
    out = locate(f"s3://{BUCKET}/sweep")
    settings = settings_for(f"out={out}", "steps=3", "sweep.space.decode.refine=0,1")
    cluster.submit("sweep", "demo", *settings).finish()
    assert len((out / "results.csv").read_text().splitlines()) == 3
    assert load_config(str(out / "best.yaml"), ["out=again"]).decode == Card.read(out / "model").decode
    with open_store(out, None) as store:
        runs = store.client().search_runs([store.client().get_experiment_by_name("bevinstructor").experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED", "FINISHED"]


def test_wrong_credentials_give_one_message(cluster, settings_for, tmp_path):
    wrong = ["--runtime-env-json", json.dumps({"env_vars": {"AWS_SECRET_ACCESS_KEY": "mistyped"}})]
    printed = cluster.submit("train", "demo", *settings_for(f"data={DATA}", f"out={tmp_path}"), options=wrong).finish(1)
    assert f"Error: Cannot reach {DATA}" in printed and "AWS_SECRET_ACCESS_KEY" in printed
    assert "Traceback" not in printed and "mistyped" not in printed

"""Training on two Ray nodes, with a real MLflow server."""

import shutil
from contextlib import contextmanager

import pytest
from testbed.cluster import WORKER, node_id, start_cluster
from testbed.processes import can_mount, free_port, named

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def cluster():
    with start_cluster(cpus=1) as started:
        yield started


@contextmanager
def second_node(cluster, hidden=()):
    node = cluster.add_node(hidden=hidden)
    try:
        yield node
    finally:
        cluster.remove_node(node)


def refusal(cluster, settings):
    """The job's output, which must be one message from before any worker started."""
    job = cluster.submit("train", "demo", *settings)
    job.until(lambda: cluster.workers() or job.process.poll() is not None, 0.2)
    assert not cluster.workers()
    printed = job.finish(1)
    assert "Traceback" not in printed
    return printed


def test_a_request_that_can_never_be_met_says_what_is_short(cluster, settings_for, tmp_path):
    printed = refusal(cluster, settings_for(f"out={tmp_path}", "workers=3"))
    assert "workers is 3, each with 1 CPU(s), but only 1 fit" in printed and "Waiting" not in printed


def test_a_tracking_server_that_is_down_is_named_first(cluster, settings_for, tmp_path):
    uri = f"http://127.0.0.1:{free_port()}"
    assert uri in refusal(cluster, settings_for(f"out={tmp_path}", f"mlflow.uri={uri}")).partition("Error: ")[2]


def test_a_worker_on_each_node_and_one_run_on_the_server(cluster, mlflow, settings_for, tmp_path):
    with second_node(cluster):
        job = cluster.submit("train", "demo", *settings_for(f"out={tmp_path}", "workers=2", f"mlflow.uri={mlflow.uri}"))
        job.until(lambda: all(named(node.family(), WORKER) for node in cluster.nodes), 0.2)
        job.finish()
    (run,) = mlflow.runs("bevinstructor")
    assert run.info.status == "FINISHED" and run.data.params["workers"] == "2"
    assert mlflow.steps(run) == [1, 2, 3, 4, 5, 6]
    assert "model/model.safetensors" in {file.path for file in mlflow.client.list_artifacts(run.info.run_id, "model")}
    assert not (tmp_path / "mlflow.db").exists()


@pytest.mark.parametrize(
    ("key", "problem"),
    [("out", "does not see the driver's"), ("data", "has no manifest.json"), ("model.llm", "{folder}")],
)
def test_a_node_that_lacks_a_folder_is_named(cluster, settings_for, data, llama, tmp_path, key, problem):
    if not can_mount():
        pytest.skip("hiding a folder from one node needs a mount namespace, which is not allowed here")
    folder = tmp_path / "unshared" / "folder"
    folder.parent.mkdir()
    if source := {"data": data.folder, "model.llm": llama}.get(key):
        shutil.copytree(source, folder)
    with second_node(cluster, hidden=[folder.parent]) as node:
        printed = refusal(cluster, settings_for(f"out={tmp_path / 'run'}", "workers=2", f"{key}={folder}"))
    assert problem.format(folder=folder) in printed.partition(f"{node_id(node)[:8]}) cannot do this job.")[2]

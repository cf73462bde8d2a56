"""`bev` as users type it, through a real Ray, DeepSpeed and MLflow."""

import json

import pytest
import torch
from mlflow import MlflowClient

from bevinstructor.inference.saved import read_weights
from tests import tiny
from tests.cluster.test_commands import run


@pytest.mark.usefixtures("one_rank")
def test_two_workers_train_the_detector_that_one_does(detector_settings, detector_plan, boxed, tmp_path):
    settings = ["batch=5", "optim.lr=1e-4"]
    run("bev", "train", "bev_cpu", *detector_settings, *settings, "workers=2", "out=run", cwd=tmp_path)
    alone = tiny.train(detector_plan(*settings))
    two, one = (torch.cat([w.flatten() for w in read_weights(m).values()]) for m in (tmp_path / "run/model", alone))
    assert (two - one).abs().mean() < 1e-6  # each weight has moved by about 1e-4

    client = MlflowClient(f"sqlite:///{tmp_path / 'run/mlflow.db'}")
    (logged,) = client.search_runs([client.get_experiment_by_name("bevinstructor").experiment_id])
    assert logged.info.status == "FINISHED"
    assert {"detector/val/map25", "detector/val/ap50/chair", "detector/train/box_loss"} <= logged.data.metrics.keys()

    given = ["run/model", "--data", boxed.folder]
    scores = json.loads(run("bev", "eval", *given, "--split", "boxes_unseen", "--json", cwd=tmp_path))
    assert scores["map25"] == pytest.approx(sum(scores[f"ap25/{name}"] for name in ("chair", "door", "table")) / 3)
    assert f"{len(boxed.store.keys)} panoramas" in run("bev", "cache", *given, "--out", "cache", cwd=tmp_path)

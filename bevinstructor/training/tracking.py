"""MLflow."""

import logging
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from bevinstructor.errors import InputError
from bevinstructor.recipes import flatten
from bevinstructor.training.run import Record

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # read when MLflow is imported

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError


def tracking_uri(uri: str | None) -> str | None:
    """The store that the user chose, if any, in a form that holds in any working directory."""
    uri = uri or os.environ.get("MLFLOW_TRACKING_URI")
    if uri and urlsplit(uri).password:
        raise InputError(
            "The MLflow address holds a password, which would be saved with the run. Take it out, and set "
            "MLFLOW_TRACKING_PASSWORD or the database's own variable, such as PGPASSWORD."
        )
    if uri and uri.startswith("sqlite:///"):
        return f"sqlite:///{Path(uri.removeprefix('sqlite:///')).resolve()}"
    return uri


class Tracker:
    """One run's log. Only the driver and rank 0 hold one."""

    def __init__(self, out: Path, record: Record) -> None:
        logging.getLogger("mlflow").setLevel(logging.WARNING)
        self.out, self.record = out.resolve(), record
        self.uri = record.mlflow_uri or f"sqlite:///{quote(str(self.out / 'mlflow.db'))}"
        try:
            self.client = MlflowClient(self.uri)
            self.client.search_experiments(max_results=1)
        except (MlflowException, SQLAlchemyError, ImportError, OSError) as error:
            raise InputError(f"Cannot open the MLflow store {self.uri}. Check mlflow.uri.\n{error}") from None

    def start(self, experiment: str, facts: Mapping[str, Any]) -> None:
        """Create the MLflow run, or reopen the one that this folder already has."""
        record = self.record
        if record.mlflow_run:
            self.client.update_run(record.mlflow_run, "RUNNING")
            return
        if found := self.client.get_experiment_by_name(experiment):
            experiment_id = found.experiment_id
        else:
            artifacts = None if record.mlflow_uri else (self.out / "mlflow_artifacts").as_uri()
            experiment_id = self.client.create_experiment(experiment, artifacts)
        record.mlflow_run = self.client.create_run(experiment_id, run_name=self.out.name).info.run_id
        values = flatten(record.config) | record.identity | dict(facts)
        self.client.log_batch(record.mlflow_run, params=[Param(key, str(value)) for key, value in values.items()])
        self.client.log_artifact(record.mlflow_run, str(self.out / "config.yaml"))
        record.write(self.out)

    def log(self, prefix: str, step: int, metrics: Mapping[str, float], samples: list[dict[str, Any]]) -> None:
        now = int(time.time() * 1000)
        rows = [Metric(f"{prefix}/{name}", float(value), now, step) for name, value in metrics.items()]
        self.client.log_batch(self.record.mlflow_run, metrics=rows)
        if samples:
            self.client.log_dict(self.record.mlflow_run, {"samples": samples}, f"samples/{prefix}-{step:08d}.json")

    def log_model(self, folder: Path) -> None:
        self.client.log_artifacts(self.record.mlflow_run, str(folder), "model")

    def end(self, status: str) -> None:
        self.client.set_terminated(self.record.mlflow_run, status)


def log_scores(run: Path, name: str, metrics: dict[str, float]) -> None:
    """Add a predictions file's scores to the MLflow run of the training folder `run`."""
    safe = re.sub(r"[^\w-]", "_", name)
    Tracker(run, Record.read(run)).log(f"score/{safe}", 0, metrics, [])

"""Training on Ray Train: the driver's side."""

import logging
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from bevinstructor.cluster.local import has_cluster, ray_session
from bevinstructor.cluster.progress import show_progress
from bevinstructor.config import Config, DetectorConfig
from bevinstructor.inference.saved import AnyCard
from bevinstructor.models.runtime import pick_device
from bevinstructor.storage import Location
from bevinstructor.training.detector_plan import make_detector_plan
from bevinstructor.training.journal import Entry, read_journal
from bevinstructor.training.mlflow_store import Store, open_store, tracking_uri
from bevinstructor.training.plan import Plan
from bevinstructor.training.run import Record, check_out, claim, has_model
from bevinstructor.training.speaker_plan import make_plan
from bevinstructor.training.tracking import Tracker

logger = logging.getLogger(__name__)


def new_record(plan: Plan, mlflow_uri: str | None) -> Record:
    return Record(config=plan.config.model_dump(mode="json"), identity=plan.identity, mlflow_uri=mlflow_uri)


def make_tracker(plan: Plan, record: Record, store: Store, tags: dict[str, str] | None = None) -> Tracker:
    config = plan.config
    init_run = AnyCard.read(config.init).mlflow_run if config.init else None
    return Tracker(store, config.out, record, plan.facts, tags, init_run)


def training(plan: Plan, tracker: Tracker, together: int = 1) -> Generator[Entry, None, None]:
    """Does what is left of the run, and yields its reports."""
    out = plan.config.out
    if not has_model(out):
        plan = replace(plan, card=plan.card.model_copy(update={"mlflow_run": tracker.run}))
        with ray_session(plan.config.workers, out / "ray_logs"):
            from bevinstructor.cluster.workers import run_workers  # Ray reads the session's settings on import

            with closing(run_workers(plan, together)) as entries:
                for entry in entries:
                    tracker.log([entry])
                    show_progress(plan.config, entry)
                    yield entry
        tracker.log(read_journal(out))  # a worker may have died between a checkpoint and its report
    tracker.attach(out / "model", "model")


def train(settings: Config | DetectorConfig) -> Location:
    """Train a speaker or a detector, or carry on with one. Returns the folder of the best model."""
    check_out(settings)
    uri = tracking_uri(settings.mlflow.uri)
    plan: Plan = make_plan(settings) if isinstance(settings, Config) else make_detector_plan(settings)
    config = plan.config
    if not has_cluster():
        pick_device(config.device)
    with claim(config, new_record(plan, uri)) as record, open_store(config.out, record.mlflow_uri) as store:
        logger.info(f"{'Resuming' if record.mlflow_run else 'Starting'} the run in {config.out}.")
        tracker = make_tracker(plan, record, store)
        tracker.check()
        with tracker.running(), closing(training(plan, tracker)) as entries:
            for _ in entries:
                pass
    return config.out / "model"

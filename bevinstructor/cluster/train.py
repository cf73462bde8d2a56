"""Training on Ray Train: the driver's side."""

import logging
from pathlib import Path

from bevinstructor.cluster.local import has_cluster, ray_session
from bevinstructor.config import Config, DetectorConfig
from bevinstructor.models.runtime import pick_device
from bevinstructor.training.detector_plan import make_detector_plan
from bevinstructor.training.plan import Plan
from bevinstructor.training.run import Record, check_out, claim
from bevinstructor.training.speaker_plan import make_plan
from bevinstructor.training.tracking import Tracker, tracking_uri

logger = logging.getLogger(__name__)


def train(settings: Config | DetectorConfig) -> Path:
    """Train a speaker or a detector, or carry on with one. Returns the folder of the best model."""
    check_out(settings)
    plan: Plan = make_plan(settings) if isinstance(settings, Config) else make_detector_plan(settings)
    config = plan.config
    new = Record(
        config=config.model_dump(mode="json"), identity=plan.identity, mlflow_uri=tracking_uri(config.mlflow.uri)
    )
    if not has_cluster():
        pick_device(config.device)
    with claim(config, new) as record:
        logger.info(f"{'Resuming' if record.mlflow_run else 'Starting'} the run in {config.out}.")
        tracker = Tracker(config.out, record)
        tracker.start(config.mlflow.experiment, plan.facts)
        try:
            with ray_session(config.workers, config.out / "ray_logs"):
                from bevinstructor.cluster.workers import run_workers  # Ray reads the session's settings on import

                run_workers(plan, record)
            tracker.log_model(config.out / "model")
        except BaseException as error:
            tracker.end("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
            raise
        tracker.end("FINISHED")
    return config.out / "model"

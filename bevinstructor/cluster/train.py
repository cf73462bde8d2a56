"""Training on Ray Train: the driver's side."""

import logging
from pathlib import Path

from bevinstructor.cluster.local import has_cluster, ray_session
from bevinstructor.config import Config
from bevinstructor.models.runtime import pick_device
from bevinstructor.training.plan import make_plan
from bevinstructor.training.run import Record, check_out, claim
from bevinstructor.training.tracking import Tracker, tracking_uri

logger = logging.getLogger(__name__)


def train(config: Config) -> Path:
    """Train a speaker, or carry on with one. Returns the folder of the best model."""
    check_out(config)
    plan = make_plan(config)
    config, splits = plan.config, {*config.splits.train, config.splits.val}
    used = {name: digest for name, digest in plan.data_hashes.items() if name in splits or name.startswith("store/")}
    new = Record(
        config=config.model_dump(mode="json"),
        identity={"base_fingerprint": plan.card.base_fingerprint} | {f"sha256/{k}": v for k, v in used.items()},
        mlflow_uri=tracking_uri(config.mlflow.uri),
    )
    if not has_cluster():
        pick_device(config.device)
    with claim(config, new) as record:
        logger.info(f"{'Resuming' if record.mlflow_run else 'Starting'} the run in {config.out}.")
        tracker = Tracker(config.out, record)
        tracker.start(config.mlflow.experiment, {"cut_instructions": plan.cut_instructions})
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

"""Generating with or without Ray: the driver's side."""

import logging
from collections.abc import Sequence

from bevinstructor.cluster.local import has_cluster, ray_session
from bevinstructor.inference.job import make_job
from bevinstructor.inference.parts import claim, cut, merge, parts_folder
from bevinstructor.models.runtime import pick_device
from bevinstructor.storage import Location

logger = logging.getLogger(__name__)


def generate(model: Location, data: Location, split: str, out: Location, overrides: Sequence[str] = ()) -> int:
    """Write instructions for every route, on a pool of actors if `workers` is set. Returns the number of routes."""
    job = make_job(model, data, split, out, overrides)
    if not (workers := job.config.workers):
        from bevinstructor.inference.generate import generate_here  # a pool's driver is spared transformers' models

        return len(generate_here(job))
    parts, folder = cut(job), parts_folder(job.out)
    with claim(job, parts) as todo:
        if done := len(parts) - len(todo):
            logger.info(f"Resuming: {done} of {len(parts)} parts are already in {folder}.")
        if todo:
            if not has_cluster():
                pick_device(job.config.device)
            with ray_session(1 if workers == "auto" else min(workers, len(todo)), folder / "ray_logs"):
                from bevinstructor.cluster.pool import run_pool  # Ray reads the session's settings on import

                run_pool(job, todo)
        merge(job, parts)
    return sum(part.routes for part in parts)

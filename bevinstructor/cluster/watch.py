"""Supervising a Ray Data actor pool, which left to itself restarts actors and waits for room without end."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ray
from ray._private.state import actors  # the public call needs the dashboard
from ray.data import DataContext
from ray.data._internal.execution.execution_callback import ExecutionCallback

from bevinstructor.config import ClusterConfig
from bevinstructor.errors import InputError

LOOK_EVERY_S = 2
START_S = 20  # allowed for Ray to start a process where it has room
CARRY_ON = "The same command carries on from the finished parts."


class _Watch(ExecutionCallback):
    def before_execution_starts(self, executor: Any) -> None:
        self.name, self.config = executor._data_context.get_config(__name__)
        self.job = ray.JobID.from_hex(ray.get_runtime_context().get_job_id())
        self.looked = self.placed = time.monotonic()
        self.finished = 0
        self.forgiven: dict[str, int] = {}  # each actor's restarts when work last finished

    def on_execution_step(self, executor: Any) -> None:
        if (now := time.monotonic()) < self.looked + LOOK_EVERY_S:
            return
        self.looked = now
        pool = [
            a for a in actors(job_id=self.job).values() if self.name in a["ActorClassName"] and a["State"] != "DEAD"
        ]
        restarts = {actor["ActorID"]: actor["NumRestarts"] for actor in pool}
        if (finished := sum(op.metrics.num_outputs_taken for op in list(executor._topology)[1:])) > self.finished:
            self.finished, self.forgiven, self.placed = finished, restarts, now
        if any(actor["Address"]["Port"] for actor in pool):
            self.placed = now
        if any(count - self.forgiven.get(name, 0) > self.config.restarts for name, count in restarts.items()):
            raise InputError(
                f"A worker died more than cluster.restarts={self.config.restarts} times in a row. If memory ran out, "
                f"lower batch or workers. {CARRY_ON}"
            )
        if now - self.placed > START_S + 60 * self.config.wait_minutes:
            raise InputError(
                f"Ray had no room for a worker within cluster.wait_minutes={self.config.wait_minutes:g}: other jobs "
                f"hold the cluster, or it lost nodes. Make room, or wait longer. {CARRY_ON}"
            )


def watch(context: DataContext, actor: type, config: ClusterConfig) -> None:
    """Make a dataset fail with an InputError once its actors have no place for too long, or keep dying."""
    context.execution_no_progress_timeout_s = -1  # Ray's own limit cannot tell slow work from an actor with no place
    context.max_consecutive_actor_init_deaths = config.restarts
    context.set_config(__name__, (actor.__name__, config))
    context.custom_execution_callback_classes = [*context.custom_execution_callback_classes, _Watch]


class _Idle:
    def __init__(self, _: object) -> None:
        pass


def _spend_restart_warning() -> None:
    """Once a process, Ray's C++ core says that a pool's actors may fail to restart. They do, while the driver lives."""
    shown, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        ray.kill(ray.remote(num_cpus=0, max_restarts=1)(_Idle).remote(ray.put(None)))
    finally:
        os.dup2(shown, 2)
        os.close(shown)
        os.close(nowhere)


def _not_about_stats(record: logging.LogRecord) -> bool:
    """The actor behind Ray Data's dashboard page can miss a dataset's start, and then fails at every update."""
    return "_StatsActor" not in record.getMessage()


@contextmanager
def quiet() -> Iterator[None]:
    """Keep Ray Data off the terminal. It still writes its log files."""
    _spend_restart_warning()
    logging.getLogger("ray._private.worker").addFilter(_not_about_stats)  # for good: the last update comes late
    with ExitStack() as stack:
        for handler in logging.getLogger("ray.data").handlers:
            if isinstance(handler, logging.StreamHandler):
                stack.callback(handler.setLevel, handler.level)
                handler.setLevel(logging.CRITICAL)
        yield

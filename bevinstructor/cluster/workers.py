"""Training on Ray Train: the workers."""

import os
import secrets
import shutil
from typing import Any

import ray
import ray.train
import torch
from ray.train.torch import TorchTrainer, get_device

from bevinstructor.cluster.local import restore_home
from bevinstructor.cluster.progress import show_progress, write_progress
from bevinstructor.config import RunConfig
from bevinstructor.errors import InputError
from bevinstructor.training.plan import Plan
from bevinstructor.training.run import Record
from bevinstructor.training.task import VALIDATION
from bevinstructor.training.tracking import Tracker

SHOW_EVERY = 5  # reports of the training loss


def _scaling(config: RunConfig) -> ray.train.ScalingConfig:
    """A GPU for each worker, or else an equal share of the cores."""
    cluster = ray.cluster_resources()
    gpus, cpus = int(cluster.get("GPU", 0)), int(cluster.get("CPU", 0))
    use_gpu = config.device == "cuda" or (config.device == "auto" and gpus > 0)
    if config.workers > (have := gpus if use_gpu else cpus):
        raise InputError(
            f"workers is {config.workers}, but Ray has {have} {'GPUs' if use_gpu else 'CPUs'}. "
            f"Lower workers{', or set device=cpu' if use_gpu else ''}."
        )
    nodes = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    share = max(n for n in range(1, max(nodes) + 1) if n == 1 or sum(cores // n for cores in nodes) >= config.workers)
    resources = {"CPU": 1, "GPU": 1} if use_gpu else {"CPU": share}
    return ray.train.ScalingConfig(num_workers=config.workers, use_gpu=use_gpu, resources_per_worker=resources)


def _work(given: dict[str, Any]) -> None:
    plan: Plan = given["plan"]
    device = get_device()
    os.environ["DS_ACCELERATOR"] = device.type  # read when DeepSpeed is imported
    if device.type == "cuda":
        os.environ["LOCAL_RANK"] = str(device.index)  # DeepSpeed picks its GPU by this
    restore_home()
    torch.set_num_threads(given["threads"])
    tracker = Tracker(plan.config.out, given["record"]) if ray.train.get_context().get_world_rank() == 0 else None

    def report(task: str, step: int, metrics: dict[str, float], samples: list[dict[str, Any]]) -> None:
        validated = any(name.startswith(VALIDATION) for name in metrics)
        if tracker:
            tracker.log(task, step, metrics, samples)
            if validated or step % (SHOW_EVERY * plan.config.log_every) == 0:
                write_progress(plan.config.out, task, step, metrics)
        if validated:
            ray.train.report({"task": task, "step": step, **metrics})

    plan.train(device, report)


def run_workers(plan: Plan, record: Record) -> None:
    resources = _scaling(plan.config)
    trainer = TorchTrainer(
        _work,
        train_loop_config={"plan": plan, "record": record, "threads": resources.resources_per_worker["CPU"]},
        scaling_config=resources,
        run_config=ray.train.RunConfig(name=secrets.token_hex(4), storage_path=str(plan.config.out / "ray")),
    )
    try:
        with show_progress(plan.config.out):
            trainer.fit()
    except ray.train.WorkerGroupError as error:
        for failure in error.worker_failures.values():
            if isinstance(failure, InputError):
                raise InputError(str(failure)) from None
        raise
    finally:
        shutil.rmtree(plan.config.out / "ray", ignore_errors=True)  # Ray's bookkeeping, which resuming never reads

"""`train`, through Ray and DeepSpeed, against a bare loop over the same batches."""

import os
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from bevinstructor.cluster.local import CPU_TUNING
from bevinstructor.cluster.train import train
from bevinstructor.collector import spare_collector
from bevinstructor.config import Config
from bevinstructor.data.batches import Batch, training_examples
from bevinstructor.files import read_json
from bevinstructor.models.base import Base
from bevinstructor.models.runtime import place
from bevinstructor.recipes import load_config
from bevinstructor.training.speaker_plan import make_plan
from bevinstructor.training.speaker_tasks import SpeakerTask
from contest.meters import in_new_process, medians, ratio, seconds
from contest.sides import adamw
from contest.work import DEVICE

STEPS = 40


def _bare(config: Config) -> float:
    """The batches are made beforehand, and the weights have no fp32 copy."""
    spare_collector()
    plan = make_plan(config)
    task = SpeakerTask(plan, Base.find(config.model.llm), DEVICE, torch.bfloat16)
    optimizer = adamw(place(task.model, DEVICE, torch.bfloat16))
    examples = islice(training_examples(task.data, plan.config, 0, 0), STEPS)

    def step(batch: Batch) -> None:
        losses = task.model(*batch.inputs)
        torch.stack([loss / max(1, batch.counts[name]) for name, loss in losses.items()]).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    return sum(seconds(partial(step, task.batch(part).to(DEVICE))) for (part,) in examples)


def _launched(config: Config) -> float:
    """By the loop's own clock, which runs while it reads data and logs."""
    train(config)
    (state,) = config.out.glob("checkpoints/speaker/step-*/state.json")
    return read_json(state)["seconds"]


def launcher(prepared: Path, scratch: Path, rounds: int) -> dict[str, Any]:
    """Steps a second of `r2r_cpu`'s whole speaker."""
    settings = [f"data={prepared}", f"steps={STEPS}", "precision=bf16"]
    settings += ["warmup.steps=0", "validation.routes=2", "decode.max_tokens=4"]
    rates: dict[str, list[float]] = {"bare": [], "launched": []}
    os.environ.update(CPU_TUNING)  # Ray's workers have it, so the bare loop's process does too
    for index in range(rounds):
        config = load_config("r2r_cpu", [*settings, f"out={scratch / str(index)}"])
        rates["bare"].append(STEPS / in_new_process(_bare, config))
        rates["launched"].append(STEPS / _launched(config))
    return ratio(rates["launched"], rates["bare"]) | medians(rates)

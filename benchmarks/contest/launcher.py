"""`train`, through Ray and DeepSpeed, against a bare loop over the same batches."""

import copy
import os
import sys
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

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
from contest.turns import Job, take_turns
from contest.work import DEVICE, DTYPE, SHAPES, model_config

STEPS = {"small": 40, "7b": 12}


def _bare(config: Config) -> float:
    """The batches are made beforehand, and the weights have no fp32 copy."""
    spare_collector()
    plan = make_plan(config)
    task = SpeakerTask(plan, Base.find(config.model.llm), DEVICE, DTYPE)
    optimizer = adamw(place(task.model, DEVICE, DTYPE))
    examples = islice(training_examples(task.data, plan.config, 0, 0), config.steps)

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


def _write_7b(folder: Path) -> None:
    """Random weights, with the small model's tokenizer and so its vocabulary."""
    tokenizer = AutoTokenizer.from_pretrained(Base.find(model_config("small").llm).folder)
    config = copy.deepcopy(SHAPES["7b"])
    config.vocab_size = len(tokenizer)
    AutoModelForCausalLM.from_config(config, dtype=DTYPE).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def launcher(shape: str, prepared: Path, scratch: Path, rounds: int) -> dict[str, Any]:
    """Steps a second of `r2r_cpu`'s whole speaker, on a LLaMA of that shape."""
    settings = [f"data={prepared}", f"steps={STEPS[shape]}", "precision=auto"]
    if shape == "7b":
        in_new_process(_write_7b, llm := scratch / "llm")
        settings += [f"model.llm={llm}", f"model.adapter.layers={SHAPES[shape].num_hidden_layers - 1}"]
    settings += ["warmup.steps=0", "validation.routes=2", "decode.max_tokens=4"]
    rates: dict[str, list[float]] = {"bare": [], "launched": []}
    os.environ.update(CPU_TUNING)  # Ray's workers have it, so the bare loop's process does too
    for index in range(rounds):
        config = load_config("r2r_cpu", [*settings, f"out={scratch / str(index)}"])
        launched = Job(partial(_launched, config))
        launched.wait_for_process("RayTrainWorker")  # so that the two loops run at about the same time
        for name, taken in take_turns({"launched": launched, "bare": Job(partial(_bare, config))}).items():
            rates[name].append(config.steps / taken)
        print({name: round(values[-1], 3) for name, values in rates.items()}, file=sys.stderr, flush=True)
    return ratio(rates["launched"], rates["bare"]) | medians(rates)

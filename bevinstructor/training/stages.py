"""What each worker does: the warm-up if there is one, then the whole speaker."""

import gc
import math
import shutil

import torch
import torch.distributed as dist

from bevinstructor.files import staged
from bevinstructor.inference.saved import load_weights
from bevinstructor.models.attention import set_recompute
from bevinstructor.models.base import Base
from bevinstructor.models.runtime import pick_dtype
from bevinstructor.training.checkpoints import Checkpoints, State
from bevinstructor.training.engine import Engine
from bevinstructor.training.loop import Budget, Report, fit
from bevinstructor.training.plan import Plan
from bevinstructor.training.speaker_tasks import SpeakerTask, WarmupTask
from bevinstructor.training.task import Task


def train_speaker(plan: Plan, device: torch.device, report: Report) -> None:
    """Runs on every rank of a process group, and carries on from whatever checkpoints OUT holds."""
    config = plan.config
    dtype, base = pick_dtype(config.precision, device), Base.find(config.model.llm)
    plan.card.check_base(base, config.out)
    seconds = 60 * (config.minutes or math.inf)
    warmup, speaker = (Checkpoints(config.out / "checkpoints" / task.name) for task in (WarmupTask, SpeakerTask))

    def run(task: Task, budget: Budget, checkpoints: Checkpoints) -> State:
        set_recompute(task.model, config.activation_checkpointing)
        engine = Engine(task.model, task.learning_rate, config, device, dtype)
        state = fit(task, engine, budget, config, checkpoints, report)
        engine.deepspeed.destroy()
        return state

    warmed = warmup.state()
    if config.warmup.steps and not config.init and not warmed.done:
        torch.manual_seed(config.seed)
        first = WarmupTask(plan, base, device)
        if config.bev_init:
            load_weights(dict(first.model.named_parameters()), config.bev_init, "encoder.bev.")
        warmed = run(first, Budget(config.warmup.steps, seconds * config.warmup.time_share), warmup)
        del first
        gc.collect()  # the engine is in reference cycles, and the language model needs its memory

    state = speaker.state()
    if not state.done:
        torch.manual_seed(config.seed)
        second = SpeakerTask(plan, base, device, dtype)
        parameters = second.speaker.model.own_parameters()
        if config.init:
            load_weights(parameters, config.init)
        if warmed.done:
            load_weights(parameters, warmup.best(warmed), "encoder.")
        elif config.bev_init:
            load_weights(parameters, config.bev_init, "encoder.bev.")
        state = run(second, Budget(config.steps, max(1.0, seconds - warmed.seconds)), speaker)

    if dist.get_rank() == 0 and not (config.out / "model").exists():
        with staged(config.out / "model") as partial:
            shutil.copytree(speaker.best(state), partial)

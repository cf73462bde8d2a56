"""Two real ZeRO-2 ranks against plain PyTorch."""

import os

import torch
import torch.distributed as dist
from safetensors.torch import load_file, save_file

from bevinstructor.data.batches import training_examples
from bevinstructor.models.attention import set_recompute
from bevinstructor.models.runtime import place
from tests import tiny

CASES = {"fp32": (torch.float32, 1e-4), "bf16": (torch.bfloat16, 0.02)}
CPU = torch.device("cpu")


def rank_gradients(rank, plan, folder):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", DS_ACCELERATOR="cpu")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{folder}/meet", rank=rank, world_size=2)
    from deepspeed.utils import safe_get_full_grad

    from bevinstructor.training.engine import Engine

    for name, (dtype, _) in CASES.items():
        task = tiny.make_task(plan, dtype)
        set_recompute(tiny.open_gates(task.model), name == "bf16")
        engine = Engine(task.model, task.learning_rate, plan.config, CPU, dtype)
        assert engine.deepspeed.zero_optimization_stage() == 2
        batches = task.batches(0)
        engine.accumulate(next(batches), task.loss_weights)
        engine.update(0.0)  # a step that moves nothing, and must leave no gradient behind
        losses = engine.accumulate(next(batches), task.loss_weights)
        grads = {key: safe_get_full_grad(parameter).clone() for key, parameter in engine.trained.items()}
        grads |= {"loss": torch.tensor(losses["text"]), "norm": torch.tensor(engine.update(0.0))}
        save_file(grads, folder / f"{name}-{rank}.safetensors")


def test_two_ranks_give_plain_pytorchs_gradients(plan_for, data, tmp_path):
    plan = plan_for("workers=2", "accumulation=2", "batch=7")
    torch.multiprocessing.spawn(rank_gradients, (plan, tmp_path), nprocs=2)
    for name, (dtype, tolerance) in CASES.items():
        task = tiny.make_task(plan, dtype)
        model = place(tiny.open_gates(task.model), CPU, dtype)
        parts = [part for rank in (0, 1) for part in next(training_examples(data, plan.config, rank, 1))]
        # In bf16 a product's rounding depends on its shape, so there the same four batches are summed.
        batches = [task.batch(part) for part in (parts if name == "bf16" else [sum(parts, [])])]  # noqa: RUF017
        assert len({task.batch(part).counts["text"] for part in parts}) == 4
        sums = [model(batch.observations, batch.text) for batch in batches]
        text, depth = (sum(s[key] for s in sums) / sum(b.counts[key] for b in batches) for key in ("text", "depth"))
        (text + plan.config.model.bev.depth_loss * depth).backward()
        expected = {key: p.grad.float() for key, p in model.named_parameters() if p.requires_grad}
        expected |= {"norm": torch.cat([grad.flatten() for grad in expected.values()]).norm(), "loss": text.detach()}
        assert expected["norm"] > plan.config.optim.clip
        for rank in (0, 1):
            found = load_file(tmp_path / f"{name}-{rank}.safetensors")
            assert found.keys() == expected.keys()
            for key, wanted in expected.items():
                assert wanted.any(), key
                assert (found[key] - wanted).norm() <= tolerance * wanted.norm(), (name, key)

"""A whole run under DeepSpeed and NCCL, without Ray, against the same run on the CPU."""

import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest
import torch
import torch.distributed as dist

from bevinstructor.inference.generate import generate
from bevinstructor.training.journal import read_journal
from tests import tiny
from tests.models.bare import NEEDS_GPU

pytestmark = NEEDS_GPU
GPU = torch.device("cuda", 0)


def train_with_a_stop(plan, device):
    os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", DS_ACCELERATOR=device.type)
    dist.init_process_group(dist.get_default_backend_for_device(device), store=dist.HashStore(), rank=0, world_size=1)

    def stop(entry):
        if (entry.task, entry.step) == ("speaker", 5):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        plan.train(device, stop)
    plan.train(device, lambda _: None)
    dist.destroy_process_group()
    return [entry.metrics for entry in read_journal(plan.config.out)]


def test_a_resumed_run_learns_and_speaks_as_on_the_cpu(plan_for, texts, data, tmp_path):
    # With three heads, the gates would leave the weights after them unaligned.
    shape = {"num_hidden_layers": 5, "hidden_size": 48, "num_attention_heads": 3, "num_key_value_heads": 1}
    llama = tiny.write_llama(tmp_path / "llama", texts, **shape)
    settings = [f"model.llm={llama}", "model.adapter.layers=4", "warmup.steps=4", "accumulation=2", "steps=8"]
    devices = {"fp32": torch.device("cpu"), "bf16": GPU}
    plans = [plan_for(*settings, f"precision={name}", f"out={tmp_path / name}") for name in devices]
    with ProcessPoolExecutor(2, get_context("spawn"), max_tasks_per_child=1) as pool:
        expected, found = pool.map(train_with_a_stop, plans, devices.values())
    assert len(found) == 4 + 8 + 2 + 3
    for name, tolerance in (("train/text_loss", 0.02), ("val/loss", 0.02), ("train/grad_norm", 0.2)):
        ours, wanted = ([one[name] for one in run if name in one] for run in (found, expected))
        assert wanted and ours == pytest.approx(wanted, rel=tolerance), name

    def said(device):
        out, settings = tmp_path / f"{device}.json", [f"device={device}", "precision=fp32", "strategy=beam"]
        return [one.text for one in generate(tmp_path / "bf16/model", data.folder, "demo_val_unseen", out, settings)]

    assert said(GPU.type) == said("cpu")

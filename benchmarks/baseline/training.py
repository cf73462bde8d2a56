"""Training the baseline. Its epoch is chosen by greedy CIDEr on the validation split."""

import logging
import math
import random
import time
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file

from baseline.speaker import Baseline
from bevinstructor.config import DecodeConfig
from bevinstructor.data.dataset import Dataset
from bevinstructor.data.tensors import write_tensors
from bevinstructor.files import read_json, staged, write_json
from bevinstructor.inference.validation import text_scores

logger = logging.getLogger("bevinstructor.baseline")

STEP_TEXTS = 64  # about; a route's instructions share its encoding
CLIP = 40.0


class Settings(NamedTuple):
    lr: float
    epochs: int
    dropout: float
    feature_dropout: float


def _fit(speaker: Baseline, settings: Settings, train_split: str, val_split: str, folder: Path) -> None:
    train, val = list(speaker.data.routes(train_split)), list(speaker.data.routes(val_split))
    size, network = round(STEP_TEXTS * len(train) / sum(len(route.instructions) for route in train)), speaker.network
    adam = torch.optim.Adam(network.parameters(), settings.lr, fused=True)
    falling = torch.optim.lr_scheduler.LinearLR(adam, 1.0, 0.0, settings.epochs * math.ceil(len(train) / size))
    ciders, began = [], time.monotonic()
    for epoch in range(settings.epochs):
        random.Random(epoch).shuffle(train)
        network.train()
        for start in range(0, len(train), size):
            speaker.loss(train[start : start + size]).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), CLIP)
            adam.step()
            adam.zero_grad()
            falling.step()
        ciders.append(text_scores(val, [text for [text] in speaker.write(val, [DecodeConfig()])])["cider"])
        logger.info(f"Baseline, epoch {epoch + 1} of {settings.epochs}: CIDEr {ciders[-1]:.3f} on {val_split}.")
        if ciders[-1] == max(ciders):
            write_tensors(folder / "weights.safetensors", network.state_dict())
    facts = {"val_cider": max(ciders), "val_ciders": ciders, "minutes": (time.monotonic() - began) / 60}
    write_json(folder / "facts.json", settings._asdict() | facts)


def trained(data: Dataset, train_split: str, val_split: str, settings: Settings, cache: Path) -> tuple[Baseline, dict]:
    """The speaker, and the facts of its training. A finished training is kept in `cache`."""
    torch.manual_seed(0)
    speaker = Baseline(data, list(data.routes(train_split)), settings.dropout, settings.feature_dropout)
    if not (folder := cache / "-".join(map(str, (train_split, *settings)))).exists():
        with staged(folder) as partial:
            partial.mkdir()
            _fit(speaker, settings, train_split, val_split, partial)
    speaker.network.load_state_dict(load_file(folder / "weights.safetensors"))
    return speaker, read_json(folder / "facts.json")

"""The weights and the texts that both sides are given."""

import copy
import random
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path

from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedModel

from bevinstructor.config import ModelConfig
from bevinstructor.data.packing import Text
from bevinstructor.data.prompts import INSTRUCTION_TASK
from bevinstructor.errors import InputError
from bevinstructor.files import read_json
from bevinstructor.models.base import Base
from bevinstructor.models.runtime import pick_device, pick_dtype
from bevinstructor.recipes import load_config

DEVICE = pick_device("auto")
DTYPE = pick_dtype("auto", DEVICE)  # emulated bf16 would slow both sides, and users would not run it
PROMPTS, MAX_TOKENS = 60, 128
LANDMARKS = tuple(range(100, 110))  # ten tokens that stand for a text's landmarks
START, END = 1, 2
RECIPES = {"small": "r2r_cpu", "7b": "r2r_7b"}
# The small encoder's sizes stay put when its recipe is tuned.
ENCODERS = {"small": ["model.bev.cells=7", "model.bev.radius_m=4.2", "model.bev.blocks=2", "model.queries=6"], "7b": []}
SHAPES = {
    "small": LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    ),
    "7b": LlamaConfig(num_hidden_layers=32 if DEVICE.type == "cuda" else 4),
}

Work = Sequence[Text]  # in which `route` counts over the whole split


def chunks[T](items: Sequence[T], size: int) -> list[Sequence[T]]:
    return list(batched(items, size, strict=False))


def model_config(shape: str, *overrides: str) -> ModelConfig:
    return load_config(RECIPES[shape], ["data=.", "out=.", *ENCODERS[shape], *overrides]).model


class Setting:
    """Where SmolLM2 cannot be had, both shapes have random weights, and a token is a word or a mark.

    `whole` has the small encoder at either shape.
    """

    def __init__(self, shape: str, data: Path) -> None:
        self.shape, self.data = shape, data
        self.small: Base | None = None
        with suppress(InputError):
            self.small = Base.find(load_config("r2r_cpu", ["data=.", "out=."]).model.llm)
        self.pretrained = shape == "small" and self.small is not None
        if self.small is not None and self.pretrained:
            self._llm = self.small.load(DTYPE).to(DEVICE)
        else:
            with DEVICE:
                self._llm = AutoModelForCausalLM.from_config(SHAPES[shape], dtype=DTYPE)
        layers = f"model.adapter.layers={self._llm.config.num_hidden_layers - 1}"
        self.model, self.whole = (model_config(one, "model.queries=10", layers) for one in (shape, "small"))
        self.texts = self._read("R2R_val_unseen")

    def llm(self) -> PreTrainedModel:
        """A model of its own, on the same weights."""
        return copy.deepcopy(self._llm, {id(p): p for p in self._llm.parameters()})

    def _tokens(self, line: str) -> tuple[int, ...]:
        if self.small is None:
            tokens = tuple(zlib.crc32(word.encode()) for word in re.findall(r"\w+|\S", line))
        else:
            tokens = self.small.prompter.encode(line)
        return tuple(token % self._llm.config.vocab_size for token in tokens)

    def _read(self, split: str) -> list[Text]:
        """Three texts a route, with the routes in a fixed shuffled order."""
        entries = list(enumerate(read_json(self.data / "r2r" / f"{split}.json")))
        random.Random(0).shuffle(entries)
        shared = (START, *self._tokens(INSTRUCTION_TASK))
        room = MAX_TOKENS - len(shared) - len(LANDMARKS)
        return [
            Text(index, shared, LANDMARKS, (*self._tokens(f" {line.strip()}"), END)[:room])
            for index, entry in entries
            for line in entry["instructions"][:3]
        ]

    def trained_tokens(self) -> list[int]:
        return sorted({token for text in self._read("R2R_train") for token in text.target})


def prepared_in(scratch: Path, data: Path, features: Path) -> Path:
    from bevinstructor.prepare.build import prepare  # which needs libraries that the rest does not

    routes = [data / "r2r" / f"R2R_{split}.json" for split in ("train", "val_seen", "val_unseen")]
    prepare(routes, data / "connectivity", features / "views.hdf5", scratch / "data", features / "patches.hdf5")
    return scratch / "data"

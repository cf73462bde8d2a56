"""Time training and generation beside transformers with peft's LLaMA-Adapter, in one run.

    python benchmarks/speed.py --data DIR [--features DIR]

Both sides get the same weights, R2R val_unseen texts, bf16, threads and batch, with 60 prompt tokens in all layers
but the first. The peer has no visual encoder, so the ratios compare the language side; with --features, the whole
small model is timed too. The last line printed is JSON.
"""

import argparse
import copy
import json
import multiprocessing
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import torch
from peft import AdaptionPromptConfig, get_peft_model
from torch import Tensor
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedModel

from bevinstructor.config import DecodeConfig, ModelConfig
from bevinstructor.data.packing import Text, pack
from bevinstructor.data.prompts import INSTRUCTION_TASK, Prompter
from bevinstructor.files import read_json
from bevinstructor.inference.decoding import Dialogue, decode, route_prompts
from bevinstructor.inference.search import Search
from bevinstructor.inference.speaker import ENCODE_ROUTES
from bevinstructor.models.base import Base
from bevinstructor.models.language import AdaptedLlama
from bevinstructor.models.queries import RouteTokens
from bevinstructor.models.runtime import pick_device, place
from bevinstructor.recipes import load_config

PROMPTS, TRAIN_ROUTES, GENERATE_ROWS, MAX_TOKENS = 60, 8, 64, 128
LANDMARKS = tuple(range(100, 110))  # ten tokens that stand for a text's landmarks
DEVICE = pick_device("auto")

T = TypeVar("T")
Work = Sequence[Text]  # in which `route` counts over the whole split
Encode = Callable[[Sequence[int]], RouteTokens]


class Peer:
    """What a competent user would build from stock parts."""

    def __init__(self, llm: PreTrainedModel, attention: str) -> None:
        llm.set_attn_implementation(attention)
        # Given the prompt's last position as a strided slice, PyTorch would copy the frozen head once for each row.
        llm.lm_head.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
        layers = llm.config.num_hidden_layers - 1
        adapter = AdaptionPromptConfig(adapter_len=PROMPTS, adapter_layers=layers, task_type="CAUSAL_LM")
        self.model = get_peft_model(llm, adapter).to(DEVICE)
        self.optimizer = torch.optim.AdamW([p for p in self.model.parameters() if p.requires_grad], fused=True)

    def train(self, texts: Work) -> None:
        longest = max(len(text.target) for text in texts)
        rows = [text.shared + text.given + text.target + (-100,) * (longest - len(text.target)) for text in texts]
        labels = torch.tensor(rows, device=DEVICE)
        ids = labels.clamp(min=0)
        labels[:, :-longest] = -100
        self.model(input_ids=ids, labels=labels, use_cache=False).loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def generate(self, texts: Work) -> None:
        for start in range(0, len(texts), GENERATE_ROWS):
            batch = texts[start : start + GENERATE_ROWS]
            ids = torch.tensor([text.shared + text.given for text in batch], device=DEVICE)
            longest = max(len(text.target) for text in batch)
            lengths = {"min_new_tokens": longest, "max_new_tokens": longest}
            self.model.generate(input_ids=ids, attention_mask=torch.ones_like(ids), pad_token_id=0, **lengths)


class FixedLength(Search):
    """Greedy, for exactly as many tokens as the reference has, since untrained weights never end a text."""

    def __init__(self, length: int) -> None:
        super().__init__(DecodeConfig(max_tokens=length), end=-1, seed="")


class Ours:
    def __init__(self, language: AdaptedLlama, encode: Encode, also_trained: Sequence[Tensor] = ()) -> None:
        self.language, self.encode = language, encode
        trained = [p for p in language.parameters() if p.requires_grad]
        self.optimizer = torch.optim.AdamW([*trained, *also_trained], fused=True)

    def train(self, texts: Work) -> None:
        routes = list(dict.fromkeys(text.route for text in texts))
        packed = pack([text._replace(route=routes.index(text.route)) for text in texts], len(routes)).to(DEVICE)
        (self.language.loss(self.encode(routes), packed) / len(packed.targets)).backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def generate(self, texts: Work) -> None:
        """Every row pays for its own route's prompts."""

        def dialogue(text: Text) -> Dialogue[int]:
            return len((yield text._replace(target=()), FixedLength(len(text.target))).tokens)

        def prompts() -> Iterator[Tensor]:
            for start in range(0, len(texts), ENCODE_ROUTES):
                routes = [text.route for text in texts[start : start + ENCODE_ROUTES]]
                yield from route_prompts(self.language, self.encode(routes))

        rows = zip(prompts(), map(dialogue, texts), strict=True)
        written = sum(length for _, length in decode(self.language, rows, DecodeConfig(batch=GENERATE_ROWS)))
        assert written == sum(len(text.target) for text in texts)


def random_prompts(width: int) -> Encode:
    def encode(routes: Sequence[int]) -> RouteTokens:
        tokens = torch.randn(len(routes), PROMPTS, width, dtype=torch.bfloat16, device=DEVICE, requires_grad=True)
        return RouteTokens(tokens, torch.ones(tokens.shape[:2], dtype=torch.bool, device=DEVICE))

    return encode


def whole_model(
    language: AdaptedLlama, config: ModelConfig, routes: Path, data: Path, features: Path, scratch: Path
) -> Ours:
    from bevinstructor.data.dataset import Dataset
    from bevinstructor.data.observations import observe
    from bevinstructor.models.encoder import RouteEncoder
    from bevinstructor.prepare.build import prepare

    prepare([routes], data / "connectivity", features / "views.hdf5", scratch, features / "patches.hdf5")
    dataset = Dataset(scratch)
    split, encoder = (
        list(dataset.routes(routes.stem)),
        place(RouteEncoder(config, dataset.features), DEVICE, torch.bfloat16),
    )

    def encode(chosen: Sequence[int]) -> RouteTokens:
        encoder.train(torch.is_grad_enabled())
        return encoder(observe([split[index] for index in chosen], dataset, config).to(DEVICE))[0]

    return Ours(language, encode, list(encoder.parameters()))


def rate(job: Callable[[Work], None], batches: Sequence[Work]) -> float:
    """Instructions a second."""
    start = time.perf_counter()
    for batch in batches:
        job(batch)
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return sum(map(len, batches)) / (time.perf_counter() - start)


def race(sides: Mapping[str, Callable[[Work], None]], trial: Work, rounds: Sequence[Sequence[Work]]) -> dict[str, Any]:
    """The peer keeps its faster attention; then the sides take turns on the same work."""
    for job in sides.values():
        job([text._replace(target=text.target[:4]) for text in trial])
    attention = max(("sdpa", "eager"), key=lambda name: rate(sides[name], [trial]))
    sides = {"peer": sides[attention]} | {name: job for name, job in sides.items() if name in ("ours", "whole")}
    turns = [{name: rate(job, batches) for name, job in sides.items()} for batches in rounds]
    ratios = [turn["ours"] / turn["peer"] for turn in turns]
    rates = {f"{name}_per_s": round(median(turn[name] for turn in turns), 2) for name in sides}
    spread = [round(min(ratios), 2), round(max(ratios), 2)]
    return {"ratio": round(median(ratios), 2), "ratio_range": spread, "peer_attention": attention, **rates}


def chunks(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def read_texts(routes: Path, prompter: Prompter, vocabulary: int) -> list[Text]:
    """Three texts a route, with the routes in a fixed shuffled order."""
    entries = list(enumerate(read_json(routes)))
    random.Random(0).shuffle(entries)
    shared = tuple(token % vocabulary for token in (1, *prompter.encode(INSTRUCTION_TASK)))
    room = MAX_TOKENS - len(shared) - len(LANDMARKS)
    return [
        Text(index, shared, LANDMARKS, tuple(token % vocabulary for token in prompter.answer(line.strip())[:room]))
        for index, entry in entries
        for line in entry["instructions"][:3]
    ]


def time_shape(shape: str, args: argparse.Namespace) -> dict[str, dict[str, Any]]:
    small = load_config("r2r_cpu", ["data=.", "out=."]).model.llm
    if shape == "small":
        llm = Base.find(small).load(torch.bfloat16).to(DEVICE)
    else:  # random weights: four of the layers on a CPU, and all on a GPU
        config = LlamaConfig(num_hidden_layers=32 if DEVICE.type == "cuda" else 4)
        with DEVICE:
            llm = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    path = args.data / "r2r" / "R2R_val_unseen.json"
    texts = read_texts(path, Prompter(args.tokenizer or Base.find(small).folder), llm.config.vocab_size)
    sides: dict[str, Peer | Ours] = {
        attention: Peer(copy.deepcopy(llm, {id(p): p for p in llm.parameters()}), attention)  # the weights are shared
        for attention in ("sdpa", "eager")
    }
    settings = ["data=.", "out=.", "model.queries=10", f"model.adapter.layers={llm.config.num_hidden_layers - 1}"]
    model = load_config("r2r_cpu" if shape == "small" else "r2r_7b", settings).model
    language = place(AdaptedLlama(llm, model), DEVICE, torch.bfloat16)
    sides["ours"] = Ours(language, random_prompts(model.width))
    with tempfile.TemporaryDirectory() as scratch:
        if args.features and shape == "small":
            sides["whole"] = whole_model(language, model, path, args.data, args.features, Path(scratch))
        batches = 3 if shape == "small" or DEVICE.type == "cuda" else 1  # in a round
        steps, rows = chunks(texts, 3 * TRAIN_ROUTES), chunks(texts, batches * GENERATE_ROWS)
        train_rounds = chunks(steps, batches)[: args.rounds]
        train = race({name: side.train for name, side in sides.items()}, steps[-2], train_rounds)
        print(shape, "train", train, file=sys.stderr)
        jobs = {name: side.generate for name, side in sides.items()}
        return {"train": train, "generate": race(jobs, texts[-GENERATE_ROWS:], chunks(rows, 1)[: args.rounds])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="holds r2r/ and connectivity/")
    parser.add_argument("--features", type=Path, help="holds views.hdf5 and patches.hdf5")
    parser.add_argument("--shapes", nargs="+", choices=["small", "7b"], default=["small", "7b"])
    parser.add_argument("--rounds", type=int, choices=range(1, 11), default=3)
    parser.add_argument("--tokenizer", type=Path, help="SmolLM2's tokenizer files, to time 7b without its weights")
    args = parser.parse_args()

    results = {}
    for shape in args.shapes:
        # A process for each shape, so that none inherits another's memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results[shape] = pool.submit(time_shape, shape, args).result()
    lowest = {f"{job}_ratio": min(result[job]["ratio"] for result in results.values()) for job in ("train", "generate")}
    print(json.dumps({**lowest, "device": DEVICE.type, "threads": torch.get_num_threads(), **results}))


if __name__ == "__main__":
    main()

"""The language side against the peer's."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

import torch

from bevinstructor.data.packing import pack
from bevinstructor.errors import InputError
from bevinstructor.models.products import check_int8
from contest.meters import Rates, linear_flops, medians, peak_gb, product_rate, race, rate, ratio
from contest.sides import Ours, Peer
from contest.work import DEVICE, MAX_TOKENS, Setting, Work, chunks

STEP_TEXTS = 8 * 3
SAME_BATCH = 64
BATCHES = 8  # in a round of generation

Job = Callable[[Work], object]
Generate = Callable[..., None]  # given texts and a batch


def _faster_peer(setting: Setting, job_of: Callable[[Peer], Job], trial: Work) -> tuple[str, Peer]:
    peers = {attention: Peer(setting, attention) for attention in ("sdpa", "eager")}
    for peer in peers.values():
        job_of(peer)(trial)
    return max(peers.items(), key=lambda item: rate(job_of(item[1]), trial))


def _stepping(step: Job) -> Job:
    return lambda texts: [step(batch) for batch in chunks(texts, STEP_TEXTS)]


def _unpadded(texts: Work) -> float:
    """The share of a packed batch that is real tokens."""
    packed = pack(texts, 1 + max(text.route for text in texts))
    return len(packed.runs.tokens_T.unique()) / len(packed.ids_N)


def training(setting: Setting, rounds: int, prepared: Path | None) -> dict[str, Any]:
    spare = setting.texts[-STEP_TEXTS:]
    attention, peer = _faster_peer(setting, lambda peer: peer.train, spare)
    ours = Ours(setting)
    sides: dict[str, Job] = {"peer": peer.train, "peer_128": partial(peer.train, pad_to=MAX_TOKENS), "ours": ours.train}
    if prepared:
        sides["whole"] = Ours(setting, prepared).train
    # These two steps warm each side up, and hold the optimizer's state.
    peer.optimizer.state.clear()
    peaks = {name: peak_gb(partial(_stepping(step), setting.texts[-2 * STEP_TEXTS :])) for name, step in sides.items()}

    steps = 1 if setting.shape == "7b" and DEVICE.type == "cpu" else 3
    work = chunks(setting.texts, steps * STEP_TEXTS)[:rounds]
    rates = race({name: _stepping(step) for name, step in sides.items()}, work)
    flops = [
        sum(linear_flops(partial(ours.train, batch)) * _unpadded(batch) for batch in chunks(texts, STEP_TEXTS))
        for texts in work
    ]
    useful = median(count * per_s / len(texts) for count, per_s, texts in zip(flops, rates["ours"], work, strict=True))
    limit = product_rate()
    return {
        **ratio(rates["ours"], rates["peer"]),
        **ratio(rates["ours"], rates["peer_128"], "ratio_128"),
        **medians(rates),
        "peer_attention": attention,
        "useful_gflops": round(useful / 1e9),
        "product_gflops": round(limit / 1e9),
        "flops_share": round(useful / limit, 3),
        "memory_ratio": round(peaks["ours"] / peaks["peer"], 2),
        **{f"{name}_peak_gb": round(peak, 2) for name, peak in peaks.items()},
    }


def _rounds(setting: Setting, rounds: int, count: int) -> list[Work]:
    """That many texts for each round. The split starts again where it runs out."""
    return chunks(list(islice(cycle(setting.texts), rounds * count)), count)


def _best_batch(generate: Generate, setting: Setting, known: Mapping[int, float]) -> int:
    """Tries larger batches while that gains, or else smaller ones, on the first round's texts or two batches."""
    rates = dict(known)

    def at(batch: int) -> float:
        if batch not in rates:
            (texts,) = _rounds(setting, 1, max(BATCHES * SAME_BATCH, 2 * batch))
            try:
                rates[batch] = rate(lambda some: generate(some, batch), texts)
            except torch.OutOfMemoryError:
                rates[batch] = 0.0
            print("batch", batch, round(rates[batch], 2), file=sys.stderr, flush=True)
        return rates[batch]

    batch = SAME_BATCH
    while at(2 * batch) > at(batch):
        batch *= 2
    while 1 < batch <= SAME_BATCH and at(batch // 2) > at(batch):
        batch //= 2
    return batch


def _race_at(setting: Setting, rounds: int, sides: Mapping[str, Generate], batches: Mapping[str, int]) -> Rates:
    counts = {name: BATCHES * batch for name, batch in batches.items()}
    jobs = {name: partial(side, batch=batches[name]) for name, side in sides.items()}
    return race(jobs, _rounds(setting, rounds, max(counts.values())), counts)


def generation(setting: Setting, rounds: int, prepared: Path | None) -> dict[str, Any]:
    """First at the same batch. Then each side looks for its best batch, and they race again."""
    spare = [text._replace(target=text.target[:16]) for text in setting.texts[-SAME_BATCH:]]
    attention, peer = _faster_peer(setting, lambda peer: partial(peer.generate, batch=SAME_BATCH), spare)

    def warm(side: Generate) -> Generate:
        side(spare, SAME_BATCH)
        return side

    sides: dict[str, Generate] = {"peer": peer.generate, "ours": warm(Ours(setting).generator())}
    if prepared:
        sides["whole"] = warm(Ours(setting, prepared).generator())
    same = _race_at(setting, rounds, sides, dict.fromkeys(sides, SAME_BATCH))

    for name in sides.keys() - {"peer"}:
        del sides[name]
    trained = setting.trained_tokens()
    sides["vocabulary"] = warm(Ours(setting).generator(False, trained))
    batches = {"peer": _best_batch(peer.generate, setting, {SAME_BATCH: same["peer"][0]})}
    batches["vocabulary"] = _best_batch(sides["vocabulary"], setting, {})
    with suppress(InputError):  # where `generate` would refuse it
        check_int8(DEVICE)
        sides["vocabulary_int8"] = warm(Ours(setting).generator(True, trained))
        batches["vocabulary_int8"] = batches["vocabulary"]
    best = _race_at(setting, rounds, sides, batches)
    int8 = ratio(best["vocabulary_int8"], best["peer"], "best_ratio_int8") if "vocabulary_int8" in best else {}
    return {
        **ratio(same["ours"], same["peer"]),
        **medians(same),
        "peer_attention": attention,
        **ratio(best["vocabulary"], best["peer"], "best_ratio"),
        **int8,  # apart: its cost in CIDEr is less certain
        "best": medians(best) | {"batches": batches},
    }

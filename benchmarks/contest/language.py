"""The language side against the peer's."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch

from bevinstructor.data.packing import pack
from contest.meters import linear_flops, medians, peak_gb, product_rate, race, rate, ratio
from contest.sides import Ours, Peer
from contest.work import DEVICE, MAX_TOKENS, Setting, Work, chunks

STEP_TEXTS = 8 * 3
SAME_BATCH = 64
ROUND_TEXTS = 8 * SAME_BATCH

Job = Callable[[Work], object]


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


def _climb(generate: Callable[[Work, int], None], texts: Work, known: Mapping[int, float]) -> dict[int, float]:
    """The rate at each batch tried: larger ones while that gains, or else smaller ones."""
    rates = dict(known)

    def at(batch: int) -> float:
        if batch not in rates:
            try:
                rates[batch] = rate(lambda some: generate(some, batch), texts)
            except torch.OutOfMemoryError:
                rates[batch] = 0.0
            print("batch", batch, round(rates[batch], 2), file=sys.stderr, flush=True)
        return rates[batch]

    batch = SAME_BATCH
    while batch < len(texts) and at(2 * batch) > at(batch):
        batch *= 2
    while 1 < batch <= SAME_BATCH and at(batch // 2) > at(batch):
        batch //= 2
    return rates


def generation(setting: Setting, rounds: int, prepared: Path | None) -> dict[str, Any]:
    """First at the same batch. Then each side looks for its best batch, on the first round's texts."""
    spare, work = (
        [text._replace(target=text.target[:16]) for text in setting.texts[-SAME_BATCH:]],
        chunks(setting.texts, ROUND_TEXTS)[:rounds],
    )
    attention, peer = _faster_peer(setting, lambda peer: partial(peer.generate, batch=SAME_BATCH), spare)
    sides: dict[str, Callable[..., None]] = {"peer": peer.generate, "ours": Ours(setting).generator()}
    if prepared:
        sides["whole"] = Ours(setting, prepared).generator()
    for name in sides.keys() - {"peer"}:
        sides[name](spare, SAME_BATCH)
    rates = race({name: partial(side, batch=SAME_BATCH) for name, side in sides.items()}, work)

    tried = {"peer": _climb(peer.generate, work[0], {SAME_BATCH: rates["peer"][0]})}
    del sides
    for name, int8 in (("vocabulary", False), ("vocabulary_int8", True)):
        side = Ours(setting).generator(int8, setting.trained_tokens())
        side(spare, SAME_BATCH)
        tried[name] = _climb(side, work[0], {})
    peers, cut, int8_too = (max(by_batch.values()) for by_batch in tried.values())
    return {
        **ratio(rates["ours"], rates["peer"]),
        **medians(rates),
        "peer_attention": attention,
        "best_ratio": round(cut / peers, 2),
        "best_ratio_int8": round(int8_too / peers, 2),  # apart, since its cost in CIDEr is less certain
        "by_batch": {name: {size: round(by[size], 2) for size in sorted(by)} for name, by in tried.items()},
    }

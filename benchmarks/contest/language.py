"""The language side against the peer's."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from bevinstructor.data.packing import pack
from contest.meters import linear_flops, medians, peak_gb, product_rate, race, rate, ratio
from contest.sides import Ours, Peer
from contest.work import DEVICE, MAX_TOKENS, Setting, Work, chunks

STEP_TEXTS = 8 * 3
SAME_BATCH, BATCHES = 64, (64, 128, 256)
ROUND_TEXTS = 8 * SAME_BATCH

Job = Callable[[Work], object]


def _faster_peer(setting: Setting, job_of: Callable[[Peer], Job], trial: Work) -> tuple[str, Peer]:
    peers = {attention: Peer(setting, attention) for attention in ("sdpa", "eager")}
    for peer in peers.values():
        job_of(peer)(_cut(trial, 4))
    return max(peers.items(), key=lambda item: rate(job_of(item[1]), trial))


def _cut(texts: Work, tokens: int) -> Work:
    return [text._replace(target=text.target[:tokens]) for text in texts]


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


def generation(setting: Setting, rounds: int, prepared: Path | None) -> dict[str, Any]:
    """First at the same batch. Then each side tries every batch on the first round's texts, and keeps its best."""
    spare, work = _cut(setting.texts[-SAME_BATCH:], 24), chunks(setting.texts, ROUND_TEXTS)[:rounds]
    attention, peer = _faster_peer(setting, lambda peer: partial(peer.generate, batch=SAME_BATCH), spare)
    sides: dict[str, Callable[..., None]] = {"peer": peer.generate, "ours": Ours(setting).generator()}
    if prepared:
        sides["whole"] = Ours(setting, prepared).generator()
    for name in sides.keys() - {"peer"}:
        sides[name](spare, SAME_BATCH)
    rates = race({name: partial(side, batch=SAME_BATCH) for name, side in sides.items()}, work)

    sides = {"peer": peer.generate, "lossy": Ours(setting).generator(int8=True, vocabulary=setting.trained_tokens())}
    sides["lossy"](spare, SAME_BATCH)
    tries = {f"{name}_{batch}": partial(side, batch=batch) for batch in BATCHES for name, side in sides.items()}
    del tries[f"peer_{SAME_BATCH}"]
    tried = {f"peer_{SAME_BATCH}": rates["peer"][:1]} | race(tries, work[:1])
    best = {name: max(tried[f"{name}_{batch}"][0] for batch in BATCHES) for name in sides}
    return {
        **ratio(rates["ours"], rates["peer"]),
        **medians(rates),
        "peer_attention": attention,
        "best_ratio": round(best["lossy"] / best["peer"], 2),
        "by_batch": medians(tried),
    }

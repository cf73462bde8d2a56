"""Time, memory and arithmetic."""

import multiprocessing
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import accumulate
from statistics import median
from typing import Any

import torch
from torch.profiler import profile
from torch.utils.flop_counter import FlopCounterMode

from bevinstructor.models.products import FixedLinear
from contest.work import DEVICE, DTYPE

Rates = dict[str, list[float]]  # each side's, round by round


def in_new_process[T](work: Callable[..., T], *args: object) -> T:
    """So that it inherits no other work's memory or compiled kernels."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *args).result()


def seconds(work: Callable[[], object]) -> float:
    def now() -> float:
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    start = now()
    work()
    return now() - start


def rate[T](job: Callable[[Sequence[T]], object], items: Sequence[T]) -> float:
    return len(items) / seconds(lambda: job(items))


def race[T](
    sides: Mapping[str, Callable[[Sequence[T]], object]],
    rounds: Sequence[Sequence[T]],
    counts: Mapping[str, int] | None = None,
) -> Rates:
    """The sides take turns on the same items, or each on its count of the first. Returns items a second."""
    rates: Rates = {name: [] for name in sides}
    for items in rounds:
        for name, job in sides.items():
            rates[name].append(rate(job, items[: counts[name]] if counts else items))
        print({name: round(values[-1], 2) for name, values in rates.items()}, file=sys.stderr, flush=True)
    return rates


def medians(rates: Rates) -> dict[str, float]:
    return {f"{name}_per_s": round(median(values), 2) for name, values in rates.items()}


def ratio(ours: Sequence[float], theirs: Sequence[float], name: str = "ratio") -> dict[str, Any]:
    ratios = [round(one / other, 2) for one, other in zip(ours, theirs, strict=True)]
    return {name: round(median(ratios), 2), f"{name}_range": [min(ratios), max(ratios)]}


def peak_gb(work: Callable[[], object]) -> float:
    """The most that PyTorch's allocator held during the work, above what it held before."""
    if DEVICE.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return (torch.cuda.max_memory_allocated() - before) / 1e9
    with profile(profile_memory=True) as profiled:
        work()
    events = [event for event in profiled.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))) / 1e9


def linear_flops(work: Callable[[], object]) -> int:
    """Attention, which is padded, is left out."""
    with FlopCounterMode(display=False) as counter:
        work()
    counts = counter.get_flop_counts()["Global"]
    return sum(counts.get(op, 0) for op in (torch.ops.aten.mm, torch.ops.aten.addmm))


@torch.no_grad()
def product_rate() -> float:
    """FLOP/s: the best product seen at several sizes, with the weights laid out beforehand."""
    best, linear = 0.0, FixedLinear(torch.randn(4096, 4096, dtype=DTYPE, device=DEVICE))
    for rows in (256, 1024, 16384 if DEVICE.type == "cuda" else 2048):
        x = torch.randn(rows, 4096, dtype=DTYPE, device=DEVICE)
        best = max(best, *(2 * rows * 4096**2 / seconds(partial(linear, x)) for _ in range(10)))
    return best

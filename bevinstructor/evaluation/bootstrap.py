"""The paired bootstrap over routes. B resamples, R routes."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from bevinstructor.evaluation.tally import Floats, Tally, divide

RESAMPLES = 1000
LEAST_RESAMPLES = 100  # with fewer, each end of an interval rests on one or two of them
_DRAWS_AT_ONCE = 2**22


class Estimate(BaseModel):
    """A value and its 95% percentile interval. There is none if the value is undefined in some resample."""

    value: float
    interval: tuple[float, float] | None


class Gap(BaseModel):
    difference: Estimate
    ratio: Estimate | None  # None if the second score is 0


def paired_gaps(pairs: Sequence[tuple[Tally, Tally]], resamples: int = RESAMPLES, seed: int = 0) -> list[Gap]:
    """For each pair, the first score less the second, and over it. Every tally gets the same draws of routes."""
    scores = iter(_resampled([tally for pair in pairs for tally in pair], resamples, seed))
    gaps = []
    for (first, second), first_B, second_B in zip(pairs, scores, scores, strict=True):
        ours, theirs = first.score(), second.score()
        ratio = _estimate(ours / theirs, divide(first_B, second_B, np.nan)) if theirs else None
        gaps.append(Gap(difference=_estimate(ours - theirs, first_B - second_B), ratio=ratio))
    return gaps


def _resampled(tallies: Sequence[Tally], resamples: int, seed: int) -> list[Floats]:
    """Each tally's scores, [B]."""
    rng, routes = np.random.default_rng(seed), len(tallies[0].statistics_RK)
    at_once = max(1, _DRAWS_AT_ONCE // routes)
    statistics_RK = np.hstack([tally.statistics_RK for tally in tallies])
    totals = []
    for start in range(0, resamples, at_once):
        draws = (rng.integers(routes, size=routes) for _ in range(min(at_once, resamples - start)))
        times_BR = np.array([np.bincount(draw_R, minlength=routes) for draw_R in draws], float)
        totals.append(times_BR @ statistics_RK)
    ends = np.cumsum([tally.statistics_RK.shape[1] for tally in tallies])
    parts = np.hsplit(np.vstack(totals), ends[:-1])
    return [tally.formula(totals_BK) for tally, totals_BK in zip(tallies, parts, strict=True)]


def _estimate(value: float, values_B: Floats) -> Estimate:
    if np.isnan(values_B).any():
        return Estimate(value=value, interval=None)
    low, high = np.percentile(values_B, [2.5, 97.5])
    return Estimate(value=value, interval=(low, high))

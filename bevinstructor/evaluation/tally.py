"""A metric as statistics that add up over routes, so that any draw of the routes can be scored exactly.

R routes, K statistics.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Tally:
    statistics_RK: Floats
    formula: Callable[[Floats], Floats]  # from totals [..., K] to scores [...], which are NaN where undefined

    def totals(self) -> Floats:
        return self.statistics_RK.sum(axis=0)

    def score(self) -> float:
        return float(self.formula(self.totals()))

    def split(self, parts: int) -> list[Tally]:
        """For several systems' texts that were scored one after another."""
        return [Tally(part_RK, self.formula) for part_RK in np.split(self.statistics_RK, parts)]


def rate(hits_R: ArrayLike, chances_R: ArrayLike) -> Tally:
    statistics_RK = np.column_stack([np.asarray(hits_R, float), np.asarray(chances_R, float)])
    return Tally(statistics_RK, lambda totals: divide(totals[..., 0], totals[..., 1], np.nan))


def mean(values_R: ArrayLike) -> Tally:
    return rate(values_R, np.ones_like(values_R))


def divide(top: Floats, bottom: Floats, otherwise: float) -> Floats:
    """`otherwise` where `bottom` is 0."""
    return np.divide(top, bottom, out=np.full(np.shape(top), otherwise), where=bottom != 0)

"""The shortest paths between all of a building's N viewpoints."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import networkx as nx


class Atlas:
    def __init__(self, graph: nx.Graph) -> None:
        import networkx as nx
        from scipy.sparse.csgraph import dijkstra  # slow to import

        self.names: list[str] = list(graph)
        self.indices = {name: index for index, name in enumerate(self.names)}
        edges = nx.to_scipy_sparse_array(graph) if self.names else np.zeros((0, 0))
        # Where no path leads, the metres are infinite and the viewpoint before the last is negative.
        self.metres_NN, self._before_NN = dijkstra(edges, return_predecessors=True)

    def places(self, viewpoints: Iterable[str]) -> list[int]:
        return [self.indices[name] for name in viewpoints]

    def path(self, start: int, end: int) -> list[str] | None:
        backwards = [end]
        while (index := self._before_NN.item(start, backwards[-1])) >= 0:
            backwards.append(index)
        return [self.names[index] for index in reversed(backwards)] if backwards[-1] == start else None

    def viewpoints(self, most: int) -> NDArray[np.int64]:
        """[N, N]: how many viewpoints each path has. 0 if it has over `most`, or if there is no path."""
        counts_NN = np.eye(len(self.names), dtype=np.int64)
        for count in range(2, min(most, len(self.names)) + 1):
            before_NN = np.take_along_axis(counts_NN, self._before_NN.clip(0), axis=1)
            if not (reached_NN := (before_NN == count - 1) & (self._before_NN >= 0)).any():
                break
            counts_NN[reached_NN] = count
        return counts_NN

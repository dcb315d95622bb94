"""Implements the schedulers, which pick among nodes that are otherwise equally good."""

from bisect import bisect_left, insort
from collections.abc import Callable

from hacore.config.model import Scheduler
from hacrm.placement.search.indexed_problem import IndexedProblem, Piece


class Loads:
    """Tracks each node's load as the scheduler counts it. The ranking of nodes is updated when it is read."""

    def __init__(self, indexed: IndexedProblem) -> None:
        node_infos, scheduler = indexed.node_infos, indexed.settings.scheduler
        measured = scheduler is Scheduler.DYNAMIC
        self._counts_only = scheduler is Scheduler.BASIC
        self._count = [ballast.count for ballast in indexed.ballast]
        self._cpu = [round(node_info.other_cpu * 1000) if measured else 0 for node_info in node_infos]
        self._memory = [node_info.other_memory if measured else 0 for node_info in node_infos]
        for node, ballast in enumerate(indexed.ballast):
            self._cpu[node] += ballast.used_cpu
            self._memory[node] += ballast.used_memory
        self._cpu_share = [0.5 / (node_info.cpu * 1000) if node_info.cpu else 0.0 for node_info in node_infos]
        self._memory_share = [0.5 / node_info.memory if node_info.memory else 0.0 for node_info in node_infos]
        self._least_cpu_share = min(self._cpu_share[1:], default=0.0)
        self._least_memory_share = min(self._memory_share[1:], default=0.0)
        self._keys = [(0.0, 0, node) for node in range(len(node_infos))]
        self._ranking = self._keys[1:]
        self._stale = set(range(1, len(node_infos)))

    def add(self, node: int, piece: Piece, sign: int) -> None:
        self._count[node] += sign * len(piece.workloads)
        self._cpu[node] += sign * piece.used_cpu
        self._memory[node] += sign * piece.used_memory
        self._stale.add(node)

    def of(self, node: int) -> float:
        if self._counts_only:
            return self._count[node]
        return self._cpu[node] * self._cpu_share[node] + self._memory[node] * self._memory_share[node]

    def share(self, node: int, piece: Piece) -> float:
        """Returns what the piece adds to that node's load."""
        if self._counts_only:
            return len(piece.workloads)
        return piece.used_cpu * self._cpu_share[node] + piece.used_memory * self._memory_share[node]

    def score(self, node: int, piece: Piece) -> tuple[float, int, int]:
        """Lower is better. The count spreads resources that declare nothing."""
        return self.of(node) + self.share(node, piece), self._count[node], node

    def best(self, piece: Piece, mask: int, fits: Callable[[int], bool]) -> int | None:
        """Returns the node in `mask` that fits and has the lowest score."""
        if not mask & mask - 1:
            return mask.bit_length() - 1 if mask and fits(mask.bit_length() - 1) else None
        least: float = len(piece.workloads)
        if not self._counts_only:
            least = piece.used_cpu * self._least_cpu_share + piece.used_memory * self._least_memory_share
        best = None
        for load, count, node in self._ranked():
            if best and (load + least, count, node) > best:
                break
            if mask >> node & 1 and fits(node):
                score = (load + self.share(node, piece), count, node)
                best = min(best, score) if best else score
        return best[2] if best else None

    def _ranked(self) -> list[tuple[float, int, int]]:
        for node in self._stale:
            del self._ranking[bisect_left(self._ranking, self._keys[node])]
            self._keys[node] = (self.of(node), self._count[node], node)
            insort(self._ranking, self._keys[node])
        self._stale.clear()
        return self._ranking

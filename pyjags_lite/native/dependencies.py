"""Which slots depend on which, and an order in which to compute them."""

import graphlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csgraph, csr_array

from pyjags_lite.native.definitions import RoutineCall, Step, candidate_offsets
from pyjags_lite.native.memory import sparse_zeros
from pyjags_lite.native.numba_cache import native
from pyjags_lite.symbolic import ops


class CycleError(Exception):
    def __init__(self, slots: list[int]) -> None:
        self.slots = slots


class Adjacency(NamedTuple):
    """Compressed rows, named as in SciPy: the neighbours of v are ``indices[indptr[v] : indptr[v + 1]]``."""

    indptr: np.ndarray
    indices: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return (len(self.indptr) - 1,) * 2

    def of(self, vertices: np.ndarray) -> np.ndarray:
        """The neighbours of all these vertices."""
        counts = self.indptr[vertices + 1] - self.indptr[vertices]
        return self.indices[np.arange(counts.sum()) + (self.indptr[vertices + 1] - counts.cumsum()).repeat(counts)]


@native
def _sort_edges(sources: np.ndarray, targets: np.ndarray, starts: np.ndarray, ordered: np.ndarray) -> None:
    """A stable counting sort by source."""
    for edge in range(len(sources)):
        starts[sources[edge]] += 1
    for vertex in range(1, len(starts)):
        starts[vertex] += starts[vertex - 1]
    for edge in range(len(sources) - 1, -1, -1):
        starts[sources[edge]] -= 1
        ordered[starts[sources[edge]]] = targets[edge]


def _adjacency(sources: Sequence[np.ndarray], targets: Sequence[np.ndarray], size: int) -> Adjacency:
    tails, heads = (np.concatenate(ends, dtype=np.int32, casting="unsafe") for ends in (sources, targets))
    edges = Adjacency(np.zeros(size + 1, np.int32 if len(heads) < 2**31 else np.int64), np.empty_like(heads))
    _sort_edges(tails, heads, *edges)
    return edges


@native
def _spread(starts: np.ndarray, targets: np.ndarray, reached: np.ndarray, stack: np.ndarray, top: int) -> None:
    while top:
        top -= 1
        vertex = stack[top]
        for edge in range(starts[vertex], starts[vertex + 1]):
            if not reached[targets[edge]]:
                reached[targets[edge]] = True
                stack[top] = targets[edge]
                top += 1


@native
def _depths(
    starts: np.ndarray, targets: np.ndarray, waiting: np.ndarray, depth: np.ndarray, stack: np.ndarray, top: int
) -> None:
    """Kahn's algorithm. Vertices on or after a cycle are left waiting."""
    while top:
        top -= 1
        vertex = stack[top]
        for edge in range(starts[vertex], starts[vertex + 1]):
            child = targets[edge]
            if depth[child] <= depth[vertex]:
                depth[child] = depth[vertex] + 1
            waiting[child] -= 1
            if waiting[child] == 0:
                stack[top] = child
                top += 1


def _repeated(slot: np.ndarray, count: int) -> np.ndarray:
    """A view with a stride of 0, made several times faster than by ``broadcast_to``."""
    return np.ndarray(count, slot.dtype, slot, strides=(0,))


def _stack(seeds: np.ndarray) -> tuple[np.ndarray, int]:
    stack, found = sparse_zeros(len(seeds), np.int32), seeds.nonzero()[0]
    stack[: len(found)] = found
    return stack, len(found)


class Dependencies:
    """The graph of some steps. Its vertices are slots, then one hub for each set of a pick's candidates."""

    def __init__(self, steps: Iterable[Step], slots: int, links: Iterable[tuple[np.ndarray, np.ndarray]] = ()) -> None:
        self.slots = self.size = slots
        self._edges: list[Any] = [(np.empty(0, np.int32),) * 2, *links]
        for step in steps:
            if isinstance(step, RoutineCall):
                self._edges.append((step.read()[0], step.slots.repeat(step.input_count)))
                rest = step.written.reshape(step.rows, -1)[:, 1:]
                self._edges.append((step.slots.repeat(step.output_count - 1), rest.ravel()))
                continue
            for node in step.reads():
                read = self._hubs(node, step.rows) if node.op is ops.pick else node.array
                self._edges.append((read if len(read) == step.rows else _repeated(read, step.rows), step.slots))

    def _hubs(self, pick: Any, rows: int) -> np.ndarray:
        firsts, which = np.unique(pick.args[0].column(rows), return_inverse=True)
        offsets, hubs = candidate_offsets(pick), self.size + np.arange(len(firsts))
        self.size += len(firsts)
        self._edges.append(((firsts[:, None] + offsets).ravel(), hubs.repeat(len(offsets))))
        return hubs[which]

    @cached_property
    def children(self) -> Adjacency:
        sources, targets = zip(*self._edges, strict=True)
        return _adjacency(sources, targets, self.size)

    @cached_property
    def parents(self) -> Adjacency:
        sources, targets = zip(*self._edges, strict=True)
        return _adjacency(targets, sources, self.size)

    def _reach(self, edges: Adjacency, seeds: Iterable[np.ndarray]) -> np.ndarray:
        reached = np.zeros(self.size, bool)
        for slots in seeds:
            reached[slots] = True
        _spread(edges.indptr, edges.indices, reached, *_stack(reached))
        return reached

    def descendants(self, *seeds: np.ndarray) -> np.ndarray:
        """Marks the seeds and all that depends on them."""
        return self._reach(self.children, seeds)

    def ancestors(self, *seeds: np.ndarray) -> np.ndarray:
        return self._reach(self.parents, seeds)

    def depths(self) -> np.ndarray:
        """The longest path to each vertex."""
        waiting = np.bincount(self.children.indices, minlength=self.size)
        depth = np.zeros(self.size, np.int64)
        _depths(self.children.indptr, self.children.indices, waiting, depth, *_stack(waiting == 0))
        if waiting.any():
            path: dict[int, None] = {}
            vertex = int(waiting.argmax())
            while vertex not in path:
                path[vertex] = None
                above = np.sort(self.parents.of(np.array([vertex])))
                vertex = int(above[waiting[above].argmax()])
            visited = list(path)
            raise CycleError([slot for slot in visited[visited.index(vertex) :] if slot < self.slots])
        return depth


def generations(needs: Sequence[Iterable[int]]) -> list[list[list[int]]]:
    """Items that need each other are grouped, and each group comes in the generation after all that it needs."""
    needs = [list(needed) for needed in needs]
    try:
        return _sorted_groups(needs, range(len(needs)))
    except graphlib.CycleError:
        pairs = np.array([(other, item) for item, needed in enumerate(needs) for other in needed], np.int32)
        edges = csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(needs),) * 2)
        return _sorted_groups(needs, csgraph.connected_components(edges, connection="strong")[1].tolist())


def _sorted_groups(needs: Sequence[Iterable[int]], group_of: Sequence[int]) -> list[list[list[int]]]:
    members: dict[int, list[int]] = {}
    for item, group in enumerate(group_of):
        members.setdefault(group, []).append(item)
    sorter = graphlib.TopologicalSorter(
        {
            group: {group_of[other] for item in items for other in needs[item]} - {group}
            for group, items in members.items()
        }
    )
    sorter.prepare()
    result = []
    while sorter.is_active():
        ready = sorter.get_ready()
        result.append(sorted(members[group] for group in ready))
        sorter.done(*ready)
    return result


def writers_read(steps: Sequence[Step], slots: int) -> list[list[int]]:
    """For each step, the steps whose results it reads."""
    writer = sparse_zeros(slots, np.int32)
    for number, step in enumerate(steps, 1):
        writer[step.written] = number
    counts = [np.bincount(writer[np.concatenate([np.zeros(1, np.intp), *step.read()])]) for step in steps]
    return [count[1:].nonzero()[0].tolist() for count in counts]


def schedule(steps: Sequence[Step], slots: int) -> list[Step]:
    """The steps in order, with levels from 0. Those in a recursion get a level for each row."""
    needs, ordered, level = writers_read(steps, slots), [], 0
    for generation in generations(needs):
        recursions = [group for group in generation if len(group) > 1 or group[0] in needs[group[0]]]
        ordered += [replace(steps[group[0]], level=level) for group in generation if group not in recursions]
        level += 1
        for group in recursions:
            depth = Dependencies([steps[item] for item in group], slots).depths()
            ordered += [replace(steps[item], level=level + depth[steps[item].slots]) for item in group]
            level += int(depth.max()) + 1
    return ordered


def level_after(steps: Iterable[Any]) -> int:
    return max((int(np.max(step.level)) + 1 for step in steps), default=0)

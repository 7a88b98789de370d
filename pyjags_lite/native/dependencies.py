"""Which slots depend on which, and an order in which to compute them."""

from __future__ import annotations

import graphlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pyjags_lite.native.definitions import RoutineCall, Step, candidate_offsets
from pyjags_lite.native.numba_cache import native
from pyjags_lite.symbolic import ops

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class CycleError(Exception):
    def __init__(self, slots: list[int]) -> None:
        self.slots = slots


def _adjacency(sources: np.ndarray, targets: np.ndarray, size: int) -> csr_array:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(sources), bool), (sources, targets)), shape=(size, size))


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


def _stack(seeds: np.ndarray) -> tuple[np.ndarray, int]:
    stack, found = np.empty(len(seeds), np.int32), seeds.nonzero()[0]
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
                self._edges.append(
                    (self._hubs(node, step.rows) if node.op is ops.pick else node.column(step.rows), step.slots)
                )

    def _hubs(self, pick: Any, rows: int) -> np.ndarray:
        firsts, which = np.unique(pick.args[0].column(rows), return_inverse=True)
        offsets, hubs = candidate_offsets(pick), self.size + np.arange(len(firsts))
        self.size += len(firsts)
        self._edges.append(((firsts[:, None] + offsets).ravel(), hubs.repeat(len(offsets))))
        return hubs[which]

    @cached_property
    def children(self) -> csr_array:
        sources, targets = (
            np.concatenate(ends, dtype=np.int32, casting="unsafe") for ends in zip(*self._edges, strict=True)
        )
        self._edges = []
        return _adjacency(sources, targets, self.size)

    @cached_property
    def parents(self) -> csr_array:
        return self.children.T.tocsr()

    def _reach(self, edges: csr_array, seeds: Iterable[np.ndarray]) -> np.ndarray:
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
                above = self.parents.indices[self.parents.indptr[vertex] : self.parents.indptr[vertex + 1]]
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
        from scipy.sparse.csgraph import connected_components  # slow to import, and seldom needed

        pairs = np.array([(other, item) for item, needed in enumerate(needs) for other in needed], np.int32)
        return _sorted_groups(
            needs,
            connected_components(_adjacency(pairs[:, 0], pairs[:, 1], len(needs)), connection="strong")[1].tolist(),
        )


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
    writer = np.zeros(slots, np.int32)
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

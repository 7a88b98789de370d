"""Plans the QR factorisation of a sparse matrix as a list of Givens rotations, front by front.

Columns that never meet in a row share a *lane*, so every row is one short dense vector, and a rotation is a few SIMD
instructions. Lane 0 holds the right-hand side.
"""

import heapq
from typing import NamedTuple

import numpy as np


class Elimination(NamedTuple):
    lanes: np.ndarray  # of each column
    rotations: np.ndarray  # (pivot row, other row, lane that is cleared in the other)
    # For the derivative, in reverse: the rotations, with a lane of -1, and among them (pivot row, other row, lane)
    # wherever a row leaves the front of that lane's column.
    way_back: np.ndarray
    residuals: list[int]  # the rows that end up with only a right-hand side
    pivots: list[int]  # the row that each column's row of R ends up in
    later: dict[int, list[int]]  # the other columns in that row, for each column in the order of elimination


def _minimum_degree(rows: list[set[int]], columns: int, widest: int) -> dict[int, list[int]] | None:
    """SciPy has this order only inside SuperLU, whose import takes longer than the whole plan of a small model."""
    neighbours: list[set[int]] = [set() for _ in range(columns)]
    for row in rows:
        for column in row:
            neighbours[column] |= row
    # Ties go to the column that has waited longest, so that a chain is eliminated from both ends at once.
    waiting = sorted((len(near), 0, column) for column, near in enumerate(neighbours))
    position: dict[int, int] = {}
    while waiting:
        degree, _, column = heapq.heappop(waiting)
        if column in position or degree != len(near := neighbours[column]):
            continue
        if degree > widest:
            return None
        position[column] = len(position)
        near.discard(column)
        for other in near:
            neighbours[other] |= near
            neighbours[other].discard(column)
            heapq.heappush(waiting, (len(neighbours[other]), len(position), other))
    return {column: sorted(neighbours[column], key=position.__getitem__) for column in position}


def plan_elimination(rows: list[set[int]], columns: int, widest: int, most_rotations: float) -> Elimination | None:
    """``rows`` has the columns of each row. None if the plan passes a limit, or the columns cannot have full rank."""
    if (later := _minimum_degree(rows, columns, widest)) is None:
        return None
    lanes, position = [0] * columns, {column: place for place, column in enumerate(later)}
    for column in reversed(later):
        lanes[column] = min(set(range(1, len(later[column]) + 2)) - {lanes[other] for other in later[column]})
    filled = [sum([1 << lanes[column] for column in row], 1) for row in rows]  # a bit for each lane that is not zero
    arrivals: list[list[int]] = [[] for _ in range(columns)]
    residuals: list[int] = []
    for number, row in enumerate(rows):
        (arrivals[min(row, key=position.__getitem__)] if row else residuals).append(number)
    rotations, departures, pivots, depths = [], [], [0] * columns, [0] * len(rows)
    for column, others in later.items():
        front, triangle = [*[lanes[other] for other in (column, *others)], 0], dict[int, int]()
        for number in sorted(arrivals[column], key=lambda number: filled[number].bit_count()):
            for lane in front:
                if filled[number] >> lane & 1:
                    if (pivot := triangle.setdefault(lane, number)) == number:
                        break
                    filled[pivot] |= filled[number]
                    filled[number] = filled[pivot] ^ 1 << lane
                    depths[pivot] = depths[number] = depth = max(depths[pivot], depths[number]) + 1
                    rotations.append((depth, pivot, number, lane))
        if front[0] not in triangle or len(rotations) > most_rotations:
            return None
        pivots[column] = pivot = triangle.pop(front[0])
        for number in triangle.values():
            depths[number] += 1
            departures.append((depths[number], pivot, number, front[0]))
        (arrivals[others[0]] if others else residuals).extend(triangle.values())
    # In order of depth, neighbouring steps seldom wait for each other.
    steps = np.array(rotations + departures, np.int32).reshape(-1, 4)
    order = np.argsort(steps[:, 0], kind="stable")
    steps, rotates = steps[order, 1:], order < len(rotations)
    forwards, steps[rotates, 2] = steps[rotates], -1
    return Elimination(np.array(lanes), forwards, steps[::-1], residuals, pivots, later)

"""Short vectors of whole numbers that keep some linear forms as they are, and that generate all such vectors."""

import math
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction

type Vector = dict[int, int]  # its entries that are not zero
_LARGEST_DENOMINATOR = 10**6  # fractions with larger ones come within rounding of almost any number


def in_whole_numbers(positions: Iterable[int], coefficients: Sequence[float]) -> Vector | None:
    """A multiple of a form, or None if its coefficients have no plain ratios."""
    least = min(map(abs, coefficients))
    ratios = {value: Fraction(value / least).limit_denominator(_LARGEST_DENOMINATOR) for value in set(coefficients)}
    if not all(math.isclose(ratio, value / least, rel_tol=1e-14) for value, ratio in ratios.items()):
        return None
    common = math.lcm(*[ratio.denominator for ratio in ratios.values()])
    return {position: int(ratios[value] * common) for position, value in zip(positions, coefficients, strict=True)}


def _plus(a: Vector, times: int, b: Vector) -> Vector:
    result = dict(a)
    for position, entry in b.items():
        result[position] = result.get(position, 0) + times * entry
        if not result[position]:
            del result[position]
    return result


def _length(a: Vector) -> int:
    return sum(map(abs, a.values()))


def keeping(basis: Sequence[Vector], forms: Iterable[Vector]) -> list[Vector]:
    """A basis of the combinations of ``basis`` at which every form is zero, by Euclid's algorithm."""
    vectors, users = dict(enumerate(basis)), defaultdict(set)
    for number, vector in vectors.items():
        for position in vector:
            users[position].add(number)
    for form in sorted(forms, key=len):
        met = sorted({number for position in form for number in users[position] if number in vectors})
        values = {n: value for n in met if (value := sum(form.get(p, 0) * entry for p, entry in vectors[n].items()))}
        while len(values) > 1:
            pivot = min(values, key=lambda number: (abs(values[number]), _length(vectors[number])))
            for number in [number for number in values if number != pivot]:
                times = round(Fraction(values[number], values[pivot]))
                vectors[number] = _plus(vectors[number], -times, vectors[pivot])
                for position in vectors[pivot]:
                    users[position].add(number)
                values[number] -= times * values[pivot]
            values = {number: value for number, value in values.items() if value}
        for number in values:
            del vectors[number]
    return list(vectors.values())


def with_short_sums(basis: Sequence[Vector], tries: int) -> list[Vector]:
    """Adds the sums of two that cancel somewhere and are no longer than both. For a table, its 2 x 2 swaps."""
    vectors: list[Vector] = []
    users, seen, generator = defaultdict(list), set(), random.Random(0)

    def add(vector: Vector) -> None:
        sign = 1 if vector[min(vector)] > 0 else -1
        if (key := frozenset((position, sign * entry) for position, entry in vector.items())) not in seen:
            seen.add(key)
            vectors.append(vector)
            for position in vector:
                users[position].append(vector)

    def any_of(items: Sequence) -> int:
        return int(generator.random() * len(items))  # unlike choice(), the same in every version of Python

    for vector in basis:
        add(vector)
    for _ in range(tries if len(basis) > 1 else 0):
        a = vectors[any_of(vectors)]
        position = list(a)[any_of(list(a))]
        b = users[position][any_of(users[position])]
        if 0 < _length(new := _plus(a, -1 if a[position] * b[position] > 0 else 1, b)) <= max(_length(a), _length(b)):
            add(new)
    return vectors

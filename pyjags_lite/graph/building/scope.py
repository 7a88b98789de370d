"""The passes of a nest of loops, held as an array for each counter."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from pyjags_lite.errors import Span
from pyjags_lite.library.tensor import ShapeError
from pyjags_lite.symbolic.batches import label_rows, split_rows
from pyjags_lite.syntax import tree

MAX_SHAPES = 5_000  # that the passes of one relation may have, since each is built apart
PASS = "#pass"  # a counter that tells passes apart after they have been split, and that no model can name


@dataclass(frozen=True, eq=False)
class Scope:
    counters: dict[str, np.ndarray]
    count: int

    def numbers(self, node: tree.Expression) -> np.ndarray | None:
        """The number that each pass has in place of a node, if the passes are written out with different ones."""
        return None

    def place(self, span: Span, row: int = 0) -> Span:
        """Where a part of the relation is written for one pass. That differs only if the passes are written out."""
        return span

    def passes(self, rows: np.ndarray) -> Scope:
        return replace(self, counters={name: values[rows] for name, values in self.counters.items()}, count=len(rows))

    def nested(self, counter: str, parents: np.ndarray, values: np.ndarray) -> Scope:
        # As in JAGS, an outer counter hides an inner one of the same name.
        return replace(self, counters={counter: values} | self.passes(parents).counters, count=len(parents))


TOP = Scope({}, 1)


class Ragged(Exception):
    """Shapes differ between the passes: ``columns`` have an entry for each pass that tells them apart."""

    def __init__(self, *columns: np.ndarray) -> None:
        self.columns = columns


def by_shape[Result](scope: Scope, work: Callable[[Scope], Result]) -> Iterator[tuple[np.ndarray, Scope, Result]]:
    """Do the work for each set of passes whose shapes agree."""
    waiting = [(np.arange(scope.count), scope)]
    while waiting:
        rows, part = waiting.pop()
        try:
            result = work(part)
        except Ragged as ragged:
            classes = split_rows(*label_rows(ragged.columns, part.count))
            if len(classes) > MAX_SHAPES:
                raise ShapeError(f"at most {MAX_SHAPES:,} lengths for a range, but has {len(classes):,}") from None
            waiting += [(rows[chosen], part.passes(chosen)) for chosen in reversed(classes)]
        else:
            yield rows, part, result

"""Many lists of whole numbers at once: laid end to end in one array, with their sizes in another."""

from collections.abc import Callable

import numpy as np

from pyjags_lite.symbolic.batches import number_distinct


def spans(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each item's list, and its place in it."""
    lists = np.repeat(np.arange(len(sizes)), sizes)
    return lists, np.arange(len(lists)) - (sizes.cumsum() - sizes)[lists]


def fold(items: np.ndarray, sizes: np.ndarray, join: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """Reduce each list, none empty, by joining neighbours, so that a left branch holds a power of two of its items."""
    while len(items) > len(sizes):
        lists, places = spans(sizes)
        even = places % 2 == 0
        left = (even & (places + 1 < sizes[lists])).nonzero()[0]
        items = items.copy()
        items[left] = join(items[left], items[left + 1])
        items, sizes = items[even], (sizes + 1) // 2
    return items


def label_lists(items: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, int]:
    """Give equal lists equal labels from 0, and count the labels."""
    used = int(items.max()) + 1

    def join(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        nonlocal used
        labels, distinct = number_distinct(left * used + right)
        used += distinct
        return used - distinct + labels

    return number_distinct(fold(items, sizes, join))

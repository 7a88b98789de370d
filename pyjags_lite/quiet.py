"""Keeps NumPy's floating-point warnings from users. Infinities and NaN carry meaning here, and are checked for."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


@contextmanager
def quietly() -> Iterator[None]:
    """A block or a decorator for every way into the package that computes, and for each task of a worker thread.

    NumPy's setting belongs to a thread, so the caller's own is neither passed on to workers nor changed for others.
    """
    with np.errstate(all="ignore"):
        yield

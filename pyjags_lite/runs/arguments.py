"""Checks of the arguments that a run is given."""

from __future__ import annotations

import inspect
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from pyjags_lite.errors import DataError, JagsError
from pyjags_lite.formats import Values, as_values, read_value_sets

Names: TypeAlias = str | Iterable[str] | None
DEFAULT_CHAINS = 4


def whole(name: str, value: Any, least: int = 0, most: int = 10**15) -> int:
    if type(value) is int and least <= value <= most:  # the test for an abstract class is slow
        return value
    number: Any = value
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not least <= number <= most or number % 1:
        raise JagsError(f"{name} is {value!r}, but must be a whole number from {least} to {most:,}")
    return int(number)


def at_least(name: str, value: Any, least: float) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value) >= least:
        raise JagsError(f"{name} is {value!r}, but must be a number of at least {least:g}")
    return float(value)


def file_path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise JagsError(f"{name} is {value!r:.60}, but must be a path")
    return os.path.expanduser(value)


def draw_count(n_iter: Any, thin: Any) -> tuple[int, int]:
    """How many draws a chain keeps, and how many iterations apart."""
    n_iter, thin = whole("n_iter", n_iter, 1), whole("thin", thin, 1)
    if n_iter < thin:
        problem = f"n_iter is {n_iter} and thin is {thin}, so no draw would be kept"
        raise JagsError(problem, cure="n_iter counts iterations before thinning.")
    return n_iter // thin, thin


def monitored(names: Any) -> tuple[str, ...] | None:
    if names is None:
        return None
    if not isinstance(names, Iterable):
        cure = 'Give a name or a list of names first, then the length: sample(["mu"], n_iter=1000).'
        raise JagsError(f"the names to monitor are {names!r:.60}", cure=cure)
    return (names,) if isinstance(names, str) else tuple(sorted(map(str, names)))


def chains_for(inits: Any, n_chains: int | None) -> tuple[Any, int]:
    """``inits`` with its file read, and the number of chains: as given, else one for each set, else the default."""
    inits = _read_if_path(inits)
    if n_chains is None:
        n_chains = len(inits) if isinstance(inits, Sequence) and inits else DEFAULT_CHAINS
    return inits, n_chains


def _read_if_path(inits: Any) -> Any:
    if not isinstance(inits, str | os.PathLike):
        return inits
    return sets if len(sets := read_value_sets(inits)) > 1 else sets[0]


def inits_by_chain(inits: Any, n_chains: int) -> list[Values]:
    if callable(inits):
        parameters = inspect.signature(inits).parameters.values()
        numbered = any(p.name == "chain" or p.default is p.empty for p in parameters if p.kind is not p.VAR_KEYWORD)
        inits = [inits(chain + 1) if numbered else inits() for chain in range(n_chains)]
    inits = _read_if_path(inits)
    if isinstance(inits, Mapping) or not isinstance(inits, Sequence):
        return [as_values(inits, "inits")] * n_chains
    if len(inits) != n_chains:
        cure = f"Pass n_chains={len(inits)}, or one mapping for all the chains."
        raise DataError(f"there are {len(inits)} sets of initial values for {n_chains} chains", cure=cure)
    return [as_values(one, "inits") for one in inits]

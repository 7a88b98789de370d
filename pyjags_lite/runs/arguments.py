"""The arguments that say what a run is: its monitored names, length, chains and initial values."""

import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pyjags_lite.checks import whole
from pyjags_lite.errors import DataError, JagsError
from pyjags_lite.formats import Values, as_values, read_value_sets

type Names = str | Iterable[str] | None
DEFAULT_CHAINS = 4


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

"""Checks of the arguments that several results share."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from numbers import Integral, Real

import numpy as np

from pyjags_lite.errors import JagsError, did_you_mean

_MOST_LISTED = 12


def check_probability(name: str, value: float) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise JagsError(f"{name} is {value!r}", cure="Give a number between 0 and 1, such as 0.95 for 95%.")


def check_count(name: str, value: int, least: int = 1) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise JagsError(f"{name} is {value!r}", cure=f"Give a whole number of at least {least}.")


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise JagsError(
            f"{name} is {value!r}", cure=f"{did_you_mean(str(value), choices)}Choose from {listed(choices)}."
        )


def as_list(names: str | Iterable[str]) -> list[str]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def generator(seed: int | None) -> np.random.Generator:
    if seed is not None:
        check_count("seed", seed, least=0)
    return np.random.default_rng(seed)


def listed(names: Collection[str]) -> str:
    """The names with commas between them, cut short if there are many."""
    rest = len(names) - _MOST_LISTED
    return ", ".join(list(names)[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")

"""Checks of the plain arguments that users pass: numbers, choices, seeds and paths."""

import os
from collections.abc import Collection, Iterable
from numbers import Real
from typing import Any

import numpy as np

from pyjags_lite.errors import JagsError, did_you_mean, listed

MAX_SEED = 2**128


def whole(name: str, value: Any, least: int = 0, most: int = 10**15) -> int:
    if type(value) is int and least <= value <= most:  # the test for an abstract class is slow
        return value
    number: Any = value
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= number <= most or number % 1:
        raise JagsError(f"{name} is {value!r}, but must be a whole number from {least} to {most:,}")
    return int(number)


def at_least(name: str, value: Any, least: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= least:
        raise JagsError(f"{name} is {value!r}, but must be a number of at least {least:g}")
    return float(value)


def file_path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise JagsError(f"{name} is {value!r:.60}, but must be a path")
    return os.path.expanduser(value)


def check_probability(name: str, value: float) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise JagsError(f"{name} is {value!r}", cure="Give a number between 0 and 1, such as 0.95 for 95%.")


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise JagsError(
            f"{name} is {value!r}", cure=f"{did_you_mean(str(value), choices)}Choose from {listed(choices)}."
        )


def as_list(names: str | Iterable[str]) -> list[str]:
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else whole("seed", seed, 0, MAX_SEED))

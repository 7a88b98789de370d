"""Gathers data from several files and ``name=value`` arguments."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Sequence

from pyjags_lite.errors import DataError, did_you_mean
from pyjags_lite.formats import Values, as_values, read_values

_ASSIGNMENT = re.compile(r"\s*([A-Za-z.][\w.]*)\s*=(.*)", re.DOTALL)
_AS_JSON = {"NA": "null", "None": "null", "TRUE": "true", "FALSE": "false", "Inf": "Infinity"}


def names_in(values: Values) -> list[str]:
    return [*values.arrays, *values.unusable]


def copy_item(source: Values, name: str, target: Values, new_name: str) -> None:
    target.refuse(new_name, source.unusable.get(name, ""))  # also forgets what the name held before
    if name in source.arrays:
        del target.unusable[new_name]
        target.arrays[new_name] = source.arrays[name]
    if name in source.labels:
        target.labels[new_name] = source.labels[name]
    if name in source.ordered:
        target.ordered.add(new_name)


def overlay(target: Values, source: Values) -> list[str]:
    """Add the source's items to the target, and return the names that they replace."""
    replaced = [name for name in names_in(source) if name in target.arrays or name in target.unusable]
    for name in names_in(source):
        copy_item(source, name, target, name)
    target.rng |= source.rng
    return replaced


def gather(sources: Sequence[str], renamings: Iterable[str] = ()) -> Values:
    """The data of ``--data`` and ``--rename``. A name that two files give differently is an error if it is used."""
    new_names, data, seen = dict(map(_renaming, renamings)), Values(), set()
    origins: dict[str, str] = {}
    typed = [source for source in sources if _ASSIGNMENT.fullmatch(source) and not os.path.exists(source)]
    for path in (source for source in sources if source not in typed):
        values = read_values(path)
        seen.update(names_in(values))
        for name in names_in(values):
            new_name, origin = new_names.get(name, name), f"{name} in {path}"
            if new_name not in origins:
                copy_item(values, name, data, new_name)
            elif not _same(values, name, data, new_name):
                data.refuse(new_name, f"{origins[new_name]} and {origin} both give {new_name}\nRename or remove one.")
            origins.setdefault(new_name, origin)
    for name in new_names.keys() - seen:
        held = ", ".join(sorted(seen)[:40]) or "nothing"
        cure = f"{did_you_mean(name, seen)}Write --rename OLD=NEW. The files hold {held}."
        raise DataError(f"cannot rename {name}: no data file has it", cure=cure)
    for source in typed:
        overlay(data, _typed_value(source))
    return data


def _same(one: Values, name: str, other: Values, other_name: str) -> bool:
    if name not in one.arrays or other_name not in other.arrays:
        return False
    first, second = one.arrays[name], other.arrays[other_name]
    same_labels = one.labels.get(name) == other.labels.get(other_name)
    return same_labels and first.shape == second.shape and first.tobytes() == second.tobytes()


def _renaming(text: str) -> tuple[str, str]:
    old, _, new = (part.strip() for part in text.rpartition("="))
    if not (old and new):
        raise DataError(f"cannot understand --rename {text}", cure="Write --rename OLD=NEW, as in ern_mean=ern.")
    return old, new


def _typed_value(source: str) -> Values:
    name, _, text = (part.strip() for part in source.partition("="))
    as_json = re.sub(r"[A-Za-z]+", lambda word: _AS_JSON.get(word[0], word[0]), text)
    try:
        value = json.loads(re.sub(r"(?<!\d)\.(?=\d)", "0.", as_json))
    except (ValueError, RecursionError):
        cure = f"Give a number, NA or a list, as in {name}=0.5 or '{name}=[1, 2, NA]'."
        raise DataError(f"cannot understand --data {source:.80}", cure=cure) from None
    return as_values({name: value}, "--data")

"""Gathers data from several files and ``name=value`` arguments."""

import json
import os
import re
from collections.abc import Iterable, Sequence

from pyjags_lite.errors import DataError, did_you_mean
from pyjags_lite.formats import Values, as_values, read_values
from pyjags_lite.formats.merging import merged, overlay

_NAME_AND_SIGN = r"\s*[A-Za-z.][\w.]*\s*="
_AS_JSON = {"NA": "null", "None": "null", "TRUE": "true", "FALSE": "false", "Inf": "Infinity"}


def gather(sources: Sequence[str], renamings: Iterable[str] = ()) -> Values:
    """The data of ``--data`` and ``--rename``. A name that two files give differently is an error if it is used."""
    new_names = dict(map(_renaming, renamings))
    typed = [source for source in sources if re.match(_NAME_AND_SIGN, source) and not os.path.exists(source)]
    files = [(path, read_values(path)) for path in sources if path not in typed]
    data, seen = merged(files, new_names), {name for _, values in files for name in values.names}
    for name in new_names.keys() - seen:
        held = ", ".join(sorted(seen)[:40]) or "nothing"
        cure = f"{did_you_mean(name, seen)}Write --rename OLD=NEW. The files hold {held}."
        raise DataError(f"cannot rename {name}: no data file has it", cure=cure)
    for source in typed:
        overlay(data, _typed_values(source))
    return data


def _renaming(text: str) -> tuple[str, str]:
    old, _, new = (part.strip() for part in text.rpartition("="))
    if not (old and new):
        raise DataError(f"cannot understand --rename {text}", cure="Write --rename OLD=NEW, as in ern_mean=ern.")
    return old, new


def _typed_values(source: str) -> Values:
    """No value holds an equals sign, so a comma before ``name=`` can only begin another item."""
    items: dict[str, object] = {}
    for item in re.split(rf",(?={_NAME_AND_SIGN})", source):
        name, _, text = (part.strip() for part in item.partition("="))
        if name in items:
            raise DataError(f"--data {source:.80} gives {name} twice", cure="Remove one.")
        items[name] = _typed_value(name, text)
    return as_values(items, "--data")


def _typed_value(name: str, text: str) -> object:
    as_json = re.sub(r"[A-Za-z]+", lambda word: _AS_JSON.get(word[0], word[0]), text)
    try:
        return json.loads(re.sub(r"(?<!\d)\.(?=\d)", "0.", as_json))
    except ValueError, RecursionError:
        cure = f"Give a number, NA or a list, as in {name}=0.5 or '{name}=[1, 2, NA]'."
        raise DataError(f"cannot understand --data {name}={text:.80}", cure=cure) from None

"""The parts of Samples, to and from archives and CODA files."""

import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pyjags_lite import formats
from pyjags_lite.errors import DataError
from pyjags_lite.formats.disk import FilePath
from pyjags_lite.posterior.monitor import Monitor
from pyjags_lite.posterior.sampling import Statistics, Survey
from pyjags_lite.posterior.verdict.examination import Examination
from pyjags_lite.posterior.verdict.findings import Cause, Finding

Parts = tuple[np.ndarray, Sequence[Monitor], np.ndarray]  # draws, monitors, iterations

_KIND = "samples"
_ELEMENT = re.compile(r"([^\[\]]+)\[([1-9]\d{0,8}(?:,[1-9]\d{0,8})*)\]")
_LARGEST_VARIABLE = 2**40


class Usage(NamedTuple):
    """How many observed values the draws rest on, and how many more in the data no node used."""

    used: int
    unused: int


class Extras(NamedTuple):
    """What only a model's own draws have."""

    usage: Usage | None
    statistics: Statistics | None
    survey: Survey | None
    examined: Examination


def save(
    path: FilePath, draws: np.ndarray, monitors: Sequence[Monitor], iterations: np.ndarray, extras: Extras
) -> None:
    described = [[m.text, m.variable, [int(n) for n in m.shape], len(m.positions), m.labels] for m in monitors]
    positions = np.concatenate([np.empty(0, dtype=np.int64), *(monitor.positions for monitor in monitors)])
    arrays = {"draws": draws, "positions": positions, "iterations": iterations}
    arrays["continuous"] = np.concatenate([np.empty(0, bool), *(monitor.marks_continuous() for monitor in monitors)])
    arrays |= {"statistics": extras.statistics.words} if extras.statistics else {}
    if extras.examined.log_density is not None:
        arrays["log_density"] = extras.examined.log_density
    header = {"usage": extras.usage, "survey": extras.survey, "findings": extras.examined.findings}
    formats.write_archive(path, _KIND, {"monitors": described} | header, arrays)


def load(path: FilePath) -> tuple[Parts, Extras]:
    header, arrays = formats.read_archive(path, _KIND)
    monitors, first = [], 0
    try:
        for text, variable, shape, count, labels in header["monitors"]:
            named = tuple(None if names is None else tuple(names) for names in labels)
            own = slice(first, first + count)
            continuous = arrays["continuous"][own] if "continuous" in arrays else None  # 0.2.0 did not save it
            monitors.append(Monitor(text, variable, tuple(shape), arrays["positions"][own], named, continuous))
            first += count
        return (arrays["draws"], monitors, arrays["iterations"]), _extras(header, arrays)
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"{os.fspath(path)} does not describe its draws ({error!r})", cure="Save it again.") from error


def _extras(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Extras:
    """0.2.0 saved only the usage."""
    usage = Usage(*map(int, header["usage"])) if header.get("usage") else None
    words, heights, survey = arrays.get("statistics"), arrays.get("log_density"), None
    statistics = None if words is None else Statistics(words.astype(np.int64, copy=False))
    if any(part is not None and part.shape != arrays["draws"].shape[:2] for part in (words, heights)):
        raise ValueError("statistics of another shape")
    if header.get("survey"):
        survey = Survey.from_lists(*header["survey"])
    findings = tuple(Finding(Cause(cause), str(text), bool(fails)) for cause, text, fails in header.get("findings", ()))
    return Extras(usage, statistics, survey, Examination(findings, heights))


def load_coda(path: FilePath) -> Parts:
    names, draws, iterations = formats.read_coda(path)
    return draws, _monitors_named(names), iterations


def _monitors_named(names: Sequence[str]) -> list[Monitor]:
    """Monitors with these columns in this order. A variable is as large as its largest subscripts."""
    elements = [_element(name) for name in names]
    subscripts_of = defaultdict(list)
    for variable, subscripts in elements:
        subscripts_of[variable].append(subscripts)
    shapes = {
        variable: tuple(map(max, zip(*subscripts, strict=True)))
        for variable, subscripts in subscripts_of.items()
        if len(set(map(len, subscripts))) == 1
    }
    monitors = []
    for variable, run in itertools.groupby(range(len(names)), key=lambda column: elements[column][0]):
        columns, shape = list(run), shapes.get(variable)
        if not shape or math.prod(shape) > _LARGEST_VARIABLE:  # scalars, and names that make up no array
            monitors += [Monitor(names[column], names[column], (), np.zeros(1, dtype=np.int64)) for column in columns]
            continue
        indices = np.array([elements[column][1] for column in columns]) - 1
        text = names[columns[0]] if len(columns) == 1 else variable
        monitors.append(Monitor(text, variable, shape, np.ravel_multi_index(tuple(indices.T), shape, order="F")))
    return monitors


def _element(name: str) -> tuple[str, tuple[int, ...]]:
    match = _ELEMENT.fullmatch(name.replace(", ", ","))
    return (match[1], tuple(map(int, match[2].split(",")))) if match else (name, ())

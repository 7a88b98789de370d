"""CODA files: an index of columns, and a file of draws for each chain."""

import contextlib
import io
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pyjags_lite.errors import DataError, warn
from pyjags_lite.formats.disk import FilePath, cannot, read_text, replacing

_INDEX_LINE = re.compile(r'\s*"?(.+?)"?\s+(\d{1,18})\s+(\d{1,18})\s*')


class Coda(NamedTuple):
    """``draws[chain, draw, column]``, NaN where a column was not monitored at that iteration."""

    names: list[str]
    draws: np.ndarray
    iterations: np.ndarray


class Trace(NamedTuple):
    """One column, ``draws[chain, draw]``, with iterations of its own."""

    name: str
    draws: np.ndarray
    iterations: np.ndarray


def write_coda(
    stem_or_dir: FilePath, names: Sequence[str], draws: np.ndarray, iterations: ArrayLike, digits: int = 6
) -> None:
    """Write ``draws[chain, draw, column]``. A directory, or a path that ends in a slash, takes the stem ``CODA``."""
    draws, iterations = np.asarray(draws), np.asarray(iterations)
    if draws.shape[1:] != (iterations.size, len(names)):
        raise DataError(f"draws of shape {draws.shape} do not fit {iterations.size} iterations of {len(names)} columns")
    traces = [Trace(name, draws[:, :, column], iterations) for column, name in enumerate(names)]
    write_traces(_stem(stem_or_dir), traces, digits=digits)


def write_traces(stem: FilePath, traces: Sequence[Trace], pooled: bool = False, digits: int = 6) -> None:
    """Write columns that may differ in start and thinning. ``pooled`` ones go to ``index0`` and ``chain0``."""
    stem = os.path.expanduser(stem)
    try:
        Path(f"{stem}index.txt").parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot("write", stem, error) from None
    n_chains = len(traces[0].draws) if traces else 0
    for chain in range(n_chains):
        _write_chain(_chain_path(stem, 0 if pooled else chain + 1), traces, chain, digits)
    with replacing(f"{stem}index{'0' if pooled else ''}.txt") as file:
        last = 0
        for trace in traces:
            first, last = last + 1, last + len(trace.iterations)
            name = f'"{trace.name}"' if re.search(r"[\s#']", trace.name) else trace.name
            file.write(f"{name} {first} {last}\n".encode())
    if not pooled and (stale := _chain_path(stem, n_chains + 1)).exists():
        message = f"{stale} is left from an earlier run with more chains. Remove it, or it will be read with this run."
        warn(message)


def _write_chain(path: Path, traces: Sequence[Trace], chain: int, digits: int) -> None:
    iterations, template = None, b""
    with replacing(path) as file:
        for trace in traces:
            # The iteration numbers are formatted once, and a whole column then takes one % operation.
            if trace.iterations is not iterations:
                iterations = trace.iterations
                template = b"".join([b"%d  %%.%dg\n" % (number, digits) for number in np.asarray(iterations).tolist()])
            lines = template % tuple(trace.draws[chain].tolist())
            file.write(lines.replace(b"nan", b"NA").replace(b"inf", b"Inf") if b"n" in lines else lines)


def read_coda(stem_or_dir: FilePath) -> Coda:
    """Read all the chains of a stem, of a directory that holds ``CODAindex.txt``, or of an index file."""
    stem = _stem(stem_or_dir)
    if os.path.isfile(stem):
        stem = stem.removesuffix("index.txt")
    index = _read_index(f"{stem}index.txt")
    n_lines = max(lines.stop for lines in index.values())
    paths = [
        _chain_path(stem, 1),
        *itertools.takewhile(Path.exists, (_chain_path(stem, k) for k in itertools.count(2))),
    ]
    chains = [_read_chain(path, n_lines) for path in paths]
    numbers = np.ascontiguousarray(chains[0]["iteration"])
    for path, chain in zip(paths, chains, strict=True):
        if not np.array_equal(chain["iteration"], numbers):
            raise DataError(f"{path} and {paths[0]} have different iteration numbers", cure="Are they from one run?")
    iterations = np.unique(numbers)
    draws = np.full((len(chains), iterations.size, len(index)), np.nan)
    for column, (name, lines) in enumerate(index.items()):
        if (np.diff(numbers[lines]) <= 0).any():
            raise DataError(f"{paths[0]}: the iterations of {name} do not increase", cure="Is the index of this run?")
        draws[:, np.searchsorted(iterations, numbers[lines]), column] = [chain["value"][lines] for chain in chains]
    return Coda(list(index), draws, iterations.astype(np.int64))


def _stem(stem_or_dir: FilePath) -> str:
    stem = os.path.expanduser(stem_or_dir)
    return os.path.join(stem, "CODA") if os.path.isdir(stem) or stem.endswith(("/", os.sep)) else stem


def _chain_path(stem: str, number: int) -> Path:
    return Path(f"{stem}chain{number}.txt")


def _read_index(path: str) -> dict[str, slice]:
    index = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        match = _INDEX_LINE.fullmatch(line)
        if not match or not 1 <= int(match[2]) <= int(match[3]) + 1:
            raise DataError(f"{path}, line {number}: expected a name, a first and a last line, but found {line!r:.60}")
        index[match[1]] = slice(int(match[2]) - 1, int(match[3]))
    if not index:
        raise DataError(f"{path} lists no columns")
    return index


def _read_chain(path: Path, n_lines: int) -> np.ndarray:
    text = read_text(path).replace("NA", "nan")
    table = _parse_draws(text)
    if table is None or not (np.abs(table["iteration"]) < 2**53).all():
        lines = enumerate(text.split("\n"), 1)
        number, line = next(((number, line) for number, line in lines if not _is_draw(line)), (1, text))
        raise DataError(f"{path}, line {number}: expected an iteration and a value, but found {line!r:.60}")
    if len(table) != n_lines:
        raise DataError(
            f"{path} has {len(table)} lines, but the index describes {n_lines}",
            cure="The file was cut short, or is from another run.",
        )
    return table


def _parse_draws(text: str) -> np.ndarray | None:
    for counter in np.int64, np.float64:  # integers parse faster, but R writes 100000 as 1e+05
        columns = np.dtype([("iteration", counter), ("value", np.float64)])
        if not text or text.isspace():
            return np.empty(0, columns)
        with contextlib.suppress(ValueError):
            return np.loadtxt(io.StringIO(text), columns, ndmin=1, comments=None)
    return None


def _is_draw(line: str) -> bool:
    return re.fullmatch(r"\s*(\d+\s+[+-]?([\d.]+(e[+-]?\d+)?|inf|nan)\s*)?", line, re.IGNORECASE) is not None

"""The values in an R dump (filled by columns) or a WinBUGS list (filled by rows)."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from lark import Token

from pyjags_lite.errors import DataError
from pyjags_lite.formats.rsyntax import RCall, RNode, error_at, parse_numbers, parse_r, unquote
from pyjags_lite.formats.values import RNG_PREFIX, Values

MAX_ELEMENTS = 100_000_000  # of a value that the file does not spell out, such as 1:n

_MISSING = ("NA", "NaN", "NA_real_", "NA_integer_", "NA_character_")
_CONSTANTS = {"TRUE": 1.0, "T": 1.0, "FALSE": 0.0, "F": 0.0} | dict.fromkeys(_MISSING, math.nan)
_WRITE_IT_OUT = "The file is read, never run. Load it in R and write it again with dump()."

# Where a value stands decides how structure() fills an array.
_Place = Literal["dump", "bare list", "assigned list"]


class _Factor(NamedTuple):
    codes: np.ndarray
    levels: tuple[str, ...]


def read_r(text: str, path: str) -> list[Values]:
    """One set of values for a dump, or one for each ``list(...)``."""
    try:
        return [_to_values(members, path) for members in _Reader(text, path).sets()]
    except RecursionError:
        raise DataError(f"{path}: brackets are nested too deeply") from None


def _to_values(members: dict[str, Any], path: str) -> Values:
    values = Values()
    for name, value in members.items():
        if isinstance(value, dict):
            values.refuse(name, f"{path}: {name} is a list or a data frame\nDump its parts under names of their own.")
        elif isinstance(value, _Factor):
            values.arrays[name], values.labels[name] = value
            values.ordered.add(name)
        elif name.startswith(RNG_PREFIX):
            is_whole = value.dtype.kind == "f" and (np.abs(value) < 2**63).all() and (value % 1 == 0).all()
            values.add(name, (value.astype(np.int64) if is_whole else value).tolist())
        else:
            values.add(name, value, path)
    return values


class _Reader:
    """Gives each node its value: an array (of objects if it holds strings), a factor, or a dict for a list."""

    def __init__(self, text: str, path: str) -> None:
        self.text, self.path = text, path
        self.place: _Place = "dump"

    def sets(self) -> list[dict[str, Any]]:
        entries = parse_r(self.text, self.path)
        if entries and all(name is None for name, _ in entries):
            self.place = "bare list"
            return [self.members(node) for _, node in entries]
        if len(entries) == 1 and isinstance(entries[0][1], RCall) and entries[0][1].function == "list":
            self.place = "assigned list"
        named = self.named(entries)
        only = next(iter(named.values())) if len(named) == 1 else None
        return [only if isinstance(only, dict) else named]

    def error(self, node: RNode, problem: str, cure: str = "", offset: int = 0) -> DataError:
        return error_at(self.text, self.path, (node.start_pos or 0) + offset, problem, cure)

    def members(self, node: RNode) -> dict[str, Any]:
        value = self.value(node)
        if not isinstance(value, dict):
            raise self.error(node, "this value has no name", "Write name <- value, or list(name = value).")
        return value

    def named(self, entries: list[tuple[str | None, RNode]]) -> dict[str, Any]:
        for name, node in entries:
            if name is None:
                raise self.error(node, "this value has no name", "Write name <- value, or list(name = value).")
        return {str(name): self.value(node) for name, node in entries}

    def value(self, node: RNode) -> Any:
        if not isinstance(node, RCall):
            return self.literal(node)
        match node.function:
            case "list" | "data.frame":
                return self.named(node.arguments)
            case "c":
                return self.concatenation(node)
            case ":":
                first, last = (self.numbers(end).item() for _, end in node.arguments)
                count = self.checked_size(node, abs(last - first) + 1)
                return first + np.arange(count) * math.copysign(1, last - first)
            case "as.integer":
                return np.trunc(self.numbers(self.bind(node, "x")["x"]))
            case "as.numeric" | "as.double":
                return self.numbers(self.bind(node, "x")["x"])
            case "numeric" | "integer" | "double" | "logical" | "character":
                return np.zeros(self.count(self.bind(node, "length")["length"]))
            case "rep":
                return self.repetition(node)
            case "structure":
                return self.structure(node)
            case "matrix":
                return self.matrix(node)
            case "array":
                given = self.bind(node, "data", "dim", "dimnames", required=2)
                return self.shaped(node, self.array(given["data"]), self.sizes(given["dim"]), "F", recycle=True)
        raise self.error(node, f"{node.function}() cannot be used in a data file", _WRITE_IT_OUT)

    def literal(self, token: Token) -> np.ndarray:
        if token.type == "VECTOR":
            return self.vector(token)
        if token.type == "STRING":
            return np.array(unquote(token), dtype=object)
        if token.type == "NUMBER":
            return np.array(float("".join(token.split()).rstrip("L")))
        if token == "NULL":
            return np.empty(0)
        if token not in _CONSTANTS:
            raise self.error(token, f"{token.value!r} is not a number", "Write a number, or NA if it is missing.")
        return np.array(_CONSTANTS[token])

    def vector(self, token: Token) -> np.ndarray:
        offset = token.index("(") + 1
        body = token.value[offset:-1].rstrip().removesuffix(",")
        if not body:
            return np.empty(0)
        try:
            return parse_numbers(body)
        except ValueError:
            pass
        numbers = []
        for cell in body.split(","):
            word = cell.strip()
            try:
                numbers.append(_CONSTANTS[word] if word in _CONSTANTS else float(word.rstrip("L").replace("- ", "-")))
            except ValueError:
                cure = "Put one comma between numbers, and NA for a missing one."
                raise self.error(token, f"{word!r:.60} is not a number", cure, offset + cell.index(word)) from None
            offset += len(cell) + 1
        return np.array(numbers)

    def array(self, node: RNode) -> np.ndarray:
        value = self.value(node)
        if not isinstance(value, np.ndarray):
            raise self.error(node, "expected a vector here, not a list or a factor", _WRITE_IT_OUT)
        return value

    def numbers(self, node: RNode) -> np.ndarray:
        array = self.array(node)
        if array.dtype == object:
            raise self.error(node, "expected numbers here, not text")
        return array

    def sizes(self, node: RNode) -> tuple[int, ...]:
        sizes = self.numbers(node).ravel()
        if not (0 < sizes.size <= 32 and (sizes >= 0).all() and (sizes == np.floor(sizes)).all()):
            raise self.error(node, "sizes must be whole numbers, none negative, and at most 32 of them")
        self.checked_size(node, math.prod(np.maximum(sizes, 1).tolist()))
        return tuple(int(size) for size in sizes)

    def count(self, node: RNode) -> int:
        sizes = self.sizes(node)
        if len(sizes) != 1:
            raise self.error(node, "expected one number here", _WRITE_IT_OUT)
        return sizes[0]

    def checked_size(self, node: RNode, size: float) -> int:
        if not size <= MAX_ELEMENTS:
            raise self.error(node, f"this asks for more than {MAX_ELEMENTS:,} values")
        return int(size)

    def bind(self, call: RCall, *parameters: str, required: int = 1) -> dict[str, RNode]:
        """The arguments by parameter, matched first by name and then by position."""
        given = {key: node for key, node in call.arguments if key is not None}
        unnamed = [node for key, node in call.arguments if key is None]
        given.update(zip([name for name in parameters if name not in given], unnamed, strict=False))
        if len(given) != len(call.arguments) or not set(parameters[:required]) <= set(given) <= set(parameters):
            raise self.error(call, f"{call.function}() is read only with {', '.join(parameters)}", _WRITE_IT_OUT)
        return given

    def concatenation(self, call: RCall) -> np.ndarray:
        return np.concatenate([np.empty(0), *(self.array(node).ravel(order="F") for _, node in call.arguments)])

    def repetition(self, call: RCall) -> np.ndarray:
        given = self.bind(call, "x", "times", "each")
        cells = self.array(given["x"]).ravel(order="F")
        times, each = (self.count(given[name]) if name in given else 1 for name in ("times", "each"))
        self.checked_size(call, cells.size * max(times, 1) * each)
        return np.tile(np.repeat(cells, each), times)

    def matrix(self, call: RCall) -> np.ndarray:
        given = self.bind(call, "data", "nrow", "ncol", "byrow", "dimnames")
        cells = self.array(given["data"])
        columns = self.count(given["ncol"]) if "ncol" in given else None
        rows = self.count(given["nrow"]) if "nrow" in given else cells.size // (columns or 1)
        shape = (rows, cells.size // (rows or 1) if columns is None else columns)
        by_rows = "byrow" in given and self.count(given["byrow"])
        return self.shaped(call, cells, shape, "C" if by_rows else "F", recycle=True)

    def structure(self, call: RCall) -> Any:
        attributes = dict(reversed(call.arguments))
        content = attributes.get(".Data", attributes.get(None))
        if content is None:
            raise self.error(call, "structure() has no values", "Write structure(.Data = c(...), .Dim = c(...)).")
        if (levels := attributes.get("levels", attributes.get(".Label"))) is not None:
            return self.factor(call, self.numbers(content), tuple(map(str, self.array(levels).ravel())))
        if (sizes := attributes.get("dim", attributes.get(".Dim"))) is None:
            if sum(key is None for key, _ in call.arguments) > (".Data" not in attributes):
                raise self.error(call, "structure() has a second value with no name", "Write .Dim = before the sizes.")
            return self.value(content)
        return self.shaped(call, self.array(content), self.sizes(sizes), self.fill_order(call, attributes))

    def fill_order(self, call: RCall, attributes: dict[str | None, RNode]) -> Literal["C", "F"]:
        """By rows for WinBUGS, by columns for R; R's ``dput`` of a list looks much like a WinBUGS file."""
        if self.place == "dump" or "dim" in attributes:
            return "F"
        sizes = attributes[".Dim"]
        if sum(size > 1 for size in self.sizes(sizes)) < 2:
            return "F"
        as_winbugs_writes = ".Data" in attributes or not (isinstance(sizes, RCall) or "L" in sizes)
        if self.place == "bare list" and as_winbugs_writes:
            return "C"
        if self.place == "assigned list" and ".Data" not in attributes:
            return "F"
        raise self.error(
            call,
            "cannot tell whether this array is filled by rows, as in WinBUGS, or by columns, as in R",
            "For columns, write dim = in place of .Dim =. "
            "For rows, start the file with list( and write structure(.Data = c(...), .Dim = c(...)).",
        )

    def factor(self, call: RCall, codes: np.ndarray, levels: tuple[str, ...]) -> _Factor:
        if not np.isin(codes[~np.isnan(codes)], np.arange(1, len(levels) + 1)).all():
            raise self.error(call, f"this factor has {len(levels)} levels, but codes outside 1 to {len(levels)}")
        return _Factor(codes, levels)

    def shaped(
        self, call: RCall, cells: np.ndarray, shape: tuple[int, ...], order: Literal["C", "F"], recycle: bool = False
    ) -> np.ndarray:
        size = self.checked_size(call, math.prod(shape))
        if recycle and cells.size == 1:
            return np.full(shape, cells.item(), dtype=cells.dtype)
        if cells.size != size:
            problem = f"there are {cells.size} values, but dimensions {' x '.join(map(str, shape))} need {size}"
            raise self.error(call, problem, "Correct the dimensions, or write NA for each missing value.")
        return cells.ravel(order="F").reshape(shape, order=order)

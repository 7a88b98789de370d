"""Records with named, typed fields, which Python fills in and native code reads.

A record is a ``NamedTuple``. Python gives its fields by keyword, and hands native code ``Packed(record).address``.
Native code reads it with ``unpack(address, Record)``, or with ``unpack_in(state, address, Record)`` if it has a part
of the chain's state. The annotation of a field says what native code sees:

| Annotation | In native code |
|---|---|
| ``int``, ``bool``, ``float`` | The number |
| ``Doubles``, ``Integers``, ``SlotList`` | A pointer to the array's entries, which ``Packed`` keeps alive |
| ``Rows[Row]`` | A pointer to rows with the named fields of ``Row``, which are all ``int`` or all ``float`` |
| Another record | That record |
| ``Table`` | A pointer to those slots of the state |
| A subclass of ``Fields`` | Those slots of the state, as attributes that can be set |
| Anything else, such as a ``Program`` | Its ``address`` |
"""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Self,
    TypeAliasType,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import intrinsic

from pyjags_lite.native.memory import Slots, State

type Doubles = Annotated[np.ndarray, np.float64]
type Integers = Annotated[np.ndarray, np.int64]
type SlotList = Annotated[np.ndarray, np.int32]  # or any other small whole numbers


class Rows[Record: tuple]:
    """``Rows(Row, name=column, ...)``, with a column for each field of the named tuple ``Row``."""

    def __init__(self, row: type[Record], /, **columns: Any) -> None:
        ordered = np.broadcast_arrays(*[columns[name] for name in _annotations(row)])
        self.array: np.ndarray = np.ascontiguousarray(np.column_stack(ordered), _row_type(row))

    def __len__(self) -> int:
        return len(self.array)

    if TYPE_CHECKING:  # as native code uses it

        def __getitem__(self, index: int) -> Record: ...


@dataclass(frozen=True)
class Table:
    """Consecutive slots of each chain's state."""

    first: int
    size: int

    @classmethod
    def new(cls, slots: Slots, size: int, value: float = 0) -> Self:
        return cls(slots.reserve(size, value), size)

    @property
    def slots(self) -> np.ndarray:
        return np.arange(self.first, self.first + self.size)

    def of(self, state: State) -> np.ndarray:
        return state.values[self.first : self.first + self.size]

    if TYPE_CHECKING:  # as native code uses it

        def __getitem__(self, index: int) -> float: ...

        def __setitem__(self, index: int, value: float) -> None: ...


class Fields:
    """A slot of each chain's state for each annotation of a subclass, which is ``float`` or ``int``."""

    def __init__(self, slots: Slots) -> None:
        kind: type = type(self)
        self._table, self._structure = Table.new(slots, len(_annotations(kind))), _structure(kind)

    def of(self, state: State) -> Self:
        return self._structure.from_buffer(self._table.of(state))


@cache
def _annotations(record: type) -> dict[str, Any]:
    hints = get_type_hints(record, include_extras=True)
    return {name: kind.__value__ if isinstance(kind, TypeAliasType) else kind for name, kind in hints.items()}


@cache
def _dtype(fields: type) -> np.dtype:
    return np.dtype([(name, np.int64 if kind is int else float) for name, kind in _annotations(fields).items()], True)


@cache
def _structure(fields: type) -> Any:
    """Its attributes are far quicker than those of a NumPy record."""
    members = [
        (name, ctypes.c_int64 if kind is int else ctypes.c_double) for name, kind in _annotations(fields).items()
    ]
    return type(fields.__name__, (ctypes.Structure,), {"_fields_": members})


def _row_type(row: type) -> type:
    return np.float64 if float in _annotations(row).values() else np.int32


def _is_a(kind: Any, base: type) -> bool:
    return isinstance(kind, type) and issubclass(kind, base)


class Packed[Record: tuple]:
    """A record as consecutive words."""

    def __init__(self, record: Record) -> None:
        self.record, self._arrays = record, list[np.ndarray]()

    @property
    def work(self) -> float:
        """That of running each of its programs once."""
        return sum(getattr(value, "work", 0) for _, value in _fields(self.record))

    @cached_property
    def address(self) -> int:
        """Asking compiles the programs, so ask late: kernels that wait together share a module."""
        return self._kept(np.array([self._word(kind, value) for kind, value in _fields(self.record)], np.int64))

    def _kept(self, array: np.ndarray) -> int:
        self._arrays.append(array)
        return array.ctypes.data

    def _word(self, kind: Any, value: Any) -> int:
        if kind is float:
            return int(np.float64(value).view(np.int64))
        if get_origin(kind) is Annotated:
            return self._kept(np.ascontiguousarray(value, get_args(kind)[1]))
        if isinstance(value, Rows):
            return self._kept(value.array)
        if isinstance(value, Table | Fields):
            return (value if isinstance(value, Table) else value._table).first
        return int(getattr(value, "address", value))


def _fields(record: tuple) -> Iterator[tuple[Any, Any]]:
    for kind, value in zip(_annotations(type(record)).values(), record, strict=True):
        yield from _fields(value) if _is_a(kind, tuple) else [(kind, value)]


def _native_type(kind: Any) -> types.Type:
    if get_origin(kind) is Annotated:
        return types.CPointer(from_dtype(np.dtype(get_args(kind)[1])))
    if get_origin(kind) is Rows:
        (row,) = get_args(kind)
        return types.CPointer(types.NamedUniTuple(from_dtype(np.dtype(_row_type(row))), len(row._fields), row))
    if _is_a(kind, tuple):
        return types.BaseTuple.from_types([_native_type(inner) for inner in _annotations(kind).values()], kind)
    if _is_a(kind, Fields):
        return from_dtype(_dtype(kind))
    return types.CPointer(types.float64) if kind is Table else types.float64 if kind is float else types.int64


def _read(context: Any, builder: Any, kind: Any, words: Iterator[Any], state: Any) -> Any:
    native_type = _native_type(kind)
    if _is_a(kind, tuple):
        values = [_read(context, builder, inner, words, state) for inner in _annotations(kind).values()]
        return context.make_tuple(builder, native_type, values)
    word, result = next(words), context.get_value_type(native_type)
    if kind is Table or _is_a(kind, Fields):
        assert state is not None, "a record with a part of the state is read by unpack_in"
        return builder.bitcast(builder.gep(state, [word]), result)
    return builder.inttoptr(word, result) if isinstance(native_type, types.CPointer) else builder.bitcast(word, result)


def _words(builder: Any, address: Any) -> Iterator[Any]:
    word = ir.IntType(64)
    pointer = builder.inttoptr(address, word.as_pointer())
    while True:
        yield builder.load(pointer)
        pointer = builder.gep(pointer, [word(1)])


@intrinsic
def unpack(_: Any, address: Any, record: Any) -> Any:
    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _read(context, builder, record.instance_class, _words(builder, arguments[0]), None)

    return _native_type(record.instance_class)(types.int64, record), generate


@intrinsic
def unpack_in(_: Any, state: Any, address: Any, record: Any) -> Any:
    def generate(context: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _read(context, builder, record.instance_class, _words(builder, arguments[1]), arguments[0])

    return _native_type(record.instance_class)(state, types.int64, record), generate

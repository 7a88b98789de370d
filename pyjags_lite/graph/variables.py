"""The model's arrays, and where they lie in the state."""

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from pyjags_lite.native.memory import Slots
from pyjags_lite.symbolic.expr import SLOT


class Role(IntEnum):
    HOLE = 0
    CONSTANT = 1
    DETERMINISTIC = 2
    STOCHASTIC = 3
    OBSERVED = 4


@dataclass(eq=False)
class Variable:
    """An array in consecutive slots, first index fastest. A scalar has shape (1,)."""

    name: str
    shape: tuple[int, ...]
    first: int
    roles: np.ndarray
    in_data: bool

    @property
    def size(self) -> int:
        return len(self.roles)

    @cached_property
    def read(self) -> np.ndarray:
        """Marks the elements that some expression reads. It is kept only for data."""
        return np.zeros(self.size, bool)

    @property
    def slots(self) -> np.ndarray:
        return np.arange(self.first, self.first + self.size, dtype=SLOT)

    @property
    def strides(self) -> list[int]:
        return [math.prod(self.shape[:axis]) for axis in range(len(self.shape))]

    def element(self, slot: int) -> str:
        if self.size == 1:
            return self.name
        index = np.unravel_index(slot - self.first, self.shape, order="F")
        return f"{self.name}[{','.join(str(i + 1) for i in index)}]"

    def block(self, slots: np.ndarray) -> str:
        """The name of the smallest block that holds these slots."""
        if self.size == 1:
            return self.element(int(np.ravel(slots)[0]))
        index = np.unravel_index(np.ravel(slots) - self.first, self.shape, order="F")
        ranges = [f"{i.min() + 1}" if i.min() == i.max() else f"{i.min() + 1}:{i.max() + 1}" for i in index]
        return f"{self.name}[{','.join(ranges)}]"

    def describe_extent(self) -> str:
        if len(self.shape) > 1:
            return f"{self.name} is {' x '.join(map(str, self.shape))}"
        return f"{self.name} has {self.size} element{'s' * (self.size != 1)}"


class Variables:
    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._by_name: dict[str, Variable] = {}
        self._in_order: list[Variable] = []

    def add(self, name: str, shape: tuple[int, ...], values: np.ndarray | None = None) -> Variable:
        flat = None if values is None else np.ravel(values, "F")
        first = self._slots.reserve(math.prod(shape), flat)
        roles = np.zeros(math.prod(shape), np.int8) if flat is None else (~np.isnan(flat)).astype(np.int8)
        self._by_name[name] = Variable(name, shape or (1,), first, roles, values is not None)
        self._in_order.append(self._by_name[name])
        return self._by_name[name]

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def __getitem__(self, name: str) -> Variable:
        return self._by_name[name]

    def __iter__(self) -> Iterator[Variable]:
        return iter(self._in_order)

    @property
    def names(self) -> list[str]:
        return list(self._by_name)

    def holding(self, slot: int) -> Variable | None:
        position = bisect.bisect(self._in_order, slot, key=lambda variable: variable.first) - 1
        variable = self._in_order[position] if position >= 0 else None
        return variable if variable and slot < variable.first + variable.size else None

    def name_of(self, slot: int) -> str:
        variable = self.holding(slot)
        return variable.element(slot) if variable else ""

    def roles(self) -> np.ndarray:
        """The role of every slot. Those outside any variable count as holes."""
        roles = np.zeros(self._slots.size, np.int8)
        for variable in self._in_order:
            roles[variable.first : variable.first + variable.size] = variable.roles
        return roles

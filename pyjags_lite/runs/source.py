"""What a model is compiled from. Files and other processes are given this, never the result."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pyjags_lite.engine.threads import building
from pyjags_lite.formats import Values
from pyjags_lite.graph.compile import Compiled, compile_model
from pyjags_lite.graph.data.stacking import stack_for_model
from pyjags_lite.graph.readings import compile_as_meant
from pyjags_lite.syntax import parse

Packet = tuple[dict[str, Any], dict[str, np.ndarray]]  # a JSON document and named arrays


def with_prefix(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(f"{prefix}/"): a for name, a in arrays.items() if name.startswith(f"{prefix}/")}


@dataclass(eq=False)
class Source:
    code: str
    data: Values
    entropy: int  # the seed, or random bits in its place
    seeded: bool
    derived: dict[str, np.ndarray] = field(default_factory=dict)  # the data block's results, and recoded labels
    read_as: str | None = None  # the code with brackets that say how ranges such as 1:k-1 are read, once that is chosen

    @property
    def seed(self) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.entropy)

    @building()
    def compile(self) -> Compiled:
        file = parse(self.read_as or self.code)
        self.data = stack_for_model(file, self.data)
        if self.read_as is None:
            compiled, bracketed = compile_as_meant(file, self.data, self.seed)
            self.read_as = bracketed or self.code
        else:
            compiled = compile_model(file, self.data, self.seed)
        coding = compiled.coding
        if not all(np.array_equal(a, coding.arrays.get(name, ()), equal_nan=True) for name, a in self.derived.items()):
            # Another version drew other data from the data block, but the chains belong to the saved ones.
            values = Values(self.data.arrays | self.derived, coding.columns, set(coding.columns))
            redone = compile_model(replace(file, data=()), values, self.seed)
            return replace(redone, file=file, unused=compiled.unused)
        # A table's spare columns are no part of the model, and must not travel with it.
        words = set(re.findall(r"[A-Za-z][\w.]*", re.sub(r"#.*|/\*[\s\S]*?\*/", " ", self.code)))
        self.derived = {name: a for name, a in coding.arrays.items() if a is not self.data.arrays.get(name)}
        self.data = Values(
            {name: array for name, array in self.data.arrays.items() if name in words},
            {name: labels for name, labels in self.data.labels.items() if name in words},
            self.data.ordered & words,
        )
        return compiled

    def pack(self) -> Packet:
        labels = {name: list(labels) for name, labels in self.data.labels.items()}
        header = {"code": self.code, "entropy": self.entropy, "seeded": self.seeded}
        header |= {"labels": labels, "ordered": sorted(self.data.ordered)}
        header |= {"read_as": self.read_as} if self.read_as != self.code else {}
        return header, with_prefix("data", self.data.arrays) | with_prefix("derived", self.derived)

    @classmethod
    def unpack(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Source:
        labels = {name: tuple(labels) for name, labels in header["labels"].items()}
        data = Values(under("data", arrays), labels, set(header["ordered"]))
        code = header["code"]
        return cls(
            code, data, header["entropy"], header["seeded"], under("derived", arrays), header.get("read_as", code)
        )

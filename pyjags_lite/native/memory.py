"""The layout of a chain's state: one flat array of doubles, addressed by slot."""

import ctypes
import mmap
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from pyjags_lite.errors import ModelError
from pyjags_lite.symbolic.expr import SLOT
from pyjags_lite.symbolic.rules import NAN_SLOT

MAX_SLOTS = 500_000_000

# Every state starts with these constants, ...
CONSTANT_SLOTS = {0.0: 1, 1.0: 2, np.inf: 3, -np.inf: 4}
ZERO_SLOT = CONSTANT_SLOTS[0.0]
# ... then what is saved: 64-bit words, and the sampler's statistics, which are doubles, ...
ADAPTING, CHAIN_KEY, ITERATION_KEY, CHAIN_GENERATOR = 5, 6, 7, 8
DIVERGENCES, PATH_STEPS, PATH_STEP_SIZE, MODE = 13, 14, 15, 16
HAS_INITS = 17  # 1 if the user gave the chain initial values that say where it should start
# ... and words that are scratch or hold addresses.
KEYED_GENERATOR, CHAIN_STREAM, KEYED_STREAM, ADJOINTS, BINOMIAL_SCRATCH = 18, 23, 28, 33, 34
HEADER_SIZE = 56
# A draw's statistics are recorded in one word, since touching new memory is much of what a small model's draw costs.
# These are the first bit of each, in the order of their slots, and the end. Saved files rely on them.
STATISTIC_BITS, STEP_SIZE_UNIT = (0, 16, 30, 56, 63), 2.0**-24
_GENERATOR_WORDS = 4
_STREAM_WORDS = 5  # NumPy's bitgen_t: the generator's address, then four functions
_BYTES_WORTH_MAPPING = 1 << 19


def sparse_zeros(size: int, dtype: DTypeLike) -> np.ndarray:
    """Zeros that take memory only where they are written. Most slots of a large model hold data, and never are."""
    length = size * np.dtype(dtype).itemsize
    if length < _BYTES_WORTH_MAPPING:
        return np.zeros(size, dtype)
    return np.frombuffer(mmap.mmap(-1, length, access=mmap.ACCESS_COPY), dtype)


def with_room(size: int) -> int:
    """A capacity that lets a table of slots grow in place. What is not yet written takes no memory."""
    return 2 * size


class Slots:
    """Hands out slots, and remembers the values that a new state holds in them."""

    def __init__(self) -> None:
        self.size = HEADER_SIZE
        self._image = self._room = np.full(1024, np.nan)
        self._image[NAN_SLOT + 1 : HEADER_SIZE] = 0
        self._image[list(CONSTANT_SLOTS.values())] = list(CONSTANT_SLOTS)

    @property
    def image(self) -> np.ndarray:
        if (filled := len(self._image)) < self.size:
            if len(self._room) < self.size:
                self._room = sparse_zeros(with_room(self.size), float)
                self._room[:filled] = self._image
            self._image = self._room[: self.size]
            self._image[filled:] = np.nan
        return self._image[: self.size]

    def reserve(self, count: int, value: float | np.ndarray | None = None) -> int:
        """The first of ``count`` new slots."""
        first = self.size
        if first + count > MAX_SLOTS:
            raise ModelError(f"the model needs more than {MAX_SLOTS:,} values, which is the limit")
        self.size += count
        if value is not None:
            self.image[first:] = value
        return first

    def new(self, count: int, value: float | np.ndarray | None = None) -> np.ndarray:
        first = self.reserve(count, value)
        return np.arange(first, first + count, dtype=SLOT)


@cache
def _stream_functions() -> np.ndarray:
    generator = np.random.SFC64(0)
    words = (ctypes.c_int64 * _STREAM_WORDS).from_address(generator.ctypes.bit_generator.value)
    return np.array(words[1:])


def _aligned(allocate: Callable[[int, DTypeLike], np.ndarray], size: int) -> np.ndarray:
    """Doubles with cache lines of their own, so that two chains never share one."""
    block = allocate(size + 32, float)
    start = -block.ctypes.data % 128 // 8
    return block[start : start + size]


class State:
    """The values of one chain, with its generator and room for derivatives."""

    def __init__(self, slots: Slots, seed: np.random.SeedSequence | None = None) -> None:
        self._slots = slots
        self.restore(np.empty(0))
        self.seed(seed or np.random.SeedSequence(0))

    @property
    def words(self) -> np.ndarray:
        return self.values.view(np.int64)

    def seed(self, seed: np.random.SeedSequence) -> None:
        self.generator[:] = np.random.SFC64(seed).state["state"]["state"].view(np.int64)
        self.words[CHAIN_KEY] = seed.generate_state(4, np.uint64).view(np.int64)[-1]
        self.words[ITERATION_KEY] = self.words[CHAIN_KEY]

    @property
    def generator(self) -> np.ndarray:
        return self.words[CHAIN_GENERATOR : CHAIN_GENERATOR + _GENERATOR_WORDS]

    def grow(self) -> None:
        """Make room for the slots handed out since the last call."""
        if len(self._room) < self._slots.size:
            self.restore(self.values)
        elif len(self.values) < self._slots.size:
            self._fill_from(len(self.values))

    def _fill_from(self, first: int) -> None:
        self.values, self.adjoints = self._room[: self._slots.size], _aligned(sparse_zeros, self._slots.size)
        self.values[first:] = self._slots.image[first:]
        self.words[KEYED_GENERATOR:HEADER_SIZE] = 0
        self.words[ADJOINTS] = self.adjoints.ctypes.data
        for stream, generator in ((CHAIN_STREAM, CHAIN_GENERATOR), (KEYED_STREAM, KEYED_GENERATOR)):
            self.words[stream] = self.address + 8 * generator
            self.words[stream + 1 : stream + _STREAM_WORDS] = _stream_functions()

    def restore(self, saved: np.ndarray) -> None:
        # NumPy asks for huge pages, which suit the values: every sweep reads them.
        self._room = _aligned(np.empty, with_room(self._slots.size))
        self._room[: len(saved)], self.address = saved, self._room.ctypes.data
        self._fill_from(len(saved))

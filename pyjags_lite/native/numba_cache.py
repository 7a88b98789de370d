"""Numba compilation, cached on disk under a hash of the package's source.

Numba's own cache does not notice a change in a function that another file calls, hence the hash. Its index can also be
mixed up by two processes at once, and it loads damaged code, hence entries that stand alone and carry a checksum.
"""

from __future__ import annotations

import contextlib
import hashlib
import pickle
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

from pyjags_lite.cache import versioned_directory
from pyjags_lite.errors import DataError
from pyjags_lite.formats.disk import replacing
from pyjags_lite.terminal import is_watched

_PACKAGE = Path(__file__).parents[1]
_CHECKSUM_BYTES = 32


@cache
def _directory() -> Path:
    digest = hashlib.sha256(f"{numba.__version__} {sys.implementation.cache_tag}".encode())
    for path in sorted(_PACKAGE.rglob("*.py")):
        source = path.read_bytes()
        # The slot numbers of memory.py are compiled in as constants.
        if b"@native" in source or b"@intrinsic" in source or path.name == "memory.py":
            digest.update(source)
    return versioned_directory("numba", digest.hexdigest())


@cache
def _announce() -> None:
    if is_watched():
        message = "pyjags-lite: compiling samplers for this installation. Later runs will skip this wait."
        print(message, file=sys.stderr, flush=True)


class _Entries:
    """Stands in for Numba's index and data files: a file for each signature and processor."""

    def __init__(self, function: Callable[..., Any], stamp: object) -> None:
        code = function.__code__
        inside = Path(code.co_filename).is_relative_to(_PACKAGE)  # the folder's hash covers no other file
        self._name = function.__module__, function.__qualname__, code.co_firstlineno, None if inside else stamp

    def _path(self, key: object) -> Path:
        return _directory() / f"{hashlib.sha256(repr((self._name, key)).encode()).hexdigest()[:32]}.code"

    def load(self, key: object) -> Any:
        with contextlib.suppress(Exception):  # whatever is wrong with an entry, compiling replaces it
            content = self._path(key).read_bytes()
            if hashlib.sha256(content[_CHECKSUM_BYTES:]).digest() == content[:_CHECKSUM_BYTES]:
                return pickle.loads(content[_CHECKSUM_BYTES:])
        _announce()
        return None

    def save(self, key: object, data: Any) -> None:
        content = serialize.dumps(data)
        _directory().mkdir(parents=True, exist_ok=True)
        with replacing(self._path(key)) as file:
            file.write(hashlib.sha256(content).digest() + content)


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _Entries(function, self._impl.locator.get_source_stamp())

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError, DataError):  # a full disk costs only time
            super().save_overload(signature, result)


def native(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, without the GIL, and with IEEE arithmetic in place of exceptions."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=False, **options)
    previous = numba.config.CACHE_DIR  # or else Numba would try to write beside the source
    numba.config.CACHE_DIR = str(_directory())
    try:
        with contextlib.suppress(RuntimeError):  # there is no place for a cache
            compiled._cache = _Cache(function)
    finally:
        numba.config.CACHE_DIR = previous
    return compiled


def native_inline(function: Callable[..., Any]) -> Any:
    """``native``, and written into each caller, so that a constant argument specialises its loops."""
    return native(function, forceinline=True)


def native_sums(function: Callable[..., Any]) -> Any:
    """``native``, and free to regroup sums so that they run on SIMD lanes. Inf and NaN keep their meaning."""
    return native(function, fastmath={"reassoc", "contract"})


@cache
def address_of(function: Any, *argument_types: Any) -> int:
    """The address of a C entry point to a ``native`` function."""
    function.compile(argument_types)
    compiled = function.overloads[argument_types]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name))

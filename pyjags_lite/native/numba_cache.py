"""Numba compilation, cached on disk under a hash of the package's source.

Numba's own cache does not notice a change in a function that another file calls, hence the hash. Its index can also be
mixed up by two processes at once, and it loads damaged code, hence entries that stand alone and carry a checksum.
"""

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
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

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
        if b"numba" in source or path.name == "memory.py":
            digest.update(source)
    return versioned_directory("numba", digest.hexdigest())


@cache
def _announce() -> None:
    if is_watched():
        message = "pyjags-lite: compiling samplers for this installation. Later runs will skip this wait."
        print(message, file=sys.stderr, flush=True)


class _Cache(caching.NullCache):
    """A file for each signature and processor."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _path(self, signature: Any, context: Any) -> Path:
        function, code = self._function, self._function.__code__
        name = function.__module__, function.__qualname__, code.co_firstlineno
        enclosed = serialize.dumps([cell.cell_contents for cell in function.__closure__ or ()])
        key = repr((name, code.co_code, enclosed, signature, context.codegen().magic_tuple()))
        return _directory() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.code"

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        # Numba's cache would load the whole compiler here, which takes 0.25 s. Machine code needs only the runtime.
        rtsys.initialize(context)
        with contextlib.suppress(Exception):  # whatever is wrong with an entry, compiling replaces it
            content = self._path(signature, context).read_bytes()
            if hashlib.sha256(content[_CHECKSUM_BYTES:]).digest() == content[:_CHECKSUM_BYTES]:
                return CompileResult._rebuild(context, *pickle.loads(content[_CHECKSUM_BYTES:]))
        _announce()
        return None

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold only in this process
            return
        path, content = self._path(signature, result.target_context), serialize.dumps(result._reduce())
        with contextlib.suppress(OSError, DataError):  # a full disk costs only time
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(hashlib.sha256(content).digest() + content)


def native(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, without the GIL, and with IEEE arithmetic in place of exceptions."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=False, **options)
    if function.__code__.co_filename.startswith(str(_PACKAGE)):  # the folder's hash covers no other file
        compiled._cache = _Cache(function)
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

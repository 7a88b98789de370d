"""Numba compilation, cached on disk under a hash of the package's source.

Numba's own cache does not notice a change in a function that another file calls, hence the hash.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

from pyjags_lite.cache import cache_directory


@cache
def _directory() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if b"@native" in source or b"@intrinsic" in source:
            digest.update(source)
    return str(cache_directory() / f"numba-{digest.hexdigest()[:16]}")


def native(function: Callable[..., Any], **options: Any) -> Any:
    """Compile on first use, without the GIL, and with IEEE arithmetic in place of exceptions."""
    previous = numba.config.CACHE_DIR  # read when the function is decorated
    numba.config.CACHE_DIR = _directory()
    try:
        return numba.njit(function, cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=False, **options)
    finally:
        numba.config.CACHE_DIR = previous


def native_sums(function: Callable[..., Any]) -> Any:
    """``native``, and free to regroup sums so that they run on SIMD lanes. Inf and NaN keep their meaning."""
    return native(function, fastmath={"reassoc", "contract"})


@cache
def address_of(function: Any, *argument_types: Any) -> int:
    """The address of a C entry point to a ``native`` function."""
    function.compile(argument_types)
    compiled = function.overloads[argument_types]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name))

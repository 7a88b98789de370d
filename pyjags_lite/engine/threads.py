"""What all the models of a process share: threads for their chains, BLAS, signals, and the expression builder."""

import _signal  # signal's wrappers look each handler up in an enum, which takes longer than a small model's sweep
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any

lazy from threadpoolctl import ThreadpoolController

from pyjags_lite.quiet import quietly
from pyjags_lite.syntax.collector import collector_paused

_DEFERRED = [getattr(_signal, name) for name in ("SIGINT", "SIGTERM", "SIGALRM") if hasattr(_signal, name)]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Shared:
    def __init__(self) -> None:
        self.pools: dict[int, ThreadPoolExecutor] = {}
        self.builder, self.blas = threading.RLock(), threading.Lock()
        self.blas_users = 0
        self.blas_limit: Any = None


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    # A child has none of its parent's threads. It must not start with a model half built by one of them.
    os.register_at_fork(
        before=lambda: _shared.builder.acquire(),
        after_in_parent=lambda: _shared.builder.release(),
        after_in_child=_shared.__init__,  # type: ignore[misc]
    )


@contextmanager
def building() -> Iterator[None]:
    """Expressions are interned for the whole process, so one thread at a time builds them."""
    with _shared.builder, collector_paused(), quietly():
        yield


@cache
def _thread_controller() -> Any:
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """So that chains do not compete with BLAS for cores, and results do not depend on how many there are."""
    with _shared.blas:
        if not _shared.blas_users:
            _shared.blas_limit = _thread_controller().limit(limits=1, user_api="blas")
        _shared.blas_users += 1
    try:
        yield
    finally:
        with _shared.blas:
            _shared.blas_users -= 1
            if not _shared.blas_users:
                _shared.blas_limit.restore_original_limits()


class uninterrupted:
    """Hold back Ctrl-C, and a script's own handlers of time limits, until the block ends."""

    def __enter__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._received: dict[int, Any] = {}
        try:
            for number in _DEFERRED if threading.get_ident() == threading.main_thread().ident else ():
                if callable(handler := _signal.getsignal(number)):
                    self._handlers[number] = handler
                    _signal.signal(number, self._received.__setitem__)
        except BaseException:  # a signal that was not yet held back
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            _signal.signal(number, handler)
        for number, frame in self._received.items():
            self._handlers[number](number, frame)


def for_each(task: Callable[[int], None], count: int, threaded: bool) -> None:
    """Run ``task(0)`` to ``task(count - 1)``. None is still running when this returns or raises."""
    workers = cores() if threaded and count > 1 else 1
    if workers == 1:
        for number in range(count):
            task(number)
        return
    if workers not in _shared.pools:
        _shared.pools[workers] = ThreadPoolExecutor(workers, "pyjags-lite")
    futures = [_shared.pools[workers].submit(quietly()(task), number) for number in range(count)]
    try:
        wait(futures)
    except BaseException:
        wait(futures)
        raise
    for future in futures:
        future.result()

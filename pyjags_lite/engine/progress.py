"""A progress bar with the time left, which appears only on long runs in a terminal or a notebook."""

import time
from collections.abc import Callable
from typing import Any

lazy from tqdm import tqdm

from pyjags_lite.terminal import is_watched

_QUIET_SECONDS = 2.0


class Progress:
    """``between`` is called after each chunk of a run, when the chains are in step and at rest."""

    def __init__(
        self, activity: str, total: int, between: Callable[[], None] | None = None, shown: bool = True
    ) -> None:
        self._activity, self._total, self._done, self._between = activity, total, 0, between
        self._shown, self._began = shown, time.monotonic()
        self._bar: Any = None

    def advance(self, iterations: int) -> None:
        self._done += iterations
        if self._bar is not None:
            self._bar.total = max(self._total, self._done)  # adaptation may run over
            self._bar.update(iterations)
        elif self._shown and time.monotonic() - self._began > _QUIET_SECONDS and is_watched():
            self._bar = tqdm(desc=self._activity, total=self._total, initial=self._done, leave=False)
        if self._between:
            self._between()

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

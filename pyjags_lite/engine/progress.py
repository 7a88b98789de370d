"""A progress bar with the time left, which appears only on long runs in a terminal or a notebook."""

from __future__ import annotations

import sys
import time
from typing import Any

_QUIET_SECONDS = 2.0


class Progress:
    def __init__(self, activity: str, total: int) -> None:
        self._activity, self._total, self._done = activity, total, 0
        self._began = time.monotonic()
        self._bar: Any = None

    def advance(self, iterations: int) -> None:
        self._done += iterations
        if self._bar is not None:
            self._bar.update(iterations)
        elif time.monotonic() - self._began > _QUIET_SECONDS and is_watched():
            from tqdm import tqdm

            self._bar = tqdm(desc=self._activity, total=self._total, initial=self._done, leave=False)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


def is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())

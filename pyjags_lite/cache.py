"""Where parser tables and machine code are kept between runs."""

from __future__ import annotations

import atexit
import functools
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs


def cache_directory() -> Path:
    """A writable directory: ``$PYJAGS_LITE_CACHE``, else the user's cache, else one that lasts for this process."""
    return _writable(os.environ.get("PYJAGS_LITE_CACHE") or platformdirs.user_cache_dir("pyjags-lite", appauthor=False))


@functools.cache
def _writable(wanted: str) -> Path:
    directory = Path(os.path.abspath(os.path.expanduser(wanted)))
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        # Caches are loaded as code, so a directory with a name that others could predict will not do.
        directory = Path(tempfile.mkdtemp(prefix="pyjags-lite-"))
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory

"""Where parser tables and machine code are kept between runs."""

import atexit
import contextlib
import functools
import os
import re
import shutil
import tempfile
from pathlib import Path

import platformdirs

_MOST_VERSIONS = 12


def cache_directory() -> Path:
    """A writable directory: ``$PYJAGS_LITE_CACHE``, else the user's cache, else one that lasts for this process."""
    return _writable(os.environ.get("PYJAGS_LITE_CACHE") or platformdirs.user_cache_dir("pyjags-lite", appauthor=False))


def versioned_directory(stem: str, digest: str) -> Path:
    """A folder for one version of the source. Those of the versions longest unused are removed."""
    directory = cache_directory() / f"{stem}-{digest[:16]}"
    with contextlib.suppress(OSError):  # another process may be tidying too
        directory.mkdir(exist_ok=True)
        os.utime(directory)
        ours = [path for path in directory.parent.iterdir() if re.fullmatch(rf"{stem}-[0-9a-f]{{16}}", path.name)]
        for old in sorted(set(ours) - {directory}, key=os.path.getmtime, reverse=True)[_MOST_VERSIONS - 1 :]:
            shutil.rmtree(old, ignore_errors=True)
    return directory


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

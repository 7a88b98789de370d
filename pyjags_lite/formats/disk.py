"""Read a text file, and replace a file without ever leaving it half written."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from pyjags_lite.errors import DataError

type FilePath = str | os.PathLike[str]


def cannot(action: str, path: FilePath, error: Exception) -> DataError:
    return DataError(f"cannot {action} {os.fspath(path)}: {getattr(error, 'strerror', None) or error}")


def read_text(path: FilePath) -> str:
    """The file's text, with U+FFFD for any byte that is not UTF-8."""
    try:
        text = Path(os.path.expanduser(path)).read_text(encoding="utf-8-sig", errors="replace")
    except (OSError, ValueError) as error:
        raise cannot("read", path, error) from None
    if "\0" in text:
        raise DataError(
            f"{os.fspath(path)} is not UTF-8 text: it may be UTF-16, a workbook or an R workspace",
            cure='From a spreadsheet, save as "CSV UTF-8". From R, use write.csv() or dump().',
        )
    return text


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` only once all of it is on the disk."""
    target = Path(os.path.expanduser(path))
    try:
        if target.exists() and not target.is_file():  # a device or a pipe must be written to, not replaced
            with target.open("wb") as stream:
                yield stream
            return
        target = Path(os.path.realpath(target))
        partial = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.partial")
        try:
            with partial.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise cannot("write", path, error) from error

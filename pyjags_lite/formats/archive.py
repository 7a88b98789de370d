"""The container of saved models and results: a zip of one JSON document and ``.npy`` arrays, with no pickle."""

import json
import os
import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from pyjags_lite.errors import DataError
from pyjags_lite.formats.disk import FilePath, cannot, replacing

FORMAT_VERSION = 1

_MANIFEST = "pyjags-lite.json"


def write_archive(path: FilePath, kind: str, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Save a header and arrays. If this fails, a file already at ``path`` is left as it was."""
    manifest = {"version": FORMAT_VERSION, "kind": kind, "arrays": list(arrays), "header": dict(header)}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1))
        for number, array in enumerate(arrays.values()):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_archive(path: FilePath, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and arrays of a file that ``write_archive`` saved with this ``kind``."""
    try:
        file = open(os.path.expanduser(path), "rb")
    except OSError as error:
        raise cannot("read", path, error) from None
    try:
        with file:
            return _read(file, os.fspath(path), kind)
    except DataError, MemoryError:
        raise
    except Exception as error:  # zipfile raises a dozen unrelated types, according to which byte is wrong
        raise DataError(
            f"{os.fspath(path)} is damaged, or was not saved by pyjags-lite ({error})",
            cure="If it was copied or downloaded, fetch it again.",
        ) from error


def _read(file: BinaryIO, path: str, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with zipfile.ZipFile(file) as archive:
        manifest = json.loads(archive.read(_MANIFEST))
        if manifest["version"] > FORMAT_VERSION:
            raise DataError(
                f"{path} has format version {manifest['version']}, and this pyjags-lite reads up to {FORMAT_VERSION}",
                cure="Upgrade pyjags-lite.",
            )
        if manifest["kind"] != kind:
            raise DataError(f"{path} is a saved {manifest['kind']} file, but a {kind} file is needed here")
        arrays = {name: _read_array(archive, f"{number}.npy") for number, name in enumerate(manifest["arrays"])}
        return manifest["header"], arrays


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        try:
            return np.lib.format.read_array(member, allow_pickle=False)
        finally:
            # zipfile checks the sum at the end. A damaged shape would stop short of it, or ask for too much memory.
            while member.read(1 << 20):
                pass

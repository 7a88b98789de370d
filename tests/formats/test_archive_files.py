"""The container of saved models and results."""

import errno
import os

import numpy as np
import pytest

from pyjags_lite.errors import DataError
from pyjags_lite.formats import archive, read_archive, write_archive

HEADER = {"text": "é", "state": 2**100}
ARRAYS = {"a/b": np.arange(6.0).reshape(2, 3).T, "scalar": np.array(7, np.uint64)}


@pytest.fixture
def path(tmp_path):
    write_archive(tmp_path / "saved", "model", HEADER, ARRAYS)
    return tmp_path / "saved"


def test_round_trip(path):
    header, arrays = read_archive(path, "model")
    assert header == HEADER
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], array, strict=True)
        assert arrays[name].flags.writeable


def test_damage_is_refused_or_harmless(path):
    whole = path.read_bytes()
    for place in range(0, len(whole), 3):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x11]) + whole[place + 1 :])
        try:
            np.testing.assert_equal(read_archive(path, "model"), (HEADER, ARRAYS))
        except DataError:
            pass
    path.write_bytes(whole[:-30])
    with pytest.raises(DataError, match="damaged"):
        read_archive(path, "model")


def test_other_kinds_and_newer_versions(path, monkeypatch):
    with pytest.raises(DataError, match="saved model file"):
        read_archive(path, "samples")
    monkeypatch.setattr(archive, "FORMAT_VERSION", 0)
    with pytest.raises(DataError, match="Upgrade"):
        read_archive(path, "model")


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(DataError, match="No space left"):
        write_archive(path, "model", {}, {})
    assert read_archive(path, "model")[0] == HEADER
    assert list(path.parent.iterdir()) == [path]


def test_objects_are_never_pickled(path):
    with pytest.raises(ValueError, match="allow_pickle"):
        write_archive(path, "model", {}, {"x": np.array([None])})

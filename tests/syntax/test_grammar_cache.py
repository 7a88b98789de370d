"""The cache is a convenience: nothing that happens to it may stop a parse."""

import pytest

from pyjags_lite.cache import cache_directory
from pyjags_lite.syntax.grammars import load_grammar


@pytest.mark.parametrize("kept", [0, 0.01, 0.5])
def test_a_cut_off_cache_is_rebuilt(tmp_path, monkeypatch, kept):
    monkeypatch.setenv("PYJAGS_LITE_CACHE", str(tmp_path))
    expected = load_grammar("bugs").parse("model { a <- 1 }")
    (tables,) = tmp_path.iterdir()
    whole = tables.read_bytes()
    tables.write_bytes(whole[: int(kept * len(whole))])
    assert load_grammar("bugs").parse("model { a <- 1 }") == expected
    assert tables.stat().st_size > 0.9 * len(whole)


def test_an_unusable_directory_gives_way_to_a_temporary_one(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PYJAGS_LITE_CACHE", str(tmp_path / "file" / "cache"))
    assert cache_directory().is_dir()
    assert cache_directory() == cache_directory()

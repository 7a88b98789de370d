"""Find the Lark grammars and build their parsers."""

import sys
from pathlib import Path
from typing import Any

import lark

from pyjags_lite.cache import cache_directory

_PACKAGE = Path(__file__).resolve().parents[1]


def load_grammar(name: str, **options: Any) -> lark.Lark:
    """An LALR parser for ``grammar/<name>.lark``. Lark rebuilds a cache that is stale or damaged."""
    # A wheel holds the grammars inside the package; a checkout, beside it.
    directory = _PACKAGE / "grammar" if (_PACKAGE / "grammar").is_dir() else _PACKAGE.parent / "grammar"
    grammar = (directory / f"{name}.lark").read_text(encoding="utf-8")
    cache = cache_directory() / f"{name}-lark{lark.__version__}-{sys.implementation.cache_tag}.tables"
    return lark.Lark(grammar, parser="lalr", cache=str(cache), **options)

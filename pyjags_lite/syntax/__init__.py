"""Model text to syntax tree."""

from pyjags_lite.syntax.parser import in_full, parse, read_model

__all__ = ["in_full", "parse", "read_model"]

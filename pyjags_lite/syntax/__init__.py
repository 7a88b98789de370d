"""Model text to syntax tree."""

from pyjags_lite.syntax.parser import parse, read_model

__all__ = ["parse", "read_model"]

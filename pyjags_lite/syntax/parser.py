"""Read a model's text and parse it."""

import os
import re
from pathlib import Path

from lark import Token, UnexpectedInput, UnexpectedToken

from pyjags_lite.errors import JagsError, ParseError, Span
from pyjags_lite.syntax import tree
from pyjags_lite.syntax.builder import MAX_DEPTH, OPEN_RANGES, SOURCE, model_parser, too_deep
from pyjags_lite.syntax.collector import collector_paused
from pyjags_lite.syntax.diagnosis import diagnose

MAX_CHARACTERS = 5_000_000

# No level of nesting takes this many entries of the parser's stack, so a taller stack is refused without reading on.
_MAX_STACK = 30 * MAX_DEPTH
_OPENING = frozenset({"LPAR", "LSQB", "LBRACE"})
_CLOSING = frozenset({"RPAR", "RSQB", "RBRACE"})
_LOOKS_LIKE_CODE = re.compile(r"[{\n]|<-|~\s*\w+\s*\(|^\s*$")


def read_model(model: str | os.PathLike[str]) -> str:
    """The text of a model that is given either as text or as a file's path."""
    if not isinstance(model, str | os.PathLike):
        raise JagsError(f"the model must be its text or a file's path, but it is of type {type(model).__name__}")
    path = os.path.expanduser(model)
    if isinstance(model, str) and _LOOKS_LIKE_CODE.search(model) and not os.path.isfile(path):
        return model
    try:
        # Only comments can hold anything but ASCII, so their encoding does not matter.
        with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(MAX_CHARACTERS + 1)
    except (OSError, ValueError) as error:
        raise JagsError(
            f"cannot read the model file {path}: {getattr(error, 'strerror', error)}",
            cure="Give the path of a model file, or the model's text itself: model { ... }",
        ) from None


@collector_paused()
def parse(text: str) -> tree.ModelFile:
    """The syntax tree of a model, at most ``MAX_DEPTH`` deep."""
    if len(text) > MAX_CHARACTERS:
        raise ParseError(
            f"the model is longer than {MAX_CHARACTERS:,} characters",
            cure="Write repeated relations as a loop, and pass numbers as data.",
        )
    parser = model_parser().parse_interactive(text)
    state = parser.parser_state
    accepted: list[Token] = []
    unclosed: list[int] = []  # positions in accepted
    previous_source, previous_ranges = SOURCE.set(text), OPEN_RANGES.set([])
    try:
        for token in parser.lexer_thread.lex(state):
            state.feed_token(token)
            if token.type in _OPENING:
                unclosed.append(len(accepted))
            elif token.type in _CLOSING:
                unclosed.pop()
            accepted.append(token)
            if len(unclosed) > MAX_DEPTH or len(state.state_stack) > _MAX_STACK:
                raise too_deep(Span(text, token.start_pos, token.end_pos))
        return parser.feed_eof()
    except UnexpectedInput as error:
        at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        raise diagnose(text, len(text) if at_end else error.pos_in_stream or 0, accepted, unclosed) from None
    finally:
        SOURCE.reset(previous_source)
        OPEN_RANGES.reset(previous_ranges)

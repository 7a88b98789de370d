"""Reads the commands of a script one at a time, so that each can run before the next is typed."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput

from pyjags_lite.errors import ParseError, Span, did_you_mean
from pyjags_lite.syntax.grammars import load_grammar

_QUOTE_OR_COMMENT = re.compile(r"""("[^"]*"|'[^']*')|#.*|/\*.*?\*/|(/\*.*)""")
_SHELL_COMMAND = re.compile(r"\s*system\s")
_FORMS = {
    "model": "model in FILE, or model clear",
    "data": "data in FILE, data to FILE, or data clear",
    "compile": "compile, nchains(2)",
    "parameters": "parameters in FILE, chain(1), or parameters to FILE, chain(1)",
    "inits": "inits in FILE, chain(1)",
    **{word: f"{word} 1000, with the count in plain digits" for word in ("adapt", "forceadapt", "autoadapt", "update")},
    "monitor": "monitor NAME, thin(10) type(trace), with one name a command, or monitor clear NAME",
    "monitors": "monitors to FILE, type(trace)",
    "coda": "coda *, stem(PREFIX), or coda NAME",
    "samplers": "samplers to FILE",
    "list": "list modules, or list factories, type(sampler)",
    "set": 'set seed 1, or set factory "NAME" off, type(sampler)',
    **{word: f"{word} MODULE" for word in ("load", "unload")},
    "cd": "cd DIRECTORY",
    "run": "run FILE",
    "system": "system COMMAND",
    **{word: f"{word} alone on its line" for word in ("initialize", "pwd", "dir", "exit")},
}


class Command(NamedTuple):
    action: str
    arguments: list[str | int]
    options: dict[str, str | int]
    span: Span


class Commands:
    """An iterator that can go on after a syntax error."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines, self._number = iter(lines), 0
        self._open_comment: Span | None = None

    def __iter__(self) -> Commands:
        return self

    def __next__(self) -> Command:
        for line in self._lines:
            self._number += 1
            line = line.rstrip("\r\n")
            if (code := self._without_comments(line)).strip():
                return self._parse(code, line)
        if unclosed := self._open_comment:
            self._open_comment = None
            raise ParseError("syntax error: this comment is never closed", unclosed, "End it with */.")
        raise StopIteration

    def _span(self, line: str, start: int, stop: int) -> Span:
        above = self._number - 1
        return Span("\n" * above + line, above + start, above + stop)

    def _without_comments(self, line: str) -> str:
        """The line with blanks for its comments, so that columns keep their places."""

        def blank(match: re.Match[str]) -> str:
            if match[2]:
                self._open_comment = self._span(line, match.start(), match.start() + 2)
            return match[1] or " " * len(match[0])

        code = line
        if self._open_comment:
            if "*/" not in line:
                return ""
            code, self._open_comment = line.partition("*/")[2].rjust(len(line)), None
        return code if _SHELL_COMMAND.match(code) else _QUOTE_OR_COMMENT.sub(blank, code)

    def _parse(self, code: str, line: str) -> Command:
        span = self._span(line, len(code) - len(code.lstrip()), len(code.rstrip()))
        word = re.split(r"[\s,]", code.strip())[0]
        try:
            parsed = _parser().parse(code)
        except UnexpectedInput as error:
            if word not in _FORMS:
                cure = f"{did_you_mean(word, _FORMS)}The commands are {', '.join(sorted(_FORMS))}."
                raise ParseError(f"syntax error: there is no command {word!r:.40}", span, cure) from None
            start = error.pos_in_stream or 0
            cure = f"Write {_FORMS[word]}." + " Put a name with spaces in quotes." * ("FILE" in _FORMS[word])
            raise ParseError(f"syntax error in {word}", self._span(line, start, len(code.rstrip())), cure) from None
        arguments = [_value(part) for part in parsed.children if isinstance(part, Token)]
        options = {str(part.data): _value(part) for part in parsed.children if isinstance(part, Tree)}
        return Command(str(parsed.data), arguments, options, span)


def _value(token: Token | Tree[Token]) -> str | int:
    if isinstance(token, Tree):
        return _value(token.children[0])
    if token.type == "COUNT":
        return int(token)
    if token.type == "NODE":
        return "".join(token.split())
    return token[1:-1] if token.type == "FILE" and token[0] in "\"'" else str(token)


@functools.cache
def _parser() -> Lark:
    return load_grammar("script")

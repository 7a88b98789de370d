"""Say what a syntax error is in the words of the person who wrote the model."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from lark import Token

from pyjags_lite.errors import ParseError, Span

_WORD = re.compile(r"[A-Za-z0-9._]+|<<-|<-|->|//|&&|\|\||[<>=!]=|\*\*|.|", re.DOTALL)
_COMMENT = re.compile(r"#[^\r\n]*|/\*.*?\*/|(?P<unclosed>/\*)", re.DOTALL)
_R_WRAPPER = re.compile(r"""["'`]|[\w.]+\s*(<-|=|\()""")
_PARTNER = {"(": ")", "[": "]", "{": "}"}
_OPERATORS = {"ASSIGN", "COMPARE", "NOT", "SIGN", "TIMES", "POWER", "SPECIAL"}

_NO_BRANCHES = (
    "Choose between values with ifelse(condition, a, b), or loop over the indices of each case separately: "
    "for (i in which_ones) { ... }"
)
_R_KEYWORDS = {
    "if": _NO_BRANCHES,
    "else": _NO_BRANCHES,
    "while": "Use a loop of fixed length: for (i in 1:n) { ... }",
    "function": "Write the expression out where it is used.",
}
_NO_STRINGS = "A model holds only numbers. Pass labels as data, where they become the codes 1, 2, ..."
_FOREIGN_SYMBOLS = {
    "&": "Write && for 'and'.",
    "|": "Write || for 'or', and a distribution's parameters in its brackets: y ~ dnorm(mu, tau)",
    "//": "A comment starts with #, or lies between /* and */.",
    "%": "A comment starts with #. For a remainder, write a - b * trunc(a / b).",
    "$": "Pass each column as data under a name of its own.",
    "->": "Put the name on the left: name <- value",
    "<<-": "Write <- instead.",
    '"': _NO_STRINGS,
    "'": _NO_STRINGS + " The transpose of x is t(x).",
}


@dataclass
class _Scene:
    """What the parser had accepted when it met ``found``, which is empty at the end of the text."""

    found: Span
    accepted: list[Token]
    unclosed: list[int]

    def before(self, steps: int = 1) -> Any:
        """The token that many steps back, or an empty one."""
        return self.accepted[-steps] if steps <= len(self.accepted) else Token("", "", 0, end_pos=0)

    def span(self, token: Any) -> Span:
        return Span(self.found.source, token.start_pos, token.end_pos)

    @property
    def bracket(self) -> Token:
        """The innermost open bracket."""
        return self.accepted[self.unclosed[-1]]

    @property
    def owner(self) -> Token:
        """The token before the innermost open bracket, such as a function's name."""
        return self.accepted[self.unclosed[-1] - 1]

    @property
    def on_a_new_line(self) -> bool:
        return "\n" in self.found.source[self.before().end_pos : self.found.start]


def diagnose(text: str, position: int, accepted: list[Token], unclosed: list[int]) -> ParseError:
    """The error for a text that stops making sense at ``position``. The first explanation that fits is given."""
    word = _WORD.match(text, position)
    assert word is not None
    scene = _Scene(Span(text, *word.span()), accepted, unclosed)
    if not scene.found.text:
        return _ends_early(scene)
    if not unclosed:
        return _outside_the_blocks(scene)
    return (
        _foreign_word(scene)
        or _foreign_symbol(scene)
        or _malformed_head(scene)
        or _missing_operand(scene)
        or _misplaced_operator(scene)
        or (_malformed_relation(scene) if scene.bracket == "{" else _inside_brackets(scene))
    )


def _ends_early(scene: _Scene) -> ParseError:
    text = scene.found.source
    for comment in _COMMENT.finditer(text, scene.before().end_pos):
        if comment["unclosed"]:
            return ParseError("this comment is never closed", Span(text, *comment.span()), "End it with */.")
    if scene.unclosed:
        return _never_closed(scene)
    where = scene.span(scene.before()) if scene.accepted else None
    return ParseError("there is no model block", where, "Write the relations inside model { ... }.")


def _never_closed(scene: _Scene) -> ParseError:
    cure = f"Add the missing {_PARTNER[scene.bracket]}."
    if scene.bracket == "{":
        cure += " It may belong to a loop inside this block, which then took the block's own }."
    return ParseError(f"this {scene.bracket} is never closed", scene.span(scene.bracket), cure)


def _outside_the_blocks(scene: _Scene) -> ParseError:
    found = scene.found
    if (
        scene.before() in ("}", ";")
        and any(token.type == "MODEL" for token in scene.accepted)
        and "}" in scene.accepted
    ):
        if found.text in ("data", "var", "model"):
            cure = "The order is var, data { ... }, model { ... }, each at most once."
        elif found.text == "list":
            cure = "Move the data and initial values to files of their own."
        else:
            cure = "Remove it, or look above for a } too many or a loop that lacks its {."
        return ParseError(f"{found.text!r} comes after the end of the model", found, cure)
    if found.text == "const":
        return ParseError("const lists are not supported", found, "Remove the list and pass its values as data.")
    if "\0" in found.source:
        return ParseError("this is not plain text", cure="Save the model as UTF-8 text.")
    wrapped = _R_WRAPPER.match(found.source, found.start) and re.search(r"\bmodel\s*\{", found.source)
    if (wrapped and not scene.accepted) or (scene.before().type == "MODEL" and found.text in ("<-", "=")):
        return ParseError(
            "this looks like the R or Python code around a model",
            found,
            "Keep only the model itself, from model { to its closing }, without the assignment and the quotes.",
        )
    if scene.accepted and scene.accepted[0].type == "VAR" and scene.before().type not in ("MODEL", "DATA", "RBRACE"):
        return ParseError(f"{found.text!r} does not belong in the var list", found, "It reads: var a, b[N], c[N, 2];")
    if any(token.type in ("MODEL", "DATA") for token in (scene.before(), scene.before(2))):
        return ParseError(f"expected {{ but found {found.text!r}", found, "Write the relations inside model { ... }.")
    return ParseError(
        f"expected the word model but found {found.text!r}",
        found,
        "Write the relations inside model { ... }. Only a var list and a data { ... } block may come before it.",
    )


def _foreign_word(scene: _Scene) -> ParseError | None:
    suspects = [scene.before(), scene.owner]
    if scene.before() == ")":
        openings = [place for place, token in enumerate(scene.accepted) if token == "("]
        suspects.append(scene.accepted[openings[-1] - 1])
    for token in suspects:
        if token in _R_KEYWORDS:
            return ParseError(f"the BUGS language has no {token.value!r}", scene.span(token), _R_KEYWORDS[token])
    if scene.before() == "model" and scene.found.text == "{":
        return _never_closed(scene)
    return None


def _foreign_symbol(scene: _Scene) -> ParseError | None:
    found, previous = scene.found, scene.before()
    joined = Span(found.source, previous.start_pos, found.stop)
    for symbol in (joined, found):
        if symbol.text in _FOREIGN_SYMBOLS:
            return ParseError(f"{symbol.text} is not in the BUGS language", symbol, _FOREIGN_SYMBOLS[symbol.text])
    if not (found.text.isascii() and found.text.isprintable()):
        name = unicodedata.name(found.text, f"code {ord(found.text)}").lower()
        return ParseError(
            f"the character {found.text!r} ({name}) can stand only in a comment",
            found,
            "Retype it in plain ASCII. Text copied from a PDF or a word processor often has look-alikes of - ~ and *.",
        )
    if found.text[0] == "_" or re.match(r"\.[A-Za-z_]", found.text):
        return ParseError(f"{found.text!r} is not a name", found, "A name starts with a letter.")
    return None


def _malformed_head(scene: _Scene) -> ParseError | None:
    """Faults in the fixed shapes: a loop's head, bounds, and the start of a distribution."""
    found, previous = scene.found, scene.before()
    loop_cure = "A loop reads: for (i in 1:n) { ... }"
    if previous == "for" or (scene.owner.type == "FOR" and "in" not in scene.accepted[scene.unclosed[-1] :]):
        return ParseError(f"{found.text!r} does not belong at this point of a loop's head", found, loop_cure)
    if previous == ")" and _last_closed_owner(scene).type == "FOR":
        return ParseError("a loop's body needs braces", found, loop_cure)
    if scene.owner.type == "BOUND" and found.text in (")", ",") and previous.type not in _OPERATORS:
        cure = f"Leave a side blank for no bound: {scene.owner}(0, ) or {scene.owner}(, 1)"
        return ParseError(f"{scene.owner}( , ) takes a lower and an upper bound", found, cure)
    if scene.bracket == "(" and scene.owner in ("T", "I", "C") and scene.owner.type == "NAME":
        cure = "Put one T( , ), I( , ) or C( , ) straight after a distribution, with no ; between."
        return ParseError("these bounds do not follow a distribution", scene.span(scene.owner), cure)
    if "~" in (previous, scene.before(2)) and scene.bracket == "{":
        cure = "Write a distribution with its parameters, as in y ~ dnorm(mu, tau), or use <- to compute a value."
        return ParseError("~ must be followed by a distribution", scene.span(previous), cure)
    return None


def _last_closed_owner(scene: _Scene) -> Token:
    """The token before the ( that the last accepted token closed."""
    depth, steps = 1, 1
    while depth:
        steps += 1
        depth += (scene.before(steps) == ")") - (scene.before(steps) == "(")
    return scene.before(steps + 1)


def _missing_operand(scene: _Scene) -> ParseError | None:
    found, previous = scene.found, scene.before()
    if previous.type not in _OPERATORS and previous not in ("(", ",", ":", "&&", "||"):
        return None
    if found.text == "!":
        return ParseError(f"! cannot come straight after {previous}", found, "Put it in brackets: (!x)")
    if scene.bracket == "[" and previous == "," and found.text in ")}":
        return _never_closed(scene)
    where = scene.span(previous) if scene.on_a_new_line else found
    cure = "Add the missing number, name or expression, or remove what is left over."
    return ParseError(f"a value is missing between {previous} and {found.text}", where, cure)


def _misplaced_operator(scene: _Scene) -> ParseError | None:
    found = scene.found
    if found.text == "[":
        cure = "Write x[i, j] for an element of a matrix. To subscript an expression, give it a name first."
        return ParseError("only a name takes subscripts, in one pair of brackets", found, cure)
    is_comparison = re.fullmatch(r"[<>=!]=|[<>]", found.text)
    for token in reversed(scene.accepted[scene.unclosed[-1] :]):
        if token.type == "ASSIGN" or token == "~":
            break
        if is_comparison and token.type == "COMPARE":
            return ParseError("comparisons cannot be chained", found, "Write a < x && x < b instead of a < x < b.")
        if found.text == ":" == token:
            return ParseError("ranges cannot be chained", found, "A range is from:to, in steps of 1.")
    return None


def _inside_brackets(scene: _Scene) -> ParseError:
    found, bracket = scene.found, scene.bracket
    closing = _PARTNER[bracket]
    if scene.on_a_new_line or found.text in ("{", "}", ";", "~"):
        problem = f"this {bracket} is still open when {found.text!r} comes on line {found.line}"
        return ParseError(problem, scene.span(bracket), f"Add the missing {closing}, comma or operator.")
    if found.text in (")", "]"):
        return ParseError(f"expected {closing} but found {found.text}", found, "Check that the brackets pair up.")
    if found.text == "=":
        cure = "Arguments go by position, without names: dnorm(0, 0.01). To compare, write ==."
        return ParseError("= cannot stand inside brackets", found, cure)
    if found.text == "<-":
        cure = f"To compare with a negative number, leave a space: x < -1. Otherwise add the missing {closing}."
        return ParseError("<- cannot stand inside brackets", found, cure)
    if scene.unclosed[-1] >= 2 and _starts_a_relation(scene, scene.unclosed[-1] - 1):
        return _bad_left_side(scene)
    if found.text == ",":
        cure = "Write a vector as c(1, 2, 3), and decimals with a point."
        return ParseError("these brackets hold one value, not a list", found, cure)
    return _missing_operator(scene, found, scene.before())


def _starts_a_relation(scene: _Scene, place: int) -> bool:
    """Whether the name at ``place``, which owns the open (, is a link function."""
    previous = scene.accepted[place - 1]
    follows_a_statement = previous.type in ("NAME", "NUMBER") or previous in ("{", "}", ";", ")", "]")
    return scene.bracket == "(" and scene.owner.type == "NAME" and follows_a_statement


def _bad_left_side(scene: _Scene) -> ParseError:
    return ParseError(
        f"{scene.found.text!r} does not belong on the left of a relation",
        scene.found,
        "A relation reads y[i] ~ dnorm(mu, tau), mu <- a + b or logit(p) <- a + b.",
    )


def _missing_operator(scene: _Scene, found: Span, previous: Token) -> ParseError:
    if previous.type == "NUMBER" and found.text == "L":
        return ParseError("numbers take no L", found, f"Write {previous}.")
    cure = "Is an operator or a comma missing? A product needs its *, as in 2 * x."
    return ParseError(f"{found.text!r} cannot come straight after {previous.value!r}", found, cure)


def _malformed_relation(scene: _Scene) -> ParseError:
    found, previous = scene.found, scene.before()
    if found.text in (")", "]"):
        return ParseError(f"this {found.text} closes nothing", found, "Remove it, or add its opening bracket.")
    if found.text == ",":
        cure = "Relations need no commas between them, and decimals are written with a point."
        return ParseError("a comma cannot stand outside brackets", found, cure)
    start = _relation_start(scene)
    relation = scene.accepted[start:]
    if not relation:
        return ParseError(f"a relation cannot start with {found.text!r}", found, "Start with the name it defines.")
    if "~" in relation and found.text in ("+", "-", "*", "/", "^"):
        cure = "Give the random part a name, then compute with it: e ~ dnorm(0, 1); y <- mu + e"
        return ParseError("a distribution cannot be part of an expression", found, cure)
    if any(token.type == "ASSIGN" or token == "~" for token in relation):
        if found.text in ("<-", "=", "~"):
            cure = "A relation has one <- or ~. Is the line above unfinished? To compare, write == or x < -1."
            return ParseError(f"a second {found.text} in one relation", found, cure)
        return _missing_operator(scene, found, previous)
    head = scene.span(relation[0])
    earlier = scene.accepted[start - 1]
    if earlier not in ("{", "}", ";") and earlier.line == relation[0].line and found.text != "~":
        return _missing_operator(scene, head, earlier)
    if found.text == "~":
        cure = "Give the transformed value a name: z ~ dnorm(mu, tau); y <- exp(z)"
        return ParseError("a function cannot stand on the left of ~", head, cure)
    if scene.on_a_new_line or found.text in ("}", ";"):
        return ParseError(f"{head.text} is not followed by <- or ~", head, "Finish the relation, or remove it.")
    return _bad_left_side(scene)


def _relation_start(scene: _Scene) -> int:
    """Where the last relation starts: after a brace or ;, or at a name that directly follows a finished value."""
    depth = 0
    for place in range(len(scene.accepted) - 1, 0, -1):
        token, previous = scene.accepted[place], scene.accepted[place - 1]
        if token in ("{", "}", ";"):
            return place + 1
        depth += (token in (")", "]")) - (token in ("(", "["))
        if not depth and token.type == "NAME" and (previous.type in ("NAME", "NUMBER") or previous in (")", "]")):
            return place
    return 0

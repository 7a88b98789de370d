"""A tree that holds copies of statements says exactly what the tree of the whole text does."""

import contextlib
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

from pyjags_lite.errors import ParseError, Span
from pyjags_lite.syntax import parse, parser, tree
from pyjags_lite.syntax.copies import FEWEST_COPIES, span_in_copy

SHAPES = [
    "y[N] ~ dnorm(a + b * S, N)",
    "y[N,N]~dnorm(S,N)T(S,)",
    "y[N] ~ dt(S, 1, 4) # 1 note {\n I(, S)",
    "logit(p[N]) <- S^2 - S ** S + x1[N:N] /* 7; */ * S",
    "m[N] = S < S",
    "m[N] <-S -S / x.2",
    "y@ ~ dnorm(b% * x.@, tau%[N])",
    "for (i% in 1:n@) { y@ <- f%(i%) }",
    "for (j in n1:N) { z[N, j] ~ dexp(S); w[j, N] <- S }",
    "for(j in 1:N){for(k in c(N,S)){}}",
]
NUMBERS = ["1", "2", "17", "0", "0.5", ".25", "3.", "1e3", "2.5E-2", "007"]
GAPS = ["\n", " ", "; ", ";", "\r\n\t", " # 2 }\n", "/* { */", "\n\n;"]
SLIPS = ["", "-", "+", "(", "]", "{", "}", ";", " ", "#", "/*", "e", ".", "^", "T", " in ", "5", "%"]


def generated(random):
    def filled(shape):
        choices = {
            "%": "12",
            "N": NUMBERS,
            "S": [*NUMBERS, "-1", "-0.5", "-0", "- 2"],
            "@": ["03", *map(str, range(99))],
        }
        return "".join(random.choice(choices.get(letter, letter)) for letter in shape)

    def block():
        shapes = random.sample(SHAPES, 2)
        return "".join(filled(random.choice(shapes)) + random.choice(GAPS) for _ in range(5 * FEWEST_COPIES))

    head = random.choice(["", "var y[3], z[2, 2];", f"data {{ {block()} }}"])
    return head + random.choice(["model{%s}", "model m { a <- 1 for (t in 1:2) {\n%s} b <- 2 }"]) % block()


def spelt_out(node, copies=None, copy=0):
    """Nested lists, with the place of each statement and reference, and with signs folded into numbers."""
    match node:
        case tree.Number():
            return node.value if node.by_copy is None else node.by_copy[copy]
        case tree.Reference():
            return [
                node.by_copy[copy] if node.by_copy else node.name,
                *spelt_out((node.subscripts, node.span), copies, copy),
            ]
        case tree.Call(function="-", arguments=(only,)) if isinstance(value := spelt_out(only, copies, copy), float):
            return -value
        case tree.Call() | tree.Chain():
            return [spelt_out(getattr(node, field), copies, copy) for field in node.__slots__ if field != "span"]
        case Span():
            return (span_in_copy(node, copies, copy) if copies else node)[1:]
        case tuple() if node and isinstance(node[0], tree.Statement):
            found = [spelt_out(one, copies, copy) for one in node if not isinstance(one, tree.Copies)]
            for group in (one for one in node if isinstance(one, tree.Copies)):
                found += [spelt_out(group.body[0], group, number) for number in range(len(group.extents))]
            return sorted(found, key=lambda statement: statement[-1])
        case tuple():
            return [spelt_out(part, copies, copy) for part in node]
        case str() | None:
            return node
    return [spelt_out(getattr(node, field), copies, copy) for field in node.__slots__]


def reading(text, abridged):
    with contextlib.nullcontext() if abridged else mock.patch.object(parser, "FEWEST_COPIES", len(text) + 1):
        try:
            file = parse(text)
        except ParseError as error:
            return str(error)
    return spelt_out(file.data), spelt_out(file.model)


@settings(max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=True))
def test_copies_read_as_the_whole_text_does_even_after_a_slip(random):
    note(text := generated(random))
    assert reading(text, abridged=True) == reading(text, abridged=False)
    where = random.randrange(len(text))
    note(text := text[:where] + random.choice(SLIPS) + text[where + random.randrange(2) :])
    assert reading(text, abridged=True) == reading(text, abridged=False)


@pytest.mark.parametrize("gap", GAPS)
def test_interleaved_statements_become_one_of_each_shape(gap):
    rows = (f"y[{i}] ~ dnorm(m[{i}], 1) T(0,){gap}m[{i}] <- b * {(-1) ** i * i / 8}{gap}" for i in range(1, 101))
    prior, *groups = parse(f"model {{ b ~ dnorm(0, 1){gap}{''.join(rows)} }}").model
    assert isinstance(prior, tree.Stochastic)
    assert [len(group.extents) for group in groups] == [100, 100]


def test_a_few_similar_statements_stay_as_written():
    statements = [f"{name}[{i}] ~ dnorm(0, 1)" for name in "abc" for i in range(1, FEWEST_COPIES)]
    assert len(parse(f"model {{ {' '.join(statements)} }}").model) == len(statements)

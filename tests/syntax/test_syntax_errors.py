"""Each common slip gets the right line and its own explanation."""

import pytest

from pyjags_lite.errors import ParseError
from pyjags_lite.syntax import parse


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("if (x > 0) { a <- 1 }", "ifelse"),
        ("if (x) { a <- 1 }", "ifelse"),
        ("for (i in 1:3) a[i] <- 1", "needs braces"),
        ("for (i = 1:3) { }", "for (i in 1:n)"),
        ("a ~ dnorm(0, 1\n b <- 2", "still open"),
        ("a ~ dnorm(mean = 0, 1)", "by position"),
        ("a ~ b\n c <- 1", "followed by a distribution"),
        ("a ~ dnorm(0, 1) + 3", "part of an expression"),
        ("a ~ dnorm(0, 1); T(0, )", "do not follow a distribution"),
        ("a ~ dnorm(0, 1) T(0)", "lower and an upper"),
        ("log(a) ~ dnorm(0, 1)", "left of ~"),
        ("a <- 0 < x < 1", "cannot be chained"),
        ("a <- b * / 2", "value is missing"),
        ("a <- 2x", "needs its *"),
        ("a <- x[1][2]", "x[i, j]"),
        ("a <- x & y", "&&"),
        ("a <- ifelse(x<-1, 1, 2)", "x < -1"),
        ("a <- 1 // note", "starts with #"),
        ("a <- \N{MINUS SIGN}1", "minus sign"),
        ("a <- 1)", "closes nothing"),
        ("a <- 1 /* note", "never closed"),
    ],
)
def test_slips_inside_the_model(body, words):
    with pytest.raises(ParseError) as caught:
        parse(f"model {{\n{body}\n}}")
    assert caught.value.line == 2
    assert words in str(caught.value)
    assert "^" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('model_string <- "model { a <- 1 }"', "code around a model"),
        ("model <- function() { a <- 1 }", "code around a model"),
        ("a ~ dnorm(0, 1)", "inside model"),
        ("", "no model block"),
        ("model { for (i in 1:2) { a[i] <- 1 }", "never closed"),
        ("data { a <- 1 model { b <- 1 }", "never closed"),
        ("model { } data { }", "The order is"),
        ("model { } list(n = 1)", "files of their own"),
    ],
)
def test_slips_around_the_model(text, words):
    with pytest.raises(ParseError, match=words):
        parse(text)

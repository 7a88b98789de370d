"""What the parser accepts, and the tree it builds."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyjags_lite.errors import JagsError, ParseError
from pyjags_lite.syntax import parse, read_model, tree
from pyjags_lite.syntax.parser import MAX_CHARACTERS


def bracketed(node):
    """The expression with every grouping written out."""
    match node:
        case None:
            return ""
        case tree.Number():
            return f"{node.value:g}"
        case tree.Reference(subscripts=None):
            return node.name
        case tree.Reference():
            return f"{node.name}[{','.join(map(bracketed, node.subscripts))}]"
        case tree.Subscripted():
            return f"{bracketed(node.value)}[{','.join(map(bracketed, node.subscripts))}]"
        case tree.Chain():
            rest = zip(node.operators, node.operands[1:], strict=True)
            return f"({bracketed(node.operands[0])}{''.join(sign + bracketed(term) for sign, term in rest)})"
    arguments = [bracketed(argument) for argument in node.arguments]
    if node.function[0].isalpha():
        return f"{node.function}({','.join(arguments)})"
    return f"({node.function.join(arguments) if len(arguments) == 2 else node.function + arguments[0]})"


def expression(text):
    return parse(f"model {{ y <- {text} }}").model[0].value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-2^2", "(-(2^2))"),
        ("2^-1*4", "((2^(-1))*4)"),
        ("2**3^2", "(2^(3^2))"),
        ("--2", "(-(-2))"),
        ("+x", "x"),
        ("-1:n+1", "(((-1):n)+1)"),
        ("2*1:3", "(2*(1:3))"),
        ("v * M %*% v", "(v*(M%*%v))"),
        ("a - b + c / d * e", "(a-b+(c/d*e))"),
        ("a || b && !c < d", "(a||(b&&(!(c<d))))"),
        ("x< -1", "(x<(-1))"),
        ("10\n- 3", "(10-3)"),
        ("x\n[2]", "x[2]"),
        ("exp\n(x)", "exp(x)"),
        ("dim(x)[1]", "dim(x)[1]"),
        ("x[, i, ] + z[]", "(x[,i,]+z[])"),
        ("1. + .5e+1 + 007 + 1e400", "(1+5+7+inf)"),
        ("1 /* # */ + # /* \n 2", "(1+2)"),
    ],
)
def test_grouping(text, expected):
    assert bracketed(expression(text)) == expected


@pytest.mark.parametrize("name", ["var", "data", "model", "in", "for", "T", "I", "C", "var.y", "format", "index"])
def test_keywords_can_be_variables(name):
    _, relation = parse(f"model {{ x ~ dnorm(0, 1)\n {name} <- {name}[1] }}").model
    assert relation.target.name == relation.value.name == name


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffmodel\u00a0{ a <- 1 } # no newline",
        "model; { ; a = 1;; for\n(i in 1:2) { }; };",
        "model line; { a ~ dflat() } /* never closed",
        "data { } model { a<-1 b<-2 }",
    ],
)
def test_lenient_forms(text):
    assert parse(text).model


def test_a_whole_file_and_its_spans():
    file = parse(
        "var a, b[N, 2];\ndata { m <- 1 }\nmodel {\n for (i in 1:N) {\n"
        "  y[i] ~ dnorm(0, 1)\n   T(0, )\n  logit(p[i]) <- (a + m) * 2\n }\n}"
    )
    assert [bracketed(declaration) for declaration in file.declarations] == ["a", "b[N,2]"]
    assert file.data[0].span.text == "m <- 1"
    (loop,) = file.model
    draw, link = loop.body
    assert (loop.counter, loop.span.text) == ("i", "for (i in 1:N)")
    assert (draw.bounds.kind, draw.bounds.upper, draw.bounds.span.line) == ("T", None, 6)
    assert (link.link, link.target.span.text, link.value.span.text) == ("logit", "p[i]", "(a + m) * 2")
    assert link.value.operands[0].span.text == "a + m"


def test_long_sums_stay_flat():
    assert len(expression(" + ".join(["x"] * 5000)).operands) == 5000


@pytest.mark.parametrize(
    "nested",
    [
        lambda n: "y <- " + "(" * n + "1" + ")" * n,
        lambda n: "y <- " + "exp(" * n + "1" + ")" * n,
        lambda n: "y <- " + "-" * n + "1",
        lambda n: "y <- " + "2^" * n + "1",
        lambda n: "y <- " + "a || " * n + "1",
        lambda n: "for (i in 1:2) {" * n + "}" * n,
    ],
)
def test_depth_is_limited(nested):
    parse(f"model {{ {nested(95)} }}")
    for depth in (101, 5000):
        with pytest.raises(ParseError, match="more than 100 deep"):
            parse(f"model {{ {nested(depth)} }}")


def test_length_is_limited():
    with pytest.raises(ParseError, match="longer than"):
        parse(" " * (MAX_CHARACTERS + 1))


def test_threads_keep_their_own_text():
    texts = [f"model {{ {f'y{number} <- 1 ' * 300} }}" for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for text, file in zip(texts, pool.map(parse, texts), strict=True):
            assert all(relation.span.source is text for relation in file.model)


def test_read_model(tmp_path):
    path = tmp_path / "model.bug"
    path.write_bytes("# größe\r\nmodel { a <- 1 }".encode("latin-1"))
    assert parse(read_model(path)).model[0].span.line == 2
    assert read_model(str(path)) == read_model(path)
    assert read_model("model { }") == "model { }"
    with pytest.raises(JagsError, match="cannot read the model file .*absent.bug"):
        read_model(str(tmp_path / "absent.bug"))


WORDS = 'model data var for in if T x y 1 .5 { } ( ) ( ) [ ] , ; <- = ~ + - * / ^ : < == && ! %*% " # /* é'.split()


@settings(derandomize=True, max_examples=600, deadline=None)
@given(
    st.sampled_from(["", "model {", "model { y <- ", "model { y ~ dnorm(0, 1)", "model { for (", "var "]),
    st.lists(st.sampled_from([*WORDS, "\n"]) | st.text(max_size=2), max_size=10),
)
def test_any_text_parses_or_is_a_parse_error(start, words):
    try:
        parse(start + " ".join(words))
    except ParseError:
        pass

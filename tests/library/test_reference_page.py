"""``docs/library.md`` is generated from the definitions. Run this file as a script to write it again."""

from pathlib import Path

from pyjags_lite.library.functions import FUNCTIONS, LINKS
from pyjags_lite.library.law import DISTRIBUTIONS
from pyjags_lite.symbolic import as_expr, load

PAGE = Path(__file__).parents[2] / "docs" / "library.md"
BUILT_IN = dict(DISTRIBUTIONS), dict(FUNCTIONS)  # before any test registers more
TEMPLATE = """\
# Distributions and functions

Generated from the definitions by `python tests/library/test_reference_page.py`. To add your own, see
[extending](extending.md).

## Scalar distributions

Each `dNAME` gives the functions `dNAME(x, ...)` and `logdensity.NAME(x, ...)`. One with tails also gives
`pNAME(x, ...)` and `qNAME(u, ...)`, and can be truncated with `T(,)`.

| Distribution | Also named | Values | Tails | Law |
|---|---|---|---|---|
{scalars}

## Distributions with array parameters

Each `dNAME` gives the function `logdensity.NAME(x, ...)`.

| Distribution | Also named | Values | Law |
|---|---|---|---|
{arrays}

## Operators

| Operator | Value |
|---|---|
{operators}

## Functions

Functions of scalars work elementwise on arrays. `length(x)` and `dim(x)` give an array's size and shape. `dinterval`,
`dround`, `dsum` and `sum` may also follow `~`. The links on the left of `<-` are {links}.

| Function | Also named | Value |
|---|---|---|
{functions}
"""


def row(*cells):
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def call(entry):
    parameters = ["..."] if entry.parameters is None else entry.parameters
    return f"`{entry.name}({', '.join(name.rstrip('_') for name in parameters)})`"


def aliases(entry, table):
    return ", ".join(f"`{name}`" for name, other in table.items() if other.name == entry.name != name)


def scalar_row(entry, table):
    parameters = {load([100 + number]): name for number, name in enumerate(entry.parameters)}
    law = entry.law(*parameters)
    ends = [
        parameters.get(end) if end.value is None else f"{end.value:g}" for end in map(as_expr, (law.lower, law.upper))
    ]
    values = "whole" if entry.discrete else "real"
    if all(ends) and ends != ["-inf", "inf"]:
        values += f", from {ends[0]}" + f" to {ends[1]}" * (ends[1] != "inf")
    return row(call(entry), aliases(entry, table), values, "yes" if law.has_tails else "no", entry.about)


def array_row(entry, table):
    values = ("whole" if entry.discrete else "real") + (" array" if entry.multivariate else " scalar")
    return row(call(entry), aliases(entry, table), values, entry.about)


def reference_page():
    laws, functions = BUILT_IN
    entries = [entry for name, entry in sorted(laws.items()) if name == entry.name]
    named = [entry for name, entry in sorted(functions.items()) if name == entry.name and name[0].isalpha()]
    return TEMPLATE.format(
        scalars="\n".join(scalar_row(entry, laws) for entry in entries if not entry.arrays),
        arrays="\n".join(array_row(entry, laws) for entry in entries if entry.arrays),
        operators="\n".join(row(f"`{name}`", one.about) for name, one in functions.items() if not name[0].isalpha()),
        functions="\n".join(row(call(entry), aliases(entry, functions), entry.about) for entry in named),
        links=", ".join(f"`{link}`" for link in LINKS),
    )


def test_the_page_is_current():
    assert PAGE.read_text() == reference_page()


if __name__ == "__main__":
    PAGE.write_text(reference_page())

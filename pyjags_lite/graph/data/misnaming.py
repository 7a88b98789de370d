"""Notices a response that the data have under another name."""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

import numpy as np

from pyjags_lite.errors import DataError, Span
from pyjags_lite.graph.building.unroll import Graph
from pyjags_lite.graph.statements import Nested
from pyjags_lite.syntax import tree


def check_response_is_named(
    graph: Graph, relations: Sequence[Nested], data: Mapping[str, np.ndarray], unused: list[str]
) -> None:
    """A misnamed response would otherwise pass the prior off as a posterior."""
    if not unused:
        return
    used = set().union(*[nested.names_used() - {nested.name} for nested in relations])
    stochastic = [
        (item.relation.target.name, item.relation.span)
        for item in graph.placed
        if isinstance(item.relation, tree.Stochastic)
    ]
    unobserved = [(name, span) for name, span in stochastic if name not in data]
    childless = [(name, span) for name, span in unobserved if name not in used]
    for name, span in childless:
        if similar := _resembling(name, unused):
            raise _misnamed(name, span, similar, similar[0])
    if graph.nodes and len(unobserved) == len(stochastic):
        raise _misnamed(*(childless or unobserved)[-1], unused, "one of them" if unused[1:] else unused[0])


def _misnamed(name: str, span: Span, unused: list[str], suspect: str) -> DataError:
    problem = f"{name} is not in the data, but the data have {', '.join(unused[:8])}, which the model does not use"
    cure = f"If {suspect} is {name}, rename it. If {name} is meant to be unobserved, give it in the data as None."
    if sum(bool(re.fullmatch(rf"{re.escape(name)}[\W_\d]+", other)) for other in unused) > 1:
        cure = f"Numbered columns are joined only for a matrix, as in {name}[i, j]. Give {name} as one array, "
        cure += "or as None if it is meant to be unobserved."
    return DataError(problem, span, cure)


def _resembling(name: str, others: list[str]) -> list[str]:
    """The names that are this one misspelt, or this one with more words: ern_mean for ern, but not y for y.new."""

    def words(text: str) -> list[str]:
        return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", text).lower())

    def misspelt(own: list[str], other: list[str]) -> bool:
        """At most one word differs, and by a slip of the keys; pred1 and pred2 are two things."""
        if "".join(own) == "".join(other):
            return True
        changed = [(a, b) for a, b in zip(own, other, strict=False) if a != b]
        if len(own) != len(other) or len(changed) != 1:
            return False
        a, b = changed[0]
        return a.isalpha() and min(len(a), len(b)) > 3 and SequenceMatcher(None, a, b).ratio() >= 0.8

    return [other for other in others if set(words(name)) <= set(words(other)) or misspelt(words(name), words(other))]

"""Labels in the data: one coding for the columns that index one dimension, and no arithmetic on codes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pyjags_lite.errors import DataError
from pyjags_lite.formats import Values
from pyjags_lite.graph.statements import Nested, references, right_side
from pyjags_lite.syntax import tree

Dimension = tuple[str, int]
_CATEGORICAL = ("dcat", "dordered.logit", "dordered.probit", "dmstate")


@dataclass
class Coding:
    arrays: dict[str, np.ndarray]
    columns: dict[str, tuple[str, ...]]  # the labels of each labelled item's codes
    dimensions: dict[Dimension, tuple[str, ...]]


def _used_as_numbers(node: tree.Expression | None) -> Iterator[tree.Reference]:
    match node:
        case tree.Reference():
            yield node
            for subscript in node.subscripts or ():
                yield from () if isinstance(subscript, tree.Reference) else _used_as_numbers(subscript)
        case tree.Call(function="length" | "dim" | "max" | "dmstate"):
            return
        case tree.Call(arguments=parts) | tree.Chain(operands=parts):
            for part in parts:
                yield from _used_as_numbers(part)


def _copied(relation: tree.Relation) -> str | None:
    """The name on the right of ``b[i] <- a[i]``."""
    plain = isinstance(relation, tree.Deterministic) and not relation.link
    return value.name if plain and isinstance(value := right_side(relation)[0], tree.Reference) else None


def _refuse_arithmetic(relations: Sequence[Nested], labels: dict[str, tuple[str, ...]]) -> None:
    copies = {nested.name: source for nested in relations if (source := _copied(nested.relation))}
    while more := {name: labels[source] for name, source in copies.items() if source in labels and name not in labels}:
        labels = labels | more
    for nested in relations:
        relation = nested.relation
        used = [] if _copied(relation) else [found for part in right_side(relation) for found in _used_as_numbers(part)]
        if isinstance(relation, tree.Stochastic) and relation.distribution.function not in _CATEGORICAL:
            used.append(relation.target)
        for found in used:
            if found.name in labels and all(loop.counter != found.name for loop in nested.loops):
                name, levels = found.name, labels[found.name]
                shown = ", ".join(map(repr, levels[:4])) + ", ..." * (len(levels) > 4)
                cure = f'Recode it first, as in data["{name}"] = data["{name}"] == {levels[-1]!r}, '
                cure += f"or use it as a subscript: effect[{found.span.text}]."
                raise DataError(f"{name} holds labels ({shown}), but is used as a number", found.span, cure)


def shared_labels(columns: list[str], values: Values) -> tuple[str, ...]:
    """The orders that users chose come first; other labels follow, sorted."""
    chosen = sorted((name for name in columns if name in values.ordered), key=lambda name: -len(values.labels[name]))
    labels = dict.fromkeys(label for name in chosen for label in values.labels[name])
    return (*labels, *sorted({label for name in columns for label in values.labels[name]} - set(labels)))


def code_labels(relations: Sequence[Nested], values: Values) -> Coding:
    coding = Coding(dict(values.arrays), dict(values.labels), {})
    if not values.labels:
        return coding
    _refuse_arithmetic(relations, values.labels)
    families: list[set[str | Dimension]] = []
    for nested in relations:
        for found in (
            found for part in [nested.relation.target, *right_side(nested.relation)] for found in references(part)
        ):
            for axis, subscript in enumerate(found.subscripts or ()):
                if isinstance(subscript, tree.Reference) and subscript.name in values.labels:
                    family: set[str | Dimension] = {subscript.name, (found.name, axis)}
                    families = [f for f in families if not f & family] + [
                        family.union(*[f for f in families if f & family])
                    ]
    for family in families:
        columns = sorted(member for member in family if isinstance(member, str))
        labels = shared_labels(columns, values)
        coding.dimensions |= {member: labels for member in family if isinstance(member, tuple)}
        for name in columns:
            coding.arrays[name], coding.columns[name] = recode(values.arrays[name], values.labels[name], labels), labels
    return coding


def recode(codes: np.ndarray, own: Sequence[str], shared: Sequence[str]) -> np.ndarray:
    position = {label: code for code, label in enumerate(shared, 1)}
    return np.array([np.nan, *[position[label] for label in own]])[np.nan_to_num(codes).astype(np.intp)]


def describe_codes(name: str, labels: Sequence[str]) -> str:
    """Sentences for a code that is too large, which is what one stray label makes of the last."""
    shown = ", ".join(f"{code} = {label!r:.40}" for code, label in enumerate(labels[:12], 1))
    listing = f"{name} has {len(labels)} labels: {shown}{', ...' * (len(labels) > 12)}. "
    spellings: dict[str, str] = {}
    for label in labels:
        if (other := spellings.setdefault("".join(label.casefold().split()), label)) != label:
            return f"{listing}If {other!r:.40} and {label!r:.40} are one label, spell them alike. "
    return listing

"""Numbered scalars, such as y1 to y500, held as one array while the copies of their statements are unrolled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyjags_lite.errors import ModelError
from pyjags_lite.graph.statements import flatten
from pyjags_lite.library.catalogue import OBSERVABLE
from pyjags_lite.syntax import tree

_DIGITS = "0123456789"


def find_families(statements: Sequence[tree.Statement]) -> dict[str, list[str]]:
    """The members of each family, under a name for it that no variable can have."""
    by_stem: dict[str, set[str]] = {}
    for nested in flatten(statements):
        for found in nested.references() if nested.copies else ():
            if found.by_copy:
                by_stem.setdefault(found.name.rstrip(_DIGITS), set()).update(found.by_copy)
    ordered = [sorted(sorted(names), key=len) for names in by_stem.values()]
    return {f"{members[0]} to {members[-1]}": members for members in ordered}


def _not_a_scalar(name: str) -> ModelError:
    return ModelError(f"{name} is not a plain scalar, so its statements must be built one by one")


def with_subscripts(statements: Any, families: Mapping[str, list[str]]) -> Any:
    """The same statements, or declarations, with each member written as an element of its family."""
    places = {name: (family, k) for family, members in families.items() for k, name in enumerate(members, 1)}

    def rewritten(node: Any) -> Any:
        if isinstance(node, tree.Reference) and node.name in places:
            if node.subscripts is not None:
                raise _not_a_scalar(node.name)
            family, position = places[node.name]
            by_copy = np.array([places[name][1] for name in node.by_copy], float) if node.by_copy else None
            return tree.Reference(family, (tree.Number(position, node.span, by_copy),), node.span)
        if isinstance(node, tree.Loop) and node.counter in places:
            raise _not_a_scalar(node.counter)
        if (
            isinstance(node, tree.Stochastic)
            and node.distribution.function in OBSERVABLE
            and node.target.name in places
        ):
            raise _not_a_scalar(node.target.name)
        if type(node) in (tuple, list):
            return tuple(map(rewritten, node))
        fields = getattr(node, "__dataclass_fields__", ())
        return replace(node, **{field: rewritten(getattr(node, field)) for field in fields}) if fields else node

    return rewritten(statements)


def gathered(members: list[str], data: Mapping[str, np.ndarray]) -> np.ndarray:
    """The members' values, with NaN for those that the data lack."""
    values = np.full(len(members), np.nan)
    for position, name in enumerate(members):
        if name in data:
            if data[name].shape not in ((), (1,)):
                raise _not_a_scalar(name)
            values[position] = data[name].item()
    return values

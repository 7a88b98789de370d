"""Expressions as linear forms in the free coordinates, seen through whatever steps lie between."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.definitions import Definition, Step
from pyjags_lite.native.dependencies import Dependencies
from pyjags_lite.symbolic import Expr
from pyjags_lite.symbolic.expr import LOAD
from pyjags_lite.symbolic.terms import ONE, split_terms, unknown_nodes

type Sparse = Any  # SciPy's compressed rows


def linear_forms(joint: Joint, exprs: Sequence[tuple[Expr, int]]) -> Sparse:
    """(row of an expression, slot): the coefficients, with NaN for a coordinate that enters in any other way."""

    size = joint.graph.space.slots.size
    ends = size + np.cumsum([rows for _, rows in exprs])
    roots = [Definition(np.arange(end - rows, end), expr) for (expr, rows), end in zip(exprs, ends, strict=True)]
    entries = [(joint.coordinates, joint.coordinates, np.ones(len(joint.coordinates)))]
    curved: list[Step] = []
    for step in [*joint.inliner.steps_for([slots for root in roots for slots in root.read()]), *roots]:
        if not isinstance(step, Definition):
            curved.append(step)
            continue
        for atom, coefficient in split_terms(step.expr, unknown_nodes(step.expr)).items():
            if atom.op is LOAD:
                entries.append((step.slots, atom.column(step.rows), coefficient.column(step.rows)))
            elif atom is not ONE:
                curved.append(Definition(step.slots, atom))
    parents = Dependencies(curved, int(ends[-1])).parents
    children = np.arange(parents.shape[0]).repeat(np.diff(parents.indptr))
    entries.append((children, parents.indices, np.full(len(children), np.nan)))
    rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
    weights = csr_array((values, (rows, columns)), shape=parents.shape)
    weights.eliminate_zeros()
    is_free = np.isin(np.arange(parents.shape[0]), joint.coordinates)
    forms = weights[size : ends[-1]]
    while not is_free[forms.indices].all():
        forms = forms @ weights
    return forms[:, :size]


def row_numbers(forms: Sparse) -> np.ndarray:
    """The row of each entry."""
    return np.arange(forms.shape[0]).repeat(np.diff(forms.indptr))


def rows_with(forms: Sparse, entries: np.ndarray) -> np.ndarray:
    """How many of the marked entries each row has."""
    return np.bincount(row_numbers(forms)[entries], minlength=forms.shape[0])

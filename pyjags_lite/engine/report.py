"""The plan of a sweep, in a statistician's words."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from pyjags_lite.engine.chains import Chains
from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.graph.variables import Role, Variable

_MOST_LISTED = 4
_UNSAMPLED = {  # by whether the nodes are censored
    True: (
        "integrated out, then redrawn",
        "only the interval that each lies in is known, and nothing else depends on it",
    ),
    False: ("forward draw", "no data depend on them, so they are drawn only when monitored"),
}


def _row(method: str, reason: str, groups: Iterable[tuple[Variable, np.ndarray]]) -> tuple[str, int, str, str]:
    by_variable: dict[Variable, list[np.ndarray]] = {}
    for variable, slots in groups:
        by_variable.setdefault(variable, []).append(slots.ravel())
    names, count = [], 0
    for variable, parts in by_variable.items():
        slots = np.unique(np.concatenate(parts))
        count += len(slots)
        if len(slots) == np.count_nonzero(variable.roles == Role.STOCHASTIC):
            names.append(variable.name)
        elif len(slots) <= _MOST_LISTED:
            names += map(variable.element, slots.tolist())
        else:
            names.append(f"{len(slots)} of {variable.name}")
    return ", ".join(names), count, method, reason


def _moved(groups: Iterable[ParameterBlock]) -> list[tuple[Variable, np.ndarray]]:
    return [
        (free.nodes.variable, free.nodes.slots if free.nodes.distribution.multivariate else free.elements)
        for free in groups
    ]


def plan_table(chains: Chains, explain: bool) -> pd.DataFrame:
    parts = [part for whole in chains.plan.updates for part in whole.parts()]
    rows = [_row(update.method, update.reason, _moved(update.moves)) for update in parts]
    for censored, (method, reason) in _UNSAMPLED.items():
        drawn = [(n.variable, n.slots) for n in chains.joint.forward if bool(n.censoring.ends) == censored]
        rows.append(_row(method, reason, drawn))
    if explain:
        rows += [_row(f"not {method}", reason, _moved(groups)) for method, groups, reason in chains.plan.passed_over]
    findings = [("", 0, "warm-up", finding) for finding in chains.findings if explain]
    return pd.DataFrame([row for row in rows if row[1]] + findings, columns=["nodes", "count", "method", "reason"])

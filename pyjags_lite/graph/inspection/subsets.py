"""From a name that a user typed, such as ``b[2:3]``, to the elements that it stands for."""

import re

import numpy as np

from pyjags_lite.errors import JagsError, did_you_mean
from pyjags_lite.graph.variables import Role, Variable, Variables

_SUBSET = re.compile(r"([A-Za-z][\w.]*)(?:\[(.*)\])?")
_RANGE = re.compile(r"(\d{1,10})(?::(\d{1,10}))?|")
_CRITERIA = {
    "dic": "samples.dic()",
    "pd": "samples.dic().penalty",
    "popt": 'samples.dic(penalty="popt").penalty',
    "waic": "samples.waic()",
    "loo": "samples.loo()",
}


def select(variables: Variables, text: str, action: str) -> tuple[Variable, np.ndarray]:
    """The variable, and the positions of the defined elements named. Errors say "cannot ``action``"."""
    match, refusal = _SUBSET.fullmatch(re.sub(r"\s", "", text)), f"cannot {action} {text}"
    if match is None or match[1] not in variables:
        hint = did_you_mean(text.split("[")[0], [*variables.names, *["deviance"] * (action == "monitor")])
        cure = f"{hint}It has {', '.join(sorted(variables.names)[:40])}."
        if action == "monitor" and (call := _CRITERIA.get(text.strip().lower())):
            cure = f"It is computed from the draws: in Python, sample and then use {call}.\n{cure}"
        raise JagsError(f"{refusal}: the model has no such variable", cure=cure)
    variable = variables[match[1]]
    positions = np.arange(variable.size) if match[2] is None else _positions(variable, match[2], refusal)
    if not len(positions := positions[variable.roles[positions] != Role.HOLE]):
        cure = "Check the ranges of the loops that define it."
        raise JagsError(f"{refusal}: the model does not define it", cure=cure)
    return variable, positions


def _positions(variable: Variable, subscripts: str, refusal: str) -> np.ndarray:
    ranges, parts = [], [_RANGE.fullmatch(part) for part in subscripts.split(",")]
    cure = f"Give one number or a range such as 2:3 for each dimension; {variable.describe_extent()}."
    if len(parts) != len(variable.shape):
        raise JagsError(f"{refusal}: it has the wrong number of subscripts", cure=cure)
    for part, extent in zip(parts, variable.shape, strict=True):
        first, last = (int(part[1] or 1), int(part[2] or part[1] or extent)) if part else (0, 0)
        if not 1 <= first <= last <= extent:
            raise JagsError(f"{refusal}: a subscript is out of range or is not a plain number", cure=cure)
        ranges.append(np.arange(first - 1, last))
    return np.ravel_multi_index(np.ix_(*ranges), variable.shape, order="F").ravel("F")

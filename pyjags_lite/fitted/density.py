"""The normalised joint density of the continuous coordinates, which integrates to the marginal likelihood."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from pyjags_lite.errors import JagsError, listed
from pyjags_lite.fitted.replay import Replay, joined, positions
from pyjags_lite.graph.densities import Free
from pyjags_lite.graph.joint import Joint
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.graph.variables import Variable
from pyjags_lite.native.definitions import Definition
from pyjags_lite.posterior.fit import Parameters
from pyjags_lite.samplers.sums import summing

IMPROPER = ("dflat", "car.normal")
_UNNORMALISED = (*IMPROPER, "drw1")


def refuse_improper(groups: Iterable[Nodes], consequence: str, families: tuple[str, ...] = IMPROPER) -> None:
    for nodes in groups:
        if nodes.distribution.name in families:
            problem = f"{nodes.variable.name} has the improper prior {nodes.distribution.name}, so {consequence}"
            raise JagsError(problem, cure="Give it a proper prior that covers its plausible values.")


class Density:
    def __init__(self, joint: Joint) -> None:
        origins = [factor.origin for factor in joint.factors if isinstance(factor.origin, Nodes)]
        refuse_improper(origins, "the marginal likelihood is not defined", _UNNORMALISED)
        discrete = [free for free in joint.free if free.limits is not None]
        self._summed = summing.propose(joint, discrete)  # owns the tables that its steps point into
        gone = joined(free.slots for free in self._summed.free)
        if left := sorted({free.nodes.variable.name for free in discrete if not np.isin(free.slots, gone).all()}):
            problem = f"bridge sampling needs continuous parameters, and {listed(left)} cannot be summed out"
            raise JagsError(problem, cure="Compare the models with loo().")
        self.continuous = ~np.isin(joint.coordinates, gone)
        terms = [Definition(joint.graph.space.slots.new(rows), expr) for expr, rows in self._summed.factors]
        inputs, outputs = joint.coordinates[self.continuous], joined(term.slots for term in terms)
        self.log_joint = Replay(joint, inputs, outputs, [*self._summed.steps, *terms]).total
        self.parameters = _parameters([free for free in joint.free if free.limits is None], inputs)


def _parameters(groups: list[Free], coordinates: np.ndarray) -> Parameters:
    variables: dict[Variable, tuple[str, np.ndarray]] = {}
    simplexes, size = [], len(coordinates)
    for free in groups:
        nodes, variable = free.nodes, free.nodes.variable
        _, columns = variables.setdefault(variable, (nodes.distribution.name, np.full(variable.size, -1)))
        columns[free.elements - variable.first] = positions(coordinates, free.slots)
        if nodes.distribution.name == "ddirch" and len(free.slots) == nodes.slots.size - nodes.count:
            columns[nodes.slots[-1] - variable.first] = size + np.arange(nodes.count)
            simplexes.append(columns[nodes.slots.T - variable.first])
            size += nodes.count
    arrays = [(family, columns.reshape(v.shape, order="F")) for v, (family, columns) in variables.items()]
    return Parameters(arrays, simplexes, len(coordinates))

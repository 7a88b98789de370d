"""The normalised joint density of the continuous coordinates, which integrates to the marginal likelihood."""

from collections.abc import Iterable

import numpy as np

from pyjags_lite.errors import JagsError, listed
from pyjags_lite.fitted.replay import Replay, joined, positions
from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.graph.variables import Variable
from pyjags_lite.native.definitions import Definition
from pyjags_lite.posterior.fit import Parameters
from pyjags_lite.samplers.marginal import sum_out
from pyjags_lite.samplers.marginal.circuit.configurations import sum_network
from pyjags_lite.samplers.marginal.circuit.networks import Entangled
from pyjags_lite.samplers.marginal.truncation import untruncated
from pyjags_lite.samplers.summed import Summed


def refuse_improper(groups: Iterable[Nodes], consequence: str, normalised: bool = False) -> None:
    for nodes in groups:
        if not nodes.distribution.proper or (normalised and not nodes.distribution.normalised):
            problem = f"{nodes.variable.name} has the improper prior {nodes.distribution.name}, so {consequence}"
            raise JagsError(problem, cure="Give it a proper prior that covers its plausible values.")


class Density:
    """``draws`` (draw, coordinate) show how far sums over counts must go."""

    def __init__(self, joint: Joint, draws: np.ndarray) -> None:
        origins = [factor.origin for factor in joint.factors if isinstance(factor.origin, Nodes)]
        refuse_improper(origins, "the marginal likelihood is not defined", normalised=True)
        summed = sum_out(joint, [free for free in joint.free if free.limits is not None])
        if summed.declined:
            raise _refusal([free for free, _ in summed.declined], summed.declined[0][1].reason)
        self.continuous = ~np.isin(joint.coordinates, joined(free.slots for free in summed.free))
        inputs, few = (
            joint.coordinates[self.continuous],
            [free for free in summed.free if free not in summed.truncation_bounds],
        )
        self.parameters = _parameters([free for free in joint.free if free.limits is None], inputs)

        def log_joint(counts: list[ParameterBlock]) -> _LogJoint:
            whole = sum_network(joint, [*few, *counts], {}, at_any_cost=True) if counts else summed
            return _LogJoint(joint, inputs, whole)

        try:
            self.log_joint = untruncated(joint, summed.truncation_bounds, draws, log_joint, self.continuous)
        except Entangled:
            raise _refusal(summed.truncation_bounds, "its counts grow too large to sum over") from None


class _LogJoint:
    def __init__(self, joint: Joint, inputs: np.ndarray, summed: Summed) -> None:
        self._summed = summed  # owns the tables that its steps point into
        terms = [Definition(joint.graph.space.slots.new(rows), expr) for expr, rows in summed.factors]
        self._replay = Replay(joint, inputs, joined(term.slots for term in terms), [*summed.steps, *terms])

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._replay.total(points)


def _refusal(groups: Iterable[ParameterBlock], reason: str) -> JagsError:
    names = list(dict.fromkeys(free.nodes.variable.name for free in groups))
    problem = f"bridge sampling needs continuous parameters, and {listed(names)} cannot be summed out"
    return JagsError(problem, cure=f"For {names[0]}, {reason}. Compare the models with loo().")


def _parameters(groups: list[ParameterBlock], coordinates: np.ndarray) -> Parameters:
    variables: dict[Variable, tuple[str, np.ndarray]] = {}
    simplexes, size = [], len(coordinates)
    for free in groups:
        nodes, variable = free.nodes, free.nodes.variable
        _, columns = variables.setdefault(variable, (nodes.distribution.name, np.full(variable.size, -1)))
        columns[free.elements - variable.first] = positions(coordinates, free.slots)
        if nodes.distribution.simplex and len(free.slots) == nodes.slots.size - nodes.count:
            columns[nodes.slots[-1] - variable.first] = size + np.arange(nodes.count)
            simplexes.append(columns[nodes.slots.T - variable.first])
            size += nodes.count
    arrays = [(family, columns.reshape(v.shape, order="F")) for v, (family, columns) in variables.items()]
    return Parameters(arrays, simplexes, len(coordinates))

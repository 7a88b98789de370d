"""Which terms of a joint density are observations, and which variable each belongs to."""

from dataclasses import dataclass, replace

import numpy as np

from pyjags_lite.fitted.replay import joined, positions
from pyjags_lite.graph.density.densities import Factor
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.nodes import Nodes
from pyjags_lite.graph.variables import Role, Variable
from pyjags_lite.library import algebra, tails
from pyjags_lite.library.law import DISTRIBUTIONS
from pyjags_lite.library.tensor import Tensor
from pyjags_lite.native.definitions import Definition
from pyjags_lite.symbolic import Expr
from pyjags_lite.symbolic.batches import label_rows, split_rows


@dataclass(eq=False)
class Observations:
    """Nodes of one relation, and the log likelihood of each."""

    response: Variable
    elements: np.ndarray  # (element, node): the response's slots
    values: np.ndarray  # likewise; a censored value is given by its limit
    nodes: Nodes
    term: Definition
    replaces: np.ndarray  # the slots of the joint's factors for these nodes
    censored: bool = False

    def names(self) -> list[str]:
        if len(self.elements) > 1:
            return [self.response.block(slots) for slots in self.elements.T]
        if self.response.size == 1:
            return [self.response.name]
        index = np.unravel_index(self.elements[0] - self.response.first, self.response.shape, order="F")
        return [f"{self.response.name}[{','.join(map(str, row))}]" for row in (np.array(index).T + 1).tolist()]


class Observed:
    """``groups`` have a likelihood. ``refused`` gives the reason for each variable that has observations without."""

    def __init__(self, joint: Joint) -> None:
        self._joint, graph = joint, joint.graph
        self._space, self._variables = graph.space, graph.variables
        self._seen = graph.variables.roles() == Role.OBSERVED
        self.groups: list[Observations] = []
        self.refused: dict[str, str] = {}
        for factor in joint.factors:
            if isinstance(factor.origin, Nodes):
                self._add(factor, _rows_of(factor.origin, factor.subjects))
        self._refuse_conditions()
        self.groups.sort(key=lambda group: group.response.name)

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {}
        for name in sorted({group.response.name for group in self.groups} | set(self.refused)):
            variable = self._variables[name]
            values = np.where(variable.roles == Role.OBSERVED, self._space.slots.image[variable.slots], np.nan)
            arrays[name] = values.reshape(shape_of(variable), order="F")
        return arrays

    def of(self, response: str | None) -> list[Observations]:
        return [group for group in self.groups if response in (None, group.response.name)]

    def _add(self, factor: Factor, nodes: Nodes) -> None:
        if factor.observed:
            values = self._space.slots.image[nodes.slots]
            self.groups.append(Observations(nodes.variable, nodes.slots, values, nodes, factor, factor.slots))
        elif factor.censored:
            self._add_censored(nodes, factor, factor)
        elif nodes.censoring.ends and self._has_data(nodes.variable) and nodes.law().log_cdf:
            # Something else depends on these censored values, so the samplers hold them.
            entry, law, bounds = nodes.distribution, nodes.law(), nodes.truncation.within(nodes.censoring)
            mass = tails.log_mass(entry, law, *bounds) - tails.log_mass(entry, law, *nodes.truncation)
            self._add_censored(nodes, self._term(mass, nodes.count), factor)
        elif (seen := self._seen[nodes.slots]).any():
            for rows in split_rows(*label_rows(seen, nodes.count)):
                if seen[:, rows[0]].any():
                    self._add_partial(nodes.take(rows), seen[:, rows[0]].nonzero()[0], factor.slots[rows])

    def _add_censored(self, nodes: Nodes, term: Definition, factor: Factor) -> None:
        """Where no value of a variable is observed, the response is the one that reports its intervals."""
        response, elements = nodes.variable, nodes.slots
        limit = nodes.censoring.ends[0]
        values = limit.column(nodes.count)[None] if limit.known else np.full(elements.shape, np.nan)
        if nodes.censored_by is not None and not self._has_data(response):
            elements = nodes.censored_by[None]
            response, values = self._holding(elements[0]), self._space.slots.image[elements]
        self.groups.append(Observations(response, elements, values, nodes, term, factor.slots, censored=True))

    def _add_partial(self, nodes: Nodes, seen: np.ndarray, replaces: np.ndarray) -> None:
        """A vector with gaps counts by the marginal law of the elements that were seen."""
        family, name = nodes.distribution.name, nodes.variable.name
        if family not in ("dmnorm", "dmnorm.vcov", "dmt"):
            self.refused[name] = f"{nodes.name(0)} is partly missing, and {family} has no marginal law here"
            return
        mean, matrix, *rest = nodes.parameters
        size = len(nodes.slots)
        covariance = matrix if family == "dmnorm.vcov" else algebra.inverse(matrix)
        part = covariance.select(seen[:, None] + size * seen)
        parameters = [mean.select(seen), algebra.inverse(part) if rest else part, *rest]
        entry = nodes.distribution if rest else DISTRIBUTIONS["dmnorm.vcov"]
        nodes = replace(nodes, slots=nodes.slots[seen], distribution=entry, parameters=parameters)
        law = nodes.law()
        x = Tensor(self._space, self._space.read(nodes.slots.ravel()), law.shape, nodes.count)
        term, values = self._term(law.log_density(x), nodes.count), self._space.slots.image[nodes.slots]
        self.groups.append(Observations(nodes.variable, nodes.slots, values, nodes, term, replaces))

    def _refuse_conditions(self) -> None:
        """An observed function that is not the mark of a censored observation has probability 0 or 1 at each draw."""
        marks = joined(group.nodes.censored_by for group in self.groups if group.nodes.censored_by is not None)
        for constraint in self._joint.graph.constraints:
            subject = constraint.arguments[0].expr
            if constraint.function in ("dinterval", "dround") and not subject.args:
                if subject.known:
                    continue
                settled = ~np.isnan(self._space.slots.image[subject.array]) | np.isin(constraint.slots, marks)
                if settled.all():
                    continue
            variable = self._holding(constraint.slots)
            self.refused[variable.name] = f"{variable.name} constrains other nodes through {constraint.function}"

    def _holding(self, slots: np.ndarray) -> Variable:
        variable = self._variables.holding(int(slots[0]))
        assert variable is not None
        return variable

    def _has_data(self, variable: Variable) -> bool:
        return bool((variable.roles == Role.OBSERVED).any())

    def _term(self, expr: Expr, count: int) -> Definition:
        return Definition(self._space.slots.new(count), expr)


def shape_of(variable: Variable) -> tuple[int, ...]:
    """As users see it: a scalar has no dimensions."""
    return variable.shape if variable.size > 1 else ()


def _rows_of(nodes: Nodes, subjects: np.ndarray) -> Nodes:
    return nodes.take(positions(nodes.slots[0], subjects))

"""Posterior predictive draws: the rewritten model is run forward from each of the fit's draws."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pyjags_lite.errors import DataError, JagsError, ModelError, Overrun, Span, listed
from pyjags_lite.fitted import new_data
from pyjags_lite.fitted.as_fitted import AsFitted, reachable
from pyjags_lite.fitted.density import refuse_improper
from pyjags_lite.fitted.means import expected_value, no_mean
from pyjags_lite.fitted.observations import shape_of
from pyjags_lite.fitted.replay import Replay, blocks, joined
from pyjags_lite.fitted.rewriting import REFIT, Rewriting, unroll_part
from pyjags_lite.fitted.rows import Layout, is_joint
from pyjags_lite.graph.building.unroll import Graph
from pyjags_lite.graph.density.joint import Joint, build_joint
from pyjags_lite.graph.labels import Coding, Dimension
from pyjags_lite.graph.statements import references
from pyjags_lite.graph.variables import Role, Variable
from pyjags_lite.native.memory import NAN_SLOT


class Prediction:
    """Of several variables at once, so that they share their new groups and latent nodes."""

    def __init__(self, fit: AsFitted, coding: Coding, joint: Joint, names: Sequence[str], data: Any) -> None:
        self._fit, self._joint = fit, joint
        relations = [nested for block in (fit.preparation, fit.model) for group in block.values() for nested in group]
        changed, self._unplaced = ({}, {}) if data is None else new_data.changes(data, coding, relations)
        changed = {name: array for name, array in changed.items() if name in fit.responses or name not in names}
        layout = Layout.of(fit, changed, names)
        self._settled = self._settled_slots(names)
        self._unroll(layout, names, self._unsettled(changed))
        self._check_rows_are_reached(layout)
        self._carry()
        self._check_nothing_is_ignored(changed)

    def draws(self, points: np.ndarray, expected: bool, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """(point, *shape) for each variable."""
        outputs = {name: self._outputs(name, expected) for name in self._predicted}
        refuse_improper(self._graph.nodes, "new nodes of it cannot be drawn")
        parents = Replay(self._joint, self._joint.coordinates, self._sources)
        children = Replay(build_joint(self._graph, conditioned=False), self._targets, joined(outputs.values()))
        table, arrays = np.empty((len(points), sum(map(len, outputs.values())))), {}
        for part in blocks(len(points), len(self._sources) + table.shape[1]):
            table[part] = children(parents(points[part], rng), rng)
        for name, variable in self._predicted.items():
            own, table = np.hsplit(table, [variable.size])
            if (failed := np.isnan(own.max(axis=0)) & (variable.roles != Role.HOLE)).any():
                element = variable.element(variable.first + int(failed.argmax()))
                fault = "has invalid parameters" if name in self._fit.responses else "is undefined"
                cure = "Check that the new data keep its parameters in their range."
                raise JagsError(f"{element} {fault} in some draws", cure=cure)
            shape = variable.shape if self._fit.variables[name].size > 1 else shape_of(variable)
            arrays[name] = own.reshape(len(points), *shape[::-1]).transpose(0, *range(len(shape), 0, -1))
        return arrays

    def _settled_slots(self, names: Sequence[str]) -> np.ndarray:
        """Marks the stochastic nodes that the data inform. A replicate of a censored node's interval frees it."""
        variables = self._fit.variables
        settled = variables.roles() == Role.STOCHASTIC
        predicted = joined(variables[name].slots for name in names)
        for nodes in self._joint.forward:
            is_freed = nodes.censored_by is not None and np.isin(nodes.censored_by, predicted).any()
            settled[nodes.slots] = bool(nodes.censoring.ends) and not is_freed
        return settled

    def _unsettled(self, changed: Mapping[str, np.ndarray]) -> set[str]:
        """The variables that cannot be taken whole from the fit: they have nodes to draw, or follow new data."""
        fit = self._fit
        drawn = {v.name for v in fit.variables if ((v.roles == Role.STOCHASTIC) & ~self._settled[v.slots]).any()}
        for name, group in fit.model.items():  # new sizes may give them further nodes
            sizes = [found.name for nested in group for loop in nested.loops for found in references(loop.range)]
            drawn |= {name} if name not in fit.data and not changed.keys().isdisjoint(sizes) else set()
        users: dict[str, list[str]] = {}
        for name in filter(fit.is_computed, fit.relations):
            for used in fit.uses[name]:
                users.setdefault(used, []).append(name)
        return drawn | {name for name in reachable(users, [*drawn, *changed]) if fit.is_computed(name)}

    def _unroll(self, layout: Layout, names: Sequence[str], unsettled: set[str]) -> None:
        """A lookup past the end of a variable finds a new group. It is lengthened, and the model built again."""
        grown: dict[Dimension, int] = {}
        tried: set[tuple[str, int, Span]] = set()
        while True:
            self._rewriting = rewriting = Rewriting(layout, grown, unsettled)
            versions = {name: rewriting.predict(name) for name in names}
            try:
                self._graph = unroll_part(rewriting.relations, (), rewriting.arrays)
                break
            except ModelError as error:
                if (overrun := error.overrun) is None:
                    raise
                name, axis = rewriting.originals.get(overrun.name, overrun.name), overrun.axis
                if name not in self._fit or overrun.needed <= self._fit.shape(name)[axis]:
                    raise
                if name not in self._fit.relations or (name, axis, overrun.subscript) in tried:
                    raise self._no_value(name, overrun) from None
                if layout.rows((name, axis)).is_series:
                    self._check_labels_follow_on(name, overrun.subscript)
                tried.add((name, axis, overrun.subscript))
                grown[name, axis] = max(overrun.needed, grown.get((name, axis), 0))
        for name, version in versions.items():
            if version not in self._graph.variables:
                raise JagsError(f"the new data have no rows of {name}", cure="Check the ranges of its loops.")
        self._predicted = {name: self._graph.variables[version] for name, version in versions.items()}

    def _check_labels_follow_on(self, name: str, subscript: Span) -> None:
        for column in self._unplaced.keys() & set(re.findall(r"[\w.]+", subscript.text)):
            problem = f"the new label {self._unplaced[column]!r} of {column} has no place in the series {name}"
            raise DataError(problem, subscript, "Give every step up to it, or fit the model with the times as numbers.")

    def _check_nothing_is_ignored(self, changed: Mapping[str, np.ndarray]) -> None:
        """New latent nodes come from their prior. Refuse new observations that were plainly meant to inform them."""
        fit, rewriting, variables = self._fit, self._rewriting, self._graph.variables
        drawn = {
            name for v, name in rewriting.originals.items() if v in variables and self._drawn[variables[v].slots].any()
        }
        seen = {name for name in fit.responses if name in changed and not np.isnan(changed[name]).all()}
        computed = {name: used for name, used in fit.uses.items() if fit.is_computed(name)}
        for name in sorted(seen if set(self._predicted) - seen else ()):
            if shared := drawn.intersection(reachable(computed, fit.uses[name])).difference(fit.responses):
                problem = (
                    f"the new {name} would inform {listed(sorted(shared))}, which a prediction draws from the prior"
                )
                raise DataError(problem, cure=f"Leave {name} out, or give it as missing. To use it: {REFIT}")
        for name in sorted(seen.intersection(self._predicted) if seen == changed.keys() else ()):
            if np.isnan(changed[name]).any() and any(map(is_joint, fit.model[name])):
                problem = f"the new {name} is partly given, but a prediction draws each of its nodes whole"
                raise DataError(problem, cure=REFIT)

    def _no_value(self, name: str, overrun: Overrun) -> DataError:
        is_given = overrun.name in self._rewriting.given
        extent = (self._rewriting.changed[name].shape if is_given else self._fit.shape(name))[overrun.axis]
        problem = f"the new data need position {overrun.needed} of {name}, which is out of range: it has {extent}"
        cure = f"Give {name} in the new data too, with its fitted values followed by those of the new rows or groups."
        if name in self._fit.relations or (name in self._rewriting.changed and not is_given):
            cure = "The fit has no value there, and no loop of the model gives one."
        return DataError(problem, overrun.subscript, cure)

    def _check_rows_are_reached(self, layout: Layout) -> None:
        """Refuse to drop new rows in silence, as a loop whose range does not follow them would."""
        rewriting, variables = self._rewriting, self._graph.variables
        given = [
            (rewriting.originals[version], variables[version]) for version in rewriting.given if version in variables
        ]
        reach = dict.fromkeys(layout.predicted, 0)
        for name, variable in [*given, *self._predicted.items()]:
            used = (variable.read | (variable.roles > Role.CONSTANT)).reshape(variable.shape, order="F")
            for axis, positions in enumerate(used.nonzero()):
                rows = layout.rows((name, axis))
                reach[rows] = max(reach.get(rows, 0), positions.max(initial=-1) + 1)
        for rows in layout.predicted:
            for old, name in () if rows.is_counted else rows.resizers.items():
                if 0 < reach[rows] < rows.extents[old]:  # none is reached where only whole arrays are read
                    problem = f"the new {name} has {rows.extents[old]} rows, but its loops stop at {reach[rows]}"
                    raise DataError(problem, cure="Give what their ranges are written with in the new data too.")

    def _carry(self) -> None:
        """Leave in the graph only the nodes to be drawn, and note the fitted and the new slots of the rest."""
        graph, rewriting, fitted = self._graph, self._rewriting, self._fit.variables
        latent, source = graph.variables.roles() == Role.STOCHASTIC, np.full(graph.space.slots.size, NAN_SLOT)
        carried = np.zeros_like(latent)
        for version, name in rewriting.originals.items():
            if version in graph.variables and name in fitted and version not in rewriting.renewed:
                slots = graph.variables[version].slots
                source[slots] = _same_elements(graph.variables[version], fitted[name])
                carried[slots] = latent[slots] & (version in rewriting.inputs or self._settled[source[slots]])
        self._drawn, groups = latent & ~carried, []
        for nodes in graph.nodes:
            wanted = self._drawn[nodes.slots]
            if (partly := wanted.any(axis=0) & ~wanted.all(axis=0)).any():
                problem = f"only part of {nodes.name(int(partly.argmax()))} has a fitted or a given value"
                raise JagsError(problem, nodes.span, "Keep its size as fitted, and give all of it or none.")
            groups += [nodes.take(wanted[0].nonzero()[0])] if wanted.any() else []
        graph.nodes, graph.constraints = groups, []
        self._sources, self._targets = source[carried], carried.nonzero()[0]

    def _outputs(self, name: str, expected: bool) -> np.ndarray:
        variable, graph = self._predicted[name], self._graph
        if name not in self._fit.responses:
            return variable.slots
        if expected:
            return _means(graph, name, variable)
        if (version := self._rewriting.as_read(name)) is None or version not in graph.variables:
            return variable.slots
        # Where other nodes read a value that had to be drawn, it is the replicate too, so that a forecast is one path.
        read = _same_elements(variable, graph.variables[version])
        return np.where(self._drawn[read] & (variable.roles != Role.HOLE), read, variable.slots)


def _means(graph: Graph, name: str, variable: Variable) -> np.ndarray:
    if (variable.roles == Role.DETERMINISTIC).any():
        raise no_mean(name, "an observed function for its distribution")
    outputs = np.full(variable.size, NAN_SLOT)
    for nodes in (nodes for nodes in graph.nodes if nodes.variable is variable):
        outputs[nodes.slots.ravel() - variable.first] = graph.space.store(expected_value(nodes), nodes.slots.size)
    return outputs


def _same_elements(new: Variable, fitted: Variable) -> np.ndarray:
    """For each element of the new array, the fitted one's slot with the same subscripts, if there is one."""
    slots = np.full(new.shape, NAN_SLOT)
    if len(new.shape) == len(fitted.shape):
        shared = tuple(slice(min(extents)) for extents in zip(new.shape, fitted.shape, strict=True))
        slots[shared] = fitted.slots.reshape(fitted.shape, order="F")[shared]
    return slots.ravel("F")

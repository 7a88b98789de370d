"""Prior and posterior predictive draws, from the model unrolled afresh without its response."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyjags_lite.errors import JagsError, JagsWarning, did_you_mean, listed
from pyjags_lite.fitted import new_data
from pyjags_lite.fitted.density import refuse_improper
from pyjags_lite.fitted.means import expected_value, no_mean
from pyjags_lite.fitted.observations import shape_of
from pyjags_lite.fitted.replay import Replay, joined
from pyjags_lite.fitted.rewriting import ancestry, hold_summaries, replicate, unroll_part
from pyjags_lite.graph.compile import simulate
from pyjags_lite.graph.joint import Joint, build_joint
from pyjags_lite.graph.labels import Coding
from pyjags_lite.graph.statements import Nested, flatten
from pyjags_lite.graph.unroll import Graph
from pyjags_lite.graph.variables import Role, Variable
from pyjags_lite.native.memory import NAN_SLOT
from pyjags_lite.syntax import in_full, tree


class Simulator:
    def __init__(self, file: tree.ModelFile, coding: Coding, joint: Joint) -> None:
        self._file, self._coding, self._joint, self._variables = file, coding, joint, joint.graph.variables
        file = in_full(file)  # so that an error in new data points at its own statement
        self._preparation, self._model = list(flatten(file.data)), list(flatten(file.model))
        self._censored = {
            span for nodes in joint.graph.nodes if nodes.censoring.ends for span in joint.graph.spans_of(nodes)
        }
        image = joint.graph.space.slots.image
        computed = {v.name: image[v.slots].reshape(v.shape, order="F") for v in self._variables if not v.in_data}
        self._fixed = coding.arrays | {name: array for name, array in computed.items() if not np.isnan(array).any()}
        self._fixed = {name: array for name, array in self._fixed.items() if not self._is_latent(name)}

    def prior(self, names: Sequence[str], n_draws: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        for name in names:
            if name not in self._variables:
                cure = f"{did_you_mean(name, self._variables.names)}It has {listed(sorted(self._variables.names))}."
                raise JagsError(f"the model has no variable named {name}", cure=cure)
        relations, arrays = hold_summaries(self._model, self._fixed, lambda loop: True)
        for name, array in self._coding.arrays.items():
            seen = name in self._variables and (self._variables[name].roles == Role.OBSERVED)
            arrays[name] = np.where(np.reshape(seen, array.shape, order="F"), np.nan, array) if np.any(seen) else array
        needed, part = ancestry(relations, names), []
        for nested in (nested for nested in relations if nested.name in needed):
            is_response = _draws(nested) and nested.name in self._coding.arrays
            part.append(self._replicate(nested, nested.name) if is_response else nested)
        graph = unroll_part(part, self._file.declarations, arrays)
        refuse_improper(graph.nodes, "there are no prior draws")
        joint, draws = build_joint(graph, conditioned=False), {}
        drawn = [graph.variables[name] for name in names if name in graph.variables]
        table = Replay(joint, joined([]), joined(v.slots for v in drawn))(np.empty((n_draws, 0)), rng)
        if (failed := np.isnan(table[:, joined(v.roles for v in drawn) != Role.HOLE]).any(axis=1)).any():
            message = (
                f"{failed.mean():.1%} of the prior draws hold NaN, because the priors allow invalid or overflowing "
                "parameters. Narrow the vaguest priors."
            )
            warnings.warn(message, JagsWarning, stacklevel=5)
        for variable in drawn:
            draws[variable.name] = table[:, : variable.size].reshape(n_draws, *shape_of(variable), order="F")
            table = table[:, variable.size :]
        return {name: draws[name] if name in draws else _repeated(arrays[name], n_draws) for name in names}

    def predict(
        self, points: np.ndarray, response: str, data: Any, expected: bool, rng: np.random.Generator
    ) -> np.ndarray:
        """(point, *shape). The replicate gets a name of its own, so that what reads the response reads the data."""
        is_random = any(_draws(nested) for nested in self._model if nested.name == response)
        name = f"{response} (predicted)" if is_random else response
        graph, renewed = self._unrolled(response, name, data, rng)
        sources, targets = self._carry(graph, renewed)
        if name not in graph.variables:
            raise JagsError(f"the new data have no rows of {response}", cure="Check the ranges of its loops.")
        variable, space = graph.variables[name], graph.space
        outputs = variable.slots
        if expected and is_random:
            if (variable.roles == Role.DETERMINISTIC).any():
                raise no_mean(response, "an observed function for its distribution")
            outputs = np.full(variable.size, NAN_SLOT)
            for nodes in (nodes for nodes in graph.nodes if nodes.variable is variable):
                outputs[nodes.slots.ravel() - variable.first] = space.store(expected_value(nodes), nodes.slots.size)
        refuse_improper(graph.nodes, "new nodes of it cannot be drawn")
        parents = Replay(self._joint, self._joint.coordinates, sources)(points)
        table = Replay(build_joint(graph, conditioned=False), targets, outputs)(parents, rng)
        if (failed := np.isnan(table.max(axis=0)) & (variable.roles != Role.HOLE)).any():
            element = variable.element(variable.first + int(failed.argmax()))
            cure = "Check that the new data keep its parameters in their range."
            fault = "has invalid parameters" if is_random else "is undefined"
            raise JagsError(f"{element} {fault} in some draws", cure=cure)
        shape = variable.shape if self._variables[response].size > 1 else shape_of(variable)
        return table.reshape(len(points), *shape[::-1]).transpose(0, *range(len(shape), 0, -1))

    def _unrolled(self, response: str, name: str, data: Any, rng: np.random.Generator) -> tuple[Graph, set[str]]:
        """The graph of the replicate, and the latent variables whose fitted values belong to other rows."""
        fitted, everything = self._coding.arrays, [*self._preparation, *self._model]
        changed = {} if data is None else new_data.changes(data, self._coding, everything)
        own = [nested for nested in self._model if nested.name == response]
        if name == response:  # a computed variable, such as a sum, runs along the rows of the data too
            changed.pop(name, None)
            own, replicates = [*own, *[n for n in self._model if _draws(n) and n.name in fitted]], []
        else:
            own = list(filter(_draws, own))
            replicates = [self._replicate(nested, name) for nested in own]
        rows = new_data.Rows(own, everything, fitted, changed)
        model, arrays = hold_summaries([*self._model, *replicates], self._fixed, rows.are_new)
        preparation, copies = hold_summaries(self._preparation, self._fixed, rows.are_new)
        arrays |= copies | fitted | changed
        complete = [n.name for n in self._model if n.name in arrays and not np.isnan(arrays[n.name]).any()]
        needed = ancestry(model, [name], complete)
        model = [nested for nested in model if nested.name in needed and nested.name not in complete]
        needed = ancestry(preparation, needed, changed)
        preparation = [nested for nested in preparation if nested.name in needed and nested.name not in changed]
        changed |= rows.counts([*preparation, *model])
        arrays |= changed
        if stale := [n for n in preparation if not ancestry(preparation, [n.name]).isdisjoint(changed)]:
            arrays = {key: array for key, array in arrays.items() if all(key != nested.name for nested in stale)}
            seed = np.random.SeedSequence(rng.integers(2**63))
            arrays |= simulate(unroll_part(stale, self._file.declarations, arrays), seed)
        if replicates and not changed:
            arrays[name] = np.full(self._variables[response].shape, np.nan)
        return unroll_part(model, self._file.declarations, arrays), rows.renewed(model, preparation, changed)

    def _carry(self, graph: Graph, renewed: set[str]) -> tuple[np.ndarray, np.ndarray]:
        """Leave in the graph only the nodes to be drawn. Returns the fitted and the new slots of the rest."""
        informed = self._variables.roles() == Role.STOCHASTIC
        informed[joined(nodes.slots.ravel() for nodes in self._joint.forward)] = False
        latent, source = graph.variables.roles() == Role.STOCHASTIC, np.full(graph.space.slots.size, NAN_SLOT)
        for variable in graph.variables:
            if variable.name in self._variables and variable.name not in renewed:
                source[variable.slots] = _same_elements(variable, self._variables[variable.name])
        carried, drawn = latent & informed[source], []
        for nodes in graph.nodes:
            wanted = (latent & ~carried)[nodes.slots]
            if (partly := wanted.any(axis=0) & ~wanted.all(axis=0)).any():
                problem = f"only part of {nodes.name(int(partly.argmax()))} has a fitted or a given value"
                raise JagsError(problem, cure="Keep its size as fitted, and give all of it or none.")
            drawn += [nodes.take(wanted[0].nonzero()[0])] if wanted.any() else []
        graph.nodes, graph.constraints = drawn, []
        return source[carried], carried.nonzero()[0]

    def _replicate(self, nested: Nested, name: str) -> Nested:
        if nested.name not in self._variables:  # its loops make no passes
            return nested
        return replicate(nested, name, self._variables[nested.name].shape, nested.relation.span in self._censored)

    def _is_latent(self, name: str) -> bool:
        return name in self._variables and bool((self._variables[name].roles == Role.STOCHASTIC).any())


def _draws(nested: Nested) -> bool:
    return isinstance(nested.relation, tree.Stochastic)


def _same_elements(new: Variable, fitted: Variable) -> np.ndarray:
    """For each element of the new array, the fitted one's slot with the same subscripts, if there is one."""
    slots = np.full(new.shape, NAN_SLOT)
    if len(new.shape) == len(fitted.shape):
        shared = tuple(slice(min(extents)) for extents in zip(new.shape, fitted.shape, strict=True))
        slots[shared] = fitted.slots.reshape(fitted.shape, order="F")[shared]
    return slots.ravel("F")


def _repeated(array: np.ndarray, count: int) -> np.ndarray:
    return np.broadcast_to(array, (count, *array.shape))

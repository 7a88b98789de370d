"""The log likelihood of each observation, with the discrete nodes behind it summed out where they can be."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from pyjags_lite.errors import listed
from pyjags_lite.fitted.observations import Observations, Observed
from pyjags_lite.fitted.replay import Replay, joined, positions
from pyjags_lite.graph.density.densities import Factor, ParameterBlock
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.native.definitions import Definition, restrict
from pyjags_lite.native.dependencies import Adjacency
from pyjags_lite.native.numba_cache import native
from pyjags_lite.posterior.fit import LogLikelihood
from pyjags_lite.samplers.marginal import abundance, sum_out
from pyjags_lite.samplers.marginal.chains import has_few_values
from pyjags_lite.samplers.marginal.circuit.networks import Entangled
from pyjags_lite.samplers.marginal.leave_out import LeaveOut
from pyjags_lite.samplers.marginal.truncation import untruncated
from pyjags_lite.samplers.summed import Summed

_NONE, _SEVERAL = -1, -2


@native
def _pass_on(starts: np.ndarray, targets: np.ndarray, label: np.ndarray, stack: np.ndarray, top: int) -> None:
    while top:
        top -= 1
        vertex = stack[top]
        for edge in range(starts[vertex], starts[vertex + 1]):
            other = targets[edge]
            if label[other] != label[vertex] and label[other] != _SEVERAL:
                label[other] = label[vertex] if label[other] == _NONE else _SEVERAL
                stack[top] = other
                top += 1


def _reached_by_one(edges: Adjacency, seeds: np.ndarray) -> np.ndarray:
    """Marks the vertices that exactly one of the seeds leads to."""
    label, stack = np.full(edges.shape[0], _NONE), np.empty(2 * edges.shape[0], np.int32)  # two changes each
    label[seeds], stack[: len(seeds)] = np.arange(len(seeds)), seeds
    _pass_on(edges.indptr, edges.indices, label, stack, len(seeds))
    return label >= 0


def in_order(groups: list[Observations]) -> np.ndarray:
    """The order that sorts the groups' observations by name and then by position, however the model was written."""
    names = sorted({group.response.name for group in groups})
    response = joined(np.full(group.term.rows, names.index(group.response.name)) for group in groups)
    return np.lexsort([joined(group.elements[0] for group in groups), response])


class Likelihood:
    def __init__(self, joint: Joint, observed: Observed) -> None:
        self.observed, space = observed, joint.graph.space
        replaced = np.zeros(space.slots.size, bool)
        replaced[joined(group.replaces for group in observed.groups)] = True
        space.steps += [Definition(group.term.slots, group.term.expr) for group in observed.groups]
        factors = restrict(joint.factors, ~replaced)
        for group in observed.groups:
            term, nodes = group.term, group.nodes
            made = Factor(term.slots, term.expr, subjects=term.slots, origin=nodes, observed=True)
            factors += [term] if isinstance(term, Factor) else joint.inliner.inline([made])
        stored = joint.inliner.steps_for([slots for factor in factors for slots in factor.read()])
        self._sampled, self._joint = joint, replace(joint, factors=factors, stored=stored)
        self._latent: dict[str, list[ParameterBlock]] = {}
        for free in joint.free:
            if free.nodes.variable.size > 1:
                self._latent.setdefault(free.nodes.variable.name, []).append(free)

    def pointwise(self, kept: np.ndarray, response: str | None, conditional: bool) -> LogLikelihood:
        groups = self.observed.of(response)
        order, points = in_order(groups), kept.reshape(kept.shape[0] * kept.shape[1], kept.shape[2])
        slots = joined(group.term.slots for group in groups)[order]
        table, waiting, summed = np.empty((len(points), len(slots))), np.ones(len(slots), bool), list[ParameterBlock]()
        for free, factors, logs in () if conditional else self._marginal(points, slots, waiting):
            columns = positions(slots, factors)
            table[:, columns], waiting[columns] = logs, False
            summed += free
        if waiting.all():
            table = Replay(self._joint, self._joint.coordinates, slots)(points)
        elif waiting.any():
            table[:, waiting] = Replay(self._joint, self._joint.coordinates, slots[waiting])(points)
        names = [name for group in groups for name in group.names()]
        values = [row for group in groups for row in group.values.T.tolist()]
        return LogLikelihood(
            table.reshape(*kept.shape[:2], len(slots)),
            tuple(names[index] for index in order),
            np.array([value for index in order for value in values[index]]),
            self._note(response, slots, summed),
        )

    @cached_property
    def _summed(self) -> Summed:
        return sum_out(self._sampled, [free for free in self._joint.free if free.limits is not None])

    def _marginal(
        self, points: np.ndarray, slots: np.ndarray, waiting: np.ndarray
    ) -> Iterator[tuple[list[ParameterBlock], np.ndarray, np.ndarray]]:
        """Groups that are summed out, the observations still ``waiting`` that meet them, and their log likelihoods."""
        joint, bounds, few = self._joint, dict(self._summed.truncation_bounds), []
        for free in self._summed.free:
            if free in bounds:
                continue
            if has_few_values(free):
                few.append(free)
            elif found := abundance.leave_out(joint, free, slots):
                yield [free], found.factors, Replay(joint, joint.coordinates, found.results, found.steps)(points)
            else:
                bounds[free] = free.limits[0]  # type: ignore[index]
        # A sum that would cost the sampler too much at every gradient is still worth making once for each draw.
        left = {free for free, _ in self._summed.declined}
        behind = joint.dependencies.ancestors(slots)
        more = [[free for free in groups if free in left] for _, groups in sorted(self._latent.items())]
        more = [groups for groups in more if any(behind[free.slots].any() for free in groups)]
        attempts = [([*few, *groups], bounds, False) for groups in more if not bounds]
        attempts += [(few, bounds, True), (few, {}, True), *[(groups, {}, False) for groups in more]]
        for groups, counts, any_size in attempts:
            behind = joint.dependencies.ancestors(slots[waiting])
            if any(behind[free.slots].any() for free in [*groups, *counts]):
                with suppress(Entangled):
                    build = partial(LeaveOut, joint, slots[waiting], any_size, groups)
                    score = untruncated(joint, counts, points, build)
                    yield [*groups, *counts], score.factors, score(points)

    def _note(self, response: str | None, slots: np.ndarray, gone: list[ParameterBlock]) -> str:
        summed, held = sorted({free.nodes.variable.name for free in gone}), []
        graph, origins = self._joint.dependencies, {free.nodes for free in gone}
        # What a summed-out node rests on, its observations rest on.
        priors = joined(factor.slots for factor in self._joint.factors if factor.origin in origins)
        alone = _reached_by_one(graph.parents, slots) | _reached_by_one(graph.parents, priors)
        slots = joined([slots, priors])
        for name, groups in sorted(self._latent.items()):
            nodes = joined(free.slots for free in groups if free not in gone)
            discrete = groups[0].limits is not None and _reached_by_one(graph.children, nodes)[slots].any()
            if discrete or np.count_nonzero(alone[nodes]) > len(nodes) / 2:
                held.append(name)
        sentences = [f"The latent nodes of {listed(summed)} were summed out."] if summed else []
        if len(counted := sorted({group.response.name for group in self.observed.of(response)})) > 1:
            sentences.append(f"This counts the observations of {listed(counted)} together; response= chooses one.")
        if held:
            sentences.append(
                f"This is conditional on the latent nodes of {listed(held)}, "
                "so it overrates a prediction for which they would be new."
            )
        reasons = [reason for name, reason in self.observed.refused.items() if response in (None, name)]
        return " ".join([*sentences, *[f"Left out, as it has no likelihood of its own: {why}." for why in reasons]])

"""The log likelihood of each observation, with the discrete nodes behind it summed out where they can be."""

from __future__ import annotations

import numpy as np

from pyjags_lite.errors import listed
from pyjags_lite.fitted.observations import Observations, Observed
from pyjags_lite.fitted.replay import Replay, joined
from pyjags_lite.fitted.summation import find_chains, sole_seed
from pyjags_lite.graph.densities import Free
from pyjags_lite.graph.joint import Joint
from pyjags_lite.native.definitions import Definition, restrict
from pyjags_lite.native.dependencies import Dependencies
from pyjags_lite.posterior.fit import LogLikelihood


def in_order(groups: list[Observations]) -> np.ndarray:
    """The order that sorts the groups' observations by name and then by position, however the model was written."""
    names = sorted({group.response.name for group in groups})
    response = joined(np.full(group.term.rows, names.index(group.response.name)) for group in groups)
    return np.lexsort([joined(group.elements[0] for group in groups), response])


class Likelihood:
    def __init__(self, joint: Joint, observed: Observed) -> None:
        self._joint, self.observed = joint, observed
        space = joint.graph.space
        replaced = np.zeros(space.slots.size, bool)
        replaced[joined(group.replaces for group in observed.groups)] = True
        terms = [*restrict(joint.factors, ~replaced), *[group.term for group in observed.groups]]
        space.steps += [Definition(term.slots, term.expr) for term in terms]
        self._terms = joined(term.slots for term in terms)
        self._dependencies = Dependencies(joint.inliner.steps_for([self._terms]), space.slots.size)
        self._latent: dict[str, list[Free]] = {}
        for free in joint.free:
            if free.nodes.variable.size > 1:
                self._latent.setdefault(free.nodes.variable.name, []).append(free)

    def pointwise(self, kept: np.ndarray, response: str | None, conditional: bool) -> LogLikelihood:
        groups = self.observed.of(response)
        order, points = in_order(groups), kept.reshape(kept.shape[0] * kept.shape[1], kept.shape[2])
        slots = joined(group.term.slots for group in groups)[order]
        table = Replay(self._joint, self._joint.coordinates, slots)(points)
        summed, waiting = [], np.ones(len(slots), bool)
        for name in [] if conditional else sorted(self._latent):
            chains = find_chains(self._dependencies, self._latent[name], self._terms)
            if chains and (chosen := waiting & np.isin(slots, chains.terms)).any():
                table[:, chosen] = chains.log_likelihood(self._joint, points, slots[chosen])
                summed.append(name)
                waiting &= ~chosen
        names = [name for group in groups for name in group.names()]
        values = [row for group in groups for row in group.values.T.tolist()]
        return LogLikelihood(
            table.reshape(*kept.shape[:2], len(slots)),
            tuple(names[index] for index in order),
            np.array([value for index in order for value in values[index]]),
            self._note(response, slots, summed),
        )

    def _note(self, response: str | None, slots: np.ndarray, summed: list[str]) -> str:
        observation = sole_seed(self._dependencies, slots, upwards=True)
        held = []
        for name, groups in sorted(self._latent.items()):
            nodes = joined(free.slots for free in groups)
            own = np.count_nonzero(observation[nodes] >= 0) > len(nodes) / 2
            discrete = groups[0].limits is not None and (sole_seed(self._dependencies, nodes)[slots] >= 0).any()
            if name not in summed and (own or discrete):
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

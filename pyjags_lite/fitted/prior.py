"""Draws from the prior, by the model unrolled afresh without its observations."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyjags_lite.errors import JagsError, did_you_mean, listed, warn
from pyjags_lite.fitted.as_fitted import AsFitted, reachable
from pyjags_lite.fitted.density import refuse_improper
from pyjags_lite.fitted.observations import shape_of
from pyjags_lite.fitted.replay import Replay, joined
from pyjags_lite.fitted.rewriting import unroll_part
from pyjags_lite.graph.density.joint import build_joint
from pyjags_lite.graph.statements import Nested
from pyjags_lite.graph.variables import Role
from pyjags_lite.syntax import tree


def prior_draws(fit: AsFitted, names: Sequence[str], n_draws: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    for name in names:
        if name not in fit.variables:
            cure = f"{did_you_mean(name, fit.variables.names)}It has {listed(sorted(fit.variables.names))}."
            raise JagsError(f"the model has no variable named {name}", cure=cure)
    arrays = dict(fit.data)
    for name in fit.responses:
        seen = fit.variables[name].roles.reshape(fit.shape(name), order="F") == Role.OBSERVED
        arrays[name] = np.where(seen, np.nan, arrays[name])
    model = {name: [_unobserved(fit, nested, arrays) for nested in group] for name, group in fit.model.items()}
    needed = reachable({name: [used for n in group for used in n.names_used()] for name, group in model.items()}, names)
    part = [nested for name in model if name in needed for nested in model[name]]
    graph = unroll_part(part, [item for item in fit.declarations if item.name in needed & model.keys()], arrays)
    refuse_improper(graph.nodes, "there are no prior draws")
    joint, draws = build_joint(graph, conditioned=False), {}
    drawn = [graph.variables[name] for name in names if name in graph.variables]
    table = Replay(joint, joined([]), joined(v.slots for v in drawn))(np.empty((n_draws, 0)), rng)
    if (failed := np.isnan(table[:, joined(v.roles for v in drawn) != Role.HOLE]).any(axis=1)).any():
        warn(
            f"{failed.mean():.1%} of the prior draws hold NaN, because the priors allow invalid or overflowing "
            "parameters. Narrow the vaguest priors."
        )
    for variable in drawn:
        draws[variable.name] = table[:, : variable.size].reshape(n_draws, *shape_of(variable), order="F")
        table = table[:, variable.size :]
    for name in set(names) - set(draws):
        draws[name] = np.broadcast_to(arrays[name], (n_draws, *arrays[name].shape))
    return {name: draws[name] for name in names}


def _unobserved(fit: AsFitted, nested: Nested, arrays: dict[str, np.ndarray]) -> Nested:
    """The relation with its summaries of the data, and a multinomial's total, as they were in the fit."""
    counters = [loop.counter for loop in nested.loops]

    def as_fitted(node: Any) -> Any:
        if not isinstance(node, tree.Reference) or node.name in counters or not fit.is_fixed(node.name):
            return None
        arrays[name := f"{node.name} (as fitted)"] = fit.values(node.name)
        return replace(node, name=name)

    def held(node: Any) -> Any:
        if not isinstance(relation, tree.Stochastic) or node is not relation.distribution:
            return fit.summary(node, counters)
        arguments = _rewritten(node.arguments, held)
        if node.function in ("dmulti", "dmultinom"):
            arguments = arguments[0], _rewritten(arguments[1], as_fitted)
        return replace(node, arguments=arguments)

    relation = fit.uncensored(nested).relation if nested.name in fit.responses else nested.relation
    return Nested(_rewritten(relation, held), nested.loops)


def _rewritten(node: Any, change: Callable[[Any], Any]) -> Any:
    """A relation or an expression, with each outermost part that ``change`` answers for replaced."""
    if isinstance(node, tuple):
        return tuple(_rewritten(part, change) for part in node)
    if node is None or (changed := change(node)) is not None:
        return node and changed
    fields = ["distribution", "bounds", "lower", "upper", "arguments", "operands", "subscripts"]
    fields += ["value"] * (not isinstance(node, tree.Number))
    return replace(node, **{name: _rewritten(getattr(node, name), change) for name in fields if hasattr(node, name)})

"""Checks initial values against the model, and finds the slots that they are for."""

import warnings
from collections.abc import Sequence

import numpy as np

from pyjags_lite.errors import DataError, JagsWarning, did_you_mean
from pyjags_lite.formats import Values
from pyjags_lite.graph.building.unroll import Graph
from pyjags_lite.graph.compile import Compiled
from pyjags_lite.graph.labels import recode
from pyjags_lite.graph.variables import Role, Variable
from pyjags_lite.library.tensor import describe_shape, dropped
from pyjags_lite.native.definitions import Definition
from pyjags_lite.symbolic.expr import LOAD

_NOT_A_PARAMETER = {
    Role.HOLE: "the model does not define it",
    Role.CONSTANT: "it is given in the data",
    Role.DETERMINISTIC: "it is defined by <-",
    Role.OBSERVED: "it is observed",
}


def originals(graph: Graph, slots: np.ndarray) -> np.ndarray:
    """Follow plain copies, ``b <- a``, back to what they copy."""
    source = np.arange(graph.space.slots.size)
    for step in graph.space.steps:
        if isinstance(step, Definition) and step.expr.op is LOAD:
            source[step.slots] = step.expr.array
    while not np.array_equal(source[slots], slots):
        slots, source = source[slots], source[source]
    return slots


def _slots_for(graph: Graph, variable: Variable, given: np.ndarray) -> np.ndarray:
    slots = variable.slots[given]
    if (variable.roles[given] == Role.STOCHASTIC).all():
        return slots
    targets = originals(graph, slots)
    wrong = graph.variables.roles()[targets] != Role.STOCHASTIC
    if wrong.any():
        slot = int(slots[wrong.argmax()])
        reason = _NOT_A_PARAMETER[variable.roles[slot - variable.first]]
        problem = f"{variable.element(slot)} has an initial value, but {reason}"
        cure = "Only unobserved stochastic nodes take initial values. Leave it out, or make that element missing."
        raise DataError(problem, graph.span_of(slot), cure)
    return targets


def warn_of_unused(graph: Graph, inits: Sequence[Values]) -> None:
    for name in dict.fromkeys(name for values in inits for name in [*values.unusable, *values.arrays]):
        if name not in graph.variables:
            hint = did_you_mean(name, graph.variables.names)
            warnings.warn(
                f"the initial value for {name} is unused: the model has no such variable. {hint}", JagsWarning, 5
            )


def offered_values(compiled: Compiled, inits: Values) -> np.ndarray:
    """The initial value for each slot, or NaN."""
    graph = compiled.joint.graph
    if not inits.arrays and not inits.unusable:
        return np.broadcast_to(np.nan, graph.space.slots.size)
    offered = np.full(graph.space.slots.size, np.nan)
    for name in [*inits.unusable, *inits.arrays]:
        if name not in graph.variables:
            continue
        if name in inits.unusable:
            raise DataError(inits.unusable[name])
        variable, values = graph.variables[name], inits.arrays[name]
        if name in inits.labels:
            known = compiled.coding.columns.get(name, ())
            if not set(inits.labels[name]) <= set(known):
                raise DataError(
                    f"the initial values for {name} hold labels that its data lack", cure="Give numbers instead."
                )
            values = recode(values, inits.labels[name], known)
        if values.size == 1 and np.isnan(values).all():
            continue
        if dropped(values.shape) != dropped(variable.shape):
            given = describe_shape(dropped(values.shape))
            problem = f"the initial value for {name} is {given}, but {variable.describe_extent()}"
            raise DataError(
                problem, graph.span_of(variable.first), "Give the whole array, with NaN where no value is wanted."
            )
        flat = values.ravel("F")
        offered[_slots_for(graph, variable, ~np.isnan(flat))] = flat[~np.isnan(flat)]
    return offered


def chain_seed(seed: np.random.SeedSequence, seeded: bool, inits: Values, chain: int) -> np.random.SeedSequence:
    """A stream from the model's seed, any ``.RNG.`` items, and the chain's number, so that no two chains coincide."""
    entropy: list[int] = []
    for name in (".RNG.seed", ".RNG.state"):
        try:
            entropy += np.array(inits.rng.get(name, []), float).ravel().view(np.uint64).tolist()
        except TypeError, ValueError:
            raise DataError(
                f"{name} is {inits.rng[name]!r}, which is not a number", cure="Give a whole number."
            ) from None
    if seeded or not entropy:
        entropy += seed.generate_state(4).tolist()
    return np.random.SeedSequence(entropy, spawn_key=(chain,))

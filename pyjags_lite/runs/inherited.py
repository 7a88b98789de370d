"""Kept parameters that another version wrote. They are unconstrained coordinates, whose meaning may have changed.

A checkpoint has the chains' last point both as coordinates and as values by name, which shows whether it has.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from pyjags_lite.engine.inits import offered_values
from pyjags_lite.engine.parameters import by_name, elements_of
from pyjags_lite.engine.starts import Starter
from pyjags_lite.engine.threads import building
from pyjags_lite.fitted.migration import Origins, from_zero_origins, rounding_error
from pyjags_lite.fitted.replay import Replay
from pyjags_lite.graph.compile import Compiled
from pyjags_lite.graph.joint import Joint, build_joint
from pyjags_lite.graph.unroll import unroll
from pyjags_lite.native.memory import State
from pyjags_lite.runs.saving import saved_inits
from pyjags_lite.runs.source import Source, under
from pyjags_lite.syntax import in_full

_FIRST_COORDINATE = 8  # among the slots that version 0.1.0 saved


@building()
def inherited_parameters(header: dict[str, Any], arrays: dict[str, np.ndarray], kept: np.ndarray) -> np.ndarray | None:
    """``kept`` as this version would have it: itself if that is the same, and None if it means something unknown."""
    width, has_origins = kept.shape[2], header["run"].get("origins", False)
    # Version 0.1.0 built each statement on its own. Doing the same leaves most of its columns in their places.
    compiled = Source.unpack(header, arrays).compile()
    file = in_full(compiled.file)
    joint = build_joint(unroll(file.model, file.declarations, compiled.coding.arrays))
    if width != len(joint.coordinates):
        return None
    slots = joint.coordinates[by_name(joint)]
    if "parameters" in arrays:
        point = arrays["parameters"]
    else:  # version 0.1.0 kept them in an order that it did not record
        point = arrays["slots"][:, _FIRST_COORDINATE : _FIRST_COORDINATE + width].view(np.float64)
        ours = _coordinates(replace(compiled, joint=joint), arrays)
        if (matched := _matching(point, ours + Origins(joint, joint.coordinates)(ours))) is None:
            return None
        columns = matched[by_name(joint)]
        point, kept = point[:, columns], kept[:, :, columns]
    if not has_origins:
        point, kept = from_zero_origins(joint, slots, point), from_zero_origins(joint, slots, kept)
    return kept if _has_values(joint, slots, point, under("values", arrays)) else None


def _coordinates(compiled: Compiled, arrays: dict[str, np.ndarray]) -> np.ndarray:
    """(chain, coordinate) at the saved values."""
    joint, rows = compiled.joint, []
    starter, state = Starter(joint), State(joint.graph.space.slots)
    for values in saved_inits(arrays):
        starter.start(state, offered_values(compiled, values), np.random.default_rng(0))
        rows.append(state.values[joint.coordinates])
    return np.array(rows)


def _matching(theirs: np.ndarray, ours: np.ndarray) -> np.ndarray | None:
    """Their column for each of ours, in two arrays (chain, coordinate) of one point."""
    their_order, our_order = np.lexsort(theirs), np.lexsort(ours)
    # Discrete nodes can be equal in every chain. Then nothing tells them apart, unless they have not moved.
    tied = (np.diff(theirs[:, their_order]) == 0).all(axis=0)
    moved = their_order != our_order
    return None if (tied & (moved[1:] | moved[:-1])).any() else their_order[np.argsort(our_order)]


def _has_values(joint: Joint, slots: np.ndarray, parameters: np.ndarray, values: dict[str, np.ndarray]) -> bool:
    elements, saved = elements_of(joint), np.full((len(parameters), joint.graph.space.slots.size), np.nan)
    for name, array in values.items():
        saved[:, joint.graph.variables[name].slots] = array.reshape(len(array), -1, order="F")
    found = Replay(joint, slots, elements)(parameters)
    return np.allclose(found, saved[:, elements], rtol=1e-9, atol=1e-12 + rounding_error(joint, slots, parameters))

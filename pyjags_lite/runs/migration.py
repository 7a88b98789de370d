"""Kept parameters that another version wrote. They are unconstrained coordinates, whose meaning may have changed.

A checkpoint has the chains' last point both as coordinates and as values by name, which shows whether it has.
"""

from typing import Any

import numpy as np

from pyjags_lite.engine.parameters import by_name, elements_of
from pyjags_lite.engine.threads import building
from pyjags_lite.fitted.migration import from_zero_origins, rounding_error
from pyjags_lite.fitted.replay import Replay
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.runs.source import Source, under


@building()
def migrated_parameters(header: dict[str, Any], arrays: dict[str, np.ndarray], kept: np.ndarray) -> np.ndarray | None:
    """``kept`` as this version would have it: itself if that is the same, and None if it means something unknown."""
    joint, point = Source.unpack(header, arrays).compile().joint, arrays["parameters"]
    if kept.shape[2] != len(joint.coordinates):
        return None
    slots = joint.coordinates[by_name(joint)]
    if not header["run"].get("origins"):
        point, kept = from_zero_origins(joint, slots, point), from_zero_origins(joint, slots, kept)
    return kept if _has_values(joint, slots, point, under("values", arrays)) else None


def _has_values(joint: Joint, slots: np.ndarray, parameters: np.ndarray, values: dict[str, np.ndarray]) -> bool:
    elements, saved = elements_of(joint), np.full((len(parameters), joint.graph.space.slots.size), np.nan)
    for name, array in values.items():
        saved[:, joint.graph.variables[name].slots] = array.reshape(len(array), -1, order="F")
    found = Replay(joint, slots, elements)(parameters)
    return np.allclose(found, saved[:, elements], rtol=1e-9, atol=1e-12 + rounding_error(joint, slots, parameters))

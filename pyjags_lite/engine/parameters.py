"""The order in which a draw's parameters are kept. Files and pickles rely on it, so it rests only on names."""

import numpy as np

from pyjags_lite.graph.density.joint import Joint


def elements_of(joint: Joint) -> np.ndarray:
    """The slot of the element that each coordinate stands for."""
    return np.concatenate([np.zeros(0, np.int32), *[free.elements for free in joint.free]])


def by_name(joint: Joint) -> np.ndarray:
    """What sorts the coordinates by their variables' names, and then with the first index fastest."""
    variables, elements = list(joint.graph.variables), elements_of(joint)
    holders = np.searchsorted([variable.first for variable in variables], elements, side="right") - 1
    return np.lexsort([elements, np.argsort(np.argsort([variable.name for variable in variables]))[holders]])

"""The posterior means of the parameters, as data: WinBUGS's DIC takes the deviance there."""

import numpy as np

from pyjags_lite.errors import JagsError
from pyjags_lite.fitted.replay import Replay, joined
from pyjags_lite.graph.density.joint import Joint
from pyjags_lite.graph.variables import Role


def posterior_means(joint: Joint, points: np.ndarray) -> dict[str, np.ndarray]:
    """Each variable that the samplers move, with its data kept and NaN at its other elements."""
    roles = joint.graph.variables.roles()
    for free in joint.free:
        nodes = free.nodes
        if nodes.distribution.discrete or nodes.censoring.ends or (roles[nodes.slots] == Role.OBSERVED).any():
            kind = "discrete" if nodes.distribution.discrete else "censored or partly observed"
            problem = f"the mean of {nodes.name(0)} cannot be plugged in, because it is {kind}"
            raise JagsError(problem, nodes.span, 'Use penalty="pV", or loo().')
    values = np.where(roles == Role.DETERMINISTIC, np.nan, joint.graph.space.slots.image)
    slots = joined(free.nodes.slots.ravel() for free in joint.free)
    values[slots] = Replay(joint, joint.coordinates, slots)(points).mean(axis=0)
    moved = np.isin(np.arange(len(values)), slots)
    variables = [v for v in joint.graph.variables if moved[v.slots].any()]
    return {variable.name: values[variable.slots].reshape(variable.shape, order="F") for variable in variables}

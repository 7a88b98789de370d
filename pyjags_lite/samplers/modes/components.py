"""A place's shape: a normal density about a summit, with its own width on either side of each axis."""

from dataclasses import dataclass

import numpy as np

from pyjags_lite.samplers.gradient.ascent import Summit
from pyjags_lite.samplers.modes.space import SearchSpace
from pyjags_lite.samplers.modes.terrain import Terrain

_LOPSIDED = 3.0  # the log of an sd that may be zero, under a uniform prior, has about 2
_FLATTEST = 1e-8  # a curvature, in units of the coordinates' own


@dataclass(eq=False)
class Component:
    summit: Summit
    axes: np.ndarray  # lower triangular: a column for each leading coordinate
    widths: np.ndarray  # (2, axis): backwards and forwards
    log_mass: float
    values: np.ndarray  # of the state at the summit
    mode: int = 0  # components that no valley parts have the same

    @property
    def is_lopsided(self) -> bool:
        """A plateau that ends in a cliff, which no one step size suits."""
        return bool((self.widths.max(axis=0) > _LOPSIDED * self.widths.min(axis=0)).any())

    def standardised(self, space: SearchSpace, position: np.ndarray) -> np.ndarray:
        along = np.linalg.solve(self.axes, (position - self.summit.position)[space.leading])
        return along / np.where(along < 0, *self.widths)

    def covers(self, space: SearchSpace, position: np.ndarray, reach: float = 3) -> bool:
        gaps = position - self.summit.position
        if gaps[space.keys].any() or np.square(gaps / self.summit.scale)[space.rest].sum() > reach**2 * len(space.rest):
            return False
        return bool((abs(self.standardised(space, position)) < reach).all())

    def draw(self, space: SearchSpace, generator: np.random.Generator, spread: float) -> np.ndarray:
        z = spread * generator.standard_normal(len(self.summit.position)) * space.free
        steps, along = z * self.summit.scale, z[space.leading]
        steps[space.leading] = self.axes @ (along * np.where(along < 0, *self.widths))
        return self.summit.position + steps


def fit_component(terrain: Terrain, summit: Summit, slab: int = -1) -> Component:
    """A ``slab`` is a leading coordinate in which the summit is no top: it keeps its scale as its width."""
    space, position = terrain.space, summit.position
    leading, scale = space.leading, summit.scale[space.leading]
    nudged = np.tile(position, (1 + len(leading), 1))
    nudged[1 + np.arange(len(leading)), leading] += 1e-3 * scale
    gradients = terrain.heights(nudged)[1][:, leading]
    curvature = np.nan_to_num(1e3 * (gradients[0] - gradients[1:]) * scale, posinf=0, neginf=0)
    is_fitted = leading != slab
    curvature = np.where(is_fitted & is_fitted[:, None], (curvature + curvature.T) / 2, np.eye(len(leading)))
    sizes, vectors = np.linalg.eigh(curvature)
    sizes = np.clip(abs(sizes), _FLATTEST, 1 / _FLATTEST**0.5)
    axes = scale[:, None] * np.linalg.qr((vectors / np.sqrt(sizes)).T, mode="r").T
    axes *= np.sign(np.diag(axes))
    widths = np.ones((2, len(leading)))
    widths[:, is_fitted] = _widths(terrain, summit, axes[:, is_fitted])
    others = np.setdiff1d(space.free.nonzero()[0], leading, assume_unique=True)
    volume = np.log(np.diag(axes) * widths.mean(axis=0)).sum() + np.log(summit.scale[others]).sum()
    terrain.position = position
    return Component(
        summit,
        axes,
        widths,
        float(np.nan_to_num(summit.height + volume, nan=-np.inf, posinf=-np.inf, neginf=-np.inf)),
        terrain.values,
    )


def _widths(terrain: Terrain, summit: Summit, axes: np.ndarray) -> np.ndarray:
    """Half of the way to where the log density has fallen by 2, which is 1 for a normal density."""
    steps = np.zeros((2 * axes.shape[1], len(summit.position)))
    steps[:, terrain.space.leading] = np.vstack([-axes.T, axes.T])
    tried, low, high = np.full(len(steps), 2.0), np.zeros(len(steps)), np.full(len(steps), np.inf)
    waiting = np.arange(len(steps))
    for _ in range(12):
        if not len(waiting):
            break
        at = tried[waiting]
        fall = summit.height - terrain.heights(summit.position + at[:, None] * steps[waiting])[0]
        low[waiting], high[waiting] = np.where(fall < 2, at, low[waiting]), np.where(fall < 2, high[waiting], at)
        guess, middle = at * np.clip(np.sqrt(2 / np.maximum(fall, 1e-9)), 0.1, 10), np.sqrt(low * high)[waiting]
        is_near = (fall > 1.2) & (fall < 3.2)
        tried[waiting] = np.where(is_near | ~(middle > 0) | np.isinf(middle), guess, middle)
        waiting = waiting[~is_near & (high > 1.3 * low)[waiting]]
    return tried.reshape(2, -1) / 2

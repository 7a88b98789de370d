"""Climbs from many points, and weighs each place by its approximate mass, not its height.

The work is bounded by a count of evaluations, so a seed repeats. What is found only chooses starts and proposals: the
posterior does not rest on it.
"""

import heapq
import itertools
import math
from collections.abc import Sequence

import numpy as np

from pyjags_lite.graph.density.densities import ParameterBlock
from pyjags_lite.native.evaluate import Evaluation
from pyjags_lite.native.memory import State
from pyjags_lite.samplers.gradient.ascent import Summit
from pyjags_lite.samplers.modes.candidates import Candidates
from pyjags_lite.samplers.modes.components import Component, fit_component
from pyjags_lite.samplers.modes.terrain import Terrain

_EVALUATIONS, _NANOSECONDS = 400, 2e6  # a tenth of a warm-up, and what is too little to notice, as counted work
_MOST_SCATTERED, _MOST_COMPONENTS = 30, 100  # each takes some work in Python
_MOST_ROUNDS = 6
_LONG_CLIMB, _SHORT_CLIMB = 1500, 250
_NEGLIGIBLE = math.log(1000)  # in log mass
_TAIL = np.array([6, 12, 20])  # sds, at which a normal log density has fallen by 18, 72 and 200
_PRECISE = 0.25  # a tolerance of heights, which climbs have up to some hundred dimensions
_DOUBT = 15.0  # how far the mass from the scales alone can be below the truth


class Search:
    def __init__(self, terrain: Terrain, generator: np.random.Generator) -> None:
        self._terrain, self.space, self._candidates = terrain, terrain.space, Candidates(terrain, generator)
        self._allowance = _EVALUATIONS + int(_NANOSECONDS / (200 + self.space.landscape.record.gradient.work))
        self.components: list[Component] = []
        self.twins: list[tuple[Component, Component]] = []  # a component that is kept, and its mirror image

    @property
    def best(self) -> Component:
        return max(self.components, key=lambda component: component.log_mass)

    @property
    def is_precise(self) -> bool:
        """Whether masses can be compared: climbs must end near the top, and hold no spread where it happened to be."""
        held = np.count_nonzero(~self.space.free) - len(self.space.keys)
        return self._terrain.tolerance < _PRECISE and not held

    def has_mass(self, component: Component) -> bool:
        """Enough for a chain to stay there. If that is far from clear, it stays."""
        doubt = _NEGLIGIBLE if self.is_precise and component.summit.arrived else _DOUBT + len(self.space.free) / 10
        return component.log_mass >= self.best.log_mass - doubt

    @property
    def needs_hops(self) -> bool:
        return self.best.summit.arrived and (len(self.components) > 1 or self.best.is_lopsided)

    @property
    def shares(self) -> np.ndarray:
        masses = np.exp(np.array([component.log_mass for component in self.components]) - self.best.log_mass)
        return masses / masses.sum()

    def differing(self, first: Component, second: Component) -> list[tuple[ParameterBlock, int]]:
        """The leading coordinates that two components disagree on, as a block and a row of it, the clearest first."""
        gaps = abs(first.summit.position - second.summit.position) / np.minimum(first.summit.scale, second.summit.scale)
        found = [(gaps[i], free, row) for free, own in self.space.positions.items() for row, i in enumerate(own)]
        return [(free, row) for gap, free, row in sorted(found, key=lambda one: -one[0]) if gap > 1]

    def describe(self, component: Component, other: Component) -> str:
        """Such as "mu[1] = 85.1, mu[2] = 49.7": where a component is, by what tells it from another."""
        joint, state = self.space.plan.joint, self._terrain.state
        elements = np.array([free.elements[row] for free, row in self.differing(component, other)[:3]], int)
        self._terrain.values = component.values
        Evaluation(joint.steps_for(elements)).run(state)
        named = [f"{joint.graph.variables.name_of(slot)} = {state.values[slot]:.3g}" for slot in elements]
        return ", ".join(named) or "other values of the larger arrays"

    def start_from(self, state: State) -> Component | None:
        """The place that a chain's values lead to."""
        terrain = self._terrain
        if self.components:  # most starts lead to a known place, which a plain climb is enough to show
            terrain.values = (best := self.best).values
            terrain.follow(state, with_rescaling=False)
            summit = terrain.climb(terrain.position, best.summit.scale, _SHORT_CLIMB)
            if summit.arrived and (known := self._known(summit.position)) and self._is_like(summit, known):
                return known
        terrain.follow(state, with_rescaling=True)
        summit = terrain.settle(_LONG_CLIMB)
        is_loose = self.components and not (self.space.is_smooth and summit.arrived)
        return self._add(summit, self.best.mode if is_loose else None) if math.isfinite(summit.height) else None

    def _is_like(self, summit: Summit, known: Component) -> bool:
        """A wide component can cover a higher peak. Heights compare only if no effects have been rescaled anew."""
        is_as_low = bool(self.space.effects) or summit.height < known.summit.height + 2
        return is_as_low and self._terrain.rough_mass(summit) < self._terrain.rough_mass(known.summit) + 1

    def improve(self) -> None:
        """A far better place makes the candidates so far obsolete, and earns new ones."""
        for _ in range(_MOST_ROUNDS):
            before = self.best
            self._explore_from(before)
            if self.best.log_mass < before.log_mass + _NEGLIGIBLE:
                break

    def explore(self) -> None:
        """Leaves the components that have mass, the heaviest first."""
        self.improve()
        if self.best.summit.arrived:
            self._follow_keys()
            for component in self._heaviest(_NEGLIGIBLE / 2)[: 1 if len(self.space.keys) else 3]:
                self._follow_tails(component)
        else:  # its shape and mass mean little
            self.components = [self.best]
        self._keep_heaviest()

    def revisit(self, states: Sequence[State]) -> None:
        """Chains that have run may have found a place that the search missed."""
        before = self.best
        for state in states if self.is_precise else ():
            position = state.values[self.space.landscape.record.coordinates]
            if not self._known(position, reach=6):
                self.start_from(state)
        if self.best.log_mass > before.log_mass + 1:
            self.explore()
        self._keep_heaviest()

    def _heaviest(self, within: float) -> list[Component]:
        least = self.best.log_mass - within
        return sorted((one for one in self.components if one.log_mass >= least), key=lambda one: -one.log_mass)

    def _keep_heaviest(self) -> None:
        """And number their modes from 0."""
        self.components = self._heaviest(_NEGLIGIBLE)[:_MOST_COMPONENTS]
        modes = list(dict.fromkeys(component.mode for component in self.components))
        for component in self.components:
            component.mode = modes.index(component.mode)

    def _explore_from(self, base: Component) -> None:
        terrain, scale, end = self._terrain, base.summit.scale, self._terrain.evaluations + self._allowance
        terrain.values = base.values
        mirrored = self._candidates.mirrored(base)
        falls = base.summit.height - terrain.heights(mirrored)[0]
        near = [mirrored[i] for i in np.argsort(falls) if falls[i] < 2 * _DOUBT + 0.2 * np.median(falls)]
        scattered = self._candidates.scattered(base, _MOST_SCATTERED)
        edges = self._candidates.past_plateaus(base)
        for position in itertools.chain(
            (terrain.climb(position, scale, _SHORT_CLIMB, coordinate).position for position, coordinate in edges),
            (position for position in near if not self._known(position)),
            self._candidates.scanned(base, self._allowance),
            self._candidates.at_zero(base),
            scattered,
        ):
            self._consider(terrain.climb(position, scale, _SHORT_CLIMB), base)
            if (
                terrain.evaluations > end + self._candidates.scanning
                or self.best.log_mass > base.log_mass + _NEGLIGIBLE
            ):
                break

    def _known(self, position: np.ndarray, reach: float = 3) -> Component | None:
        every = [*self.components, *[twin for _, twin in self.twins]]
        return next((component for component in every if component.covers(self.space, position, reach)), None)

    def _consider(self, summit: Summit, base: Component, joined: bool = False) -> Component | None:
        """``summit`` has the coordinates of ``base``, whose values the state is left with.

        It is ``joined`` to that, as a part of the same mode, if no valley lies between them.
        """
        terrain, gaps = self._terrain, summit.position - base.summit.position
        is_higher = summit.height > base.summit.height + 2
        if not is_higher:
            if (abs(gaps) <= base.summit.scale * self.space.free).all():
                return base
            if not self._terrain.rough_mass(summit) > self._terrain.rough_mass(self.best.summit) - _DOUBT:
                return None
        known = self._known(summit.position)
        if not (summit.arrived or is_higher) or (known and self._is_like(summit, known)):
            return known
        between = base.summit.position + np.outer([0.25, 0.5, 0.75], gaps)
        between[:, self.space.keys] = np.rint(between[:, self.space.keys])
        joined = joined or terrain.heights(between)[0].min() > min(summit.height, base.summit.height) - 2
        if joined and not is_higher and not self.is_precise:  # the same top, as far as such climbs can tell
            return base
        if not summit.arrived or len(self.space.rest) or (self.space.effects and (is_higher or not joined)):
            terrain.position = summit.position
            summit = terrain.settle(_LONG_CLIMB)  # which measures every scale
        is_credible = summit.is_level or not base.summit.is_level
        found = self._add(summit, base.mode if joined or not self.space.is_smooth else None) if is_credible else None
        if joined and is_higher and not gaps[self.space.keys].any() and found and found.log_mass > base.log_mass:
            self.components = [one for one in self.components if one is not base]  # it was only on the way
        terrain.values = base.values
        return found

    def _add(self, summit: Summit, mode: int | None = None) -> Component | None:
        """With no ``mode`` given, it is a new one, or the mirror image of one."""
        known = self._known(summit.position)
        if known and self._is_like(summit, known):
            return known
        found = fit_component(self._terrain, summit)
        if not math.isfinite(found.log_mass):
            return None
        if known and known in self.components and found.covers(self.space, known.summit.position):
            self.components.remove(known)
            mode = known.mode
        if mode is None and (originals := [one for one in self.components if self._mirrors(one, found)]):
            self.twins.append((originals[0], found))
        else:
            found.mode = 1 + max((one.mode for one in self.components), default=-1) if mode is None else mode
            self.components.append(found)
        return found

    def _mirrors(self, first: Component, second: Component) -> bool:
        """As high, with the same numbers in other places or with other signs. One alone is a root, not a label."""
        one, other, plain = first.summit, second.summit, len(self.space.plain)
        changed = np.count_nonzero((abs(one.position - other.position) > one.scale)[:plain])
        if changed < 2 or abs(one.height - other.height) > 10 * self._terrain.tolerance + 0.05:
            return False
        sizes, others = (abs(summit.position[self.space.relabelled]) for summit in (one, other))
        scales = one.scale[self.space.relabelled][sizes.argsort()]
        return bool((abs(np.sort(sizes) - np.sort(others)) < scales).all())

    def _follow_keys(self) -> None:
        """Try the values next to those that have mass, and the extremes, where part of the model may drop out."""
        space, terrain, end = self.space, self._terrain, self._terrain.evaluations + 5 * self._allowance
        seen = {tuple(component.summit.position[space.keys]) for component in self.components}
        order, waiting = itertools.count(), list[tuple[float, int, Component]]()
        for component in self.components if len(space.keys) else ():
            heapq.heappush(waiting, (-component.log_mass, next(order), component))
        while waiting and terrain.evaluations < end and len(self.components) < 2 * _MOST_COMPONENTS:
            base = heapq.heappop(waiting)[2]
            terrain.values = base.values
            for key, (lower, upper) in zip(space.keys, space.limits.T, strict=True):
                here = base.summit.position[key]
                for value in [here - 1, here + 1, *[lower, upper] * (base is self.best)]:
                    position = base.summit.position.copy()
                    position[key] = value
                    if lower <= value <= upper and math.isfinite(value) and tuple(position[space.keys]) not in seen:
                        seen.add(tuple(position[space.keys]))
                        summit = terrain.climb(position, base.summit.scale, _SHORT_CLIMB)
                        found = self._consider(summit, base, joined=True)
                        if found and found.log_mass > self.best.log_mass - _NEGLIGIBLE:
                            heapq.heappush(waiting, (-found.log_mass, next(order), found))

    def _follow_tails(self, top: Component) -> None:
        """Find each coordinate along which the density levels off, far below the top."""
        space, terrain, summit, count = self.space, self._terrain, top.summit, len(self.space.leading)
        terrain.values, spread = top.values, top.axes @ top.axes.T
        lines = np.zeros((2 * count, len(summit.position)))  # one sd of a coordinate, with the others' regression on it
        lines[:, space.leading] = np.vstack([-spread, spread]) / np.tile(np.sqrt(np.diag(spread)), 2)[:, None]
        alone = np.where(np.arange(len(summit.position)) == np.tile(space.leading, 2)[:, None], lines, 0)
        falls = np.array([terrain.heights(summit.position + 2 * lines + (t - 2) * alone)[0] for t in _TAIL])
        falls = summit.height - falls
        # Paths follow an exponential tail by themselves.
        is_level = (np.diff(falls, axis=0) < 0.35 * np.diff(_TAIL)[:, None]) & (falls[:-1] < 50 + count)
        for line in np.flatnonzero((is_level & (falls[:-1] > 10 * terrain.tolerance)).any(axis=0)):
            self._lay_slabs(top, space.leading[line % count], summit.position + 2 * lines[line], alone[line].sum())

    def _lay_slabs(self, top: Component, coordinate: int, position: np.ndarray, sd: float) -> None:
        """Components of growing width along a tail, if it has mass further out than paths go by themselves."""
        slabs, best, matters, last = [], self._terrain.rough_mass(self.best.summit), False, math.inf
        for distance in 4 * 2 ** np.arange(10):
            position[coordinate] = top.summit.position[coordinate] + distance * sd
            found = self._terrain.climb(position, top.summit.scale, _SHORT_CLIMB, coordinate)
            found.scale[coordinate], position = abs(distance * sd) / 3, found.position.copy()
            if not (mass := self._terrain.rough_mass(found)) > best - _DOUBT:
                break
            if not self._known(found.position, reach=2):
                slabs.append(found)
                matters |= bool(mass > best - _NEGLIGIBLE - 1 and (distance > 8 or mass > last))
            last = mass
        for found in slabs if matters else ():
            self.components.append(slab := fit_component(self._terrain, found, coordinate))
            slab.mode = top.mode

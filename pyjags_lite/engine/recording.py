"""Where a run's draws go."""

from dataclasses import dataclass

import numpy as np

from pyjags_lite.engine import sweeps
from pyjags_lite.engine.monitors import Monitoring
from pyjags_lite.samplers.update import Sweep


@dataclass(eq=False)
class Recording:
    """``kept`` has every ``stride``-th draw's parameters, or none if that is 0."""

    monitoring: Monitoring
    origin: int
    thin: int
    draws: np.ndarray  # (chain, draw, column)
    stride: int
    kept: np.ndarray  # (chain, kept draw, coordinate in the order of ``by_name``)
    count: int = 0  # draws so far
    statistics: np.ndarray | None = None  # (chain, draw, 1) of packed words, zero beyond ``count``

    def job(self, sweep: Sweep, parameter_slots: np.ndarray, chain: int) -> sweeps.Job:
        watch = self.monitoring
        return sweeps.Job(
            sweep=sweep,
            origin=self.origin,
            thin=self.thin,
            monitors=watch.program,
            fault=watch.fault,
            draws=sweeps.Output(watch.slots, len(watch.slots), self.draws[chain]),
            stride=self.stride,
            parameters=sweeps.Output(parameter_slots, len(parameter_slots), self.kept[chain]),
            keeps_statistics=self.statistics is not None,
            statistics=np.zeros(0) if self.statistics is None else self.statistics[chain],
        )

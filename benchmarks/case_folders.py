"""Reads a case's folder, and runs it in pyjags_lite or in JAGS.

A folder holds ``model.bug``, ``data.json``, perhaps ``inits.json`` (a list, dealt to the chains in turn),
``case.json`` (what to monitor, and for how long) and ``reference.json`` (JAGS's posterior).
"""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from common import rscript
from judge import Run

from pyjags_lite import jags_model

CASES = Path(__file__).resolve().with_name("cases")
CHAINS = 2
_MOST_JAGS_DRAWS = 200_000


def case_names() -> list[str]:
    return sorted(path.parent.name for path in CASES.glob("*/case.json"))


@dataclass
class Case:
    folder: Path
    about: str
    monitor: list[str]
    n_adapt: int
    n_burnin: int
    n_iter: int
    modules: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, name: str) -> Case:
        """One of the cases here by its name, or any other by its folder's path."""
        folder = CASES / name if name in case_names() else Path(name).resolve()
        return cls(folder, **json.loads((folder / "case.json").read_text()))

    def _read(self, name: str, default: Any) -> Any:
        path = self.folder / name
        return json.loads(path.read_text()) if path.exists() else default

    def data(self) -> dict[str, np.ndarray]:
        return _arrays(self._read("data.json", {}))

    def reference(self) -> dict[str, Any]:
        return json.loads((self.folder / "reference.json").read_text())["columns"]

    def _inits(self, chain: int) -> dict[str, Any]:
        inits = self._read("inits.json", [{}])
        return inits[chain % len(inits)]

    def run_ours(self, seed: int, samplers: str = "auto", chains: int = CHAINS) -> Run:
        """Timed from the model's text to draws in memory, compilation included."""
        code, data = (self.folder / "model.bug").read_text(), self.data()
        inits = [_arrays(self._inits(chain)) for chain in range(chains)]
        started = time.perf_counter()
        model = jags_model(code, data, inits, chains, self.n_adapt, seed, samplers)
        samples = model.sample(self.monitor, self.n_iter, self.n_burnin)
        return Run(samples.columns, samples.draws, time.perf_counter() - started)

    def run_jags(self, seed: int, modules: list[str], chains: int = CHAINS) -> Run:
        """A process for each chain, two at a time, as jagsUI and runjags run them. R's start-up is not timed."""

        def one_chain(chain: int) -> Run:
            out = Path(scratch, f"chain{chain}")
            job = {
                "model": str(self.folder / "model.bug"),
                "data": self._read("data.json", {}),
                "inits": self._inits(chain),
                "modules": modules,
                "seed": 100 * seed + chain + 1,
                "thin": max(1, self.n_iter // _MOST_JAGS_DRAWS),
                "out": str(out),
            } | {name: getattr(self, name) for name in ("monitor", "n_adapt", "n_burnin", "n_iter")}
            out.write_text(json.dumps(job))
            rscript("run_jags.R", out)
            info = json.loads(out.with_suffix(".json").read_text())
            draws = np.fromfile(out.with_suffix(".bin")).reshape(1, -1, len(info["names"]))
            return Run(info["names"], draws, info["seconds"])

        with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(CHAINS) as pool:
            runs = list(pool.map(one_chain, range(chains)))
        return Run(runs[0].names, np.concatenate([run.draws for run in runs]), max(run.seconds for run in runs))


def _arrays(values: dict[str, Any]) -> dict[str, np.ndarray]:
    return {name: np.array(value, dtype=float) for name, value in values.items()}

"""A model and its chains as plain arrays: the one form behind files, pickles, checkpoints and workers.

Each chain is there twice. Its slots continue it exactly, but mean something only to the code that laid them out.
Its values by name suit any version.
"""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from pyjags_lite.engine.chains import Chains, Planning
from pyjags_lite.errors import DataError, JagsWarning
from pyjags_lite.formats import Values
from pyjags_lite.native.memory import State
from pyjags_lite.posterior.sampling import Survey
from pyjags_lite.runs.runner import Runner
from pyjags_lite.runs.source import Packet, Source, under, with_prefix
from pyjags_lite.samplers.plan import Options

KIND = "model"
_LAYOUT_PACKAGES = ("syntax", "symbolic", "native", "library", "graph", "samplers", "engine")


@cache
def code_fingerprint() -> str:
    """Of all the code that decides what a slot means."""
    digest, root = hashlib.sha256(f"{np.__version__} {scipy.__version__}".encode()), Path(__file__).parents[1]
    for package in _LAYOUT_PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


code_fingerprint()  # now, since an upgrade may replace the files while a long run goes on


def _layout_fingerprint(chains: Chains) -> str:
    return hashlib.sha256(chains.persistent_slots().astype("<i8").tobytes()).hexdigest()


def chain_slots(chains: Chains) -> np.ndarray:
    """(chain, slot), as 64-bit words since not all are numbers."""
    slots = chains.persistent_slots()
    return np.array([state.words[slots] for state in chains.states])


def set_chain_slots(chains: Chains, words: np.ndarray) -> None:
    slots = chains.persistent_slots()
    for state, row in zip(chains.states, words, strict=True):
        state.grow()
        state.words[slots] = row


def pack(runner: Runner, by_name: bool = True) -> Packet:
    header, arrays = runner.source.pack()
    header |= {"n_chains": runner.n_chains, "automatic": runner.automatic, "chains": None}
    if chains := runner.started:
        header["chains"] = {
            "iteration": chains.iteration,
            "adapted": runner.adapted,
            "code": code_fingerprint(),
            "layout": _layout_fingerprint(chains),
            "planned": [(how.value, slots.start) for how, slots in chains.planned.items()],
            "is_warm": chains.is_warm,
            "survey": chains.survey,
            "findings": chains.findings,
            "options": chains.plan.options._asdict() if chains.planned else {},
        }
        arrays |= {"slots": chain_slots(chains), "generators": np.array([state.generator for state in chains.states])}
        if by_name:
            values = runner.values()
            arrays |= with_prefix("values", {name: np.array([chain[name] for chain in values]) for name in values[0]})
    return header, arrays


def unpack(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Runner:
    runner = unpack_exactly(header, arrays)
    if runner is None:
        warnings.warn(
            "the model was saved by another version of pyjags-lite, NumPy or SciPy, so its samplers are tuned again. "
            "It goes on from the saved values, with other draws that are as valid.",
            JagsWarning,
            3,
        )
        runner = _compiled(header, arrays)
        chains = runner.start(saved_inits(arrays), was_saved=True)
        runner.adapt(header["chains"]["adapted"])
        chains.iteration = header["chains"]["iteration"]
    return runner


def unpack_exactly(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Runner | None:
    """None if the slots were laid out by other code."""
    saved = header["chains"]
    if saved is None:
        return _compiled(header, arrays)
    if saved["code"] != code_fingerprint():
        return None
    runner = _compiled(header, arrays)
    slots = runner.joint.graph.space.slots
    chains = Chains(runner.joint, [State(slots) for _ in range(runner.n_chains)], runner.automatic)
    chains.findings, chains.is_warm = list(saved["findings"]), bool(saved["is_warm"])
    chains.survey = saved["survey"] and Survey.from_lists(*saved["survey"])
    for how, first in saved["planned"]:
        # Monitors and repairs took slots in between. Skipping as many gives the same alignment, and the same kernels.
        slots.reserve(max(first - slots.size, 0))
        chains.replan(Planning(how), Options(**saved["options"]))
    if saved["layout"] != _layout_fingerprint(chains):
        return None
    set_chain_slots(chains, arrays["slots"])
    runner.started, runner.adapted, chains.iteration = chains, saved["adapted"], saved["iteration"]
    return runner


def _compiled(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Runner:
    return Runner(Source.unpack(header, arrays), header["n_chains"], header["automatic"])


def saved_inits(arrays: dict[str, np.ndarray]) -> list[Values]:
    """The generator's state seeds the new stream, so that it does not repeat the start of the old one."""
    values = under("values", arrays)
    return [
        Values({name: array[chain] for name, array in values.items()}, rng={".RNG.state": generator})
        for chain, generator in enumerate(arrays["generators"].view(np.uint32))
    ]


@contextmanager
def reading(path: str) -> Iterator[None]:
    """For a file whose checksums hold but whose parts do not fit together."""
    try:
        yield
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise DataError(f"{path} does not describe a model ({error!r})", cure="Save it again.") from error

"""What each command of the jags script language does. Programs such as runjags search the output for its phrases."""

import contextlib
import dataclasses
import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pyjags_lite.cli.commands import Command, Commands
from pyjags_lite.cli.console import complain
from pyjags_lite.cli.recorders import Recorders, write_coda_files, write_list
from pyjags_lite.engine.warm_up import FEWEST_FOR_GRADIENTS
from pyjags_lite.errors import JagsError
from pyjags_lite.formats import Values, as_values, read_values, write_dump
from pyjags_lite.formats.disk import cannot, read_text, replacing
from pyjags_lite.formats.merging import overlay
from pyjags_lite.model import Model
from pyjags_lite.syntax import parse, read_model

_MODULES = ("basemod", "bugs", "dic", "glm", "lecuyer", "mix", "msm")
_FACTORY_TYPES = ("sampler", "monitor", "rng")
_FATAL_TO_MODEL = ("model_in", "compile", "parameters_in", "initialize", "adapt", "autoadapt", "update")
_DEEPEST_RUN, _AUTOADAPT, _MOST_STARS = 50, 1000, 1000


class Exit(Exception):
    """The script ends here, with this status."""

    def __init__(self, status: int) -> None:
        self.status = status


class _Skipped(Exception):
    """The command cannot run now. As in JAGS, that is only a message."""


@dataclasses.dataclass
class _Run:
    """A compiled model, and how far the script has taken it."""

    model: Model
    recorders: Recorders
    inits: list[Values]
    started: bool = False
    adapting: bool = True
    tuned: bool = False


class Interpreter:
    """An error ends a script from a file. If ``forgiving``, as for typed commands, it only deletes the model."""

    def __init__(self, forgiving: bool, allow_system: bool) -> None:
        self._forgiving, self._allow_system = forgiving, allow_system
        self._code: str | None = None
        self._data = Values()
        self._run: _Run | None = None
        self._seed: int | None = None
        self._modules: list[str] = []
        self._depth = 0

    def execute(self, lines: Iterable[str], origin: str) -> None:
        commands = Commands(lines)
        while True:
            command: Command | None = None
            try:
                if (command := next(commands, None)) is None:
                    return
                getattr(self, command.action)(*command.arguments, **command.options)
            except _Skipped as reason:
                complain(reason)
            except JagsError as error:
                place = f"{origin}, line {command.span.line}: {command.span.text:.100}\n" if command else f"{origin}, "
                complain(f"Error in {place}{error}")
                if command and command.action in _FATAL_TO_MODEL and self._code is not None:
                    self.model_clear()
                if not self._forgiving:
                    raise Exit(1) from None
            sys.stdout.flush()

    def model_in(self, path: str) -> None:
        if self._code is not None:
            complain("Replacing existing model")
        parse(code := read_model(Path(path)))
        self._code, self._run = code, None

    def model_clear(self) -> None:
        print("Deleting model")
        self._code = self._run = None

    def data_in(self, path: str) -> None:
        print(f"Reading data file {path}")
        for name in overlay(self._data, read_values(path)):
            complain(f"WARNING: Replacing {name}")

    def data_to(self, path: str) -> None:
        write_dump(path, self._run.model.data() if self._run else self._data)

    def data_clear(self) -> None:
        print("Clearing data table")
        self._data = Values()

    def compile(self, nchains: int = 1) -> None:
        if self._code is None:
            raise JagsError("Can't compile. No model!", cure="Read one first: model in FILE.")
        print("Compiling model graph", flush=True)
        overlay(data := Values(), self._data)  # the table may change while the model lives
        model = Model(self._code, data, nchains, self._seed)
        self._run = _Run(model, Recorders(model), [Values() for _ in range(nchains)])
        sizes = model.graph.sizes
        print("Graph information:")
        print(f"   Observed stochastic nodes: {sizes.observed}")
        print(f"   Unobserved stochastic nodes: {sizes.unobserved}")
        print(f"   Total graph size: {sum(sizes)}")
        if unused := sorted(set(data.names) - set(re.findall(r"[\w.]+", self._code))):
            complain(f"WARNING: Unused variable(s) in data table: {', '.join(unused)}")

    def parameters_in(self, path: str, chain: int | None = None) -> None:
        run = self._compiled("set initial values")
        chains = range(len(run.inits)) if chain is None else [_chain_index(run, chain)]
        if not os.path.exists(os.path.expanduser(path)):
            raise _Skipped(f"Unable to open file {path}")
        print(f"Reading parameter file {path}")
        values = read_values(path)
        if run.started:  # the chains start again from where they are, and must be tuned again
            run.inits = [as_values(state) for state in self._states(run)]
            run.started = run.tuned = False
        for index in chains:
            overlay(run.inits[index], values)

    def parameters_to(self, path: str, chain: int = 1) -> None:
        run = self._started("dump parameters")
        write_dump(path, self._states(run)[_chain_index(run, chain)])

    def initialize(self) -> None:
        if self._run is None:
            raise JagsError("Can't initialize. No model!", cure="Use model in FILE and compile first.")
        self._started("initialize")

    def adapt(self, count: int, by: int = 0) -> None:
        run = self._started("adapt")
        if not run.adapting:
            raise _Skipped("Adaptation skipped: model is not in adaptive mode.")
        print(f"Adapting {count}", flush=True)
        tuned = _tune(run, count)
        _print_marks("+", count, by)
        complain("Adaptation successful" if tuned else "Adaptation incomplete")

    def autoadapt(self, most: int, by: int = 0) -> None:
        self.adapt(min(most, _AUTOADAPT), by)

    def update(self, count: int, by: int = 0) -> None:
        run = self._started("update")
        print(f"Updating {count}", flush=True)
        tuning = count // 2 if run.adapting and not run.recorders.iteration else 0
        try:
            if tuning and not _tune(run, tuning):
                complain("WARNING: Adaptation incomplete")
            run.adapting &= not count
            run.recorders.update(count - tuning)
        except JagsError:
            with contextlib.suppress(JagsError):
                for number, state in enumerate(self._states(run), 1):
                    print(f"Dumping chain {number} to file jags.dump{number}.R")
                    write_dump(f"jags.dump{number}.R", state)
            raise
        _print_marks("*", count, by)

    def monitor(self, name: str, thin: int = 1, type: str = "trace") -> None:
        run = self._compiled("set monitor")
        try:
            run.recorders.add(name, type, thin)
        except JagsError as error:
            raise _Skipped(f"Failed to set {type} monitor for {name}\n{error}") from None
        if run.adapting:
            print("NOTE: Stopping adaptation")
        run.adapting = False

    def monitor_clear(self, name: str, type: str = "trace") -> None:
        if not self._compiled("clear monitor").recorders.remove(name, type):
            raise _Skipped(f"Failed to clear {type} monitor for node {name}")

    def monitors_to(self, path: str, type: str = "trace") -> None:
        write_list(self._compiled("dump monitors").recorders.filled(), type, path)

    def coda(self, name: str, stem: str = "CODA") -> None:
        if not (recorders := self._compiled("dump CODA output").recorders.filled(name)):
            raise _Skipped("WARNING: There are no monitors" if name == "*" else f"WARNING: No Monitor {name} found.")
        write_coda_files(recorders, stem)

    def samplers_to(self, path: str) -> None:
        table = self._started("dump samplers").model.samplers()
        plan = table[table["method"] != "forward draw"]
        with replacing(path) as file:
            for number, (nodes, method) in enumerate(zip(plan["nodes"], plan["method"], strict=True), 1):
                file.write("".join(f"{number}\t{method}\t{node}\n" for node in nodes.split(", ")).encode())

    def load(self, module: str) -> None:
        print(f"Loading module: {module}: {'ok' if module in _MODULES else 'file not found'}")
        if module in _MODULES and module not in self._modules:
            self._modules.append(module)

    def unload(self, module: str) -> None:
        print(f"Unloading module: {module}")
        self._modules = [other for other in self._modules if other != module]

    def list_modules(self) -> None:
        print("Modules:", *self._modules, sep="\n  ")

    def list_factories(self, type: str) -> None:
        _check_factory_type(type)
        print(f"Name  Status\npyjags-lite::{type}  on")

    def set_factory(self, name: str, state: str, type: str) -> None:
        _check_factory_type(type)
        complain(f"NOTE: switching {name} {state} has no effect, since pyjags-lite has its own {type}s")

    def set_seed(self, seed: int) -> None:
        self._seed = seed

    def pwd(self) -> None:
        print(os.getcwd())

    def cd(self, path: str) -> None:
        try:
            os.chdir(os.path.expanduser(path))
        except (OSError, ValueError) as error:
            raise cannot("change to the directory", path, error) from None

    def dir(self) -> None:
        print(*sorted(os.listdir()), sep="\n")

    def run(self, path: str) -> None:
        if self._depth == _DEEPEST_RUN:
            complain(f"Error: scripts are nested {_DEEPEST_RUN} deep. Does {path} run itself?")
            raise Exit(1)
        self._depth += 1
        try:
            self.execute(read_text(path).split("\n"), path)
        finally:
            self._depth -= 1

    def system(self, text: str) -> None:
        if not self._allow_system:
            cure = "If you trust this script, run it with jags-lite --allow-system."
            raise JagsError("system is refused, because it runs a shell command", cure=cure)
        subprocess.run(re.sub(r'^"([^"]*)"\s*$', r"\1", text), shell=True, check=False)

    def exit(self) -> None:
        raise Exit(0)

    def _compiled(self, action: str) -> _Run:
        if self._run is None:
            raise _Skipped(f"Can't {action}. No model!")
        return self._run

    def _started(self, action: str) -> _Run:
        run = self._compiled(action)
        if not run.started:
            print("Initializing model", flush=True)
            for inits in run.inits:
                if self._seed is not None and ".RNG.state" not in inits.rng:
                    inits.rng.setdefault(".RNG.seed", self._seed)
            run.model.initialize(run.inits)
            run.started = True
        return run

    def _states(self, run: _Run) -> list[dict[str, object]]:
        """Each chain's values, with a generator state that starts a new stream, in a form that JAGS also takes."""
        states = []
        for chain, values in enumerate(run.model.state()):
            digest = hashlib.sha256(repr((run.recorders.iteration, chain, run.inits[chain].rng)).encode())
            for array in values.values():
                digest.update(np.asarray(array).tobytes())
            words = np.frombuffer(digest.digest(), "<u4")[:2] // 4 + 1
            states.append({".RNG.name": "base::Marsaglia-Multicarry", ".RNG.state": words} | values)
        return states


def _tune(run: _Run, count: int) -> bool:
    run.model.adapt(count)
    run.recorders.iteration += count
    run.tuned |= count >= FEWEST_FOR_GRADIENTS
    return run.tuned or not run.model.samplers()["method"].str.contains("slice", case=False).any()


def _chain_index(run: _Run, chain: int) -> int:
    if not 1 <= chain <= run.model.n_chains:
        cure = f"Chains are numbered from 1, and the model was compiled with nchains({run.model.n_chains})."
        raise JagsError(f"there is no chain {chain}", cure=cure)
    return chain - 1


def _check_factory_type(type: str) -> None:
    if type not in _FACTORY_TYPES:
        raise JagsError(f"there are no factories of type {type}", cure=f"Choose from {', '.join(_FACTORY_TYPES)}.")


def _print_marks(mark: str, count: int, by: int) -> None:
    if by and count:
        print(f"{mark * min(count // by, _MOST_STARS)} 100%")

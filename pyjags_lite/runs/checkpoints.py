"""A run whose draws go to a directory as they are made, and which can be resumed from there.

The draws are mapped files of their final size. A checkpoint flushes the new rows, and only then replaces the small
file that says how many rows are good. So the cost of one does not grow, and a kill at any moment leaves the last whole.
"""

import contextlib
import hashlib
import json
import math
import os
import shutil
import sys
import time
import warnings
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pyjags_lite.engine.recording import Recording
from pyjags_lite.errors import DataError, JagsWarning
from pyjags_lite.formats import read_archive, write_archive
from pyjags_lite.formats.disk import cannot
from pyjags_lite.runs import saving
from pyjags_lite.runs.migration import migrated_parameters
from pyjags_lite.runs.runner import Runner, memory_limit

MODEL_FILE, _LOCK_FILE = "model.pjl", "pyjags-lite.lock"
_FILES = {"draws": "draws", "kept": "parameters", "statistics": "statistics"}  # by the field of a Recording
_CONVERTED = "converted"  # takes the place of "parameters" whose meaning has changed
_START_AFRESH = "Give another path, or delete this one to start afresh."


@dataclass(frozen=True)
class Request:
    """The arguments of a call of ``sample``."""

    names: tuple[str, ...] | None
    n_burnin: int
    count: int
    thin: int


def _identity(runner: Runner, request: Request) -> dict[str, str]:
    """Digests of what a run must share with a checkpoint to resume it."""
    source = runner.source
    data = {name: (a.shape, hashlib.sha256(a.tobytes()).hexdigest()) for name, a in source.data.arrays.items()}
    parts = {
        "model text": source.code,
        "data": [data, source.data.labels],
        "seed": source.entropy if source.seeded else None,
        "n_chains": runner.n_chains,
        "samplers": runner.automatic,
        "names": request.names,
        "n_burnin": request.n_burnin,
        "n_iter": request.count * request.thin,
        "thin": request.thin,
    }
    return {name: hashlib.sha256(json.dumps(part, sort_keys=True).encode()).hexdigest() for name, part in parts.items()}


def _new_array(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Takes all its space at once, since a full disk under a mapped file would kill the process."""
    size = 8 * math.prod(shape)
    path.unlink(missing_ok=True)
    if size > (free := shutil.disk_usage(path.parent).free):
        problem = f"{path} needs {size / 1e9:,.1f} GB, but the disk has {free / 1e9:,.1f} GB free"
        raise DataError(problem, cure="Monitor fewer variables, thin, or use another disk.")
    with path.open("xb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": shape})
        file.flush()
        if size and hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), file.tell(), size)
        else:
            for done in range(0, size, 1 << 24):
                file.write(bytes(min(size - done, 1 << 24)))
    return np.lib.format.open_memmap(path, "r+")


class Checkpoint:
    """``runner`` and ``recording`` are those to go on with, after ``begin`` or ``load``."""

    runner: Runner
    recording: Recording

    def __init__(self, directory: str, seconds: float = math.inf) -> None:
        self._directory, self._seconds = Path(directory), seconds
        self._file = self._directory / MODEL_FILE
        self._run: dict[str, Any] = {}
        self._files = dict(_FILES)
        self._due = time.monotonic() + seconds

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out of the directory, and this one out of a directory that has another use."""
        lock = self._directory / _LOCK_FILE
        with self._writing():
            self._directory.mkdir(parents=True, exist_ok=True)
            if not lock.exists() and any((self._directory / f"{name}.npy").exists() for name in _FILES.values()):
                if not self._file.exists():
                    raise DataError(f"{self._directory} holds arrays that are no checkpoint", cure="Give a new path.")
            file = lock.open("ab")
        with file:
            if sys.platform != "win32":
                import fcntl

                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    problem = f"another run is writing to the checkpoint {self._directory}"
                    raise DataError(problem, cure="Give each run a path of its own.") from None
                except OSError:  # some cluster file systems have no locks
                    file.close()
            try:
                yield
            finally:
                if sys.platform != "win32" and not file.closed:
                    fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if a worker was forked meanwhile

    def begin(self, runner: Runner, request: Request) -> None:
        """Resume the run that the directory holds, or else start one."""
        if self._file.exists():
            self.load(runner, request)
            for leftover in self._directory.glob(f".{MODEL_FILE}.*.partial"):
                leftover.unlink(missing_ok=True)
            return
        start = runner.chains.iteration
        self.runner = runner
        with self._writing():
            origin = start + request.n_burnin
            self.recording = runner.recording(request.names, origin, request.count, request.thin, self._allocate)
        self._run = asdict(request) | {"identity": _identity(runner, request), "start": start, "done": 0}
        self._run |= {"stride": self.recording.stride, "keeps": True, "origins": True}
        self._run["checksums"] = {name: [0] * runner.n_chains for name in _FILES.values()}
        self.write()

    def load(self, runner: Runner | None = None, request: Request | None = None) -> None:
        """Read the last checkpoint: to go on with ``runner``'s ``request``, or else only to look at it."""
        header, arrays = read_archive(self._file, saving.KIND)
        if "run" not in header:
            raise DataError(f"{self._file} is a saved model, not a checkpoint", cure="Give another path.")
        with saving.reading(str(self._file)):
            self._run = run = header["run"]
            if runner and request:
                self._check_same_run(runner, request)
            mode = "r+" if runner else "r"
            draws = self._verified("draws", mode)
            kept = self._kept(header, arrays, mode) if run["keeps"] else None
            run["keeps"] = kept is not None
            kept, stride = (np.empty((len(draws), 0, 0)), 0) if kept is None else (kept, run["stride"])
            self.runner = saving.unpack(header, arrays)
            monitoring = self.runner.monitoring(None if run["names"] is None else tuple(run["names"]))
            if draws.shape != (self.runner.n_chains, run["count"], len(monitoring.slots)):
                raise DataError(f"the draws in {self._directory} do not fit its model", cure=_START_AFRESH)
            origin = run["start"] + run["n_burnin"]
            statistics = (
                self._verified("statistics", mode) if "statistics" in run["checksums"] else None
            )  # not in 0.2.0
            if statistics is not None and statistics.shape != (*draws.shape[:2], 1):
                raise DataError(f"the statistics in {self._directory} do not fit its draws", cure=_START_AFRESH)
            if statistics is not None and runner:
                statistics[:, run["done"] :] = 0  # a killed run may have written past its last checkpoint
            self.recording = Recording(monitoring, origin, run["thin"], draws, stride, kept, run["done"], statistics)

    def _allocate(self, field: str, shape: tuple[int, ...]) -> np.ndarray:
        return _new_array(self._directory / f"{self._files[field]}.npy", shape)

    def _kept(self, header: dict[str, Any], arrays: dict[str, np.ndarray], mode: str) -> np.ndarray | None:
        checksums = self._run["checksums"]
        name = self._files["kept"] = _CONVERTED if _CONVERTED in checksums else _FILES["kept"]
        saved, rows = self._verified(name, mode), self._rows(name, self._run["done"])
        if header["chains"]["code"] == saving.code_fingerprint():
            return saved
        if (migrated := migrated_parameters(header, arrays, done := saved[:, :rows])) is None:
            message = "this version cannot use the checkpoint's parameters, so its draws have no loo() or predict()"
            warnings.warn(message, JagsWarning, 4)
            return None
        self._run["origins"] = True
        if migrated is done:
            return saved
        self._files["kept"] = _CONVERTED
        with self._writing():  # to a new file, so that the old checkpoint is whole until the next is
            kept = np.empty(saved.shape) if mode == "r" else self._allocate("kept", saved.shape)
        kept[:, :rows] = migrated
        checksums[_CONVERTED] = [zlib.crc32(chain[:rows]) for chain in kept]
        return kept

    def _check_same_run(self, runner: Runner, request: Request) -> None:
        run = self._run
        if changed := [name for name, part in _identity(runner, request).items() if part != run["identity"][name]]:
            problem = f"the checkpoint {self._directory} is of a run with other {' and '.join(changed)}"
            raise DataError(problem, cure=_START_AFRESH)
        end = run["start"] + run["n_burnin"] + run["count"] * run["thin"]
        # A model that has finished this run is asking for new draws, and must not be handed the old ones.
        if not run["start"] <= runner.iteration < end + (run["done"] < run["count"]):
            held = f"the checkpoint {self._directory} is of iterations {run['start'] + 1} to {end}"
            raise DataError(f"{held}, but the model is at {runner.iteration}", cure=_START_AFRESH)

    def _rows(self, name: str, draws: int) -> int:
        return draws if name in ("draws", "statistics") else draws // self._run["stride"]

    def _verified(self, name: str, mode: Any) -> np.ndarray:
        path = self._directory / f"{name}.npy"
        try:
            array = np.lib.format.open_memmap(path, "r")  # which, unlike "r+", refuses a file that was cut short
            checksums = [zlib.crc32(rows[: self._rows(name, self._run["done"])]) for rows in array]
            if array.dtype != np.float64 or not array.flags.c_contiguous or checksums != self._run["checksums"][name]:
                raise ValueError("wrong checksum")
            if array.ndim != 3 or array.shape[1] != self._rows(name, self._run["count"]):
                raise ValueError("wrong shape")
            return np.lib.format.open_memmap(path, mode)
        except OSError as error:
            raise cannot("read", path, error) from None
        except Exception as error:  # a damaged header raises whatever its parser does
            raise DataError(f"{path} is damaged ({error})", cure=_START_AFRESH) from error

    def write_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.write()

    def write(self) -> None:
        before, done, checksums = self._run["done"], self.recording.count, dict(self._run["checksums"])
        with self._writing():
            for field, name in self._files.items():
                if isinstance(array := getattr(self.recording, field), np.memmap):
                    array.flush()
                    new = array[:, self._rows(name, before) : self._rows(name, done)]
                    checksums[name] = [
                        zlib.crc32(rows, so_far) for rows, so_far in zip(new, checksums[name], strict=True)
                    ]
        run = self._run | {"done": done, "checksums": checksums}
        header, arrays = saving.pack(self.runner)
        chains = self.runner.chains
        arrays["parameters"] = np.array([state.values[chains.parameter_slots] for state in chains.states])
        write_archive(self._file, saving.KIND, header | {"run": run}, arrays)
        self._run, self._due = run, time.monotonic() + self._seconds

    def release(self) -> None:
        """Copy the draws to memory if they fit with ease, and otherwise leave them mapped, read-only."""
        recording = self.recording
        for field in "draws", "statistics":
            if (array := getattr(recording, field)) is not None:
                path, fits = self._directory / f"{self._files[field]}.npy", array.nbytes < memory_limit() / 8
                setattr(recording, field, np.array(array) if fits else np.lib.format.open_memmap(path, "r"))
        recording.kept = np.array(recording.kept)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise cannot("write the checkpoint", self._directory, error) from error

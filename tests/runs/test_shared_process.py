"""Many models in one process, and many processes with one cache."""

import gc
import os
import shutil
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from run_models import MEAN, MODELS, assert_same, make
from threadpoolctl import threadpool_info

from pyjags_lite import cache, jags_model
from pyjags_lite.native.jit import compiler

FIRST_RUN = """
import sys
from pyjags_lite.native.runtime import run
from pyjags_lite.native.program import entry_point

sys.stderr.isatty = lambda: True
entry_point(run, 2)
print(sum(run.stats.cache_hits.values()))
"""
WHOLE_RUN = """
import sys
from pyjags_lite import jags_model

jags_model("model { x ~ dgamma(2, 1) T(1, )  y ~ dt(x, 1, 3) }", {"y": 1}, seed=1).sample().waic()
print("numba.np.arraymath" in sys.modules)
"""


def test_models_leave_nothing_behind():
    def fit(seed):
        model = jags_model(MEAN, {"y": np.random.default_rng(seed).normal(size=50)}, n_chains=1, n_adapt=50, seed=seed)
        model.sample(n_iter=5)
        return weakref.ref(model._runner.joint)

    def census():
        gc.collect()
        return np.array([len(gc.get_objects()), len(compiler()._kernels)])

    fit(0)
    before = census()
    joints = [fit(seed) for seed in range(1, 21)]
    objects, kernels = census() - before
    assert objects < 100 and not kernels and not any(joint() for joint in joints)


def test_models_in_several_threads_make_their_own_draws():
    def fit(name):
        return make(name).sample(None, 50)

    names, interval = [*MODELS] * 2, sys.getswitchinterval()
    expected, blas = {name: fit(name) for name in MODELS}, threadpool_info()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            for name, samples in zip(names, pool.map(fit, names), strict=True):
                assert_same(samples, expected[name])
    finally:
        sys.setswitchinterval(interval)
    assert threadpool_info() == blas


def test_threads_take_turns_with_one_model():
    model, whole = make(), make().sample(["mu", "new", "m"], 600)
    with ThreadPoolExecutor(3) as pool:
        for part in pool.map(lambda name: model.sample(name, 200), whole.variables):
            np.testing.assert_array_equal(part[part.variables[0]], whole[part.variables[0]][:, part.iterations - 101])


def start(directory, install=None):
    environment, command = os.environ | {"PYJAGS_LITE_CACHE": str(directory)}, [sys.executable, "-B", "-c", FIRST_RUN]
    return subprocess.Popen(command, cwd=install, env=environment, text=True, stdout=-1, stderr=-1)


def compiled(process):
    hits, messages = process.communicate()
    assert process.returncode == 0, messages
    assert messages.count("compiling samplers") == (hits.strip() == "0")
    return hits.strip() == "0"


def test_the_cache_survives_a_race_and_damage(tmp_path):
    assert any([compiled(process) for process in [start(tmp_path), start(tmp_path)]])
    (entry,) = tmp_path.glob("numba-*/*.code")
    content, middle = entry.read_bytes(), entry.stat().st_size // 4
    entry.write_bytes(content[:middle] + b"oops" + content[middle + 4 :])
    assert compiled(start(tmp_path))
    assert not compiled(start(tmp_path))


def test_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert compiled(start(tmp_path / "file" / "cache"))


def test_a_read_only_install_is_cached_until_its_native_source_changes(tmp_path):
    install, cached = tmp_path / "install", tmp_path / "cache"
    shutil.copytree(Path(cache.__file__).parent, install / "pyjags_lite", ignore=shutil.ignore_patterns("__pycache__"))
    files = sorted(install.rglob("*"))
    for folder in filter(Path.is_dir, files):
        folder.chmod(0o555)
    assert compiled(start(cached, install))
    assert not compiled(start(cached, install))
    assert sorted(install.rglob("*")) == files  # since root may write anywhere
    with (install / "pyjags_lite/library/numerics.py").open("a") as source:
        source.write("# upgraded\n")
    assert compiled(start(cached, install))


def test_a_warm_run_does_not_load_the_compiler():
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", WHOLE_RUN], text=True, capture_output=True, check=True)
    assert done.stdout.strip() == "False"


def test_old_cache_folders_are_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("PYJAGS_LITE_CACHE", str(tmp_path))
    (tmp_path / "numba-notes").mkdir()
    for version in range(30):
        os.utime(cache.versioned_directory("numba", f"{version:016x}"), (version, version))
        cache.versioned_directory("numba", "a" * 16)
    left = {path.name.removeprefix("numba-") for path in tmp_path.iterdir()}
    assert left == {"notes", "a" * 16, *[f"{version:016x}" for version in range(19, 30)]}

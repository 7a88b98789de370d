"""Posteriors stay exact without AVX, and on four lanes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from test_exact_posteriors import CASES

from pyjags_lite.native import program
from pyjags_lite.native.jit import Compiler

NAMES = ["Poisson regression", "effects in a recursion", "hidden Markov", "continuous slice in lockstep"]
SCRIPT = f"""
from pyjags_lite.native.jit import compiler
from test_exact_posteriors import CASES, runs

assert compiler().width == 1
for name, samplers in runs({{name: CASES[name] for name in {NAMES}}}):
    CASES[name].check(samplers)
"""


def test_a_baseline_processor():
    environment = os.environ | {"PYJAGS_LITE_CPU": "baseline"}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=Path(__file__).parent, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", NAMES)
def test_four_lanes(name, monkeypatch):
    compiler = Compiler()
    compiler.width = 4
    monkeypatch.setattr(program, "compiler", lambda: compiler)
    CASES[name].check("auto")

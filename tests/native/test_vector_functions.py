"""The vector functions that kernels call, against mpmath over their whole range."""

import mpmath as mp
import numpy as np
import pytest

from pyjags_lite.native import program
from pyjags_lite.native.emit import Write
from pyjags_lite.native.jit import Compiler
from pyjags_lite.native.memory import Slots, State
from pyjags_lite.symbolic import INF, load, ops

NAN = np.nan
_generator = np.random.default_rng(1)
SIZES = np.concatenate([2.0 ** _generator.uniform(-1074, 1023.9, 600), 2.0 ** _generator.uniform(-12, 9.5, 1500)])
POSITIVE = np.concatenate([SIZES, _generator.uniform(0, 10, 1000), [5e-324, 1, 2, 8, 709.78, 745.1, 1.7e308]])
REAL = np.concatenate([POSITIVE, -POSITIVE])
NEAR_ONE = 1 + np.concatenate([2.0 ** -np.arange(1, 53), -(2.0 ** -np.arange(1, 54))])


def log_ndtr(x):
    if abs(x) > 1e6:
        return 0 if x > 0 else -x * x / 2 - mp.log(-x * mp.sqrt(2 * mp.pi))
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def clipped(function):
    return lambda x: function(min(max(x, -800), 800))


# The exact function, its arguments, the most ulp allowed, and its values at -Inf, 0, Inf and NaN.
FUNCTIONS = {
    ops.exp: (clipped(mp.exp), REAL, 2, [0, 1, INF, NAN]),
    ops.expm1: (clipped(mp.expm1), REAL, 5, [-1, 0, INF, NAN]),
    ops.log: (mp.log, np.append(POSITIVE, NEAR_ONE), 2, [NAN, -INF, INF, NAN]),
    ops.log1p: (mp.log1p, np.append(REAL[REAL > -1], -NEAR_ONE[NEAR_ONE < 1]), 3, [NAN, 0, INF, NAN]),
    ops.softplus: (lambda x: max(x, 0) + mp.log1p(mp.exp(-min(abs(x), 800))), REAL, 4, [0, np.log(2), INF, NAN]),
    ops.ilogit: (clipped(lambda x: 1 / (1 + mp.exp(-x))), REAL, 4, [0, 0.5, 1, NAN]),
    ops.ndtr: (clipped(mp.ncdf), REAL, 24, [0, 0.5, 1, NAN]),
    ops.log_ndtr: (log_ndtr, REAL, 24, [-INF, -np.log(2), 0, NAN]),
    ops.lgamma: (mp.loggamma, POSITIVE, 48, [INF, INF, INF, NAN]),
    ops.digamma: (mp.digamma, POSITIVE, 16, [NAN, -INF, INF, NAN]),
}


@pytest.fixture(params=[(8, "host"), (8, "avx2"), (8, "baseline"), (4, "host")], ids=str)
def in_kernel(request, monkeypatch):
    """Any width compiles for any processor."""
    width, processor = request.param
    if processor != "host":
        monkeypatch.setenv("PYJAGS_LITE_CPU", processor)
    compiler = Compiler()
    compiler.width = width
    monkeypatch.setattr(program, "compiler", lambda: compiler)

    def apply(op, points):
        slots = Slots()
        inputs, outputs = slots.new(len(points), points), slots.new(len(points))
        state = State(slots)
        program.Program([program.Statement(len(points), [Write(load(outputs), op(load(inputs)))])]).run(state)
        return state.values[outputs]

    return apply


@pytest.mark.parametrize("op", FUNCTIONS, ids=str)
def test_within_a_few_ulp(op, in_kernel):
    function, points, allowed, _ = FUNCTIONS[op]
    with mp.workprec(100):
        exact = np.array([float(function(mp.mpf(x))) for x in points])
    found, finite = in_kernel(op, points), np.isfinite(exact)
    np.testing.assert_array_equal(found[~finite], exact[~finite])
    found, exact, points = found[finite], exact[finite], points[finite]
    # Near their zeros, lgamma and digamma are exact to the ulp of 1, which is all that a log density needs.
    errors = abs(found - exact) / np.spacing(np.maximum(abs(exact), op in (ops.lgamma, ops.digamma)))
    if op in (ops.ndtr, ops.log_ndtr):  # in a vanishing tail, the argument's own last bit is worth x^2 ulp
        errors /= np.where(abs(exact) < 0.5, np.maximum(1, np.clip(points, -40, 40) ** 2 / 16), 1)
    assert errors.max() <= allowed, f"{errors.max():.1f} ulp at {points[errors.argmax()]}"


@pytest.mark.parametrize("op", FUNCTIONS, ids=str)
def test_infinities_and_nan(op, in_kernel):
    np.testing.assert_allclose(in_kernel(op, np.array([-INF, 0, INF, NAN])), FUNCTIONS[op][3], rtol=2e-14)


def test_logs_outside_their_domain(in_kernel):
    np.testing.assert_array_equal(in_kernel(ops.log, np.array([-5e-324, -1, -0.0])), [NAN, NAN, -INF])
    np.testing.assert_array_equal(in_kernel(ops.log1p, np.array([-1 - 1e-15, -3, -1])), [NAN, NAN, -INF])

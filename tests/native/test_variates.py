"""Kernels draw from the exact laws on any number of lanes, and a draw depends only on the key and its slot."""

import numpy as np
import pytest
from scipy import stats

from pyjags_lite.native import program
from pyjags_lite.native.emit import Write
from pyjags_lite.native.jit import Compiler
from pyjags_lite.native.memory import ITERATION_KEY, Slots, State
from pyjags_lite.native.program import Program, Statement
from pyjags_lite.symbolic import load, ops, take

MAX_Z, DRAWS = 5, 200_000
LEVELS = [1e-3, 0.01, *np.linspace(0.05, 0.95, 19), 0.99, 1 - 1e-3]
# The parameters lie on both sides of each change of method, and share their vectors.
LAWS = {
    "standard_uniform": (stats.uniform, [()]),
    "standard_exponential": (stats.expon, [()]),
    "standard_normal": (stats.norm, [()]),
    "standard_gamma": (stats.gamma, [(0.02,), (0.6,), (1,), (2.5,), (9e5,), (1e9,)]),
    "poisson": (stats.poisson, [(0.01,), (1,), (7.5,), (31.9,), (32,), (63.9,), (64,), (1e6,)]),
    "binomial": (
        lambda p, n: stats.binom(n, p),
        [(0.3, 1), (0.5, 7), (0.9, 12), (0.5, 127), (0.45, 200), (0.999, 3000), (1e-11, 10**12)],
    ),
}
EDGES = {
    "standard_gamma": [(0, 0), (-0.5, np.nan), (np.inf, np.nan), (np.nan, np.nan)],
    "poisson": [(0, 0), (-1e-9, np.nan), (1e19, np.nan), (np.inf, np.nan), (np.nan, np.nan)],
    "binomial": [
        *[(0, 5, 0), (1, 5, 5), (0.5, 0, 0), (1, 1e18, 1e18)],
        *[(p, n, np.nan) for p, n in [(-0.1, 5), (1.1, 5), (np.nan, 5), (0.5, -0.5), (0, np.inf), (0, np.nan)]],
    ],
}


@pytest.fixture(scope="module", params=[1, 4, 8], autouse=True)
def lanes(request):
    compiler = Compiler(baseline=request.param == 1)
    compiler.width = request.param
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program, "compiler", lambda: compiler)
        yield


def drawn(name, parameters, key=1, rows=slice(None), hot=True):
    """Two variates from one kernel, for some of the rows of a table of parameters."""
    slots, rows = Slots(), np.arange(len(parameters))[rows]
    targets = [slots.new(len(parameters))[rows] for _ in range(2)]
    arguments = [take(load(slots.new(len(column), column)), rows) for column in np.transpose(parameters)]
    state = State(slots)
    state.words[ITERATION_KEY] = key
    writes = [Write(load(target), ops.random(name, *arguments)) for target in targets]
    Program([Statement(len(rows), writes)], hot=hot).run(state)
    return state.values[np.array(targets)]


@pytest.mark.parametrize("name", LAWS)
def test_draws_follow_their_law(name):
    law, table = LAWS[name]
    draws = drawn(name, np.tile(table, (DRAWS // 2, 1))).reshape(DRAWS, len(table))
    for column, parameters in zip(draws.T, table, strict=True):
        exact = law(*parameters)
        edges = np.unique(exact.ppf(LEVELS))
        mass, found = exact.cdf(edges), np.searchsorted(np.sort(column), edges, "right") / DRAWS
        assert (abs(found - mass) <= MAX_Z * np.sqrt(mass * (1 - mass) / DRAWS)).all(), parameters
        assert abs(column.mean() - exact.mean()) < MAX_Z * exact.std() / np.sqrt(DRAWS), parameters


@pytest.mark.parametrize("name", EDGES)
def test_edges_are_certain_and_invalid_parameters_give_nan(name):
    table = np.array(EDGES[name], float)
    np.testing.assert_array_equal(drawn(name, table[:, :-1]), [table[:, -1]] * 2)


@pytest.mark.parametrize("name", LAWS)
def test_slots_keys_and_draws_of_one_kernel_are_independent(name):
    parameters = np.tile(LAWS[name][1][-1], (DRAWS, 1))
    (first, second), (later, _) = drawn(name, parameters), drawn(name, parameters, key=2)
    correlations = np.corrcoef([first, second, later, np.roll(first, 1), np.roll(second, 8)])
    assert abs(correlations - np.eye(5)).max() < MAX_Z / np.sqrt(DRAWS)


@pytest.mark.parametrize("rows", [[3], [9, 2], slice(5, 18), slice(1, None, 3)])
@pytest.mark.parametrize("name", LAWS)
def test_a_draw_does_not_depend_on_the_other_rows(name, rows):
    parameters = np.tile(LAWS[name][1], (20, 1))
    np.testing.assert_array_equal(drawn(name, parameters, rows=rows), drawn(name, parameters)[:, rows])


@pytest.mark.parametrize("name", LAWS)
def test_a_scalar_kernel_draws_the_same_but_for_rounding(name):
    parameters = np.tile(LAWS[name][1], (200, 1))
    np.testing.assert_allclose(drawn(name, parameters, hot=False), drawn(name, parameters), rtol=1e-11)

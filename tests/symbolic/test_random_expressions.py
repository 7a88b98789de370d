"""Random formulas keep their value and derivative through the simplifier, the splitting into terms, and the kernels."""

import numpy as np
import pytest

from pyjags_lite.native import program
from pyjags_lite.native.emit import Write
from pyjags_lite.native.evaluate import value_of
from pyjags_lite.native.jit import Compiler
from pyjags_lite.native.memory import Slots, State
from pyjags_lite.symbolic import INF, Facts, data, load, ops
from pyjags_lite.symbolic.derivative import dependents, gradient
from pyjags_lite.symbolic.terms import join_terms, split_terms

SMOOTH = [ops.neg, ops.square, ops.sqrt, ops.exp, ops.log, ops.log1p, ops.expm1, ops.softplus, ops.ilogit]
SMOOTH += [ops.icloglog, ops.ndtr, ops.log_ndtr, ops.tanh, ops.absolute, ops.exp, ops.log, ops.atan]
BINARY = [ops.add, ops.sub, ops.mul, ops.div] * 3 + [ops.power, ops.maximum, ops.minimum]
CONSTANTS = [1.0, 1.0, 1.0, 0.0, -1.0, 2.0, -2.0, 0.5, 3.0, 1.5, -0.7]
FACTS = {
    "real": Facts(finite=True, continuous=True),
    "positive": Facts(1e-300, INF, True, True),
    "unit": Facts(0, 1, True, True),
    "bit": Facts(0, 1, True),
}


def random_formula(generator, size, jumps=False):
    """A nested tuple. Its parts recur, as the rules that cancel need."""
    parts = [*FACTS, "data"]

    def choose(options):
        return options[generator.integers(len(options))]

    def operand():
        luck = generator.random()
        return choose(CONSTANTS) if luck < 0.25 else choose(parts[-2:] if luck < 0.7 else parts)

    for _ in range(size):
        luck, latest = generator.random(), parts[-1] if len(parts) > 5 else choose(parts)
        if jumps and luck < 0.1:
            parts.append((ops.where, (choose([ops.less, ops.at_most]), choose(parts[:5]), 0.6), latest, operand()))
        elif luck < 0.45:
            parts.append((choose(SMOOTH), latest))
        else:
            parts.append((choose(BINARY), *[latest, operand()][:: choose([1, -1])]))
    return parts[-1]


def built(formula, leaves):
    if isinstance(formula, tuple):
        return formula[0](*[built(part, leaves) for part in formula[1:]])
    return leaves.get(formula, formula)


def as_written(formula, values, noise=None):
    """NumPy's value; NaN wherever a step is undefined or overflows. ``noise`` perturbs each step."""
    if not isinstance(formula, tuple):
        return np.asarray(values.get(formula, formula))
    with np.errstate(all="ignore"):
        arguments = [as_written(part, values, noise) for part in formula[1:]]
        result = formula[0].numpy(*arguments) + sum(0 * argument for argument in arguments)
        if noise:
            result = result * (1 + noise.normal(0, 1e-13, np.shape(result)))
        return np.where((abs(result) < 1e100) & ((result == 0) | (abs(result) > 1e-100)), result, np.nan)


def reference(formula, values, rows):
    """The value as written, where that is well conditioned."""
    exact, noise = as_written(formula, values) + np.zeros(rows), np.random.default_rng(0)
    steady = np.all([np.isclose(as_written(formula, values, noise), exact, 1e-10, 1e-11) for _ in range(3)], axis=0)
    return np.where(steady, exact, np.nan)


def random_leaves(generator, slots, rows, patterns=("consecutive",)):
    pools = {
        "real": generator.normal(0, 1.5, rows),
        "positive": generator.gamma(2, 1, rows),
        "unit": generator.random(rows),
        "bit": generator.integers(2, size=rows).astype(float),
    }
    values = {"data": generator.normal(1, 1, rows)}
    leaves = {"data": data(values["data"])}
    for name, pool in pools.items():
        order = rows_in_pattern(generator, generator.choice(patterns), rows)
        leaves[name], values[name] = load(slots.new(rows, pool)[order], FACTS[name]), pool[order]
    return leaves, values


def rows_in_pattern(generator, pattern, rows):
    return {
        "consecutive": np.arange(rows),
        "same": np.zeros(rows, int),
        "scattered": generator.integers(rows, size=rows),
        "runs": np.arange(rows) // 33,
        "repeated": np.arange(rows) % 33,
    }[pattern]


def assert_agrees(found, expected, formula, tolerance=1e-8):
    defined = ~np.isnan(expected)
    found = np.broadcast_to(found, expected.shape)
    np.testing.assert_allclose(found[defined], expected[defined], tolerance, tolerance, err_msg=str(formula))
    return defined.sum()


def test_simplifying_and_splitting_keep_values_and_facts_hold():
    generator, slots, compared = np.random.default_rng(1), Slots(), 0
    leaves, values = random_leaves(generator, slots, 16)
    for _ in range(3000):
        formula = random_formula(generator, generator.integers(1, 7), jumps=True)
        expr, expected = built(formula, leaves), reference(formula, values, 16)
        found = value_of(expr, slots.image)
        compared += assert_agrees(found, expected, formula)
        assert_agrees(np.clip(found, expr.facts.low, expr.facts.high), expected, formula)
        moving = dependents([expr], lambda node: node is leaves["real"])
        rejoined = join_terms(split_terms(expr, moving, linear_in=leaves["real"]))
        assert_agrees(value_of(rejoined, slots.image), np.where(abs(expected) < 1e4, expected, np.nan), formula, 1e-6)
    assert compared > 30_000


def test_derivatives_match_differences():
    generator, slots, compared = np.random.default_rng(2), Slots(), 0
    leaves, values = random_leaves(generator, slots, 16)
    for _ in range(500):
        formula = random_formula(generator, generator.integers(1, 7), jumps=True)
        partials = gradient([(built(formula, leaves), data(1))], lambda node: node.facts.continuous)
        for name in ("real", "positive", "unit"):
            below, at, above = (reference(formula, values | {name: values[name] + h}, 16) for h in (-1e-6, 0, 1e-6))
            smooth = np.isclose(above - at, at - below, 1e-3, 1e-14) & (abs(at) < 1e3)
            expected = np.where(smooth, (above - below) / 2e-6, np.nan)
            found = value_of(partials.get(leaves[name], data(0)), slots.image)
            # At a pole of an inner step, such as the root of a product with zero, NaN only rejects a proposal.
            compared += assert_agrees(found, np.where(np.isfinite(found), expected, np.nan), formula, 1e-4)
    assert compared > 16_000


@pytest.mark.parametrize(
    ("width", "hot", "baseline"),
    [(8, True, False), (8, True, True), (4, True, False), (1, True, True), (1, False, False)],
)
def test_kernels_agree_with_numpy(width, hot, baseline, monkeypatch):
    compiler = Compiler(baseline)
    compiler.width = width
    monkeypatch.setattr(program, "compiler", lambda: compiler)
    generator, slots, statements, checks = np.random.default_rng(3), Slots(), [], []
    patterns = ["consecutive", "same", "scattered", "runs", "repeated"]
    for rows in [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 132] * 8:
        formula = random_formula(generator, generator.integers(1, 7), jumps=True)
        leaves, values = random_leaves(generator, slots, rows, patterns)
        expr, expected = built(formula, leaves), reference(formula, values, rows)
        # Each target has a neighbour beyond its end, which must stay as it is.
        stored, sums = slots.new(rows + 1, 7.0), slots.new(rows + 1, 7.0)
        order = generator.permutation(rows) if generator.random() < 0.5 else np.arange(rows)
        groups = rows_in_pattern(generator, generator.choice(patterns), rows)
        writes = [Write(load(stored[order]), expr), Write(load(sums[groups]), expr, adds=True)]
        statements.append(program.Statement(rows, writes))
        checks.append((stored[[*order, rows]], np.append(expected, 7), formula))
        checks.append((sums, 7 + np.bincount(groups, expected, rows + 1), formula))
    state = State(slots)
    program.Program(statements, hot=hot).run(state)
    assert sum(assert_agrees(state.values[at], expected, formula) for at, expected, formula in checks) > 2500

"""Rewrites that change only the order of a sum."""

import numpy as np

from pyjags_lite.native.evaluate import value_of
from pyjags_lite.samplers.gradient.compression import in_runs
from pyjags_lite.symbolic import Facts, data, load, loads, total
from pyjags_lite.symbolic.batches import structure
from pyjags_lite.symbolic.terms import rebalanced

REAL, VALUES = Facts(finite=True, continuous=True), np.cos(np.arange(200))


def test_repeated_measures_are_taken_across_subjects_and_keep_their_sum():
    slots, weights = 100 + np.arange(40).repeat(3), np.arange(120.0)
    ordered = in_runs(data(weights) * load(slots, REAL), 120)
    np.testing.assert_array_equal(loads([ordered])[0].array, 100 + np.tile(np.arange(40), 3))
    np.testing.assert_allclose(value_of(ordered, VALUES).sum(), weights @ VALUES[slots], rtol=1e-12)


def test_rows_that_no_order_helps_are_left_alone():
    expr = load(2 * np.random.default_rng(1).permutation(100), REAL)
    assert in_runs(expr, 100) is expr


def test_sums_that_lack_different_terms_get_one_shape_and_keep_their_values():
    shapes = set()
    for absent in range(11):
        expr = rebalanced(total(0 if k == absent else load([100 + k], REAL) for k in range(11)))
        np.testing.assert_allclose(value_of(expr, VALUES), VALUES[100:111].sum() - VALUES[100 + absent], rtol=1e-12)
        shapes.add(structure(expr))
    assert len(shapes) == 1


def test_a_discrete_sum_keeps_its_order():
    expr = sum(load([100 + k], Facts(finite=True)) for k in range(8))
    assert rebalanced(expr) is expr

"""Distributions of vectors of counts with a given total."""

from collections.abc import Callable

import numpy as np

from pyjags_lite.library import algebra
from pyjags_lite.library.law import ArrayLaw, distribution
from pyjags_lite.library.tensor import Tensor, check_size, dropped
from pyjags_lite.symbolic import Expr, load, ops
from pyjags_lite.symbolic.ops import equal, lgamma, log, wall, where


def _dealt_in_turn(like: Tensor, total: Expr, deal: Callable[[Tensor], Expr]) -> Tensor:
    """Counts drawn one after another, each by ``deal`` from what the earlier ones left."""
    space, rows = like.space, like.size * like.count
    counts, left = space.slots.new(rows), space.slots.new(rows)
    space.define(left[: like.count], total)
    space.define(counts, deal(like.like(load(left), like.shape)))
    if like.size > 1:
        space.define(left[like.count :], load(left[: -like.count]) - load(counts[: -like.count]))
    return like.like(load(counts), like.shape)


@distribution(discrete=True, counts=("size",), aliases=("dmultinom",), arrays=("weights",), multivariate=True)
def dmulti(weights: Tensor, size: Expr) -> ArrayLaw:
    """Multinomial, with probabilities weights / sum(weights)."""
    weights = weights.flat()
    total = ops.cancelling(weights.sum())

    def log_density(x: Tensor) -> Expr:
        whole = x.map(lambda count: (count >= 0) & (equal(ops.floor(count), count) if count.known else 1)).min()
        counted = x.map(lambda count, weight: count * log(weight), weights).sum() - size * log(total)
        return (
            counted
            + lgamma(size + 1)
            - x.map(lambda count: lgamma(count + 1)).sum()
            + wall(whole & equal(x.sum(), size))
        )

    def draw() -> Tensor:
        backwards = np.arange(weights.size)[::-1]
        onwards = algebra.running_sum(weights.select(backwards)).select(backwards)
        share = weights.map(lambda own, rest: where(own > 0, ops.minimum(own / rest, 1), 0), onwards)
        return _dealt_in_turn(weights, size, lambda left: ops.random("binomial", share.expr, left.expr))

    valid = (weights.min() >= 0) & (size >= 0) & ((total > 0) | equal(size, 0))
    return ArrayLaw(dropped(weights.shape), valid, log_density, draw, draw, total=size, weights=weights)


def _subset_totals(weights: Tensor) -> np.ndarray:
    """Slots [j, m]: over the ways to choose m of the elements from j on, the sum of the products of their weights."""
    space, n = weights.space, weights.size
    check_size((n + 1) ** 2 * weights.count)
    table = space.slots.new((n + 1) ** 2 * weights.count).reshape(n + 1, n + 1, weights.count)
    space.slots.image[table[n]] = 0
    space.slots.image[table[:, 0]] = 1
    own = weights.select(np.arange(n).repeat(n)).expr
    space.define(table[:n, 1:].ravel(), load(table[1:, 1:].ravel()) + own * load(table[1:, :n].ravel()))
    return table


@distribution(discrete=True, counts=("size",), arrays=("weights",), multivariate=True)
def dsample(weights: Tensor, size: Expr) -> ArrayLaw:
    """Ones at size positions, with probability proportional to the product of their weights."""
    n, weights = weights.size, weights.flat()
    weights = weights.map(ops.div, weights.like(weights.sum() / n).saved())  # so that products stay in range

    def log_density(x: Tensor) -> Expr:
        normaliser = weights.like(load(_subset_totals(weights)[0].ravel()), (n + 1,)).at(size)
        binary = x.map(lambda one: equal(one, 0) | equal(one, 1)).min()
        chosen = x.map(lambda one, weight: one * log(weight), weights).sum()
        return chosen - log(normaliser) + wall(binary & equal(x.sum(), size))

    def draw() -> Tensor:
        table, rows = _subset_totals(weights), n * weights.count
        here, after = (
            Tensor(weights.space, load(part.swapaxes(0, 1).ravel()), (n + 1,), rows) for part in (table[:n], table[1:])
        )
        return _dealt_in_turn(
            weights, size, lambda left: ops.random("standard_uniform") >= after.at(left.expr) / here.at(left.expr)
        )

    return ArrayLaw(
        dropped([n]), (weights.min() > 0) & (size >= 0) & (size <= n), log_density, draw, draw, total=size, upper=1
    )

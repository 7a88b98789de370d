"""Distributions of real vectors and matrices."""

import math
from dataclasses import replace

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from pyjags_lite.library import algebra, routines
from pyjags_lite.library.functions import mean
from pyjags_lite.library.law import ArrayLaw, Transform, distribution
from pyjags_lite.library.pencils import as_pencil
from pyjags_lite.library.special import log_rising
from pyjags_lite.library.tensor import ShapeError, Tensor, describe_shape, dropped, join, matrix_product, transposed
from pyjags_lite.symbolic import INF, Expr, data, ops, total
from pyjags_lite.symbolic.ops import HALF_LOG_TWO_PI, exp, lgamma, log, softplus, sqrt, square, wall, where

_SMALLEST_WHITENED = 5


def _dimension(mu: Tensor, matrix: Tensor) -> int:
    if algebra.order_of(matrix) != mu.size:
        raise ShapeError(f"a {mu.size} x {mu.size} matrix for this mean, but has {describe_shape(matrix.shape)}")
    return mu.size


def _correlated(covariance: Tensor, like: Tensor) -> Tensor:
    """A draw of mean zero."""
    root = algebra.lower_root(covariance)
    return matrix_product(root, like.draws("standard_normal").reshape(like.size, 1)).flat()


@distribution(arrays=("mu", "precision"), multivariate=True, located=True)
def dmnorm(mu: Tensor, precision: Tensor) -> ArrayLaw:
    """Multivariate normal with a precision matrix."""
    n, mu = _dimension(mu, precision), mu.flat()
    if covariance := algebra.inverted(precision):
        return dmnorm_vcov(mu, covariance)

    def log_density(x: Tensor) -> Expr:
        log_determinant, distance = algebra.precision_terms(precision, x.map(ops.sub, mu))
        return 0.5 * (log_determinant - distance) - n * HALF_LOG_TWO_PI

    return ArrayLaw(
        dropped([n]), 1, log_density, lambda: mu.map(ops.add, _correlated(algebra.inverse(precision), mu)), mu.flat
    )


@distribution("dmnorm.vcov", arrays=("mu", "covariance"), multivariate=True, located=True)
def dmnorm_vcov(mu: Tensor, covariance: Tensor) -> ArrayLaw:
    """Multivariate normal with a covariance matrix."""
    n, mu = _dimension(mu, covariance), mu.flat()

    def log_density(x: Tensor) -> Expr:
        residual = x.map(ops.sub, mu)
        unshared = mu.count == 1 or (covariance.source is None and not covariance.choice)
        if pencil := as_pencil(covariance):
            deviance = pencil.log_determinant() + algebra.inverse_form(pencil, residual)
        elif unshared and n >= _SMALLEST_WHITENED and not covariance.known:
            deviance = join([covariance, residual]).call(routines.WHITENED, 1, n, scratch=3 * n * n + n + 1)[0]
        else:
            precision, log_determinant = algebra.inverse_and_log_determinant(covariance)
            deviance = log_determinant + algebra.quadratic_form(precision, residual)
        return -0.5 * deviance - n * HALF_LOG_TWO_PI

    return ArrayLaw(dropped([n]), 1, log_density, lambda: mu.map(ops.add, _correlated(covariance, mu)), mu.flat)


@distribution(arrays=("mu", "precision"), multivariate=True, located=True)
def dmt(mu: Tensor, precision: Tensor, df: Expr) -> ArrayLaw:
    """Multivariate t."""
    n, mu = _dimension(mu, precision), mu.flat()

    def log_density(x: Tensor) -> Expr:
        log_determinant, distance = algebra.precision_terms(precision, x.map(ops.sub, mu))
        constant = log_rising(df / 2, n / 2) - n / 2 * log(math.pi * df)
        return constant + 0.5 * log_determinant - (df + n) / 2 * ops.log1p(distance / df)

    def draw() -> Tensor:
        gamma = mu.like(0).draws("standard_gamma", mu.like(df / 2))
        spread = _correlated(algebra.inverse(precision), mu)
        return mu.map(lambda m, z, scale: m + z * scale, spread, sqrt(df / (2 * gamma.expr)))

    return ArrayLaw(dropped([n]), df >= 2, log_density, draw, mu.flat)


def _stick_breaking(alpha: Tensor) -> Transform:
    """Each coordinate is the log odds of an element against the later ones. A fixed zero in alpha has none."""
    present = alpha.values() > 0 if alpha.known else np.ones((alpha.size, alpha.count), bool)
    free = present & (present[::-1].cumsum(axis=0)[::-1] > 1)
    is_free, is_present = (alpha.like(data(mask.ravel()), alpha.shape) for mask in (free, present))

    def value(u: Tensor) -> tuple[Tensor, Expr]:
        passed = u.map(lambda odds, counts: counts * softplus(odds), is_free).saved()
        logs = u.map(
            lambda odds, lost, there: odds - lost + log(there), algebra.running_sum(passed), is_present
        ).saved()
        return logs.map(exp), logs.map(ops.mul, is_present).sum()

    def coordinates(x: Tensor) -> Tensor:
        backwards = np.arange(x.size)[::-1]
        onwards = algebra.running_sum(x.select(backwards)).select(backwards)
        return x.map(lambda own, rest: log(own / rest), onwards.select(np.minimum(np.arange(x.size) + 1, x.size - 1)))

    return Transform(free, value, coordinates)


@distribution(aliases=("ddirich",), arrays=("alpha",), multivariate=True, simplex=True)
def ddirch(alpha: Tensor) -> ArrayLaw:
    """Dirichlet; an element whose alpha is 0 is fixed at 0."""
    alpha = alpha.flat()

    def term(x: Expr, a: Expr) -> Expr:
        return where(a > 0, (a - 1) * log(x) - lgamma(a), wall(ops.equal(x, 0)))

    def draw() -> Tensor:
        # On the log scale, since at small shapes every gamma draw can underflow.
        gamma, boost = alpha.draws("standard_gamma", alpha.map(ops.add, 1)), alpha.draws("standard_exponential")
        logs = gamma.map(lambda g, e, a: where(a > 0, log(g) - e / a, -INF), boost, alpha).saved()
        weights = logs.map(lambda one, most: exp(one - most), logs.like(logs.reduce(ops.maximum)).saved()).saved()
        return weights.map(ops.div, weights.like(weights.sum()).saved())

    return ArrayLaw(
        dropped(alpha.shape),
        (alpha.min() >= 0) & (alpha.sum() > 0),
        lambda x: lgamma(alpha.sum()) + x.map(term, alpha).sum(),
        draw,
        lambda: alpha.map(ops.div, alpha.sum()),
        lambda: _stick_breaking(alpha),
    )


def _log_multivariate_gamma(a: Expr, n: int) -> Expr:
    return n * (n - 1) / 4 * math.log(math.pi) + total(lgamma(a - j / 2) for j in range(n))


def _times_own_transpose(root: Tensor) -> Tensor:
    product = matrix_product(root, transposed(root)).saved()
    return product.select(np.minimum(product.positions(), product.positions().T))  # symmetric to the bit


def _definite_transform(like: Tensor, n: int) -> Transform:
    """The Cholesky factor, with its diagonal logged and each column divided by its diagonal."""
    row, column = np.indices((n, n))
    on_diagonal, pivots = like.constant(np.eye(n)), column * (n + 1)

    def value(u: Tensor) -> tuple[Tensor, Expr]:
        root = u.map(lambda entry, pivot, unit: (entry * (1 - unit) + unit) * exp(pivot), u.select(pivots), on_diagonal)
        powers = like.constant(2.0 * (n - np.arange(n)))
        return _times_own_transpose(root), n * math.log(2) + u.select(pivots[0]).map(ops.mul, powers).sum()

    def coordinates(x: Tensor) -> Tensor:
        root = algebra.lower_root(x)
        return root.map(
            lambda entry, pivot, unit: where(unit, log(pivot), entry / pivot), root.select(pivots), on_diagonal
        )

    return Transform(np.repeat((row >= column).reshape(-1, 1, order="F"), like.count, axis=1), value, coordinates)


def _wishart_draw(rate: Tensor, df: Expr, n: int) -> Tensor:
    """Bartlett's decomposition."""
    row, column = np.indices((n, n))
    shapes = rate.constant(np.arange(n) / 2).map(lambda lost, k: k / 2 - lost, df)
    gammas, normals = shapes.draws("standard_gamma", shapes), rate.reshape(n, n).draws("standard_normal")
    side = rate.constant(np.sign(row - column))
    bartlett = normals.map(lambda z, g, s: where(s, (s > 0) * z, sqrt(2 * g)), gammas.select(row), side)
    return _times_own_transpose(matrix_product(algebra.lower_root(algebra.inverse(rate)), bartlett.reshape(n, n)))


@distribution(arrays=("rate",), multivariate=True)
def dwish(rate: Tensor, df: Expr) -> ArrayLaw:
    """Wishart, with mean df * inverse(rate)."""
    n = algebra.order_of(rate)

    def log_density(x: Tensor) -> Expr:
        constant = df / 2 * (algebra.log_determinant(rate) - n * math.log(2)) - _log_multivariate_gamma(df / 2, n)
        return constant + (df - n - 1) / 2 * algebra.log_determinant(x) - 0.5 * x.map(ops.mul, rate).sum()

    return ArrayLaw(
        dropped([n, n]),
        df >= n,
        log_density,
        lambda: _wishart_draw(rate, df, n),
        lambda: algebra.inverse(rate).map(ops.mul, df),
        lambda: _definite_transform(rate, n),
    )


@distribution("dscaled.wishart", arrays=("scale",), multivariate=True)
def dscaled_wishart(scale: Tensor, df: Expr) -> ArrayLaw:
    """A precision matrix whose standard deviations are half-t (Huang and Wand 2013)."""
    n, scale = scale.size, scale.flat()
    nu = df + n - 1

    def diagonal(vector: Tensor) -> Tensor:
        return vector.select(np.indices((n, n))[0]).map(ops.mul, scale.constant(np.eye(n)))

    def log_density(x: Tensor) -> Expr:
        mixed = x.select(np.arange(n) * (n + 1)).map(
            lambda w, s, k: -log(s) - (k + n) / 2 * log(k * w + 1 / square(s)), scale, df
        )
        constant = n * (nu / 2 * log(df) + lgamma((nu + 1) / 2) - math.log(math.pi) / 2) - _log_multivariate_gamma(
            nu / 2, n
        )
        return constant + (nu - n - 1) / 2 * algebra.log_determinant(x) + mixed.sum()

    def draw() -> Tensor:
        rates = scale.draws("standard_normal").map(lambda z, s, k: k * square(z * s), scale, df)
        return _wishart_draw(diagonal(rates), nu, n)

    return ArrayLaw(
        dropped([n, n]),
        (scale.min() > 0) & (df >= 1),
        log_density,
        draw,
        lambda: diagonal(scale.map(lambda s: 1 / square(s))),
        lambda: _definite_transform(scale, n),
    )


def _intrinsic(like: Tensor, pairs: np.ndarray, weights: Tensor, rank: int, tau: Expr) -> ArrayLaw:
    """Normal differences between pairs of elements, which sum to zero. An element in no pair is 0."""
    paired = np.isin(np.arange(like.size), pairs)

    def log_density(x: Tensor) -> Expr:
        roughness = x.select(pairs[0]).map(lambda a, b, w: w * square(a - b), x.select(pairs[1]), weights).sum()
        return rank * (0.5 * log(tau) - HALF_LOG_TWO_PI) - 0.5 * tau * roughness

    def value(u: Tensor) -> tuple[Tensor, Expr]:
        # The coordinates have a spare direction, their mean, which gets a normal law of its own.
        level = u.like(u.sum() / math.sqrt(paired.sum())).saved().expr
        centred = u.map(lambda one, m, moves: moves * (one - m), level / math.sqrt(paired.sum()), like.constant(paired))
        return centred, -0.5 * square(level) - HALF_LOG_TWO_PI

    transform = Transform(np.repeat(paired[:, None], like.count, axis=1), value, lambda x: x)
    return ArrayLaw((like.size,), tau > 0, log_density, None, lambda: like.like(0, (like.size,)), lambda: transform)


def _fixed(tensor: Tensor, role: str) -> np.ndarray:
    values = tensor.values() if tensor.known else None
    if values is None or (values != values[:, :1]).any():
        raise ShapeError(f"{role} to be data, the same in every pass of its loops")
    return values[:, 0]


@distribution(arrays=("times",), multivariate=True, normalised=False)
def drw1(tau: Expr, times: Tensor) -> ArrayLaw:
    """A first-order random walk that sums to zero, at times that rise in steps of 1."""
    n = times.size
    if n < 2 or not np.allclose(np.diff(_fixed(times, "the times")), 1, atol=1e-6, rtol=0):
        raise ShapeError("two or more times that rise in steps of 1")

    def draw() -> Tensor:
        walk = algebra.running_sum(times.flat().draws("standard_normal"))
        return walk.map(lambda step, centre, t: (step - centre) / sqrt(t), mean(walk).saved(), tau)

    law = _intrinsic(times, np.array([np.arange(n - 1), np.arange(1, n)]), times.like(1), n - 1, tau)
    return replace(law, draw=draw)


@distribution("car.normal", arrays=("neighbours", "weights", "counts"), multivariate=True, proper=False)
def car_normal(neighbours: Tensor, weights: Tensor, counts: Tensor, tau: Expr) -> ArrayLaw:
    """WinBUGS's intrinsic conditional autoregression, summing to zero."""

    other, number = _fixed(neighbours, "the neighbours").astype(int) - 1, _fixed(counts, "the counts").astype(int)
    if (
        number.min() < 0
        or not number.sum() == len(other) == weights.size
        or other.min() < 0
        or other.max() >= len(number)
    ):
        raise ShapeError(f"sum(num) = {number.sum()} neighbours and weights, with neighbours from 1 to {len(number)}")
    own = np.repeat(np.arange(len(number)), number)
    links = coo_array((_fixed(weights, "the weights"), (own, other)), shape=(len(number),) * 2).tocsr()
    if abs(links - links.T).max() > 1e-9:
        raise ShapeError("each area to be its neighbours' neighbour, with the same weight")
    once = (own < other).nonzero()[0]
    rank = len(number) - connected_components(links)[0]
    return _intrinsic(counts, np.array([own[once], other[once]]), weights.select(once), rank, tau)

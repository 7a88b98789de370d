"""Nodes that can change only together are moved, whichever way the tie is written, or else the model is refused."""

import itertools

import numpy as np
import pytest
from sampler_harness import Calibration, assert_mean, assert_same_law, fit, plan_of
from scipy import stats
from scipy.special import gammaln

from pyjags_lite import JagsError, jags_model
from pyjags_lite.samplers.ties import lattice

pytestmark = pytest.mark.filterwarnings("error")
both_plans = pytest.mark.parametrize("samplers", ["auto", "gibbs"])

CELLS = "for (i in 1:R) { for (j in 1:C) { x[i, j] ~ dpois(rate[i, j]) } }"
# Ways to say that {sum} is {total}, with data that go with them.
WAYS = {
    "dsum": "{total} ~ dsum({terms})",
    "sum": "{total} ~ sum({range})",
    "==": "{one} ~ dbern(sum({range}) == {total})",
    "!=": "{zero} ~ dbern(sum({range}) != {total})",
    "equals": "{one} ~ dbern(0.9 * equals({total}, sum({range})))",
    "mean": "{one} ~ dbern(equals(mean({range}), {total} / 3))",
    "steps": "{one} ~ dbern(step(sum({range}) - {total}) * step({total} - sum({range})))",
    "&&": "{one} ~ dbern(sum({range}) > {total} - 1 && sum({range}) < {total} + 1)",
    "dinterval": "{one} ~ dinterval(sum({range}), c({total} - 0.5, {total} + 0.5))",
    "zeros trick": "{zero} ~ dpois(ifelse(sum({range}) == {total}, 0, 1e6))",
    "dbin": "{total} ~ dbin(1, sum({range}))",
    "dunif": "{total} ~ dunif(sum({range}) - 0.5, sum({range}) + 0.5)",
    "dnorm": "{total} ~ dnorm(sum({range}), 1e4)",
}
RATES = np.array([[1.0, 2, 3], [2, 1, 0.5], [1, 1, 4]])
START = np.array([[2, 1, 1], [0, 2, 1], [1, 1, 3]])


def margins(way):
    row = {"total": "row[i]", "terms": "x[i, 1], x[i, 2], x[i, 3]", "range": "x[i, ]"}
    column = {"total": "col[i]", "terms": "x[1, i], x[2, i], x[3, i]", "range": "x[, i]"}
    lines = [way.format(**side, one=f"one[i, {k}]", zero=f"zero[i, {k}]") for k, side in enumerate((row, column), 1)]
    return f"for (i in 1:3) {{ {'  '.join(lines)} }}"


def tables_like(start):
    rows = [[r for r in itertools.product(range(n + 1), repeat=start.shape[1]) if sum(r) == n] for n in start.sum(1)]
    tables = np.array(list(itertools.product(*rows)))
    return tables[(tables.sum(axis=1) == start.sum(axis=0)).all(axis=1)]


def assert_enumerated(draws, values, log_weights, min_ess=300):
    """``draws`` is (chain, draw, ...), and ``values`` lists the possible configurations."""
    weights = np.exp(log_weights - np.max(log_weights))
    for index in np.ndindex(values.shape[1:]):
        points, which = np.unique(values[:, *index], return_inverse=True)
        if len(points) == 1:
            assert (draws[:, :, *index] == points).all()
        else:
            marginal = np.bincount(which, weights) / weights.sum()
            assert_same_law(f"x{index}", draws[:, :, *index], points, marginal, min_ess, quantiles=[0.5])


def check_table(code, start, samplers, inits=None, rates=RATES):
    data = {"rate": rates, "row": start.sum(1), "col": start.sum(0), "R": len(start), "C": start.shape[1]}
    data |= {"holds": 1, "one": np.ones((3, 2)), "zero": np.zeros((3, 2))}
    model = jags_model(f"model {{ {code} }}", data, inits, n_chains=2, seed=1, samplers=samplers)
    tables = tables_like(start)
    log_weights = (tables * np.log(rates) - gammaln(tables + 1)).sum(axis=(1, 2))
    assert_enumerated(model.sample("x", 8000)["x"], tables, log_weights)


@both_plans
@pytest.mark.parametrize("way", WAYS)
def test_a_table_with_both_margins(way, samplers):
    check_table(f"{CELLS} {margins(WAYS[way])}", START, samplers, {"x": START})


@pytest.mark.parametrize("way", ["dsum", "equals"])
def test_a_table_needs_no_inits(way):
    check_table(f"{CELLS} {margins(WAYS[way])}", START, "auto")


@both_plans
def test_multinomial_rows_whose_last_row_and_column_are_empty(samplers):
    code = "for (i in 1:3) { x[i, 1:3] ~ dmulti(rate[i, ], row[i]) }  col ~ dsum(x[1, ], x[2, ], x[3, ])"
    check_table(code, np.array([[2, 3, 0], [3, 1, 0], [0, 0, 0]]), samplers)


@both_plans
def test_two_rows_and_one_column_of_a_small_table(samplers):
    code = f"{CELLS} for (i in 1:2) {{ row[i] ~ dsum(x[i, 1], x[i, 2]) }} holds ~ dbern(x[1, 1] + x[2, 1] == 10)"
    start = np.full((2, 2), 5)
    check_table(code, start, samplers, {"x": start}, rates=np.full((2, 2), 5.0))


@pytest.mark.parametrize(
    ("each", "whole"),
    [("{} == {}", "prod(ok)"), ("equals({}, {})", "sum(ok) == 2 * n"), ("abs({} - {})", "equals(sum(ok), 0)")],
)
def test_one_observation_for_all_the_margins_of_a_permutation(each, whole):
    code = f"""model {{ one ~ dbern({whole})  for (i in 1:n) {{ for (j in 1:n) {{ x[i, j] ~ dbern(0.5) }}
      ok[i, 1] <- {each.format("sum(x[i, ])", 1)}  ok[i, 2] <- {each.format("sum(x[, i])", 1)} }} }}"""
    x = jags_model(code, {"one": 1, "n": 9}, {"x": np.eye(9)}, n_chains=2, seed=1).sample("x", 4000)["x"]
    assert_mean("the trace", np.trace(x, axis1=2, axis2=3), 1, 1, 200)


def test_a_large_table_of_large_counts_starts_and_mixes():
    """Under independence, a cell is hypergeometric."""
    start = np.random.default_rng(1).poisson(400, (6, 20))
    code = f"{CELLS} for (i in 1:R) {{ row[i] ~ sum(x[i, ]) }}  for (j in 1:C) {{ col[j] ~ sum(x[, j]) }}"
    data = {"rate": np.full(start.shape, 300), "row": start.sum(1), "col": start.sum(0), "R": 6, "C": 20}
    x = fit(code, data, "auto", "tied moves").sample("x", 6000)["x"]
    assert (x.sum(axis=2) == data["col"]).all() and (x.sum(axis=3) == data["row"]).all()
    for i, j in (0, 0), (2, 7), (5, 19):
        exact = stats.hypergeom(start.sum(), data["row"][i], data["col"][j])
        assert_mean("a cell", x[..., i, j], exact.mean(), exact.var(), 200)
        assert_mean("its variance", (x[..., i, j] - exact.mean()) ** 2, exact.var(), 2 * exact.var() ** 2, 200)


def test_permutations_with_an_empty_diagonal():
    """No 2 x 2 swap is possible, but a cycle through six cells is."""
    code = f"for (i in 1:3) {{ for (j in 1:3) {{ x[i, j] ~ dbern(rate[i, j]) }} }} {margins(WAYS['sum'])}"
    rates = np.array([[0, 0.6, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0]])
    x = fit(code, {"rate": rates, "row": [1] * 3, "col": [1] * 3}, "gibbs").sample("x", 20_000)["x"]
    assert_mean("x[1,2]", x[..., 0, 1], 0.6, 0.24, 300)


# The prior of each of some nodes, their possible values, their log prior, and a condition in BUGS and in Python.
POISSON = "dpois(3)", range(25), stats.poisson(3).logpmf
CONDITIONS = {
    "weights": (*POISSON, "3 * x[1] + 5 * x[2] + 7 * x[3] == 41", lambda x: x @ [3, 5, 7] == 41, [2, 0, 5]),
    "two equations": (
        *POISSON,
        "(x[1] + x[2] + x[3] == 9) * (x[2] + 2 * x[3] == 9)",
        lambda x: (x.sum(1) == 9) & (x @ [0, 1, 2] == 9),
        [3, 3, 3],
    ),
    "a product": (*POISSON, "x[1] * x[2] == 12", lambda x: x.prod(1) == 12, [3, 4]),
    "bounds that meet": (
        *POISSON,
        "(x[1] <= x[2]) * (x[2] <= x[3]) * (x[3] <= x[1])",
        lambda x: np.ptp(x, axis=1) == 0,
        [2, 2, 2],
    ),
    "one solution": (*POISSON, "(x[1] + x[2] == 4) * (x[1] == x[2])", lambda x: (x == 2).all(1), [2, 2]),
    "so many ones": ("dbern(0.3)", range(2), np.zeros_like, "sum(x) == 3", lambda x: x.sum(1) == 3, [1] * 3 + [0] * 7),
    "sizes of groups": (
        "dcat(c(1, 1, 1))",
        range(1, 4),
        np.zeros_like,
        "(sum(x == 1) == 2) * (sum(x == 2) == 2)",
        lambda x: ((x == 1).sum(1) == 2) & ((x == 2).sum(1) == 2),
        [1, 1, 2, 2, 3, 3],
    ),
}


@both_plans
@pytest.mark.parametrize("name", CONDITIONS)
def test_other_conditions(name, samplers):
    prior, support, log_prior, condition, holds, start = CONDITIONS[name]
    code = f"model {{ for (i in 1:{len(start)}) {{ x[i] ~ {prior} }}  one ~ dbern({condition}) }}"
    model = jags_model(code, {"one": 1}, {"x": start}, n_chains=2, seed=1, samplers=samplers)
    values = np.array(list(itertools.product(support, repeat=len(start))))
    values = values[holds(values)]
    assert_enumerated(model.sample("x", 20_000)["x"], values, log_prior(values).sum(axis=1))


@pytest.mark.parametrize("copy", ["b ~ dbern(a)", "b1 ~ dcat(same[a + 1, ])  b <- b1 - 1", "b ~ dpois(1) T(a, a)"])
def test_a_node_that_copies_another(copy):
    code = f"a ~ dbern(0.3)  {copy}  y ~ dbern(0.2 + 0.4 * b)"
    a = fit(code, {"y": 1, "same": np.eye(2)}, "gibbs", "tied moves").sample("a", 5000)["a"]
    assert_mean("a", a, 0.18 / 0.32, 0.25, 1000)


@pytest.mark.parametrize(
    "code",
    [
        "a ~ dbern(0.5)  b ~ dbern(0.8 * a)  y ~ dbern(0.5 * b + 0.1)",
        "a ~ dpois(3)  b ~ dpois(3)  y ~ dbin(0.5, a + b)",
        "a ~ dpois(3)  b ~ dpois(3)  y ~ dnorm(equals(a, b), 1)",
        "a ~ dpois(3)  b ~ dpois(3)  y ~ dsum(a, b)",
    ],
)
def test_nodes_that_can_move_alone_get_no_tied_moves(code):
    assert "tied" not in plan_of(fit(code, {"y": 1}, "gibbs"))


def tables(g, n):
    odds = g.normal(0, 0.25, n)
    x = g.poisson(np.exp(odds[:, None, None] * np.eye(2, 3)) * 8)
    data = {"row": x.sum(2), "col": x.sum(1), "y": g.normal(x[:, 0, 1], 2), "e": np.eye(2, 3)}
    return {"odds": odds, "x": x}, data


@both_plans
def test_ranks_are_uniform(samplers):
    code = """odds[r] ~ dnorm(0, 16)  y[r] ~ dnorm(x[r, 1, 2], 0.25)
    for (i in 1:2) { for (j in 1:3) { x[r, i, j] ~ dpois(8 * exp(odds[r] * e[i, j])) }  row[r, i] ~ sum(x[r, i, ]) }
    for (j in 1:3) { col[r, j] ~ sum(x[r, , j]) }"""
    Calibration(code, tables, "tied moves", "tied moves", replicates=1000).check(samplers)


def test_the_vectors_generate_every_solution():
    generator = np.random.default_rng(1)
    for _ in range(30):
        forms = generator.integers(-3, 4, (2, 5))
        rows = [{k: int(v) for k, v in enumerate(form) if v} for form in forms]
        basis = np.array([[v.get(k, 0) for k in range(5)] for v in lattice.keeping([{k: 1} for k in range(5)], rows)])
        points = np.array(list(itertools.product(range(-3, 4), repeat=5)))
        solutions = points[~(points @ forms.T).any(axis=1)]
        multiples = np.linalg.lstsq(basis.T, solutions.T)[0].round()
        assert not (basis @ forms.T).any() and (multiples.T @ basis == solutions).all()


NORMALS = "a ~ dnorm(0, 1)  b ~ dgamma(2, 2)\n"


@pytest.mark.parametrize("inits", [None, {"a": 1, "b": 1}])
@pytest.mark.parametrize(
    "tie",
    [
        "one ~ dbern(a == b)",
        "one ~ dbern(equals(a + b, 2))",
        "one ~ dbern(equals(pow(a - b, 2), 0))",
        "one ~ dbern(1 - (a * b != 1))",
        "one ~ dbern(step(a - b) * step(b - a))",
        "one ~ dsum(a / 2, b / 2)",
    ],
)
def test_an_equality_of_continuous_nodes_is_refused(tie, inits):
    with pytest.raises(JagsError, match=r"line 2: no sampler can move a, b .* one demands[\s\S]*Solve it"):
        jags_model(f"model {{ {NORMALS} {tie} }}", {"one": 1}, inits, seed=1)


@pytest.mark.parametrize("tie", ["z ~ dbern(step(a))", "z ~ dbern(0.5)  one ~ dbern(z == (a > 0))"])
def test_a_node_that_follows_a_threshold_is_refused_unless_it_has_one_value(tie):
    code = f"a ~ dnorm(0, 1)  {tie}  y ~ dbern(0.5 * z)"
    with pytest.raises(JagsError, match=r"no sampler can move z[\s\S]*Define z with <-"):
        fit(code, {"one": 1, "y": 0}, "auto")
    a = fit(code, {"one": 1, "y": 1}, "auto").sample("a", 4000)["a"]
    assert_mean("a", a, np.sqrt(2 / np.pi), 1 - 2 / np.pi, 500)


def test_an_equality_that_leaves_room_is_not():
    code = "a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  one ~ dbern(equals(max(a, b), a))"
    model = jags_model(f"model {{ {code} }}", {"one": 1}, {"a": 0, "b": 0}, n_chains=2, seed=1)
    assert_mean("a", model.sample("a", 5000)["a"], np.pi**-0.5, 1 - 1 / np.pi, 500)


def test_a_continuous_node_with_one_value_runs_but_has_not_converged():
    code = "model { a ~ dnorm(0, 1)  one ~ dbern(a == 2)  b ~ dnorm(a, 1) }"
    samples = jags_model(code, {"one": 1}, {"a": 2}, seed=1).sample()
    assert (samples["a"] == 2).all()
    verdict = samples.convergence()
    assert not verdict and verdict.failing == ("a",) and "never moved" in verdict.message

"""A loop that a program has written out is the same model, and its errors point at the statement at fault."""

import pickle
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st
from outcomes import assert_moments, columns

from pyjags_lite import JagsError, JagsWarning, jags_model
from pyjags_lite.graph.building import copies, scope
from pyjags_lite.graph.statements import flatten
from pyjags_lite.native.evaluate import Evaluation
from pyjags_lite.syntax import parse

pytestmark = pytest.mark.filterwarnings("ignore:.*no node uses the other 1, in y")  # these series start at 2

PRIORS = "a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  s ~ dexp(1)  for (j in 1:3) { u[j] ~ dnorm(0, 1) }"
PREDICTORS = [
    "m[{i}] <- a + b * {x}",
    "m[{i}] <- u[{g}] - {x} * b + {x}^2 / 9",
    "log(m[{i}]) <- sum(u[1:{g}]) / 4",
    "m[{i}] ~ dnorm(a * step({x}), {g})",
    "m[{i}] ~ dnorm(m[{before}] / 2, 1)",
    "m[{i}] <- m[{before}] / 2 + b * {x}",
    "z[{i}] ~ dcat(c(1, 2, {g})); m[{i}] <- u[z[{i}]]",
    "for (k in 1:{g}) {{ w[{i}, k] <- u[k] * {x} }} m[{i}] <- mean(w[{i}, 1:{g}])",
]
RESPONSES = [
    "y[{i}] ~ dnorm(m[{i}], s)",
    "y[{i}] ~ dpois(exp(m[{i}]))",
    "y[{i}] ~ dbin(ilogit(m[{i}]), {g} + 2)",
    "y[{i}] ~ dlogis(m[{i}], s) T(-{g},)",
]


def twins(statements, rows, seed):
    """The looped model with its data, then the written-out one with its."""
    rng = np.random.default_rng(seed)
    x, g, y = rng.normal(size=rows).round(3), rng.integers(1, 4, rows), rng.integers(0, 4, rows)
    body = " ".join(statements).format(i="i", before="i - 1", x="x[i]", g="g[i]")
    lines = [
        statement.format(i=i + 1, before=i, x=f"({x[i]})" if "^" in statement else x[i], g=g[i])
        for i in range(1, rows)
        for statement in statements
    ]
    written = "".join(line + rng.choice(["\n", " ", "; ", " # 1\n"]) for line in rng.permutation(lines))
    head = f"model {{ {PRIORS} m[1] <- 0\n"
    return (f"{head} for (i in 2:{rows}) {{ {body} }} }}", {"x": x, "g": g, "y": y}), (f"{head}{written}}}", {"y": y})


@settings(max_examples=25, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(PREDICTORS), st.sampled_from(RESPONSES), st.integers(25, 60), st.integers(0, 1000))
def test_a_loop_and_its_written_out_form_have_one_plan_and_one_density(predictor, response, rows, seed):
    forms = twins([predictor, response], rows, seed)
    note(forms[1][0])
    models = [jags_model(*form, n_chains=1, n_adapt=0, seed=1, samplers="gibbs") for form in forms]
    assert len({tuple(sorted(map(tuple, model.samplers().to_numpy()))) for model in models}) == 1
    models[0].update(3)
    models[1].initialize(models[0].state())
    assert log_density(models[1]) == pytest.approx(log_density(models[0]))


def log_density(model):
    joint, state = model._runner.joint, model._runner.chains.states[0]
    Evaluation(joint.factors).run(state)
    return sum(state.values[factor.slots].sum() for factor in joint.factors)


def with_scalars(code, data):
    """m[7] and y[7] become m7 and y7."""
    return re.sub(r"\b([my])\[(\d+)\]", r"\1\2", code), {f"y{i}": y for i, y in enumerate(data["y"][1:], 2)}


@pytest.mark.parametrize(("predictor", "response"), list(zip(PREDICTORS, RESPONSES * 2, strict=True)))
def test_numbered_scalars_have_the_methods_and_the_density_of_the_arrays_they_could_be(predictor, response):
    _, written = twins([predictor, response], 30, seed=1)
    arrays, scalars = (jags_model(*form, n_chains=1, n_adapt=0, seed=1) for form in (written, with_scalars(*written)))
    assert len({tuple(model.samplers().groupby("method")["count"].sum().items()) for model in (arrays, scalars)}) == 1
    (inits,) = arrays.state()
    inits |= {f"m{i}": value for i, value in enumerate(inits.pop("m", ()), 1)}
    scalars.initialize(inits)
    assert log_density(scalars) == pytest.approx(log_density(arrays))


def test_numbered_scalars_keep_their_names_in_results():
    lines = [f"b{i} ~ dnorm(a, 1)  y{i} ~ dnorm(b{i} + x{i}, 100)" for i in range(1, 31)]
    data = {f"x{i}": i for i in range(1, 31)} | {f"y{i}": i + i % 2 for i in range(1, 30)}
    model = jags_model(f"model {{ a ~ dnorm(0, 1) {' '.join(lines)} }}", data, n_chains=2, seed=1)
    assert set(model.state()[0]) == {"a", "y30", *[f"b{i}" for i in range(1, 31)]}
    samples = pickle.loads(pickle.dumps(model.sample()))
    assert samples["b17"].mean() == pytest.approx(1, abs=0.05)
    assert samples.predict({"x17": 0}, "y17", seed=1)["y17"].mean() == pytest.approx(1, abs=0.05)
    assert set(samples.fit.log_likelihood(None, False).names) == {f"y{i}" for i in range(1, 30)}


@pytest.mark.parametrize(
    ("block", "statement", "data", "total"),
    [
        ("model", "v{i} <- sum(x{i})", {f"x{i}": [1, 2] for i in range(1, 31)}, 3),
        ("model", "x{i} <- c({i}, 1)  v{i} <- sum(x{i})", {}, 28),
        ("model", "v{i} <- x{i} + x3[1]", {f"x{i}": i for i in range(1, 31)}, 30),
        ("data", "v{i} <- x{i} + 1", {f"x{i}": i for i in range(1, 31)}, 28),
    ],
)
def test_numbered_names_need_not_be_scalars_of_the_model_block(block, statement, data, total):
    lines = " ".join(statement.format(i=i) for i in range(1, 31))
    code = f"data {{ {lines} }} model {{" if block == "data" else f"model {{ {lines}"
    assert (columns(code + " a ~ dexp(1)  b <- v27 }", data, "b", n_iter=2, n_adapt=0)["b"] == total).all()


def test_a_written_out_regression_has_the_exact_posterior():
    x = np.linspace(-1, 2, 40).round(2)
    y = 1 - x + np.random.default_rng(1).normal(size=40)
    lines = [f"y[{i + 1}] ~ dnorm(b[1] + b[2] * {x[i]}, 1)" for i in range(40)]
    draws = columns(f"model {{ b[1] ~ dnorm(0, 1) b[2] ~ dnorm(0, 4) {' '.join(lines)} }}", {"y": y})
    design = np.c_[np.ones(40), x]
    covariance = np.linalg.inv(design.T @ design + np.diag([1, 4]))
    for k, mean in enumerate(covariance @ design.T @ y):
        assert_moments(draws[f"b[{k + 1}]"], mean, np.sqrt(covariance[k, k]))


@pytest.mark.parametrize(
    ("statement", "usual", "odd", "data", "problem", "marked"),
    [
        ("y[{i}] ~ dnorm(u[{v}], 1)", 1, 4, {}, r"u\[4\] is out of range", "4"),
        ("y[{i}] ~ dnorm(a, {v})", 1, -2, {}, r"y\[27\] has invalid", "y[27] ~ dnorm(a, -2)"),
        ("y[{i}] <- log({v})", 1, -2, {}, r"y\[27\] needs log\(-2\)", "log(-2)"),
        ("y[{i} - {v}] ~ dexp(1)", 0, 1, {}, r"y\[26\] is defined more than once", "y[27 - 1]"),
        ("y[{i}] ~ dnorm(a, {v})", 1, ", 1", {}, "", ","),
        ("y[{i}] ~ dbin(ilogit(a), {v})", 10, 2, {"y": [3] * 30}, r"y\[27\] is 3", "y[27] ~ dbin(ilogit(a), 2)"),
        ("y[{i}] ~ dnorm(0, a + {v})", 99, -99.5, {}, r"y\[27\] has invalid", "y[27] ~ dnorm(0, a + -99.5)"),
        (
            "for (k in 1:2) {{ y[{i}, k] <- sqrt(a + {v}) + z[{i}, k]; z[{i}, k] ~ dexp(1) }}",
            *(99, -99.5, {}, r"y\[27,1\] is undefined", "y[27, k] <- sqrt(a + -99.5) + z[27, k]"),
        ),
        ("y[{i}] ~ dpois({v} * s)", 1, 0, {"y": [1] * 30}, r"y\[27\] is 1", "y[27] ~ dpois(0 * s)"),
        ("y{i} ~ dnorm(x{i}, {v})", 1, 1, {f"x{i}": 1 for i in range(1, 27)}, "x27 is not in the data", "x27"),
        ("y[{i}] ~ dnorm(u[{v}], 1)", 1, 1.5, {}, "whole number, but it is 1.5", "1.5"),
        ("y[{i}] ~ dnorm(x[{v}], 1)", 1, 2, {"x": [1, None]}, r"x\[2\] is missing", "x[2]"),
        ("y[{i}] <- sum(x[{v}, ])", 1, 2, {"x": [[1, 1], [1, None]]}, r"x\[2,2\] is missing", "x[2, ]"),
        ("y[{i}] <- a * {v}", 1, 2, {"y": [None] * 26 + [1] + [None] * 3}, "also in the data", "y[27]"),
        ("y[{i}, 1:2] <- u[1:{v}]", 2, 3, {}, "its right side is", "y[27, 1:2] <- u[1:3]"),
        ("y[{i}] <- inprod(u, u[1:{v}])", 3, 2, {}, "inprod needs", "inprod(u, u[1:2])"),
        ("y[{i}] ~ dnorm(u[1:{v}], 1)", 1, 2, {}, "", "dnorm(u[1:2], 1)"),
        ("y[{i}] ~ dnorm(u[2:{v}], 1)", 2, 1, {}, "is empty", "u[2:1]"),
        ("y[{i}] <- sum(rep(a, {v}))", 2, -1, {}, "count of rep", "-1"),
        ("y[{i}] <- sum(u[1:k[{v}]])", 1, 2, {}, r"k\[2\] is not", "k[2]"),
        ("y[{i}] <- u[k[{v}]]", 1, 3, {}, r"k\[3\] is continuous", "k[3]"),
        ("y[{i}] <- u[k[2] + {v}]", 1, 3, {}, "can be out of range", "k[2] + 3"),
        ("y[{i}] <- x[k[2] + {v}]", 1, 2, {"x": [1, 1, None]}, "neither in the data", "x[k[2] + 2]"),
        ("y[{i}] ~ dnorm(0, {v})", 1, -2, {}, r"y\[27\] has invalid", "y[27] ~ dnorm(0, -2)"),
        ("y[{i}] ~ dcat(sqrt(u + {v}))", 99, -99.5, {}, r"y\[27\]", "y[27] ~ dcat(sqrt(u + -99.5))"),
    ],
)
def test_an_error_points_at_its_own_copy(statement, usual, odd, data, problem, marked):
    lines = [statement.format(i=i, v=odd if i == 27 else usual) for i in range(1, 31)]
    code = "\n".join([f"model {{ {PRIORS} k[1] <- 1  k[2] ~ dbern(0.5)  k[3] <- s", *lines, "}"])
    with pytest.raises(JagsError, match=f"line 28: .*{problem}") as caught:
        jags_model(code, data, n_chains=1, n_adapt=0, seed=1).sample("y", 20)
    shown, carets = str(caught.value).splitlines()[1:3]
    assert shown[carets.index("^") : len(carets)] == marked


def test_an_element_defined_twice_is_shown_with_both_its_lines():
    lines = [f"y[{4 if i == 27 else i}] ~ dexp({i})" for i in range(1, 31)]
    with pytest.raises(JagsError, match=r"(?s)line 28: y\[4\] is defined more than once.*Line 5 also"):
        jags_model("\n".join(["model {", *lines, "}"]))


@pytest.mark.parametrize(
    ("statements", "sizes"),
    [
        (["y[{i}] ~ dnorm(m[{i}], 1) T(0,)", "m[{i}] <- b * {x}"], [40, 40]),
        (["for (j in 1:{i}) {{ y[{i}, j] ~ dexp(1)  z[{i}, j] <- {x} }}"], [40, 40]),
        (["y[{i}] ~ dexp(1) T(1,)", "y[{i}] ~ dexp(1) T(,1)", "y[{i}] ~ dexp(1) I(1,)", "y[{i}] ~ dexp(1)"], [40] * 4),
        (["y[{i}] <- f(g(a), b)", "y[{i}] <- f(g(a, b))", "log(y[{i}]) <- f(g(a), b)"], [40] * 3),
        (["y[{i}] <- a + x", "y[{i}] <- a - x", "y[{i}] <- a + x[]", "y[{i}] <- a + -x"], [40] * 4),
        (["y{i} <- {x}"], [1] * 40),
    ],
)
def test_only_relations_that_differ_in_numbers_alone_are_merged(statements, sizes):
    lines = [statement.format(i=i, x=(-1) ** i * i / 8) for i in range(1, 41) for statement in statements]
    scopes = copies.merged(flatten(parse(f"model {{ {' '.join(lines)} }}").model))
    assert [one.count for one in scopes.values()] == sizes


def test_copies_may_have_more_lengths_than_one_loop_may(monkeypatch):
    for module in copies, scope:
        monkeypatch.setattr(module, "MAX_SHAPES", 25)
    lines = " ".join(f"y[{i}, 1:{i}] <- 1:{i}" for i in range(1, 61))
    assert jags_model(f"model {{ {lines} }}", n_adapt=0, seed=1).graph.shapes["y"] == (60, 60)


def test_copies_inside_a_loop_and_beside_other_relations_have_their_own_passes():
    lines = " ".join(f"y[{i}, t] <- {i} * t + w[t]" for i in range(1, 31))
    code = f"model {{ a ~ dexp(1) for (t in 1:3) {{ w[t] <- t / 10 {lines} }} }}"
    y = jags_model(code, n_adapt=0, seed=1).sample("y", 1)["y"][0, 0]
    np.testing.assert_allclose(y, np.outer(np.arange(1, 31) + 0.1, [1, 2, 3]))


def test_random_walks_may_each_have_their_own_times():
    lines = " ".join(f"y[{i}] <- logdensity.rw1(c(-1, 0, 1), 2, {i}:{i + 2})" for i in range(1, 31))
    y = jags_model(f"model {{ {lines} }}", n_adapt=0, seed=1).sample("y", 1)["y"]
    assert np.isfinite(y).all() and np.ptp(y) == 0


def test_unused_observations_of_copies_are_reported():
    lines = " ".join(f"for (j in 1:2) {{ y[{i}, j] ~ dnorm(a, 1) }}" for i in range(1, 31))
    with pytest.warns(JagsWarning, match=r"no node uses the other 4, in y\[31:32,1:2\]"):
        jags_model(f"model {{ a ~ dexp(1) {lines} }}", {"y": np.arange(64).reshape(32, 2)}, n_adapt=0, seed=1)


def test_a_size_may_rest_on_the_fixed_copies_of_a_statement():
    lines = [f"n[{i}] <- k[{i}] + 1" for i in range(1, 31)]
    code = f"model {{ k[30] ~ dpois(1) {' '.join(lines)} for (j in 1:n[2]) {{ y[j] ~ dexp(1) }} }}"
    assert jags_model(code, {"k": [2] * 29 + [None]}, n_adapt=0, seed=1).graph.shapes["y"] == (3,)


def test_predictions_follow_new_data_and_are_not_censored():
    lines = [f"c[{i}] <- x[{i}] - mean(x)  y[{i}] ~ dnorm(a + c[{i}], 100) C(, {i / 100})" for i in range(1, 31)]
    x = np.linspace(-1, 1, 30)
    model = jags_model(f"model {{ a ~ dnorm(0, 1e6) {' '.join(lines)} }}", {"x": x, "y": np.minimum(x, 0)}, seed=1)
    predicted = model.sample(n_iter=100).predict({"x": x + 5}, seed=1)
    assert np.allclose(np.reshape(predicted["y"], (-1, 30)).mean(axis=0), x + 5, atol=0.1)
    assert model.graph.parents("y[27]") == ["a", "c[27]"]

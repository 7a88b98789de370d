"""What follows new rows, and what keeps its fitted value. All data are synthetic."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import stats

from pyjags_lite import JagsError, jags_model

N, GROUPS = 9, 3
_rng = np.random.default_rng(1)
ROWS = {
    "x": _rng.uniform(1, 5, N),
    "w": _rng.uniform(1, 2, N),
    "g": np.array([1, 1, 2, 2, 2, 3, 3, 3, 3]),
    "X": _rng.normal(size=(N, 2)),
    "gappy": np.append(_rng.normal(size=N - 2), [np.nan] * 2),
    "y": _rng.normal(size=N),
}
OTHERS = {"n": N, "J": GROUPS, "size": [2, 3, 4], "first": [1, 3, 6], "last": [2, 5, 9]}
EFFECTS = "for (j in 1:J) { @[j] ~ dnorm(0, 1) }"

# A term of row i's mean, and the relations that it needs. @ stands for a name of its own, and # for the count of rows.
TERMS = [
    ("x[i] - mean(x[])", ""),
    ("(x[i] - sum(x[1:#]) / #) / sd(x)", ""),
    ("x[i] - inprod(w, x) / sum(w)", ""),
    ("(x[i] - min(x)) / (max(x) - min(x))", ""),
    ("x[i] - x[1] + x[#]", ""),
    ("x[i] - @[5]", "@ <- sort(x)"),
    ("(sum(x) - x[i]) / (# - 1)", ""),
    ("x[i] / sqrt(#)", ""),
    ("x[i] - @[#] / #", "@[1] <- x[1]  for (k in 2:#) { @[k] <- @[k - 1] + x[k] }"),
    ("@[i] / sqrt(inprod(@, @))", "@bar <- mean(x)  for (k in 1:#) { @[k] <- x[k] - @bar }"),
    ("@[i]", "@ <- (x - mean(x)) / sd(x)"),
    ("@[i]", "@[1:#] <- w[1:#] / sum(w[1:#])"),
    ("@[i] - mean(@[])", "for (k in 1:#) { @[k] <- exp(b * w[k]) }"),
    ("@[i]", "@ <- X %*% c(b, 1)"),
    ("@[i]", "@ <- X %*% inverse(t(X) %*% X) %*% t(X) %*% w"),
    (
        "inprod(@[i, ], c(1, b))",
        "for (l in 1:2) { for (k in 1:#) { @[k, l] <- (X[k, l] - mean(X[, l])) / sd(X[, l]) } }",
    ),
    ("X[i, 1] - mean(X[i, ])", ""),
    ("x[i] - inprod(x[], equals(g[], g[i])) / sum(equals(g[], g[i]))", ""),
    ("1 / @[g[i]]", "for (j in 1:max(g)) { @[j] <- sum(g == j) }"),
    ("1 / sum(@[, g[i]])", "for (k in 1:#) { for (j in 1:J) { @[k, j] <- equals(g[k], j) } }"),
    ("sum(@[i, ])", "for (k in 1:#) { for (l in 1:#) { @[k, l] <- exp(-pow(b * (x[k] - x[l]), 2)) } }"),
    ("x[i] - mean(x[first[g[i]]:last[g[i]]])", ""),
    ("x[i] - x[first[g[i]]]", ""),
    ("x[i] - @[g[i]]", "for (j in 1:J) { @[j] <- sum(x[first[j]:last[j]]) / size[j] }"),
    ("@[g[i]] - sum(@) / J", EFFECTS),
    ("@[g[i]]", "@[max(g)] <- 0  for (j in 1:(max(g) - 1)) { @[j] ~ dnorm(0, 1) }"),
    ("@[g[i]]", "@[1] <- -sum(@[2:J])  for (j in 2:J) { @[j] ~ dnorm(0, 1) }"),
    ("@r[i]", EFFECTS + " @r <- @[g]"),
    ("gappy[i] - mean(gappy[])", ""),
    ("x[i] - mean(gappy)", ""),
    ("prepared[i] / spread", ""),
]
PREPARATION = "data { centre <- sum(x) / #  for (i in 1:#) { prepared[i] <- x[i] - centre }  spread <- sd(prepared) }"
COUNTS = ["n", "length(y)", "length(x)", "dim(X)[1]", str(N)]


def fit(code, data, names=None, n_iter=1000):
    return jags_model(code if "model" in code else f"model {{ {code} }}", data, seed=1).sample(names, n_iter)


def expected(samples, data=None, name="y"):
    return samples.predict(data, name, expected=True, seed=1)[name]


def assert_law(draws, law):
    assert stats.kstest(np.ravel(draws), law.cdf).pvalue > 1e-4


def check_rows(terms, count, rows, with_count, with_response):
    parts = [[text.replace("@", f"v{number}") for text in term] for number, term in enumerate(terms)]
    code = f"""{PREPARATION} model {{
        b ~ dnorm(0, 1)
        {" ".join(relations for _, relations in parts)}
        for (i in 1:#) {{
          gappy[i] ~ dnorm(b, 1)
          mu[i] <- b * ({" + ".join(term for term, _ in parts)})
          y[i] ~ dnorm(mu[i], 1)
        }}
    }}""".replace("#", count)
    samples = jags_model(code, ROWS | OTHERS, n_chains=1, n_adapt=0, seed=1, samplers="gibbs").sample("mu", 5)
    new = {name: column[rows] for name, column in ROWS.items() if with_response or name != "y"}
    new |= {"n": len(rows)} if with_count else {}
    whole = ~np.isnan(new["gappy"]) | ("gappy[i]" not in code.split("mu[i] <-")[1])  # a new gap is drawn afresh
    for name in "y", "mu":
        np.testing.assert_allclose(expected(samples, new, name)[..., whole], samples["mu"][..., rows][..., whole])


@pytest.mark.parametrize("term", TERMS, ids=[" where ".join(filter(None, term)) for term in TERMS])
@pytest.mark.parametrize("rows", [[4, 0, 3], [5, 3, 8, 0, 1, 7, 2, 4, 6]], ids=["subset", "reordering"])
def test_each_term_gives_fitted_rows_their_fitted_expectations(term, rows):
    check_rows([term], "n", rows, with_count=False, with_response=False)


@settings(max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(TERMS), min_size=1, max_size=4),
    st.sampled_from(COUNTS),
    st.lists(st.integers(0, N - 1), min_size=1, max_size=N + 3) | st.permutations(range(N)),
    st.booleans(),
    st.booleans(),
)
def test_any_choice_of_fitted_rows_has_their_fitted_expectations(terms, count, rows, with_count, with_response):
    check_rows(terms, count, rows, with_count, with_response)


@pytest.mark.parametrize("axis", [0, 1])
def test_either_axis_of_a_matrix_can_be_the_rows(axis):
    across = "mean(x[, j])" if axis == 0 else "mean(x[i, 1:K])"
    code = f"""b ~ dnorm(0, 1)
        for (i in 1:n) {{ for (j in 1:K) {{
          mu[i, j] <- b * (x[i, j] - {across}) / K / n  y[i, j] ~ dnorm(mu[i, j], 1)
        }} }}"""
    x = np.random.default_rng(2).normal(size=(5, 4))
    samples = fit(code, {"x": x, "y": -x, "n": 5, "K": 4}, "mu", 10)
    np.testing.assert_allclose(expected(samples, {"x": x.take([3, 1], axis)}), samples["mu"].take([3, 1], 2 + axis))


def test_a_count_that_is_only_a_number_keeps_its_fitted_value():
    code = "b ~ dnorm(0, 1)  for (i in 1:length(x)) { y[i] ~ dnorm(b * (x[i] - sum(x) / n), 1) }"
    samples = fit(code, ROWS | {"n": N}, n_iter=10)
    centred = np.array([7, 8]) - ROWS["x"].mean()
    np.testing.assert_allclose(expected(samples, {"x": [7, 8], "n": 2}), samples["b"][..., None] * centred)


def test_data_that_have_no_rows_are_simply_replaced():
    code = """for (k in 1:2) { b[k] ~ dnorm(0, 1) }  for (i in 1:n) { y[i] ~ dnorm(inprod(X[i, ], b) + shift, 1) }
        at <- inprod(b, point) + shift - mean(X[, 1])"""
    samples = fit(code, ROWS | {"n": N, "shift": 0, "point": [0, 0]}, "b", 10)
    np.testing.assert_allclose(expected(samples, {"shift": 3}), samples["b"] @ ROWS["X"].T + 3)
    at = samples["b"] @ [2, 5] - ROWS["X"][:, 0].mean()
    np.testing.assert_allclose(expected(samples, {"point": [2, 5], "X": np.ones((2, 2))}, "at"), at)


@pytest.mark.parametrize(
    "effects",
    [
        "for (j in 1:J) { u[j] ~ dnorm(5, 1) }",
        "for (j in 1:3) { u[j] ~ dnorm(5, 1) }",
        "u[1] <- 0  for (j in 2:max(g)) { u[j] ~ dnorm(5, 1) }",
        "u[J] <- 0  for (j in 1:(J - 1)) { z[j] ~ dnorm(0, 1)  u[j] <- 5 + z[j] }",
        "u[1] <- 0  for (j in 1:(J - 1)) { u[j + 1] ~ dnorm(5, 1) }",
        "for (j in 1:J) { z[j] ~ dnorm(0, 1) }  u <- 5 + z",
        "z[1:J] ~ dnorm(0, 1)  u[1:J] <- 5 + z[1:J]",
        "for (j in 1:J) { v[j, 1:2] ~ dmnorm(c(0, 5), eye)  u[j] <- v[j, 2] }",
    ],
)
@pytest.mark.parametrize(
    ("labels", "new"),
    [(["p", "q", "r"], ["z", "r", "a", "z"]), ([20, 10, 30], [2, 30, 1, 2]), (None, [5, 3, 4, 5])],
    ids=["words", "numerals", "codes"],
)
def test_a_new_group_is_drawn_once_from_its_prior(effects, labels, new):
    g = pd.Categorical.from_codes(ROWS["g"] - 1, labels) if labels else ROWS["g"]
    code = effects + " for (i in 1:n) { y[i] ~ dnorm(u[g[i]] - sum(u) / J, 1) }"
    samples = fit(code, {"y": ROWS["y"], "g": g, "n": N, "J": GROUPS, "eye": np.eye(2)}, "u", 500)
    u = expected(samples, {"g": new}) + samples["u"].mean(axis=2, keepdims=True)
    np.testing.assert_allclose(u[..., 1], samples["u"][..., 2], atol=1e-12)
    np.testing.assert_array_equal(u[..., 0], u[..., 3])
    assert_law(u[..., 0], stats.norm(5))
    assert_law(u[..., 0] - u[..., 2], stats.norm(0, 2**0.5))


def test_columns_that_share_labels_share_new_ones():
    code = "for (j in 1:2) { s[j] ~ dnorm(0, 1) }  for (i in 1:n) { y[i] ~ dnorm(s[home[i]] - s[away[i]], 1) }"
    samples = fit(code, {"y": [1, -1], "home": ["a", "b"], "away": ["b", "a"], "n": 2})
    found = expected(samples, {"home": ["c", "d", "d"], "away": ["d", "d", "a"]})
    assert_law(found[..., 0], stats.norm(0, 2**0.5))
    assert not found[..., 1].any()
    assert_law(found[..., 2] + samples["s[a]"], stats.norm())


def test_a_new_group_needs_its_own_covariates():
    code = """for (j in 1:J) { u[j] ~ dnorm(height[j] - mean(height), 1) }
        for (i in 1:n) { y[i] ~ dnorm(u[g[i]], 1) }"""
    samples = fit(code, ROWS | OTHERS | {"height": [1, 2, 3]})
    with pytest.raises(JagsError, match="Give height in the new data too"):
        samples.predict({"g": [4]})
    assert_law(expected(samples, {"g": [4], "height": [1, 2, 3, 12]}), stats.norm(10))


def test_a_later_year_goes_on_from_the_fitted_ones():
    code = """s[1] ~ dnorm(0, 1)  for (t in 2:3) { s[t] ~ dnorm(s[t - 1], 1) }
        for (i in 1:n) { y[i] ~ dnorm(s[year[i] - 2000], 1) }"""
    samples = fit(code, {"y": ROWS["y"], "year": 2000 + ROWS["g"], "n": N})
    assert_law(expected(samples, {"year": [2007]})[..., 0] - samples["s[3]"], stats.norm(0, 2))


@pytest.mark.parametrize(
    "walk", ["s[1] <- z[1]  for (t in 2:T) { s[t] <- s[t - 1] + z[t] }", "for (t in 1:T) { s[t] <- sum(z[1:t]) }"]
)
def test_a_series_that_is_written_by_its_steps_keeps_them(walk):
    code = walk + " for (t in 1:T) { z[t] ~ dnorm(0, 1)  y[t] ~ dnorm(s[t] + x[t], 1) }"
    samples = fit(code, ROWS | {"T": N}, "s")
    longer = np.append(ROWS["x"], [0, 0])
    forecast = expected(samples, {"x": longer}) - longer
    np.testing.assert_allclose(forecast[..., :N], samples["s"], atol=1e-12)
    assert_law(np.diff(forecast[..., N - 1 :]), stats.norm())
    with pytest.raises(JagsError, match="no place among those of z"):
        samples.predict({"x": [0, 0]})


def test_the_first_state_of_a_series_follows_new_covariates_too():
    code = """b ~ dnorm(0, 1)  m[1] <- b * x[1]  for (t in 2:n) { m[t] <- m[t - 1] + b * x[t] }
        for (t in 1:n) { y[t] ~ dnorm(m[t], 1) }"""
    samples = fit(code, ROWS | OTHERS, "b", 10)
    np.testing.assert_allclose(expected(samples, {"x": [7, 1, 2]}), samples["b"][..., None] * [7, 8, 10])


def test_a_forecast_of_an_autoregression_is_one_path():
    samples = fit("r ~ dnorm(0, 1)  for (t in 2:n) { y[t] ~ dnorm(r * y[t - 1], 1) }", ROWS | OTHERS)
    path = samples.predict({"n": N + 3}, seed=1)["y"][..., N:]
    assert_law(path[..., 1:] - samples["r"][..., None] * path[..., :-1], stats.norm())


def test_new_animals_have_histories_of_their_own():
    code = """for (i in 1:n) {
          z[i, 1] <- 1
          for (t in 2:3) { z[i, t] ~ dbern(z[i, t - 1] * phi[i])  y[i, t] ~ dbern(0.5 * z[i, t]) }
        }"""
    samples = fit(code, {"y": np.ones((4, 3)) * [np.nan, 1, 1], "phi": [0.5, 0.5, 0.6, 0.6], "n": 4})
    alive = 2 * expected(samples, {"phi": [0.2, 0.9]})[..., 2].mean(axis=(0, 1))
    assert np.abs(alive - [0.04, 0.81]).max() < 5 * 0.4 / 4000**0.5


def test_responses_share_the_latent_nodes_of_a_new_row():
    code = "for (i in 1:n) { e[i] ~ dnorm(x[i], 1)  y[i] ~ dnorm(e[i], 100)  w[i] ~ dnorm(e[i] + y[i], 100) }"
    found = fit(code, ROWS | OTHERS).predict({"x": [3, 4]}, seed=1)
    assert_law(found["w"] - 2 * found["y"], stats.norm(0, 0.02**0.5))


def test_the_gaps_of_a_covariate_that_stays_keep_their_imputed_values():
    code = "for (i in 1:n) { gappy[i] ~ dnorm(0, 1)  y[i] ~ dnorm(gappy[i] + x[i], 9) }"
    samples = fit(code, ROWS | OTHERS, "gappy", 10)
    np.testing.assert_allclose(expected(samples, {"x": np.zeros(N)}), samples["gappy"])


def test_probabilities_of_categories_still_add_up():
    code = """b ~ dnorm(0, 1)
        for (k in 1:3) { a[k] ~ dnorm(0, 1)  e[k] <- exp(a[k] + b * price[k])  p[k] <- e[k] / sum(e) }
        for (i in 1:n) { g[i] ~ dcat(p) }"""
    samples = fit(code, ROWS | OTHERS | {"price": [1, 2, 3]}, ["a", "b"], 10)
    weights = np.exp(samples["a"] + samples["b"][..., None] * [3, 0, 1])
    np.testing.assert_allclose(
        expected(samples, {"price": [3, 0, 1]}, "p"), weights / weights.sum(axis=2, keepdims=True)
    )


def test_a_summary_of_the_prediction_runs_over_the_new_rows():
    code = """b ~ dnorm(0, 1)
        for (i in 1:n) { mu[i] <- b * (x[i] - mean(x))  y[i] ~ dnorm(mu[i], 1)  twice[i] <- 2 * mu[i] }
        area <- sum(w)  average <- sum(twice[1:n]) / n  density <- sum(mu) / area  intercept <- -b * mean(x)"""
    samples, new = fit(code, ROWS | OTHERS, ["b", "intercept"], 10), {"x": [7, 9], "w": [1, 3]}
    total = samples["b"] * (16 - 2 * ROWS["x"].mean())
    for name, value in ("average", total), ("density", total / 4), ("intercept", samples["intercept"]):
        np.testing.assert_allclose(expected(samples, new, name), value)


def test_rows_that_are_listed_by_group():
    code = "for (j in 1:J) { a[j] ~ dnorm(0, 1)  for (i in first[j]:last[j]) { y[i] ~ dnorm(a[j] * x[i], 1) } }"
    samples = fit(code, ROWS | OTHERS, "a", 10)
    found = expected(samples, {"x": [1, 2, 3, 4], "first": [1, 2, 4], "last": [1, 3, 4]})
    np.testing.assert_allclose(found, samples["a"][..., [0, 1, 1, 2]] * [1, 2, 3, 4])
    with pytest.raises(JagsError):
        samples.predict({"x": np.ones(N + 1)})


@pytest.mark.parametrize(
    ("relations", "message"),
    [
        ("r <- rank(x)", r"rank\(x\) has no value for new rows"),
        ("for (i in 1:n) { r[i] <- rank(x[], i) }", "has no value for new rows"),
        (
            "for (i in 1:n) { for (j in 1:n) { K[i, j] <- exp(-abs(x[i] - x[j])) } }  r ~ dmnorm.vcov(rep(0, n), K)",
            "r was fitted jointly over the rows that the new x replace",
        ),
    ],
)
def test_what_has_no_value_for_a_new_row_is_refused(relations, message):
    samples = fit(relations + " b ~ dnorm(0, 1)  for (i in 1:n) { y[i] ~ dnorm(b * r[i], 1) }", ROWS | OTHERS, "b", 10)
    with pytest.raises(JagsError, match=message):
        samples.predict({"x": ROWS["x"][::-1]})


def test_a_number_that_happens_to_equal_the_count_of_rows_follows():
    samples = fit("p ~ dbeta(1, 1)  for (i in 1:n) { g[i] ~ dbin(p * x[i] / 5, K) }", ROWS | OTHERS | {"K": N}, "p", 10)
    np.testing.assert_allclose(expected(samples, {"x": [5], "K": 1}, "g")[..., 0], samples["p"])


def test_a_count_follows_where_nothing_predicted_runs_along_it():
    samples = fit("p ~ dbeta(1, 1)  for (i in 1:n) { g[i] ~ dbin(p, 9) }  once <- p * n", ROWS | OTHERS, "p", 10)
    np.testing.assert_allclose(expected(samples, {"n": 1}, "once"), samples["p"])


def test_a_computed_covariate_can_be_given():
    code = "b ~ dnorm(0, 1)  for (i in 1:n) { v[i] <- 2 * x[i]  y[i] ~ dnorm(b * (v[i] - mean(v)), 1) }"
    samples = fit(code + " average <- mean(b * (x - mean(x)))", ROWS | OTHERS, "b", 10)
    centred = np.array([7, 9]) - 2 * ROWS["x"].mean()
    np.testing.assert_allclose(expected(samples, {"v": [7, 9]}), samples["b"][..., None] * centred)
    np.testing.assert_allclose(expected(samples, {"x": [7, 9]}, "average"), samples["b"] * (8 - ROWS["x"].mean()))


def test_a_larger_count_adds_groups_and_subjects():
    code = """for (j in 1:J) { u[j] ~ dnorm(5, 1)  for (k in 1:2) { v[j, k] ~ dnorm(u[j], 1) } }
        for (i in 1:n) { for (j in 1:J) { D[i, j] <- equals(g[i], j) }  y[i] ~ dnorm(inprod(u, D[i, ]), 1) }"""
    samples = fit(code, ROWS | OTHERS | {"v": np.ones((3, 2))}, "u")
    for found in expected(samples, {"g": [3, 4], "J": 4}), expected(samples, {"J": 4}, "v")[..., 2:, 0]:
        np.testing.assert_allclose(found[..., 0], samples["u[3]"])
        assert_law(found[..., 1], stats.norm(5))


def test_new_labels_are_in_order_whichever_columns_have_them():
    code = "b ~ dnorm(0, 1)  for (i in 1:2) { y[i] ~ dnorm(b * (s[home[i]] - 10 * s[away[i]]), 1) }"
    samples = fit(code, {"y": [1, -1], "home": ["a", "b"], "away": ["b", "a"], "s": [1, 3]}, "b", 10)
    np.testing.assert_allclose(
        expected(samples, {"home": ["c"], "away": ["d"], "s": [1, 3, 1, 2]})[..., 0], -19 * samples["b"]
    )


def test_a_new_label_extends_a_series_only_as_its_next_step():
    code = """s[1] ~ dnorm(0, 1)  for (t in 2:3) { s[t] ~ dnorm(s[t - 1], 1) }
        for (i in 1:n) { y[i] ~ dnorm(s[year[i]], 1) }"""
    samples = fit(code, {"y": ROWS["y"], "year": pd.Categorical(2000 + ROWS["g"]), "n": N})
    assert_law(expected(samples, {"year": [2004]})[..., 0] - samples["s[3]"], stats.norm())
    for year in 2000, 2006:
        with pytest.raises(JagsError, match="has no place in the series s"):
            samples.predict({"year": [year]})


@pytest.mark.parametrize(
    ("body", "new", "message"),
    [
        ("e[i] ~ dnorm(0, 1)  w[i] ~ dnorm(e[i], 9)  y[i] ~ dnorm(e[i], 9)", {"w": [1, 2]}, "the new w would inform e"),
        ("X[i, ] ~ dmnorm(c(b, b), eye)", {"X": [[1, np.nan]]}, "partly given"),
        ("y[i] ~ dnorm(b * y[i - 1] + x[i], 1)", {"x": [1, 2]}, "no place among those of y"),
    ],
)
def test_new_data_are_never_ignored_or_misplaced(body, new, message):
    data = ROWS | {"n": N, "eye": np.eye(2)}
    samples = fit(f"b ~ dnorm(0, 1)  for (i in {1 + ('i - 1' in body)}:n) {{ {body} }}", data, "b", 10)
    with pytest.raises(JagsError, match=message):
        samples.predict(new)


def test_prior_draws_keep_the_totals_of_counts():
    code = "p ~ ddirch(c(1, 1))  for (i in 1:2) { y[i, ] ~ dmulti(p, sum(y[i, ])) }"
    assert (fit(code, {"y": [[1, 2], [5, 3]]}, n_iter=10).prior(seed=1)["y"].sum(axis=-1) == [3, 8]).all()

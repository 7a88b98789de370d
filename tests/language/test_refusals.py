"""What an error says, and what must not be an error."""

import numpy as np
import pandas as pd
import pytest

from pyjags_lite import JagsError, JagsWarning, Model, jags_model

X, INDEFINITE = {"x": [1, 2, 3]}, {"M": [[1, 2], [2, 1]]}
TABLE = pd.DataFrame({"y": [1, 2, 3], "site": ["b", "a", "b"], "y_sd": 1, "note": [{}, 1, None], "pred2": 0})
MEAN = "b ~ dnorm(0, 1)  for (i in 1:3) { y[i] ~ dnorm(b, 1) }"
REFUSED = [
    ("k ~ dcat(c(1, 1, 1, 1))  y ~ dnorm(x[k], 1)", X | {"y": 1}, "k can be 4; x has 3 elements"),
    ("k ~ dbern(0.5)  a <- x[k]", X, "write k + 1"),
    ("s <- sum(x[(1:3) - 1])", X, "Subscripts start at 1"),
    ("for (i in 1:4) { a[i] <- x[g[i]] }", X | {"g": list("abcd")}, "g has 4 labels: 1 = 'a', 2 = 'b', 3 = 'c'"),
    ("for (i in 1:4) { a[i] <- x[g[i]] }", X | {"g": ["a", "b", "c", "A "]}, "If 'A ' and 'a' are one label"),
    ("p ~ ddirch(c(1, 1))  for (i in 1:3) { g[i] ~ dcat(p) }", {"g": list("abB")}, "If 'B' and 'b' are one label"),
    ("j ~ dbern(0.5)  k ~ dcat(x)  s <- j + k  y ~ dnorm(x[s], 1)", X | {"y": 1}, "s can be 4"),
    ("k ~ dcat(c(1, 1, 1))  y ~ dnorm(x[k], 1)", {"x": [1, None, 3], "y": 1}, "x[k] can be x[2]"),
    ("k ~ dcat(c(1, 1, 1))  a[1] <- 1  a[2] <- 2  a[3] <- a[k]", None, "a[3] depends on a[3]"),
    ("k ~ dcat(x)  a <- sum(x[1:k])", X, "inprod(x[1:n], step(k - 1:n))"),
    ("a ~ dnorm(b, 1)  b ~ dnorm(a, 1)", {"a": 1, "b": 2}, "a depends on b depends on a"),
    ("m <- 2 * y  y ~ dnorm(m, 1)", {"y": 1}, "directed cycle"),
    ("m ~ dnorm(mean(x), 1)  for (i in 1:3) { x[i] ~ dnorm(m, 1) }", X, "compute it in a data { } block"),
    ("a ~ dbin(10, 0.5)", None, "The order is dbin(p, n)"),
    ("m ~ dnorm(0, 1)  y ~ dmnorm(c(m, m), M)", INDEFINITE | {"y": [1, 2]}, "precision of y[1:2] is not positive def"),
    ("y ~ dmnorm(c(0, 0), M)", {"M": [[1, 0.5], [0, 1]]}, "is not symmetric"),
    ("p ~ ddirch(c(1, 1))  for (i in 1:3) { x[i] ~ dcat(p) }", X, "x[3] is 3, which is impossible under dcat"),
    ("a ~ dgamma(1, 1)  y ~ dgamma(a / 1e9, 1)", {"y": 0}, "y is 0, which has infinite density"),
    ("a ~ dunif(0, 1)  y ~ dinterval(a, 2)", {"y": 1}, "y is 1, which puts a in an interval that is impossible"),
    ("a ~ dnorm(0, 1)  y ~ dinterval(a, 1)", {"y": 2}, "y is 2, which dinterval cannot give"),
    ("y ~ dnormmix(x, 1, x)", X, "dnormmix needs arguments of one length"),
    ("y ~ dmstate(1, 1, 0.5)", None, "dmstate needs a matrix of rates"),
    ("a <- qpick(0.5, 0.5, 1, 2)", None, "the tails of dpick"),
    ("for (i in 1:3) { y[i] ~ dnorm(site[i], 1) }", TABLE, "site holds labels ('a', 'b')"),
    ("for (i in 1:3) { s[i] <- site[i]  y[i] ~ dnorm(2 * s[i], 1) }", TABLE, "s holds labels"),
    ("b ~ dnorm(0, 1)  ern ~ dnorm(b, 1)  y ~ dnorm(b, 1)", {"ern_mean": 1, "y": 1}, "the data have ern_mean"),
    ("b ~ dnorm(0, 1)  weight ~ dnorm(b, 1)  y ~ dnorm(b, 1)", {"wieght": 1, "y": 1}, "If wieght is weight"),
    ("b ~ dnorm(0, 1)  y ~ dnorm(b, 1)", {"score": 1}, "If score is y"),
]
TOO_LARGE = [
    "for (i in 1:1e12) { x[i] <- 1 }",
    "x[1e10] <- 1",
    "x[1e5, 1e5] <- 1",
    "for (i in 1:1e6) { for (j in 1:i) { x[i, j] <- 1 } }",
    "for (i in 1:1e6) { for (j in rep(1, 1e6)) { x[i] <- j } }",
    "for (i in 1:1e6) { x[i] <- sum(1:i) }",
    "for (i in 1:1e6) { x[i] <- sum(i * (1:1e6)) }",
    "for (i in 1:1e6) { x[i] <- sum(i:(i + 1e6)) }",
    "for (i in 1:1e6) { x[1:1e6] <- 1 }",
    "for (i in 1:6000) { x[i] <- sum(1:i) }",
    "x <- rep(1:1e6, 1e6)",
    "x <- t(t(1:1e6)) %*% t(1:1e6)",
    "a[1, 1] <- 1  x <- a[rep(1, 1e6), rep(1, 1e6)]",
    "x ~ dsample(1:1e6, 2)",
    "x ~ dscaled.wishart(1:1e6, 2)",
]
ACCEPTED = [
    ("k ~ dcat(x)  a <- x[k - k + 1]", X),
    ("k ~ dcat(x)  a <- x[ifelse(k > 2, 1, k + 1)]", X),
    ("k ~ dcat(c(1, 1))  a <- M[k, k]", {"M": [[1, None], [None, 1]]}),
    ("p ~ ddirch(c(1, 1, 1))  n <- sum(x)  x ~ dmulti(p, n)", X),
    ("r ~ dnorm(0, 1)  for (i in 2:length(x)) { x[i] ~ dnorm(r * x[i - 1], 1) }", X),
    (f"{MEAN}  y.new ~ dnorm(b, 1)", TABLE),
    (f"{MEAN}  pred1 ~ dnorm(b, 1)", TABLE),
    ("a ~ dnorm(0, 1)  y ~ dinterval(a, 0)", {"y": 1, "spare": 2}),
    ("b ~ dnorm(0, 1)  ern ~ dnorm(b, 1)", {"ern_mean": 1, "ern": None}),
]


def run(body, data=None, inits=None):
    return jags_model(f"model {{\n{body}\n}}", data, inits, n_chains=1, n_adapt=0, seed=1).sample(n_iter=50)


@pytest.mark.parametrize(("body", "data", "words"), REFUSED)
def test_message(body, data, words):
    with pytest.raises(JagsError) as caught:
        run(body, data)
    assert words in str(caught.value) and caught.value.line == 2


@pytest.mark.parametrize("body", TOO_LARGE)
def test_limit(body):
    with pytest.raises(JagsError, match="limit|up to|at most"):
        run(body)


@pytest.mark.parametrize(("body", "data"), ACCEPTED)
def test_no_false_alarm(body, data):
    run(body, data)


def test_impossible_inits_are_repaired_with_a_warning():
    with pytest.warns(JagsWarning, match="n = 2"):
        samples = run("n ~ dpois(3)  y ~ dbin(0.5, n)", {"y": 7}, {"n": 2})
    assert samples["n"].min() >= 7


def test_dinterval_stops_at_the_first_unknown_cut_that_is_not_below():
    samples = run("u ~ dunif(2, 3)  a <- dinterval(1, c(0, u, 0.5))")
    assert (samples["a"] == 1).all()


def test_chains_start_apart_and_cut_points_in_order():
    code = "model { for (j in 1:4) { cut[j] ~ dnorm(0, 1e-6) }  for (i in 1:3) { x[i] ~ dordered.logit(0, cut) } }"
    model = Model(code, X, n_chains=3, seed=1)
    model.initialize()
    cuts = np.array([state["cut"] for state in model.state()])
    assert (np.diff(cuts) > 0).all() and len(np.unique(cuts)) == cuts.size and abs(cuts).max() < 100


def test_chains_with_the_same_faulty_inits_share_their_warnings():
    with pytest.warns(JagsWarning) as caught:
        jags_model("model { n ~ dpois(3)  y ~ dbin(0.5, n) }", {"y": 7}, {"n": 2, "typo": 0}, n_adapt=0, seed=1)
    assert len(caught) == 2


@pytest.mark.parametrize("name", ["dic", "DIC", "pD"])
def test_monitoring_a_criterion_points_to_its_method(name):
    with pytest.raises(JagsError, match=r"samples\.dic\(\)"):
        Model("model { a ~ dnorm(0, 1) }", seed=1).sample(name)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", ["k", "trunc(u)"])
def test_bounds_overflow_in_silence(count):
    body = f"k ~ dbin(0.5, 20)  u ~ dunif(0, 20)  s ~ dbeta(1, 1)  y ~ dnorm(0, ({count} + 5) / s)"
    Model(f"model {{ {body} }}", {"y": 1}, seed=1).samplers()


@pytest.mark.parametrize("size", [4, 40])
def test_invalid_weights_are_explained_however_many_they_are(size):
    body = f"a ~ dunif(0, 1)  for (k in 1:{size}) {{ w[1, k] <- -a - k  w[2, k] <- -a }}  z ~ dbern(0.5)"
    with pytest.raises(JagsError, match="y has invalid parameters"):
        jags_model(f"model {{ {body}  y ~ dcat(w[z + 1, ]) }}", {"y": 2}, seed=1)

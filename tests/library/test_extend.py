"""Distributions and functions that users register."""

import numpy as np
import pytest
from scipy import stats

from pyjags_lite import JagsError, jags_model
from pyjags_lite.extend import Law, distribution, function, log, log1mexp, log1p, square, where
from pyjags_lite.library.functions import FUNCTIONS
from pyjags_lite.library.law import DISTRIBUTIONS


@pytest.fixture(autouse=True)
def additions():
    before = dict(DISTRIBUTIONS), dict(FUNCTIONS)

    @distribution()
    def drayleigh(rate):
        return Law(
            rate > 0,
            lambda x: log(2 * rate * x) - rate * square(x),
            lower=0,
            log_cdf=lambda x: log1mexp(-rate * square(x)),
            log_sf=lambda x: -rate * square(x),
        )

    @distribution("dgeom.first", discrete=True)
    def geometric(p):
        return Law((p > 0) & (p < 1), lambda x: log(p) + (x - 1) * log1p(-p), lower=1)

    @distribution(arrays=("rates",))
    def dfirst(rates):
        return Law(rates.min() > 0, lambda x: log(rates.sum()) - rates.sum() * x, lower=0)

    function("hinge")(lambda x, knot: where(x > knot, x - knot, 0))
    yield
    for table, saved in zip((DISTRIBUTIONS, FUNCTIONS), before, strict=True):
        table.clear()
        table.update(saved)


@pytest.mark.parametrize("samplers", ["auto", "gibbs"])
@pytest.mark.parametrize(
    ("body", "exact"),
    [
        ("x ~ dgamma(2, 1)  y ~ drayleigh(x)", stats.gamma(3, scale=1 / 10)),
        ("x ~ dgamma(2, 1)  y ~ drayleigh(x) T(2, )", stats.gamma(3, scale=1 / 6)),
        ("x ~ dbeta(1, 1)  y ~ dgeom.first(x)", stats.beta(2, 3)),
        ("x ~ dgamma(2, 1)  y ~ dfirst(c(x, 2 * x))", stats.gamma(3, scale=1 / 10)),
        ("x ~ drayleigh(0.5)", stats.rayleigh()),
        ("z ~ drayleigh(1) T(y, )  x <- z^2 - 9", stats.expon()),
        ("x ~ dgeom.first(0.25)", stats.geom(0.25)),
    ],
)
def test_posterior(body, exact, samplers):
    data = {"y": 3} if " y " in body or "(y" in body else None
    x = jags_model(f"model {{ {body} }}", data, n_chains=1, seed=1, samplers=samplers).sample("x", 20_000)["x"]
    for values, expected in ((x, exact.mean()), ((x - exact.mean()) ** 2, exact.var())):
        batches = values.reshape(50, -1).mean(axis=1)
        assert abs(batches.mean() - expected) < 5 * batches.std(ddof=1) / np.sqrt(50) < 0.3 * expected


def test_functions_and_derived_forms():
    samples = jags_model("model { a <- c(hinge(1:3, 2), prayleigh(2, 0.5)) }", n_adapt=0).sample("a", 1)
    np.testing.assert_allclose(samples["a"][0, 0], [0, 0, 1, stats.rayleigh.cdf(2)])


@pytest.mark.parametrize("code", ["data { x ~ drayleigh(1) } model { a <- x }", "model { a <- qrayleigh(0.5, 1) }"])
def test_what_the_definition_lacks_is_named(code):
    with pytest.raises(JagsError, match="definition does not state"):
        jags_model(code)


@pytest.mark.parametrize("register", [distribution("dnorm"), distribution("gumbel"), function("exp"), function()])
def test_names_that_cannot_be_used(register):
    with pytest.raises(JagsError):
        register(lambda x: x)


def test_effects_of_a_law_that_states_its_precision_are_rescaled():
    @distribution(precision=lambda mu, sd: 1 / square(sd))
    def dbell(mu, sd):
        return Law(sd > 0, lambda x: -log(sd) - 0.5 * square((x - mu) / sd), typical=mu)

    y, sd = np.array([0.4, -0.9, 0.1, 1.2]), np.linspace(0, 20, 20_001)[1:]
    code = "model { sd ~ dexp(1)  for (i in 1:4) { u[i] ~ dbell(0, sd)  y[i] ~ dnorm(u[i], 1) } }"
    model = jags_model(code, {"y": y}, seed=1)
    assert "the effects u are rescaled" in model.samplers().reason.iloc[-1]
    weights = np.exp(-sd) * stats.norm.pdf(y[:, None], 0, np.hypot(sd, 1)).prod(axis=0)
    found = model.sample("sd", 20_000).summary().loc["sd"]
    assert abs(found["mean"] - np.average(sd, weights=weights)) < 5 * found["sd"] / np.sqrt(found["ess_bulk"]) < 0.02
    with pytest.raises(JagsError, match="cannot have a precision"):
        distribution("dcount", discrete=True, precision=lambda mu, sd: sd)(dbell)

import numpy as np
import pytest
from scipy import stats

from pyjags_lite import elicit
from pyjags_lite.errors import JagsError, JagsWarning

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_the_anxiety_study():
    reported = {"q1": 23, "median": 23.3, "q3": 35, "n": 20}
    assert elicit.mean_sd(**reported) == pytest.approx((27.395, 8.368), abs=6e-4)
    assert elicit.mean_sd(**reported, method="luo_wan") == pytest.approx((27.401, 9.574), abs=6e-4)


@pytest.mark.parametrize("names", ["q1 median q3", "minimum median maximum", "minimum q1 median q3 maximum"])
@pytest.mark.parametrize("law", [stats.norm(-3, 2), stats.lognorm(0.5, scale=20), stats.norm(0.8, 0.02)])
def test_typical_order_statistics_give_back_the_law(names, law):
    n, ranks = 1001, {"minimum": 1, "q1": 251, "median": 501, "q3": 751, "maximum": 1001}
    mean, sd = elicit.mean_sd(n=n, **{name: law.ppf((ranks[name] - 0.375) / (n + 0.25)) for name in names.split()})
    assert abs(mean - law.mean()) < 0.2 * law.std() and sd == pytest.approx(law.std(), rel=0.2)


def test_tied_quantiles_are_the_limit_of_close_ones():
    tied, close = (elicit.mean_sd(q1=2, median=median, q3=5, n=30) for median in (2, 2.0001))
    assert tied == pytest.approx(close, rel=1e-3)


def test_mln_warns_when_small_units_mislead_it():
    with pytest.warns(JagsWarning, match="depends on the units"):
        elicit.mean_sd(q1=0.23, median=0.233, q3=0.35, n=20)


def test_priors_print_as_model_text():
    assert f"mu ~ {elicit.distribution('normal', mean=27.5, sd=10)}" == "mu ~ dnorm(27.5, 0.01)"
    assert str(elicit.distribution("dnorm", mean=1234567.25, sd=0.1)) == "dnorm(1234567.25, 100)"
    shape, rate = elicit.distribution("gamma", mode=126, sd=10).parameters.values()
    assert ((shape - 1) / rate, np.sqrt(shape) / rate) == pytest.approx((126, 10))


@pytest.mark.parametrize(
    ("family", "parameters", "law", "mode"),
    [
        ("normal", (-3e6, 1e-10), stats.norm(-3e6, 1e5), -3e6),
        ("lognormal", (1, 4), stats.lognorm(0.5, scale=np.e), np.exp(0.75)),
        ("gamma", (3, 0.002), stats.gamma(3, scale=500), 1000),
        ("gamma", (5000, 2), stats.gamma(5000, scale=0.5), 2499.5),
        ("beta", (2, 300), stats.beta(2, 300), 1 / 300),
    ],
)
def test_any_two_facts_give_back_the_parameters(family, parameters, law, mode):
    for facts in (
        {"mean": law.mean(), "sd": law.std()},
        {"mode": mode, "sd": law.std()},
        {"mean": law.mean(), "quantiles": {0.95: law.ppf(0.95)}},
        {"mode": mode, "quantiles": {0.95: law.ppf(0.95)}},
        {"quantiles": {p: law.ppf(p) for p in (0.025, 0.975)}},
        {"quantiles": {p: law.ppf(p) for p in (0.5, 0.9, 0.99)}},
    ):
        assert tuple(elicit.distribution(family, **facts).parameters.values()) == pytest.approx(parameters, rel=1e-5)


@pytest.mark.parametrize(
    ("family", "low", "high"),
    [
        ("lognormal", 1e-4, 1e5),
        ("gamma", 1e-6, 1e3),
        ("gamma", 999.9, 1000),
        ("beta", 1e-4, 0.9999),
        ("normal", 0, 1e-9),
    ],
)
def test_very_wide_and_very_narrow_intervals(family, low, high):
    prior = elicit.distribution(family, quantiles={0.05: low, 0.95: high})
    assert prior.law.cdf([low, high]) == pytest.approx([0.05, 0.95], abs=1e-6)


def test_quantiles_that_do_not_suit_the_family():
    with pytest.warns(JagsWarning, match="fits poorly"):
        elicit.distribution("normal", quantiles={0.25: 23, 0.5: 23.3, 0.75: 35})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: elicit.mean_sd(q1=1, median=2, n=20), "too little"),
        (lambda: elicit.mean_sd(q1=3, median=2, q3=4, n=20), "do not increase: q1=3"),
        (lambda: elicit.mean_sd(q1=1, median=2, q3=4, n=2), "n is 2"),
        (lambda: elicit.mean_sd(q1=0, median=2, q3=4, n=20, method="mln"), "needs positive"),
        (lambda: elicit.distribution("gama", mean=1, sd=1), "Did you mean gamma"),
        (lambda: elicit.distribution("gamma", mean=-1, sd=1), "mean is -1"),
        (lambda: elicit.distribution("gamma", mean=1), "from mean=1"),
        (lambda: elicit.distribution("beta", mean=0.5, sd=0.6), "no beta distribution"),
        (lambda: elicit.distribution("normal", quantiles={2.5: 0, 97.5: 1}), "a probability is 2.5"),
    ],
)
def test_mistakes_say_what_to_do(call, message):
    with pytest.raises(JagsError, match=message):
        call()

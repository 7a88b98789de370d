"""Odd but legal input gives a result or a JagsError, and none of NumPy's floating-point warnings."""

import contextlib

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

from pyjags_lite import JagsError, Samples, coda, compare, elicit, jags_model, plots, savage_dickey
from pyjags_lite.engine import threads

matplotlib.use("Agg")
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::pyjags_lite.JagsWarning")

Z = np.random.default_rng(1).normal(size=(2, 2, 40))
STATISTICS = [coda.summary, coda.effective_size, coda.gelman_diag, coda.geweke_diag, coda.autocorr_diag]
STATISTICS += [coda.hpd_interval, repr, Samples.convergence, lambda samples: savage_dickey(samples, "a", 0, 1)]


def attempt(function, *arguments, **options):
    with contextlib.suppress(JagsError):
        return function(*arguments, **options)


@pytest.mark.parametrize("n_draws", [1, 40])
@pytest.mark.parametrize("scale", [0, 1e-320, 1e155, 1e307, np.inf])
def test_statistics_of_odd_draws(scale, n_draws):
    samples = Samples.from_arrays({"a": scale * Z[0, :, :n_draws], "b": Z[1, :, :n_draws]})
    for statistic in STATISTICS:
        attempt(statistic, samples)


def test_plots_of_draws_whose_squares_overflow():
    for plot in (plots.density, plots.forest):
        attempt(plot, Samples.from_arrays({"a": 1e300 * Z[0]}))
    plt.close("all")


@pytest.mark.parametrize(("body", "y"), [("a <- sum(y[1:y])", np.inf), ("for (i in -y:y) { a[i] <- 1 }", 1.7e308)])
def test_errors_about_huge_sizes(body, y):
    with pytest.raises(JagsError):
        jags_model(f"model {{ {body} }}", {"y": y})


def test_a_fit_whose_deviance_overflows_when_squared():
    code = "model { m ~ dnorm(0, 1)  for (i in 1:4) { y[i] ~ dnorm(m * i, 1) } }"
    samples = jags_model(code, {"y": [1e150, 0, 0, 1]}, n_chains=2, n_adapt=100, seed=1).sample(n_iter=60)
    for criterion in ("loo", "waic", "dic"):
        repr(attempt(compare, {"one": samples, "two": samples}, criterion))
    attempt(samples.dic, penalty="pV")


def test_elicitation_at_huge_scales():
    attempt(elicit.mean_sd, minimum=-1e308, median=0, maximum=1e308, n=5)
    attempt(elicit.mean_sd, q1=1e299, median=5e299, q3=1e300, n=20)


def test_worker_threads_are_quiet_and_the_caller_keeps_its_setting(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 2)
    with np.errstate(all="raise"):
        threads.for_each(lambda number: np.log(np.zeros(1)), 2, threaded=True)
        jags_model(
            "model { m ~ dnorm(0, 1)  y ~ dpois(exp(100 * m)) }", {"y": 0}, n_adapt=50, seed=1
        ).sample().summary()
        assert set(np.geterr().values()) == {"raise"}

from dataclasses import replace

import numpy as np
import pytest
from conjugate_regression import PRIOR_SCALE, RATE, SHAPE, ConjugateRegression, example_data
from scipy import stats

from pyjags_lite.errors import JagsError, JagsWarning
from pyjags_lite.posterior import Samples, bayes_factor, compare, psis, savage_dickey

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
X, Y = example_data()


@pytest.fixture(scope="module")
def line():
    return ConjugateRegression(X, Y)


@pytest.fixture(scope="module")
def flat():
    return ConjugateRegression(X, Y, degree=0)


@pytest.fixture(scope="module")
def repeats():
    """Independent runs, whose scatter measures the Monte Carlo error."""
    return [ConjugateRegression(X, Y, n_draws=500, seed=seed).samples for seed in range(16)]


def assert_unbiased(estimates, exact):
    assert abs(np.mean(estimates) - exact) < 4 * stats.sem(estimates)


def assert_honest_errors(results, exact):
    scores = np.array([(result.value - exact) / result.error for result in results])
    assert abs(scores).max() < 4 and 0.5 < np.sqrt(np.mean(scores**2)) < 1.7


def test_loo_equals_refitting_without_each_row(line, repeats):
    exact = np.array([-2 * (line.exact_log_marginal() - line.exact_log_marginal(without=i)) for i in range(len(Y))])
    results = [samples.loo() for samples in repeats]
    assert_unbiased([result.ic for result in results], exact.sum())
    assert_unbiased([result.se for result in results], np.sqrt(len(Y) * exact.var(ddof=1)))
    assert_unbiased([result.pointwise["y[7]"] for result in results], exact[6])


def test_waic_fits_the_exact_predictive_density(line, repeats):
    exact = -2 * sum(line.exact_law(row, noise=1).logpdf(y) for row, y in zip(line.design, Y, strict=True))
    assert_unbiased([result.ic - 2 * result.penalty for result in (s.waic() for s in repeats)], exact)
    pointwise = line.log_likelihood(None, False).pointwise
    assert line.samples.waic().penalty == pytest.approx(pointwise.var(axis=(0, 1), ddof=1).sum())


def test_dic_has_plummers_penalty(line, repeats):
    ratio = line.shape / (line.shape - 1)  # the mean of one draw of tau over another
    exact = (len(Y) * (ratio - 1) + (1 + ratio) * line.leverage()) / 2
    assert_unbiased([samples.dic().penalty for samples in repeats], exact)
    assert_unbiased([samples.dic().mean_deviance for samples in repeats], line.exact_mean_deviance())
    lone_chains = [ConjugateRegression(X, Y, n_chains=1, seed=seed).samples for seed in range(10)]
    assert_unbiased([samples.dic().penalty for samples in lone_chains], exact)
    deviance = -2 * line.log_likelihood(None, True).pointwise.sum(axis=2)
    assert line.samples.dic(penalty="pV").penalty == pytest.approx(deviance.var(ddof=1) / 2)


def test_popt_is_twice_the_divergence_with_the_row_left_out(repeats):
    exact = 0
    for i, x in enumerate(X):
        rest, row = ConjugateRegression(np.delete(X, i), np.delete(Y, i), n_draws=1), np.array([1, x])
        ratio = rest.shape / (rest.shape - 1)
        exact += ratio - 1 + (1 + ratio) * row @ rest.covariance @ row
    assert_unbiased([samples.dic(penalty="popt").penalty for samples in repeats], exact)


def leave_out(log_likelihood):
    return np.ravel(psis.leave_out(log_likelihood[None], np.array([len(log_likelihood)])))


@pytest.mark.parametrize("k", [0.2, 0.9])
def test_pareto_k_recovers_a_known_tail(k):
    ratios = stats.genpareto(k).rvs(400_000, random_state=1)
    assert leave_out(-np.log(ratios))[1] == pytest.approx(k, abs=4 * (1 + k) / np.sqrt(1900))


def test_weights_with_few_values_are_left_alone():
    log_likelihood = (np.arange(1000) > 30).astype(float)
    left_out, k = leave_out(log_likelihood)
    assert k < 0 and left_out == pytest.approx(np.log(stats.hmean(np.exp(log_likelihood))))
    assert leave_out(np.zeros(1000))[1] < 0 < leave_out(np.arange(10.0))[1]


def test_an_outlier_is_named():
    with pytest.warns(JagsWarning, match=r"Pareto k is above 0.7 for 1 of 41 observations: y\[41\]"):
        assert not compare({"m": ConjugateRegression(np.append(X, 5), np.append(Y, 30)).samples})["reliable"].any()


def test_missing_rows_have_no_term_and_block_comparison(line):
    gappy = ConjugateRegression(X, np.where(np.arange(len(Y)) < 3, np.nan, Y)).samples
    assert list(gappy.loo().pointwise.index) == [f"y[{i}]" for i in range(4, 41)]
    with pytest.raises(JagsError, match="different observations"):
        compare({"all": line.samples, "gappy": gappy})
    with pytest.raises(JagsError, match="different observations: one has"):
        bayes_factor(line.samples, ConjugateRegression(X, Y + 1).samples)


@pytest.mark.parametrize("criterion", ["loo", "waic", "dic"])
def test_compare_puts_the_best_first(line, flat, criterion):
    results = {"flat": getattr(flat.samples, criterion)(), "line": getattr(line.samples, criterion)()}
    best, worst = sorted(results, key=lambda name: results[name].ic)
    table = compare({"flat": flat.samples, "line": line.samples}, criterion)
    differences = results[worst].pointwise - results[best].pointwise
    assert list(table.index) == [best, worst] and table.equals(compare(results))
    assert list(table["difference"]) == pytest.approx([0, differences.sum()])
    assert list(table["difference_se"]) == pytest.approx([0, differences.std() * np.sqrt(len(Y))])


def test_the_note_on_latent_nodes_is_shown(line):
    noted = replace(line.samples.loo(), note="z was summed out.")
    assert "summed out" in repr(noted) and "summed out" in compare({"a": noted, "b": line.samples}).loc["a", "note"]


def test_bridge_sampling_is_exact_within_its_stated_error(line, repeats):
    results = [samples.log_marginal_likelihood(seed) for seed, samples in enumerate(repeats)]
    assert_honest_errors(results, line.exact_log_marginal())
    assert max(result.error for result in results) < 0.01


def test_bayes_factor(line, flat):
    result = bayes_factor(line.samples, flat.samples)
    assert abs(result.value - np.exp(line.exact_log_marginal() - flat.exact_log_marginal())) < 4 * result.error


@pytest.mark.parametrize("null", [0, 0.3])
def test_savage_dickey_is_the_ratio_of_exact_densities(line, repeats, null):
    prior = stats.t(2 * SHAPE, 0, PRIOR_SCALE * np.sqrt(RATE / SHAPE)).pdf(null)
    exact = line.exact_law(np.array([0, 1])).pdf(null) / prior
    assert_honest_errors([savage_dickey(samples, "b[2]", null, prior_density=prior) for samples in repeats], exact)
    result = savage_dickey(line.samples, "b[2]", null)
    assert abs(result.value - exact) < 4 * result.error


def test_savage_dickey_on_an_edge_and_for_a_count():
    rng = np.random.default_rng(1)
    samples = Samples.from_arrays({"sd": rng.exponential(0.5, (4, 2000)), "k": rng.poisson(2, (4, 2000))})
    for name, exact in ("sd", 2), ("k", np.exp(-2)):
        result = savage_dickey(samples, name, prior_density=1)
        assert abs(result.value - exact) < 4 * result.error < 0.25 * exact


@pytest.mark.parametrize("expected", [True, False])
def test_prediction_at_new_data(line, expected):
    row = line.samples.predict({"x": [0, 3]}, expected=expected, seed=1).summary().loc["y[2]"]
    law = line.exact_law(np.array([1, 3]), noise=not expected)
    assert abs(row["mean"] - law.mean()) < 4 * row["mcse"] and abs(row["sd"] - law.std()) < 4 * row["mcse"]


def test_prior_draws_include_the_response(line):
    prior = line.samples.prior(seed=1)
    row = prior.summary().loc["tau"]
    assert prior["y"].shape == (1, 4000, len(Y)) and abs(row["mean"] - SHAPE / RATE) < 4 * row["mcse"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.loo("z"), "response is 'z'\nChoose from y"),
        (lambda s: s.dic(penalty="pd"), "Did you mean pD"),
        (lambda s: s.predict("y"), 'response="y"'),
        (lambda s: s.predict(seed=-1), "seed is -1"),
        (lambda s: compare([s, s]), "by name"),
        (lambda s: compare({"a": s.loo(), "b": s.waic()}), "different criteria"),
        (lambda s: bayes_factor(s, 3), "two models"),
        (lambda s: savage_dickey(s, "b"), "b has 2 columns"),
        (lambda s: savage_dickey(s, "b[1]", -2), "too few posterior draws"),
        (lambda s: ConjugateRegression(X, Y, n_draws=10).samples.log_marginal_likelihood(), "40 draws are too few"),
    ],
)
def test_mistakes_say_what_to_do(line, call, message):
    with pytest.raises(JagsError, match=message):
        call(line.samples)

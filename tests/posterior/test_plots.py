import matplotlib.pyplot as plt
import numpy as np
import pytest
from conjugate_regression import ConjugateRegression, example_data
from scipy import stats

from pyjags_lite.errors import JagsError
from pyjags_lite.posterior import Samples, plots


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fit():
    x, y = example_data()
    return ConjugateRegression(x, np.append(np.nan, y[1:]))


@pytest.mark.parametrize(
    ("plot", "shape"),
    [
        (plots.trace, (3,)),
        (plots.density, (3,)),
        (plots.pairs, (3, 3)),
        (plots.prior_posterior, (3,)),
        (plots.forest, ()),
        (plots.predictive_check, ()),
    ],
)
def test_each_plot_renders_and_returns_its_axes(fit, plot, shape):
    axes = plot(fit.samples)
    assert np.shape(axes) == shape
    np.ravel(axes)[0].figure.canvas.draw()


def test_densities_of_bounded_discrete_and_constant_columns():
    rng = np.random.default_rng(1)
    arrays = {"a": abs(rng.normal(size=(2, 20_000))), "b": rng.poisson(2, (2, 20_000)), "c": np.full((2, 20_000), 0.5)}
    bounded, counts, _ = plots.density(Samples.from_arrays(arrays))
    x, height = bounded.lines[0].get_data()
    assert x.min() > 0 and abs(height - stats.halfnorm.pdf(x)).max() < 0.04  # four errors of the estimate at its peak
    assert counts.patches[0].get_data().values[0] == (arrays["b"] == 0).mean()


def test_regression_bands_are_the_exact_intervals(fit):
    _, ax = plt.subplots()
    assert plots.regression(fit.samples, "x", data={"x": [2, -2, 0]}, ax=ax) is ax
    for band, noise in zip(ax.collections, (1, 0), strict=True):
        law, corners = fit.exact_law(np.array([1, 2]), noise), band.get_paths()[0].vertices
        edges = corners[corners[:, 0] == 2, 1]
        # The ends of an HDI of 4,000 draws have an error of about 0.08 sd.
        assert (edges.min(), edges.max()) == pytest.approx(law.interval(0.95), abs=4 * 0.08 * law.std())
    assert len(plots.regression(fit.samples, "x", lines=30).lines) == 32


def test_mistakes_say_what_to_do(fit):
    with pytest.raises(JagsError, match="room for 1 to 8 columns, not 40"):
        plots.pairs(fit.samples.predict(seed=1))
    with pytest.raises(JagsError, match="3 panels, and 1 axes"):
        plots.trace(fit.samples, axes=plt.gca())
    with pytest.raises(JagsError, match="needs the model"):
        plots.predictive_check(fit.samples.predict(seed=1))

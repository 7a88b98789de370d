"""Pictures of draws. Each function draws on the matplotlib axes given, or on a new figure, and returns the axes."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy
lazy import matplotlib.pyplot as plt
lazy from matplotlib.axes import Axes

from pyjags_lite.checks import check_probability, generator, whole
from pyjags_lite.errors import JagsError, listed
from pyjags_lite.posterior.diagnostics import hdi
from pyjags_lite.posterior.fit import predictable, require, responses
from pyjags_lite.posterior.samples import Samples, check_samples
from pyjags_lite.quiet import quietly

Names = str | Sequence[str] | None

_COLOUR, _DATA_COLOUR, _PRIOR_COLOUR = "C0", "0.15", "0.5"
_MOST_POINTS = 4000
_MOST_BARS = 60
_BINS = 512


@quietly()
def trace(samples: Samples, names: Names = None, axes: Any = None) -> np.ndarray:
    """Each chain against its iterations, a panel per column."""
    columns = _columns(samples, names, most=24)
    axes = _panels(axes, len(columns), across=1 + len(columns) // 7, size=(7, 1.7))
    for ax, (name, title) in zip(axes, columns.items(), strict=True):
        for chain, values in enumerate(samples.column(name), start=1):
            ax.plot(samples.iterations, values, linewidth=0.5, alpha=0.7, label=f"chain {chain}")
        ax.set(ylabel=title)
    axes[-1].set(xlabel="iteration")
    axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=6, frameon=False, fontsize="small")
    return axes


@quietly()
def density(samples: Samples, names: Names = None, prob: float = 0.95, axes: Any = None) -> np.ndarray:
    """The density of each column, with its highest density interval shaded."""
    check_probability("prob", prob)
    columns = _columns(samples, names, most=24)
    axes = _panels(axes, len(columns))
    for ax, (name, title) in zip(axes, columns.items(), strict=True):
        values = _finite(samples.column(name), name)
        low, high = hdi(np.sort(values), prob)
        x, height = _draw_density(ax, values, color=_COLOUR)
        if not _is_discrete(values):
            ax.fill_between(x, height, where=(low <= x) & (x <= high), color=_COLOUR, alpha=0.25, linewidth=0)
        ax.set(xlabel=title, yticks=[], ylim=(0, None))
        ax.set_title(f"{100 * prob:g}% HDI {low:.3g} to {high:.3g}", fontsize="medium")
    return axes


@quietly()
def pairs(samples: Samples, names: Names = None, axes: Any = None) -> np.ndarray:
    """A square of panels: densities on the diagonal, and scatter plots below it."""
    columns, titles = zip(*_columns(samples, names, most=8).items(), strict=True)
    n = len(columns)
    axes = _panels(axes, n * n, across=n, size=(2.2, 2.2)).reshape(n, n)
    for (row, column), ax in np.ndenumerate(axes):
        if column > row:
            ax.set_axis_off()
            continue
        x, y = samples.column(columns[column]).ravel(), samples.column(columns[row]).ravel()
        if row == column:
            _draw_density(ax, _finite(x, columns[row]), color=_COLOUR)
            ax.set(yticks=[], ylim=(0, None))
        else:
            ax.plot(_spaced(x, _MOST_POINTS), _spaced(y, _MOST_POINTS), ".", color=_COLOUR, markersize=2, alpha=0.3)
            ax.sharex(axes[column, column])
        ax.set(xlabel=titles[column] if row == n - 1 else "", ylabel=titles[row] if column == 0 else "")
    return axes


@quietly()
def forest(samples: Samples, names: Names = None, prob: float = 0.95, ax: Axes | None = None) -> Axes:
    """A row per column: its mean, its 50% interval (thick) and its ``prob`` highest density interval (thin)."""
    columns, titles = zip(*_columns(samples, names, most=200).items(), strict=True)
    wide, narrow, rows = samples.summary(prob, columns), samples.summary(0.5, columns), np.arange(len(columns))
    ax = ax or _panels(None, 1, size=(6, 1 + 0.25 * len(columns)))[0]
    for summary, width in (wide, 1), (narrow, 3):
        ax.hlines(rows, summary["hdi_low"], summary["hdi_high"], color=_COLOUR, linewidth=width)
    ax.plot(wide["mean"], rows, "o", color=_COLOUR, markerfacecolor="white", markersize=5)
    ax.set_yticks(rows, titles)
    ax.set(ylim=(len(columns) - 0.5, -0.5), xlabel=f"mean, with 50% and {100 * prob:g}% HDIs")
    return ax


@quietly()
def prior_posterior(samples: Samples, names: Names = None, axes: Any = None, seed: int | None = 0) -> np.ndarray:
    """The prior and the posterior of each column. A far wider prior is shown only around the posterior."""
    columns = _columns(samples, names, most=24)
    prior = samples.prior(list(columns), 20_000, seed)
    axes = _panels(axes, len(columns))
    for ax, (name, title) in zip(axes, columns.items(), strict=True):
        before, after = _finite(prior.column(name), name), _finite(samples.column(name), name)
        margin = 2 * np.ptp(after) or math.inf
        low, high = np.quantile(before, [0.001, 0.999])
        window = min(after.min(), max(low, after.min() - margin)), max(after.max(), min(high, after.max() + margin))
        _draw_density(ax, before, window, color=_PRIOR_COLOUR, linestyle="--", label="prior")
        _draw_density(ax, after, color=_COLOUR, label="posterior")
        ax.set(xlabel=title, yticks=[], ylim=(0, None))
    axes[0].legend(frameon=False, fontsize="small")
    return axes


@quietly()
def predictive_check(
    samples: Samples,
    response: str | None = None,
    replicates: int = 50,
    ax: Axes | None = None,
    seed: int | None = 0,
    statistic: Callable[[np.ndarray], float] | None = None,
) -> Axes:
    """The distribution of the observed response, over those of data sets simulated from the posterior.

    With a ``statistic`` of the response's array, its observed value is set against its values in all the replicates.
    Replicates have the gaps of the data, and are censored as the data were.
    """
    replicates = whole("replicates", replicates, 1)
    response, observed = _one_response(samples, response)
    fit, rng = require(samples.fit, "this plot"), generator(seed)
    simulated = fit.predict([response], None, False, rng)[response].reshape(-1, *observed.shape)
    simulated = fit.as_observed(response, simulated, rng)
    ax = ax or _panels(None, 1, size=(6, 4))[0]
    if statistic is None:
        seen = [each[~np.isnan(each)] for each in (observed, *_spaced(simulated, replicates))]
        _draw_replicates(ax, response, seen[0], [each for each in seen[1:] if each.size])
    else:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a replicate may be all censored
            values = np.array([statistic(each) for each in (observed, *simulated)], float)
        _draw_statistic(ax, response, values[0], values[1:])
    ax.set(yticks=[], ylim=(0, None))
    ax.legend(frameon=False)
    return ax


def _draw_replicates(ax: Axes, response: str, observed: np.ndarray, simulated: list[np.ndarray]) -> None:
    discrete = _is_discrete(np.concatenate([*simulated, observed]))
    for index, values in enumerate(simulated):
        label = "_" if index else "replicated"
        _draw_density(ax, _finite(values, response), discrete=discrete, color=_COLOUR, alpha=0.25, label=label)
    _draw_density(ax, observed, discrete=discrete, color=_DATA_COLOUR, linewidth=2, label="observed")
    ax.set(xlabel=response)


def _draw_statistic(ax: Axes, response: str, observed: np.ndarray, simulated: np.ndarray) -> None:
    if observed.ndim or np.isnan(observed):
        cure = "It must give one number. Missing values are NaN, so use functions such as numpy.nanmean."
        raise JagsError(f"the statistic of the observed {response} is {observed}", cure=cure)
    simulated = _finite(simulated, "the statistic")
    _draw_density(ax, simulated, color=_COLOUR, label="replicated")
    ax.axvline(float(observed), color=_DATA_COLOUR, linewidth=2, label="observed")
    ax.set(xlabel=f"statistic of {response}", title=f"P(replicated ≥ observed) = {(simulated >= observed).mean():.3f}")


@quietly()
def regression(
    samples: Samples,
    x: str,
    response: str | None = None,
    data: Any = None,
    prob: float = 0.95,
    lines: int = 0,
    ax: Axes | None = None,
    seed: int | None = 0,
) -> Axes:
    """The response against the covariate ``x``, with HDI bands for its expected and its predicted value.

    With ``lines``, that many draws of the expected value replace the bands. The curves are evaluated at the fitted
    rows, or at new ``data``: a grid of ``x``, with any other covariates held still. A ``response`` that the model
    computes with ``<-`` has one band and no points.
    """
    check_probability("prob", prob)
    lines = whole("lines", lines)
    check_samples(samples)
    fit = require(samples.fit, "a regression plot")
    response = predictable(fit, response)[0] if response else _one_response(samples, None)[0]
    observed, fitted_x = fit.observed().get(response), fit.covariate(x)
    curve_x = np.asarray(data[x], dtype=float) if data is not None and x in data else fitted_x

    def curves(expected: bool) -> np.ndarray:
        values = samples.predict(data, response, expected, seed)[response]
        paired = observed is None or observed.shape == fitted_x.shape
        if curve_x.ndim != 1 or values.shape[2:] != curve_x.shape or not paired:
            problem = f"{x} has shape {curve_x.shape} and {response} has shape {values.shape[2:]}"
            cure = "A regression plot needs two vectors of the same length. response= may name one defined by <-."
            raise JagsError(problem, cure=cure)
        return values.reshape(-1, len(curve_x))[:, curve_x.argsort()]

    means, grid = curves(expected=True), np.sort(curve_x)
    ax = ax or _panels(None, 1, size=(6, 4))[0]
    if lines:
        drawn = ax.plot(grid, _spaced(means, lines).T, color=_COLOUR, alpha=0.2, linewidth=0.8)
        drawn[0].set_label("posterior draws")
    else:
        noisy = [] if observed is None else [("predicted", curves(expected=False), 0.15)]
        for kind, values, alpha in [*noisy, ("expected", means, 0.4)]:
            label = f"{100 * prob:g}% HDI, {kind}"
            ax.fill_between(grid, *hdi(np.sort(values.T), prob).T, color=_COLOUR, alpha=alpha, linewidth=0, label=label)
    ax.plot(grid, means.mean(axis=0), color=_DATA_COLOUR, label="posterior mean")
    if observed is not None:
        ax.plot(fitted_x, observed, "o", color=_DATA_COLOUR, markersize=3, alpha=0.7)
    ax.set(xlabel=x, ylabel=response)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize="small")
    return ax


def _columns(samples: Samples, names: Names, most: int) -> dict[str, str]:
    """The chosen columns' names, and their titles, in which the data's labels replace the subscripts."""
    check_samples(samples)
    chosen = samples.column_indices(names)
    if not 0 < len(chosen) <= most:
        cure = f"Choose some of {listed(samples.variables)} with names=, which also takes a range such as 'x[1:5]'."
        raise JagsError(f"this plot has room for 1 to {most} columns, not {len(chosen):,}", cure=cure)
    # matplotlib would read a label with two dollar signs as mathematics.
    labels = {samples.columns[index]: samples.labels[index].replace("$", r"\$") for index in chosen}
    return {name: f"{name.partition('[')[0]}[{label}]" if label else name for name, label in labels.items()}


def _one_response(samples: Samples, response: str | None) -> tuple[str, np.ndarray]:
    check_samples(samples)
    observed = responses(require(samples.fit, "this plot"), response)
    if len(observed) > 1:
        raise JagsError(f"the model has several responses: {listed(observed)}", cure="Choose one with response=.")
    return next(iter(observed.items()))


def _panels(axes: Any, count: int, across: int = 3, size: tuple[float, float] = (3.2, 2.6)) -> np.ndarray:
    if isinstance(axes, str):
        raise JagsError(f"axes is {axes!r}", cure="Give several names as one list: ['a', 'b'].")
    if axes is not None:
        if np.size(axes) != count:
            raise JagsError(f"this plot has {count} panels, and {np.size(axes)} axes were given", cure=f"Give {count}.")
        return np.ravel(axes)

    across = min(across, count)
    down = math.ceil(count / across)
    figure = plt.figure(figsize=(size[0] * across, size[1] * down), layout="constrained")
    panels = np.array([figure.add_subplot(down, across, index + 1) for index in range(count)])
    for ax in panels:
        ax.spines[["top", "right"]].set_visible(False)
    return panels


def _spaced(rows: np.ndarray, count: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(count, len(rows))).astype(int)]


def _finite(values: np.ndarray, name: str) -> np.ndarray:
    if not np.isfinite(values).any():
        raise JagsError(f"{name} has no finite draws to plot", cure="Leave it out of names.")
    return values[np.isfinite(values)]


def _is_discrete(values: np.ndarray) -> bool:
    return bool(np.ptp(values) == 0 or (np.ptp(values) <= _MOST_BARS and (values == values.round()).all()))


def _draw_density(
    ax: Axes, values: np.ndarray, window: tuple[float, float] | None = None, discrete: bool | None = None, **style: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the probabilities of a few whole numbers, or else a kernel estimate that stays within the draws' range."""
    if np.ptp(values) == 0 or (_is_discrete(values) if discrete is None else discrete):
        height = np.bincount((values - values.min()).astype(int)) / len(values)
        x = values.min() + np.arange(len(height))
        ax.stairs(height, np.append(x, x[-1] + 1) - 0.5, **style)
        return x, height
    spread = min(values.std(), np.subtract(*np.quantile(values, [0.75, 0.25])) / 1.34) or values.std()
    if window is None:  # a heavy tail would squeeze the bulk into one bin
        window = np.median(values) - 15 * spread, np.median(values) + 15 * spread
    low, high = np.clip(window, values.min(), values.max())
    counts, edges = np.histogram(values, _BINS, (low, high))
    step = edges[1] - edges[0]
    bandwidth = min(1.06 * spread * len(values) ** -0.2 / step, _BINS)
    # Reflection at the ends keeps the density right beside a bound, such as 0 for a scale.
    height = scipy.ndimage.gaussian_filter1d(counts / (len(values) * step), max(bandwidth, 0.5), mode="reflect")
    x = edges[:-1] + step / 2
    ax.plot(x, height, **style)
    return x, height

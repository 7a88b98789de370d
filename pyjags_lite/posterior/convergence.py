"""A plain verdict on whether the draws can be trusted."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
lazy import pandas as pd

from pyjags_lite.errors import JagsError, listed
from pyjags_lite.posterior.diagnostics import MIN_DRAWS
from pyjags_lite.posterior.monitor import Monitor
from pyjags_lite.posterior.verdict import chains
from pyjags_lite.posterior.verdict.examination import Examination
from pyjags_lite.posterior.verdict.findings import Cause, Finding, evenly

_MOST_NAMED = 3
_MOST_DRAWS, _MOST_ELEMENTS, _MOST_VARIABLES = 500, 200, 12  # in the search for label switching
_OF_UNMONITORED = Cause.UNMONITORED, Cause.CHAIN_APART, Cause.LABEL_SWITCHING, Cause.SIGNS
_EXPLAIN_DISAGREEMENT = Cause.LABEL_SWITCHING, Cause.CHAIN_APART, Cause.UNIDENTIFIED, Cause.MODES


@dataclass(frozen=True, repr=False)
class Convergence:
    """True when every column that varies meets the targets, and no check of the sampling fails. Prints as advice."""

    converged: bool
    max_r_hat: float
    min_ess: float  # over bulk and tail
    failing: tuple[str, ...]  # the worst first
    message: str
    findings: tuple[Finding, ...] = ()

    def __bool__(self) -> bool:
        return self.converged

    def __repr__(self) -> str:
        return self.message


def judge(
    summary: pd.DataFrame,
    monitors: Sequence[Monitor],
    draws: np.ndarray,
    examined: Examination,
    ess: float,
    r_hat: float,
) -> Convergence:
    """Hold a summary table to a least effective sample size and a greatest R-hat, and add what the checks found."""
    n_chains, n_draws, _ = draws.shape
    for name, target, least in ("ess", ess, 0), ("r_hat", r_hat, 1):
        if not (isinstance(target, Real) and float(target) >= least):
            raise JagsError(f"the target {name} is {target!r}", cure=f"Give a number of at least {least}.")
    if n_draws < MIN_DRAWS:
        return Convergence(False, math.nan, math.nan, (), "Too few draws to judge convergence. Raise n_iter.")

    not_finite, constant = summary["ess_bulk"].isna(), summary["sd"] == 0
    marks = [monitor.marks_continuous() for monitor in monitors]
    if stuck := tuple(summary.index[constant & np.concatenate([np.zeros(0, bool), *marks])]):
        message = (
            f"Not converged: {listed(stuck)} never moved, though continuous. Look for a constraint that leaves no "
            "room, or a precision too large for the digits of a double."
        )
        return Convergence(False, math.nan, math.nan, stuck, message)
    notes = [
        f"{what}, so not judged: {listed(summary.index[which])}."
        for what, which in (("Constant", constant), ("Infinite or NaN in some draws", not_finite))
        if which.any()
    ]
    judged = summary[~not_finite & ~constant]
    if judged.empty:
        message = "\n".join(["Convergence cannot be judged: no column is finite and varies.", *notes])
        return Convergence(False, math.nan, math.nan, (), message)
    if n_chains == 1:
        notes.append("With one chain, R-hat can only compare its halves. Several chains are a stronger test.")

    r_hats = judged["r_hat"].sort_values(ascending=False, kind="stable")
    sizes = np.minimum(judged["ess_bulk"], judged["ess_tail"]).sort_values(kind="stable")
    max_r_hat, min_ess = float(r_hats.iloc[0]), float(sizes.iloc[0])
    apart, few = r_hats[r_hats > r_hat], sizes[sizes < ess]
    failing = tuple(dict.fromkeys([*apart.index, *few.index]))
    findings = examined.findings
    if max_r_hat > chains.FAR_APART:  # what was not monitored shows the same trouble, so only these columns are named
        findings = tuple(found for found in findings if found.cause not in _OF_UNMONITORED)
        if not any(found.fails and found.cause is Cause.UNIDENTIFIED for found in findings):
            findings = (*_disagreement(summary["r_hat"], monitors, draws, examined.log_density), *findings)
    findings = tuple(sorted(findings, key=lambda finding: not finding.fails))
    converged, advice = not failing and not any(finding.fails for finding in findings), []
    if not failing:
        figures = f"R-hat is at most {max_r_hat:.3f} and the effective sample size at least {min_ess:,.0f}"
        if converged:
            lines = [f"Converged{', with remarks' * bool(findings)}: {figures}."]
        else:
            lines = [f"Not converged, although in the monitored columns {figures}."]
    else:
        lines = [f"Not converged in {len(failing):,} of {len(summary):,} columns."]
        if len(apart):
            lines.append(
                f"The chains disagree (R-hat above {r_hat:g}): {_worst(apart, '.3g' if max_r_hat > 99 else '.3f')}."
            )
        if len(few):
            lines.append(f"Too few effective draws (under {ess:,g}): {_worst(few, ',.0f')}.")
        explained = any(found.fails and found.cause in _EXPLAIN_DISAGREEMENT for found in findings)
        advice = [] if explained and max_r_hat > chains.FAR_APART else [_advice(judged, max_r_hat, ess / min_ess)]
    message = "\n".join([*lines, *advice, *[finding.text for finding in findings], *notes])
    return Convergence(converged, max_r_hat, min_ess, failing, message, findings)


def _disagreement(
    r_hats: pd.Series, monitors: Sequence[Monitor], draws: np.ndarray, log_density: np.ndarray | None
) -> Iterator[Finding]:
    """Why the chains disagree on the monitored columns."""
    fits_alike, chosen, values = None, evenly(draws.shape[1], _MOST_DRAWS), np.nan_to_num(r_hats.to_numpy())
    if log_density is not None:
        log_density = log_density[:, ~np.isnan(log_density).any(axis=0)]
        if log_density.shape[1] < MIN_DRAWS or not np.isfinite(log_density).all():
            log_density = None
        else:
            fits_alike = bool(chains.r_hats(log_density[:, :, None])[0] <= chains.FAR_APART)
    variables, first = dict[str, np.ndarray](), 0
    for monitor in monitors:
        own, first = slice(first, first + min(len(monitor.positions), _MOST_ELEMENTS)), first + len(monitor.positions)
        if len(variables) < _MOST_VARIABLES and values[own].max(initial=0) > chains.FAR_APART:
            variables[monitor.text] = draws[:, chosen, own]
    if names := chains.relabelled(variables, fits_alike):
        yield chains.label_switching(names, monitored=True)
        return
    worst = [column for column in np.argsort(-values)[:_MOST_NAMED] if values[column] > chains.FAR_APART]
    found = (chains.chain_apart(r_hats.index[column], draws[:, chosen, column], log_density) for column in worst)
    yield from list(filter(None, found))[:1]


def _worst(values: pd.Series, style: str) -> str:
    named = ", ".join(f"{name} ({value:{style}})" for name, value in values.iloc[:_MOST_NAMED].items())
    return named + (f" and {len(values) - _MOST_NAMED:,} more" if len(values) > _MOST_NAMED else "")


def _advice(summary: pd.DataFrame, max_r_hat: float, shortfall: float) -> str:
    if (overflowing := np.isinf(summary["sd"])).any():
        return (
            f"The draws of {listed(summary.index[overflowing])} are nearly infinite, so the posterior may be improper. "
            "Look for data that the model fits exactly, and use firmer priors."
        )
    if max_r_hat > chains.FAR_APART:
        return (
            "Run a longer burn-in and look at the trace plots. If the chains stay apart, the posterior has several "
            "modes, or the data do not identify these parameters (with flat priors, it is then improper): add a "
            "constraint or a firmer prior."
        )
    return f"Sample again with about {max(2, np.ceil(1.2 * shortfall)):.0f} times as many iterations."

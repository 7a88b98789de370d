"""How draws show themselves in a terminal and in a notebook."""

import math
from html import escape

import numpy as np
lazy import pandas as pd

from pyjags_lite.posterior.storage import Usage

MOST_ROWS = 20
MOST_VALUES_JUDGED = 10_000_000  # beyond this, judging every column would make a repr slow
_FORMATS = {
    "label": "{}",
    "sd": "{:.4g}",
    "mcse": "{:.2g}",
    "ess_bulk": "{:.0f}",
    "ess_tail": "{:.0f}",
    "r_hat": "{:.3f}",
}


def as_text(title: str, summary: pd.DataFrame, notes: list[str]) -> str:
    return "\n".join([title, formatted(summary).to_string(), *notes])


def as_html(title: str, summary: pd.DataFrame, notes: list[str]) -> str:
    table, below = formatted(summary).to_html(escape=True, border=0), "<br>".join(map(escape, notes))
    return f"<div><p><strong>{escape(title)}</strong></p>{table}<p>{below}</p></div>"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def heading(draws: np.ndarray, iterations: np.ndarray, usage: Usage | None) -> str:
    n_chains, n_draws, n_columns = draws.shape
    text = (
        f"Samples: {_counted(n_columns, 'column')}, {_counted(n_chains, 'chain')} of "
        f"{_counted(n_draws, 'draw')} (iterations {iterations[0]} to {iterations[-1]})"
    )
    if usage:
        text += f"; {_counted(usage.used, 'observation')} used" + f", {usage.unused:,} unused" * bool(usage.unused)
    return text


def formatted(summary: pd.DataFrame) -> pd.DataFrame:
    digits = list(map(_digits, summary["mean"], summary["sd"], strict=False))
    table = summary.copy()
    for statistic, values in summary.items():
        style = _FORMATS.get(statistic, "{:.{}g}")
        table[statistic] = [style.format(value, count) for value, count in zip(values, digits, strict=True)]
    return table


def _digits(mean: float, sd: float) -> int:
    """Four significant digits, or as many as tell the ends of a narrow interval apart."""
    ratio = abs(mean) / sd if sd else 0
    return math.ceil(math.log10(ratio)) + 2 if 100 < ratio < 1e13 else 4


def remarks(n_columns: int, verdict: str | None) -> list[str]:
    """The lines below the table. ``verdict`` is None if the draws were too many to judge."""
    hidden = n_columns - MOST_ROWS
    lines = [f"... and {_counted(hidden, 'more column')}: see .summary()."] if hidden > 0 else []
    return lines + (verdict or "Call .convergence() for a verdict on all columns.").split("\n")

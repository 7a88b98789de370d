"""How draws show themselves in a terminal and in a notebook."""

from __future__ import annotations

import math
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from pyjags_lite.posterior.samples import Samples

_MOST_ROWS = 20
_MOST_VALUES_JUDGED = 10_000_000  # beyond this, judging every column would make a repr slow
_FORMATS = {
    "label": "{}",
    "sd": "{:.4g}",
    "mcse": "{:.2g}",
    "ess_bulk": "{:.0f}",
    "ess_tail": "{:.0f}",
    "r_hat": "{:.3f}",
}


def as_text(samples: Samples) -> str:
    return "\n".join([heading(samples), _table(samples).to_string(), *_remarks(samples)])


def as_html(samples: Samples) -> str:
    title, remarks = escape(heading(samples)), "<br>".join(map(escape, _remarks(samples)))
    return f"<div><p><strong>{title}</strong></p>{_table(samples).to_html(escape=True, border=0)}<p>{remarks}</p></div>"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def heading(samples: Samples) -> str:
    text = (
        f"Samples: {_counted(len(samples.columns), 'column')}, {_counted(samples.n_chains, 'chain')} of "
        f"{_counted(samples.n_draws, 'draw')} (iterations {samples.iterations[0]} to {samples.iterations[-1]})"
    )
    if usage := samples.usage:
        text += f"; {_counted(usage.used, 'observation')} used" + f", {usage.unused:,} unused" * bool(usage.unused)
    return text


def _table(samples: Samples) -> pd.DataFrame:
    shown = samples.columns[:_MOST_ROWS] if len(samples.columns) > _MOST_ROWS else None
    return formatted(samples.summary(names=shown, labels=True))


def formatted(summary: pd.DataFrame) -> pd.DataFrame:
    digits = list(map(_digits, summary["mean"], summary["sd"]))
    table = summary.copy()
    for statistic, values in summary.items():
        style = _FORMATS.get(statistic, "{:.{}g}")
        table[statistic] = [style.format(value, count) for value, count in zip(values, digits, strict=True)]
    return table


def _digits(mean: float, sd: float) -> int:
    """Four significant digits, or as many as tell the ends of a narrow interval apart."""
    ratio = abs(mean) / sd if sd else 0
    return math.ceil(math.log10(ratio)) + 2 if 100 < ratio < 1e13 else 4


def _remarks(samples: Samples) -> list[str]:
    hidden = len(samples.columns) - _MOST_ROWS
    remarks = [f"... and {_counted(hidden, 'more column')}: see .summary()."] if hidden > 0 else []
    if samples.draws.size > _MOST_VALUES_JUDGED:
        return [*remarks, "Call .convergence() for a verdict on all columns."]
    return remarks + samples.convergence().message.split("\n")

"""Says how chains disagree: which is apart, whether only labels differ, and which modes they visit."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from pyjags_lite.posterior import diagnostics
from pyjags_lite.posterior.sampling import Survey
from pyjags_lite.posterior.verdict.findings import Cause, Finding, as_series, evenly, together

FAR_APART = 1.1  # above this R-hat, more iterations alone seldom help
_AGREE = 1.05
_MOST_SCALARS, _MOST_COLUMNS, _MOST_DRAWS = 8, 200, 2000
_MODE_THAT_MATTERS, _BINS = 0.02, 10
_CHOOSE_A_MODE = "The posterior may have several modes: choose one by a constraint or a firmer prior."


def r_hats(draws: np.ndarray) -> np.ndarray:
    """Of draws (chain, draw, column), and 1 where there is none."""
    return np.nan_to_num(diagnostics.summarise(draws, 0.5)[:, diagnostics.STATISTICS.index("r_hat")], nan=1)


def drifts(draws: np.ndarray) -> np.ndarray:
    """Marks the columns in which chains are still on their way, rather than settled in places of their own."""
    centred = as_series(draws - draws.mean(axis=1, keepdims=True))
    return diagnostics.ess_of_mean(centred) < min(12, draws.shape[1] / 10) * len(draws)


def relabelled(variables: Mapping[str, np.ndarray], fits_alike: bool | None) -> list[str]:
    """Of variables (chain, draw, element) on which the chains disagree, those whose values they only permute.

    If the chains are known to fit alike, the other variables are taken to follow, as a weight p does by becoming
    1 - p. If that is not known, the only others allowed are whole numbers, which can be the labels themselves.
    """

    def agree_once_sorted(draws: np.ndarray) -> bool:
        if draws.shape[2] > 2 and r_hats(abs(draws)).max() < _AGREE:  # mirrored loadings can pass for permuted ones
            return False
        return bool(np.count_nonzero(r_hats(draws) > 1.2) > 1 and r_hats(np.sort(draws, axis=2)).max() < _AGREE)

    if fits_alike is False:
        return []
    real = {name: draws for name, draws in variables.items() if (draws != np.round(draws)).any()}
    found = [name for name, draws in real.items() if draws.shape[2] > 1 and agree_once_sorted(draws)]
    scalars = [name for name, draws in real.items() if draws.shape[2] == 1][:_MOST_SCALARS]
    for names in itertools.chain(itertools.combinations(scalars, 2), itertools.combinations(scalars[:6], 3)):
        if not set(names) & set(found) and agree_once_sorted(np.dstack([real[name] for name in names])):
            found += names
    return found if fits_alike or len(found) == len(real) else []


def label_switching(names: list[str], monitored: bool) -> Finding:
    text = f"Label switching: the chains differ only in the order of the components in {together(names)}."
    if not monitored:
        return Finding(Cause.LABEL_SWITCHING, f"{text} What is monitored does not depend on that order.")
    cure = "More draws will not help. Order the components, as with sort(), or monitor what does not depend on labels."
    return Finding(Cause.LABEL_SWITCHING, f"{text} Summaries of single components mean nothing. {cure}", True)


def _chains(numbers: np.ndarray) -> str:
    return f"chain{'s' * (len(numbers) > 1)} {together([str(number + 1) for number in sorted(numbers)])}"


def chain_apart(name: str, draws: np.ndarray, log_density: np.ndarray | None) -> Finding | None:
    """Whether draws (chain, draw) part the chains into two groups that hardly overlap."""
    low, middle, high = np.quantile(draws, [0.1, 0.5, 0.9], axis=1)
    order = middle.argsort()
    gaps = [low[order[cut:]].min() - high[order[:cut]].max() for cut in range(1, len(order))]
    if not (gaps and max(gaps) > 0):
        return None
    heights = np.zeros((len(draws), 1)) if log_density is None else log_density
    groups = np.split(order, [int(np.argmax(gaps)) + 1])
    few, rest = sorted(groups, key=lambda group: (len(group), np.median(heights[group])))
    here, there = np.median(draws[few]), np.median(draws[rest])
    digits = 3 + max(0, int(np.log10(max(abs(here), abs(there)) / abs(here - there))))
    text = (
        f"{_chains(few).capitalize()} {'is' if len(few) == 1 else 'are'} apart from {_chains(rest)}, with {name} near "
        f"{here:.{digits}g} against {there:.{digits}g}"
    )
    # Chains that wander, as in an improper posterior, are apart only for now.
    cure = "" if drifts(draws[:, :, None])[0] else _CHOOSE_A_MODE
    if log_density is not None:
        own, others = np.median(heights[few]), np.median(heights[rest])
        text += f", at a log density of {own:.1f} against {others:.1f}"
        lower, higher = (few, rest) if own < others else (rest, few)
        if abs(own - others) > 3 + heights[higher].std():
            # The likelihood is no safer guide: it too is highest where latent values have collapsed on to the data.
            cure = (
                f"{_chains(lower).capitalize()} may be stuck in a minor mode. But height is not mass: the density is "
                "also high where a spread or latent values have collapsed. Compare the groups' values, and start again "
                f"from the more plausible, with inits=model.state()[{higher.min()}] for chain {higher.min() + 1} or "
                f"model.state()[{lower.min()}] for chain {lower.min() + 1}."
            )
    return Finding(Cause.CHAIN_APART, f"{text}. {cure}", True) if cure else None


def modes(survey: Survey, visited: np.ndarray | None, draws: np.ndarray) -> Iterator[Finding]:
    """``visited`` (chain, draw) has places in the survey's modes. ``draws`` are those of the monitored columns."""
    weighty = {place: mode for place, mode in enumerate(survey.modes) if mode.share >= _MODE_THAT_MATTERS}
    if visited is not None and len(survey.modes) > 1:
        faults = [fault for place in weighty if (fault := _visits(survey, place, visited == place))]
        yield from sorted(faults, key=lambda fault: "never" not in fault.text)[:1]
        if not faults and len(weighty) > 1 and not _is_one_hill(draws):
            places = [
                f"{np.mean(visited == place):.0%} of the draws at {mode.where}" for place, mode in weighty.items()
            ]
            text = f"The posterior has {len(weighty)} modes, and the chains move between them: {'; '.join(places[:4])}"
            yield Finding(Cause.MODES, f"{text}{'; ...' * (len(places) > 4)}. A mean may lie between the modes.")
    if survey.symmetry:
        yield Finding(
            Cause.SYMMETRY,
            f"The values of {survey.symmetry} can be exchanged or mirrored with no change of density. The chains keep "
            "to one labelling, which is arbitrary and needs no mixing.",
        )


def _is_one_hill(draws: np.ndarray) -> bool:
    """Whether no column has a valley. A search can take places on one curved ridge for modes."""
    if draws.shape[2] > _MOST_COLUMNS:
        return False
    columns = [x.ravel() for x in as_series(draws[:, evenly(draws.shape[1], _MOST_DRAWS)]) if np.isfinite(x).all()]
    logs = [np.log(x) for x in columns if x.min() > 0]
    # A slight mode lies in a tail, but a long tail would crowd two near modes into one bin.
    return not any(_has_valley(x, tail) for x in [*columns, *logs] for tail in (0.005, 0.1))


def _has_valley(x: np.ndarray, tail: float) -> bool:
    """Whether some bin between the tails holds fewer draws than one on each side of it, beyond chance."""
    low, high = np.quantile(x, [tail, 1 - tail])
    counts = np.histogram(x, np.linspace(low, high, _BINS + 1))[0]
    banks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return bool((banks - counts > 3 * np.sqrt(banks + counts)).any())


def _visits(survey: Survey, place: int, inside: np.ndarray) -> Finding | None:
    mode, shares = survey.modes[place], inside.mean(axis=1)
    if not shares.any():
        problem = f"A mode with about {mode.share:.0%} of the mass was never visited: {mode.where}."
    elif np.ptp(shares) > 0.1 and r_hats(inside[:, :, None].astype(float))[0] > _AGREE:
        problem = (
            f"The chains visit the mode at {mode.where} unequally: it has from {shares.min():.0%} to "
            f"{shares.max():.0%} of their draws, and about {mode.share:.0%} of the mass."
        )
    else:
        return None
    cure = "Sample for longer. If that does not help, fit each mode alone, by a constraint or a firmer prior."
    return Finding(Cause.MODES, f"{problem} {cure}", True)

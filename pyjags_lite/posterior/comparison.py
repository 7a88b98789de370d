"""Models side by side: by predictive accuracy, or by Bayes factor."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
lazy import pandas as pd

from pyjags_lite.checks import check_choice
from pyjags_lite.errors import JagsError, listed
from pyjags_lite.posterior.bridge import MarginalLikelihood
from pyjags_lite.posterior.criteria import Criterion, standard_error_of_sum
from pyjags_lite.posterior.samples import Samples
from pyjags_lite.quiet import quietly

_SAME_DATA = (
    "Fit both to the same values of the response, in the same order, on the same scale and with the same gaps. "
    "If one gives a distribution to more of the data, such as a covariate, compare() can take a single response=."
)


@dataclass(frozen=True, repr=False)
class BayesFactor:
    """How many times likelier the data are under the first hypothesis, with a Monte Carlo standard error."""

    log_value: float
    log_error: float
    first: str = "the first model"
    second: str = "the second"

    @property
    def value(self) -> float:
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_value))

    @property
    def error(self) -> float:
        return self.value * self.log_error

    def __repr__(self) -> str:
        return (
            f"Bayes factor {self.value:.4g} (Monte Carlo error {self.error:.2g}) for {self.first} over {self.second}; "
            f"its log is {self.log_value:.3f}"
        )


@quietly()
def compare(
    models: Mapping[str, Samples | Criterion], criterion: str = "loo", response: str | None = None
) -> pd.DataFrame:
    """Rank models by "loo", "waic" or "dic", best first. Results of those methods may stand in for Samples."""

    if not (
        isinstance(models, Mapping) and models and all(isinstance(m, Samples | Criterion) for m in models.values())
    ):
        raise JagsError(
            "compare() needs the draws of each model, by name", cure='Call compare({"one": s1, "two": s2}).'
        )
    check_choice("criterion", criterion, ("loo", "waic", "dic"))
    results = {
        name: model if isinstance(model, Criterion) else getattr(model, criterion)(response)
        for name, model in models.items()
    }
    kinds = sorted({result.name for result in results.values()})
    if len(kinds) > 1:
        raise JagsError(f"cannot compare different criteria: {listed(kinds)}", cure="Use the same for every model.")
    ranked = sorted(results.items(), key=lambda item: item[1].ic)
    best_name, best = ranked[0]
    rows = {}
    for name, result in ranked:
        _check_same_data(f"{best_name} and {name}", best.observed, result.observed)
        if len(result.pointwise) != len(best.pointwise):
            problem = (
                f"{best_name} splits the data into {len(best.pointwise)} nodes, {name} into {len(result.pointwise)}"
            )
            raise JagsError(problem, cure="Write both with scalar responses, or both with the same multivariate ones.")
        differences = result.pointwise.to_numpy() - best.pointwise.to_numpy()
        rows[name] = {
            "ic": result.ic,
            "se": result.se,
            "penalty": result.penalty,
            "difference": differences.sum(),
            "difference_se": standard_error_of_sum(differences),
            "reliable": not result.warning,
        } | ({"note": result.note} if any(other.note for other in results.values()) else {})
    return pd.DataFrame.from_dict(rows, orient="index")


@quietly()
def bayes_factor(first: Samples | MarginalLikelihood, second: Samples | MarginalLikelihood) -> BayesFactor:
    """The marginal likelihood of the first model over that of the second."""
    above, below = _marginal_likelihood(first, seed=0), _marginal_likelihood(second, seed=1)
    _check_same_data("the two models", above.observed, below.observed)
    return BayesFactor(above.value - below.value, math.hypot(above.error, below.error))


def _marginal_likelihood(model: Samples | MarginalLikelihood, seed: int) -> MarginalLikelihood:
    if isinstance(model, Samples):
        return model.log_marginal_likelihood(seed)
    if not isinstance(model, MarginalLikelihood):
        raise JagsError(f"bayes_factor() was given a {type(model).__name__}", cure="Give it the draws of two models.")
    return model


def _check_same_data(models: str, first: np.ndarray, second: np.ndarray) -> None:
    if first.size != second.size:
        detail = f"{first.size:,} values and {second.size:,}"
    else:
        same = np.isclose(first, second, rtol=1e-9, atol=0, equal_nan=True)
        if same.all():
            return
        detail = f"one has {first[same.argmin()]:.10g} where the other has {second[same.argmin()]:.10g}"
    raise JagsError(f"{models} were fitted to different observations: {detail}", cure=_SAME_DATA)

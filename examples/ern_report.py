"""Every table and computed figure of the founding report. The ERN data are synthetic: see models/README.md.

Usage: python examples/ern_report.py [folder for the pictures]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from pyjags_lite import Samples, bayes_factor, compare, elicit, jags_model, plots, savage_dickey

MODELS = Path(__file__).resolve().parent.parent / "models"

# The report's twenty simulated anxiety scores, whose sd it treats as known to be 60.
SCORES = np.array(
    [
        [94.0897, 100.2659, 84.8345, 86.3735, 111.7849, 90.6585, 113.2361, 106.2492, 99.5428, 89.9588],
        [91.7157, 96.5165, 84.6171, 97.4443, 88.5005, 100.1233, 97.7703, 108.8777, 94.0784, 93.4428],
    ]
).ravel()
NORMAL_MEAN = """model {
  mu ~ dnorm(prior.mean, pow(prior.sd, -2))
  for (i in 1:length(score)) { score[i] ~ dnorm(mu, pow(60, -2)) }
}"""
PRIOR_MEAN, PRIOR_SDS = 27.48, (8.32, 5, 10, 20, 2000)  # as printed in the report


def show(title: str, table: object) -> None:
    print(f"\n{title}\n{table.round(3).to_string() if isinstance(table, pd.DataFrame) else table}")


def save(axes: Axes | np.ndarray, path: Path) -> None:
    figure = np.ravel(axes)[0].figure
    figure.savefig(path, dpi=100)
    plt.close(figure)


def elicited_priors() -> None:
    show("A gamma prior for blood sugar with its mode at 126", elicit.distribution("gamma", mode=126, sd=10))
    show("A mean and sd from a trial's quartiles", elicit.mean_sd(q1=23, median=23.3, q3=35, n=20))


def weight_of_the_prior(folder: Path) -> pd.DataFrame:
    """The posterior of a normal mean under five priors: sampled, and by the conjugate formula."""
    rows = {}
    for sd in PRIOR_SDS:
        data = {"score": SCORES, "prior.mean": PRIOR_MEAN, "prior.sd": sd}
        sampled = jags_model(NORMAL_MEAN, data, seed=1).sample("mu", 10_000).summary().loc["mu"]
        precision = sd**-2 + len(SCORES) / 60**2
        mean = (PRIOR_MEAN / sd**2 + SCORES.sum() / 60**2) / precision
        rows[sd] = {"exact_mean": mean, "exact_sd": precision**-0.5, **sampled[["mean", "sd", "mcse"]]}
    table = pd.DataFrame(rows).T.rename_axis("prior sd")
    show("The wider the prior, the nearer the posterior is to the data", table)

    grid = np.linspace(0, 150, 400)
    axes = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")[1]
    axes[0].plot(grid, stats.norm.pdf(grid, PRIOR_MEAN, PRIOR_SDS[0]), "--", color="0.5", label="prior")
    for ax, sds in zip(axes, (PRIOR_SDS[:1], PRIOR_SDS[1:]), strict=True):
        ax.fill_between(grid, stats.gaussian_kde(SCORES)(grid), color="0.85", label="data")
        for sd in sds:
            posterior = stats.norm(*table.loc[sd, ["exact_mean", "exact_sd"]])
            ax.plot(grid, posterior.pdf(grid), label=f"posterior, prior sd {sd:g}")
        ax.set(xlabel="anxiety score", ylim=(0, 0.09))
        ax.legend(frameon=False, fontsize="small")
    axes[0].set(ylabel="density")
    save(axes, folder / "prior_and_posterior.png")
    return table


def coefficients(samples: Samples, table: pd.DataFrame, covariates: list[str]) -> pd.DataFrame:
    """The posterior beside least squares, each with a 95% interval."""
    design = np.column_stack([np.ones(len(table)), table[covariates]])
    estimate, squares = np.linalg.lstsq(design, table["ern"])[:2]
    freedom = len(table) - len(estimate)
    error = np.sqrt(squares / freedom * np.linalg.inv(design.T @ design).diagonal())
    low, high = stats.t.interval(0.95, freedom, estimate, error)
    posterior = samples.summary(names=[f"beta{k}" for k in range(len(estimate))])[["mean", "sd", "hdi_low", "hdi_high"]]
    both = posterior.assign(least_squares=estimate, se=error, low=low, high=high)
    return both.set_axis(["intercept", *covariates])


def regressions(folder: Path) -> None:
    table = pd.read_csv(MODELS / "ern_anxiety_standin.csv").rename(columns={"ern_mean": "ern"})
    show("The first and last rows of the synthetic data", pd.concat([table.head(), table.tail()]).set_index("id"))
    fits = {}
    for number, covariates in (1, ["anxiety"]), (2, ["anxiety", "sex"]):
        model = jags_model(MODELS / f"ern_model{number}.bug", {**table, "n": len(table)}, n_chains=2, seed=number)
        samples = fits[f"Model {number}"] = model.sample(n_iter=20_000, n_burnin=10_000)
        show(f"Model {number}", coefficients(samples, table, covariates))
        print(samples.convergence())
    first, second = fits.values()

    # These are the priors in the model string. The report's prose describes wider ones.
    prior = first.prior(["beta0", "beta1", "sigma"], n_draws=40_000, seed=1)
    show("95% prior intervals", prior.summary()[["hdi_low", "hdi_high"]])

    grid = {"anxiety": np.linspace(table["anxiety"].min(), table["anxiety"].max(), 20)}
    save(plots.pairs(first, ["beta0", "beta1"]), folder / "coefficients.png")
    save(plots.regression(first, "anxiety", data=grid), folder / "regression_bands.png")
    save(plots.regression(first, "anxiety", lines=100), folder / "regression_lines.png")

    show("Leave-one-out cross-validation", compare(fits))
    show("WAIC", compare(fits, "waic"))
    show("Model 1 against Model 2, by bridge sampling", bayes_factor(first, second))
    show("The same from Model 2 alone, by the Savage-Dickey ratio", savage_dickey(second, "beta2"))


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    elicited_priors()
    weight_of_the_prior(folder)
    regressions(folder)
    print(f"\nThe pictures are in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "ern_figures"))

"""Five cases in PyMC, each with the posterior of its model.bug and with its names for what is monitored.

All are vectorised, and drop missing responses. ``centred`` is the form of the random effects; each default is the form
that gave nutpie more effective draws a second. A log-normal or gamma prior is sampled on the log scale by PyMC itself.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

Data = dict[str, np.ndarray]


def _codes(index: np.ndarray) -> np.ndarray:
    return index.astype(int) - 1


def _effects(name: str, mean: Any, sd: Any, size: np.ndarray, centred: bool) -> pt.TensorVariable:
    if centred:
        return pm.Normal(name, mean, sd, shape=int(size))
    return pm.Deterministic(name, mean + sd * pm.Normal(f"{name}_z", shape=int(size)))


def _bernoulli_logit(y: np.ndarray, logit: pt.TensorVariable) -> None:
    """One softplus a row, where pm.Bernoulli's density has two and a switch."""
    pm.Potential("likelihood", -pt.softplus((1 - 2 * y) * logit).sum())


def logistic_regression(data: Data, centred: bool = True) -> None:
    alpha = pm.Normal("alpha", 0, tau=0.001)
    beta = pm.Normal("beta", 0, tau=0.001, shape=int(data["P"]))
    _bernoulli_logit(data["y"], alpha + pt.dot(data["X"], beta))
    pm.Deterministic("odds_ratio", pt.exp(beta))
    pm.Deterministic("risk_new", pt.sigmoid(alpha + pt.dot(data["x_new"], beta)))


def irt_2pl(data: Data, centred: bool = True) -> None:
    theta = pm.Normal("theta", shape=int(data["n_person"]))
    a = pm.LogNormal("a", 0, 0.5, shape=int(data["n_item"]))
    b = _effects("b", pm.Normal("mu_b", 0, tau=0.1), pm.Uniform("sigma_b", 0, 5), data["n_item"], centred)
    person, item = np.nonzero(~np.isnan(data["Y"]))
    _bernoulli_logit(data["Y"][person, item], a[item] * (theta[person] - b[item]))


def poisson_glmm_crossed(data: Data, centred: bool = True) -> None:
    seen = ~np.isnan(data["count"])
    log_rate = np.log(data["hours"][seen]) + pm.Normal("mu", 0, 10)
    for name in "time", "rain":
        log_rate += pm.Normal(f"b.{name}", 0, 10) * data[name][seen]
    for name in "site", "year":
        effect = _effects(f"{name}.eff", 0, pm.Uniform(f"sd.{name}", 0, 5), data[f"n{name}"], centred)
        log_rate += effect[_codes(data[name][seen])]
    pm.Potential("likelihood", (data["count"][seen] * log_rate - pt.exp(log_rate)).sum())


def varying_slopes_wishart(data: Data, centred: bool = True) -> None:
    # Bartlett's decomposition: with R the identity, Omega is L L' for the lower triangle L of these three.
    l11, l22 = pt.sqrt(pm.ChiSquared("l11_squared", 3)), pt.sqrt(pm.ChiSquared("l22_squared", 2))
    l21 = pm.Normal("l21")
    gamma0, gamma1, gamma_trt = (pm.Normal(name, 0, 1000) for name in ("gamma0", "gamma1", "gamma_trt"))
    mean_slope = gamma1 + gamma_trt * data["treated"]
    slope = _effects("slope", mean_slope, 1 / l22, data["J"], centred)
    intercept = _effects("intercept", gamma0 - l21 / l11 * (slope - mean_slope), 1 / l11, data["J"], centred)
    sigma_y = pm.Deterministic("sigma_y", pm.Gamma("tau_y", 0.001, 0.001) ** -0.5)
    subject = _codes(data["subject"])
    pm.Normal("y", intercept[subject] + slope[subject] * data["time"], sigma_y, observed=data["y"])
    norm = pt.sqrt(l21**2 + l22**2)
    pm.Deterministic("B", pt.stack([intercept, slope], axis=1))
    pm.Deterministic("sigma_b", pt.stack([norm / (l11 * l22), 1 / l22]))
    pm.Deterministic("rho", -l21 / norm)


def pharmacokinetic_mixed(data: Data, centred: bool = True) -> None:
    mu = pm.Normal("mu", 0, 10, shape=3, initval=np.array([1.0, 3.0, 0.0]))
    omega = pm.Deterministic("omega", pm.Gamma("prec", 0.01, 0.01, shape=3) ** -0.5)
    means = mu[0] + pm.Normal("b.wt", 0, 10) * np.log(data["wt"] / 70), mu[1], mu[2]
    log_cl, log_v, log_gap = (_effects(f"theta{k}", means[k], omega[k], data["nsub"], centred) for k in range(3))
    ke, gap = pt.exp(log_cl - log_v), pt.exp(log_gap)
    ka = pm.Deterministic("ka", ke + gap)
    log_scale = np.log(data["dose"]) + pt.log(ka) - log_v - log_gap
    who, time = _codes(data["id"]), data["time"]
    log_prediction = log_scale[who] - ke[who] * time + pt.log1mexp(-gap[who] * time)
    sigma = pm.Deterministic("sigma", pm.Gamma("tau", 0.001, 0.001) ** -0.5)
    pm.Normal("log_conc", log_prediction, sigma, observed=np.log(data["conc"]))
    pm.Deterministic("CL", pt.exp(log_cl))
    pm.Deterministic("CL.pop", pt.exp(mu[0]))
    pm.Deterministic("V.pop", pt.exp(mu[1]))
    pm.Deterministic("half.life", np.log(2) * pt.exp(mu[1] - mu[0]))


PORTS = {
    port.__name__.replace("_", "-"): port
    for port in (logistic_regression, irt_2pl, poisson_glmm_crossed, varying_slopes_wishart, pharmacokinetic_mixed)
}

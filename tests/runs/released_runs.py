"""The runs behind the files in ``released/``, one for each family of samplers. All their data are synthetic.

Version 0.2.0 (commit 7c1e955) wrote those files with ``python released_runs.py released``. They never change.
"""

import contextlib
import json
import pickle
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from pyjags_lite import jags_model, load_model


class Case(NamedTuple):
    code: str
    data: dict
    names: list[str]
    samplers: str = "auto"
    response: str | None = None


Y = [0.3, 2.9, 1.1, 5.2, 4.4, 0.8, 3.1, 6.0]
GROUPS = [1, 2, 3, 4, 1, 2, 3, 4]
WRITTEN_OUT = "\n".join(
    f"b{i} ~ dnorm(a, 1)  s[{i}] ~ dunif(0, {i + 1})  y{i} ~ dnorm(b{i} + {i / 8}, 1 + s[{i}])"
    for i in range(21, 0, -1)
)
CASES = {
    "gibbs": Case(
        """b[2] ~ dnorm(0, 1)  sd[1] ~ dunif(0, 5)  b[1] ~ dnorm(0, 1)  sd[2] ~ dunif(0, 5)  gap ~ dexp(0.3)
        p[1:3] ~ ddirch(ones)  Omega[1:2, 1:2] ~ dwish(R, 3)  new ~ dnorm(gap, 1)
        for (i in 1:8) { z[i] ~ dcat(p)  y[i] ~ dnorm(b[g[i]] + gap * z[i], 1 / sd[g[i]]^2) }
        for (i in 1:2) { v[i, 1:2] ~ dmnorm(b, Omega) }""",
        {"y": Y, "g": list("uvuvvuuv"), "ones": [1, 1, 1], "R": [[1, 0], [0, 1]], "v": [[0.2, 1], [-1, 0.4]]},
        ["b", "gap", "new", "z[2:3]", "p", "Omega"],
        "gibbs",
    ),
    "rescaled": Case(
        """a ~ dnorm(0, 0.1)  sd ~ dunif(0, 3)
        for (j in 1:4) { u[j] ~ dnorm(a, 1 / sd^2) }  for (i in 1:8) { y[i] ~ dpois(exp(u[g[i]])) }""",
        {"y": [0, 2, 1, 3, 1, 0, 2, 1], "g": GROUPS},
        ["a", "sd", "u"],
    ),
    "chains": Case(
        """phi ~ dbeta(1, 1)  p ~ dbeta(1, 1)
        for (i in 1:3) { z[i, 1] <- 1
          for (t in 2:4) { z[i, t] ~ dbern(phi * z[i, t - 1])  y[i, t - 1] ~ dbern(p * z[i, t]) } }""",
        {"y": [[1, 0, 0], [0, 1, 0], [0, 0, 0]]},
        ["phi", "p", "z[3,2:4]"],
    ),
    "abundance": Case(
        """rate ~ dgamma(2, 0.5)  p ~ dbeta(2, 2)
        for (i in 1:3) { N[i] ~ dpois(rate)  for (j in 1:2) { y[i, j] ~ dbin(p, N[i]) } }""",
        {"y": [[1, 2], [4, 3], [0, 1]]},
        ["rate", "p", "N"],
    ),
    "circuit": Case(
        """psi ~ dbeta(1, 1)  theta ~ dbeta(1, 1)  p ~ dbeta(1, 1)
        for (i in 1:3) { z[i] ~ dbern(psi)
          for (j in 1:3) { a[i, j] ~ dbern(theta * z[i])  y[i, j] ~ dbin(p * a[i, j], 3) } }""",
        {"y": [[0, 2, 0], [0, 0, 0], [1, 0, 3]]},
        ["psi", "theta", "p", "z"],
    ),
    "normal_block": Case(
        """step ~ dgamma(2, 1)  noise ~ dgamma(2, 1)  x[1] ~ dnorm(0, 0.1)
        for (t in 2:24) { x[t] ~ dnorm(x[t - 1], step) }  for (t in 1:24) { y[t] ~ dnorm(x[t], noise) }""",
        {"y": Y * 3},
        ["step", "noise", "x[1:2]"],
    ),
    "wide_counts": Case(
        """phi ~ dbeta(2, 2)  N[1] ~ dpois(3000)
        for (t in 2:4) { N[t] ~ dpois(2 * phi * N[t - 1]) }  for (t in 1:4) { y[t] ~ dnorm(N[t], 1e-5) }""",
        {"y": [3100, 2800, 3300, 3500]},
        ["phi", "N"],
    ),
    "indicators": Case(
        """for (j in 1:16) { on[j] ~ dbern(0.3)  b[j] ~ dnorm(0, 1)  effect[j] <- on[j] * b[j] }  tau ~ dgamma(1, 1)
        for (i in 1:8) { y[i] ~ dnorm(inprod(effect, x[i, ]), tau) }""",
        {"y": Y, "x": [[(i * j) % 7 - 3 for j in range(1, 17)] for i in range(1, 9)]},
        ["on[1:2]", "b[1:2]", "tau"],
    ),
    "exchange": Case(
        """for (j in 1:3) { rate[j] ~ dgamma(j, 0.5)  n[j] ~ dpois(rate[j])  y[j] ~ dnorm(n[j], 0.2) }
        total ~ dsum(n[1], n[2], n[3])""",
        {"total": 12, "y": [2.2, 3.5, 7.1]},
        ["rate", "n"],
        response="y",
    ),
    "written_out": Case(
        f"a ~ dnorm(0, 0.1)\n{WRITTEN_OUT}", {f"y{i}": Y[i % 8] for i in range(1, 22)}, ["a", "b2", "b17", "s[3]"]
    ),
    # Every kind of transform that has an origin since 0.3.0, some with bounds that have one too.
    "far_bounds": Case(
        """b[1] ~ dunif(-1e10, 1)  b[2] ~ dunif(-1e9, 1e6)  b[3] ~ dnorm(0, 1) T(-9e4, )  b[4] ~ dnorm(0, 1) T(, 500)
        low ~ dunif(-300, 200)  b[5] ~ dnorm(0, 1) T(low, )  b[6] ~ dunif(low, 700)  b[7] ~ dunif(-50, -2)
        seen ~ dnorm(low, 0.01)  for (i in 1:7) { y[i] ~ dnorm(b[i], 4) }""",
        {"y": [0.3, 2.9, 1.1, 5.2, 4.4, 0.8, -3.1], "seen": -150},
        ["b", "low"],
    ),
}
N_DRAWS = 24


def start(name):
    case = CASES[name]
    return jags_model(f"model {{ {case.code} }}", case.data, n_chains=2, n_adapt=300, seed=1, samplers=case.samplers)


def sample(model, name, checkpoint=None):
    return model.sample(CASES[name].names, 2 * N_DRAWS, n_burnin=10, thin=2, checkpoint=checkpoint)


def drawn(samples):
    return {"columns": samples.columns, "iterations": samples.iterations, "sums": samples.draws.sum((0, 1))}


def fitted(samples, name, n_draws=None):
    """Figures that need every parameter of the first draws, and no random number."""
    response = CASES[name].response
    means = samples.predict(response=response, expected=True).draws[:, :n_draws].mean((0, 1))
    terms = samples.fit.log_likelihood(response, True).pointwise[:, :n_draws].mean((0, 1))
    return {"means": means, "log likelihood": terms}


def _stop_halfway(checkpoint):
    if checkpoint.recording.count >= N_DRAWS // 2:
        raise KeyboardInterrupt


def _write(name, folder):
    model = start(name)
    samples = sample(model, name, folder / "finished")
    model.save(folder / "model.pjl")
    samples.save(folder / "samples.zip")
    (folder / "model.pickle").write_bytes(pickle.dumps(model))
    (folder / "samples.pickle").write_bytes(pickle.dumps(samples))
    with (
        mock.patch("pyjags_lite.runs.checkpoints.Checkpoint.write_if_due", _stop_halfway),
        mock.patch("pyjags_lite.engine.chains._CHUNK_SECONDS", 1e-9),
        contextlib.suppress(KeyboardInterrupt),
    ):
        sample(start(name), name, folder / "unfinished")
    runs = {"finished": samples, "unfinished": load_model(folder / "unfinished").partial_samples()}
    expected = {run: drawn(s) | fitted(s, name) for run, s in runs.items()}
    expected |= {
        "loo": samples.loo(CASES[name].response).ic,
        "state": model.state(),
        "methods": list(model.samplers()["method"]),
    }
    (folder / "expected.json").write_text(json.dumps(expected, default=lambda array: array.tolist()))


if __name__ == "__main__":
    for name in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            _write(name, Path(scratch))
            shutil.make_archive(str(Path(sys.argv[1], name)), "xztar", scratch, owner="root", group="root")

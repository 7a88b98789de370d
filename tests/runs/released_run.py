"""The run behind the files in ``released/``. As a script under version 0.1.0, it wrote them; they never change."""

import json
import pickle
import sys
from pathlib import Path

from pyjags_lite import jags_model, load_model
from pyjags_lite.engine import chains
from pyjags_lite.runs.checkpoints import Checkpoint

# Every kind of coordinate, with written-out statements interleaved, so that a new order of them would show.
CODE = """model {
  b[2] ~ dnorm(0, 1)  sd[1] ~ dunif(0, 5)  b[1] ~ dnorm(0, 1)  sd[2] ~ dunif(0, 5)  gap ~ dexp(0.3)
  p[1:3] ~ ddirch(ones)
  for (i in 1:8) { z[i] ~ dcat(p)  y[i] ~ dnorm(b[g[i]] + gap * z[i], 1 / sd[g[i]]^2) }
  new ~ dnorm(gap, 1)
}"""
DATA = {"y": [0.3, 2.9, 1.1, 5.2, 4.4, 0.8, 3.1, 6.0], "g": list("uvuvvuuv"), "ones": [1, 1, 1]}  # synthetic
RUN = {"names": ["b", "gap", "new", "z[2:3]"], "n_iter": 120, "n_burnin": 10, "thin": 2}


def start():
    return jags_model(CODE, DATA, n_chains=2, n_adapt=200, seed=1)


def described(samples):
    return {"columns": samples.columns, "iterations": samples.iterations.tolist(), "sums": samples.draws.sum((0, 1))}


def fitted(samples, n_draws=None):
    """Figures that need every parameter of the first draws, and no random number."""
    means = samples.predict(expected=True)["y"][:, :n_draws].mean((0, 1))
    terms = samples.fit.log_likelihood(None, True).pointwise[:, :n_draws].mean((0, 1))
    return {"means": means, "log likelihood": terms}


def _stop_halfway(checkpoint):
    if checkpoint.recording.count >= 30:
        raise KeyboardInterrupt


def _write(folder):
    samples = start().sample(**RUN, checkpoint=folder / "finished")
    samples.save(folder / "samples.zip")
    (folder / "samples.pickle").write_bytes(pickle.dumps(samples))
    Checkpoint.write_if_due, chains._CHUNK_SECONDS = _stop_halfway, 1e-9
    try:
        start().sample(**RUN, checkpoint=folder / "unfinished")
    except KeyboardInterrupt:
        partial = load_model(folder / "unfinished").partial_samples()
    expected = {name: described(s) | fitted(s) for name, s in {"finished": samples, "unfinished": partial}.items()}
    expected["loo"] = samples.loo().ic
    (folder / "expected.json").write_text(json.dumps(expected, default=lambda array: array.tolist()) + "\n")


if __name__ == "__main__":
    _write(Path(sys.argv[1]))

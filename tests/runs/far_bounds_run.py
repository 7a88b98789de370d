"""The run behind the files in ``far_bounds/``. As a script under version 0.2.0, it wrote them; they never change."""

import json
import pickle
import sys
from pathlib import Path

from released_run import _stop_halfway, described

from pyjags_lite import jags_model, load_model
from pyjags_lite.engine import chains
from pyjags_lite.runs.checkpoints import Checkpoint

# Every kind of chart that has an origin, some with bounds that have one too.
CODE = """model {
  b[1] ~ dunif(-1e10, 1)  b[2] ~ dunif(-1e9, 1e6)  b[3] ~ dnorm(0, 1) T(-9e4, )  b[4] ~ dnorm(0, 1) T(, 500)
  low ~ dunif(-300, 200)  b[5] ~ dnorm(0, 1) T(low, )  b[6] ~ dunif(low, 700)  b[7] ~ dunif(-50, -2)
  seen ~ dnorm(low, 0.01)
  for (i in 1:7) { y[i] ~ dnorm(b[i], 4) }
}"""
DATA = {"y": [0.3, 2.9, 1.1, 5.2, 4.4, 0.8, -3.1], "seen": -150}  # synthetic
RUN = {"names": ["b", "low"], "n_iter": 120, "n_burnin": 10, "thin": 2}


def start():
    return jags_model(CODE, DATA, n_chains=2, n_adapt=200, seed=1)


def _write(folder):
    model = start()
    samples = model.sample(**RUN, checkpoint=folder / "finished")
    model.save(folder / "model.pjl")
    (folder / "samples.pickle").write_bytes(pickle.dumps(samples))
    Checkpoint.write_if_due, chains._CHUNK_SECONDS = _stop_halfway, 1e-9
    try:
        start().sample(**RUN, checkpoint=folder / "unfinished")
    except KeyboardInterrupt:
        assert load_model(folder / "unfinished").partial_samples().n_draws == 30
    expected = described(samples) | {"loo": samples.loo(response="y").ic}
    (folder / "expected.json").write_text(json.dumps(expected, default=lambda array: array.tolist()) + "\n")


if __name__ == "__main__":
    _write(Path(sys.argv[1]))

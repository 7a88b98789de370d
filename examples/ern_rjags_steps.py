"""Model 1 of the founding report, step for step as it is run from rjags. The data are synthetic."""

from pathlib import Path

import pandas as pd

from pyjags_lite import coda_samples, jags_model

MODELS = Path(__file__).resolve().parent.parent / "models"

table = pd.read_csv(MODELS / "ern_anxiety_standin.csv")
data = {"ern": table["ern_mean"], "anxiety": table["anxiety"], "n": len(table)}
inits = {"beta0": 0.5, "beta1": -0.5, "sigma": 1.0}

# In R: jags.model(file, data, inits, n.chains = 2)
model = jags_model(MODELS / "ern_model1.bug", data=data, inits=inits, n_chains=2, seed=1)
# In R: update(model, 10000)
model.update(10_000)
# In R: coda.samples(model, c("beta0", "beta1", "sigma"), n.iter = 20000)
samples = coda_samples(model, ["beta0", "beta1", "sigma"], n_iter=20_000)

print(samples.summary().round(2).to_string())

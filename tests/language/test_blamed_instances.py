"""An error about a matrix or a vector names the pass at fault, which is the fourth in every case here."""

import re

import numpy as np
import pytest

from pyjags_lite import JagsError, jags_model

S = np.array([[[0.04, 0.01], [0.01, 0.09]]] * 5)
S[3, 0, 1] = S[3, 1, 0] = 0.25
DATA = {"S": S, "off": [0, 0, 0, 50, 0], "y": np.full((5, 2), 0.2), "P": np.eye(5), "size": [2, 2, 2, 1, 2]}
DATA["group"] = [1, 1, 2, 4, 4]
RANDOM = "V[s, 1, 1] <- 1  V[s, 2, 2] <- 1  V[s, 1, 2] <- r + off[s]  V[s, 2, 1] <- r + off[s]  "


@pytest.mark.parametrize(
    "body",
    [
        "a[s, 1:2, 1:2] <- inverse(S[s, , ])",
        "a[s] <- logdet(S[group[s], , ])",
        "a[s] <- sum(inverse(S[s, 1:(3 - size[s]), 1:(3 - size[s])]))",
        "a[s, 1:2, 1:2] <- mexp(S[s, , ] * exp(100 * off[s]))",
        "a[s] <- ifelse(off[s] > 0, logdet(S[s, , ]), 0)",
        "a[s] <- sd(y[s, 1:size[s]])",
        "a[s, 1:2] ~ dmnorm(y[s, 1:size[s]], S[1, , ])",
        "z[s] ~ dcat(P[s, ])  a[s] <- logdet(S[z[s], , ])",
        "z[s] ~ dcat(P[s, ])  a[s, 1:2] ~ dmnorm(c(0, 0), S[z[s], , ])",
        "a[s, 1:2] <- sort(log(c(r, 1 - off[s])))",
        RANDOM + "a[s, 1:2, 1:2] <- inverse(V[s, , ])",
        RANDOM + "a[s] <- 1 + logdet(V[group[s], , ])",
        RANDOM + "a[s] <- r  y[s, ] ~ dmnorm(c(0, 0), inverse(V[s, , ]))",
    ],
)
def test_the_right_one_is_named(body):
    data = {name: values for name, values in DATA.items() if f"{name}[" in body}
    code = f"model {{ r ~ dunif(0.1, 0.2)  for (s in 1:5) {{ {body} }} }}"
    with pytest.raises(JagsError) as caught:
        jags_model(code, data, n_chains=1, n_adapt=0, seed=1).sample("a", 5)
    said = "\n".join(line for line in str(caught.value).split("\n") if "|" not in line)
    assert re.findall(r"\b[ay]\[(\w+)", said) == ["4"]

"""Matrices that are fixed but for one or two scalars have the right densities, and are never factorised in a sweep."""

import numpy as np
import pytest
from scipy import stats

from pyjags_lite import JagsError, jags_model
from pyjags_lite.native.definitions import RoutineCall

N = 6
GENERATOR = np.random.default_rng(1)
K = np.exp(-abs(np.subtract.outer(*[GENERATOR.random(N)] * 2)))
W = np.eye(N, k=1) + np.eye(N, k=-1)
D, I = np.diag(W.sum(axis=1)), np.eye(N)  # noqa: E741
Y = GENERATOR.normal(size=(3, N))
DATA = {"K": K, "minus": -K, "W": W, "D": D, "share": np.linalg.inv(D) @ W, "Id": I, "y": Y, "w": [0.5, 1, 3]}
CELLS = "for (i in 1:6) { for (j in 1:6) { M[i, j] <- %s } }"
MIRRORED = "for (i in 1:6) { M[i, i] <- %s  for (j in (i + 1):6) { M[i, j] <- %s  M[j, i] <- M[i, j] } }"

# How the matrix is written, the relations that it needs, and its value for a, b and the row's weight.
PENCILS = [
    ("a * K", "", lambda a, b, w: a * K),
    ("K[, ] / (a * b)", "", lambda a, b, w: K / (a * b)),
    ("-a * minus", "", lambda a, b, w: a * K),
    ("w[r] * a * K", "", lambda a, b, w: w * a * K),
    ("inverse(a * K)", "", lambda a, b, w: np.linalg.inv(a * K)),
    ("inverse(K * (a + w[r]))", "", lambda a, b, w: np.linalg.inv((a + w) * K)),
    ("M", CELLS % "K[i, j] * exp(a)", lambda a, b, w: np.exp(a) * K),
    ("M", "M <- a * (D - b * W)", lambda a, b, w: a * (D - b * W)),
    ("M", "M <- a * D %*% (Id - b * share)", lambda a, b, w: a * (D - b * W)),
    ("M", CELLS % "a * K[i, j] + equals(i, j) * b", lambda a, b, w: a * K + b * I),
    ("M", MIRRORED % ("a^2 + 0.1", "a^2 * K[i, j]"), lambda a, b, w: a**2 * K + 0.1 * I),
    ("M", MIRRORED % ("1", "b"), lambda a, b, w: b + (1 - b) * I),
    ("a * K + w[r] * b * Id", "", lambda a, b, w: a * K + w * b * I),
]
OTHERS = [
    ("a * K + b * Id + D", "", lambda a, b, w: a * K + b * I + D),
    ("M", CELLS % "K[i, j]^a", lambda a, b, w: K**a),
]
LAWS = {
    "dmnorm(m, %s)": lambda matrix: stats.multivariate_normal(np.ones(N), np.linalg.inv(matrix)),
    "dmnorm.vcov(m, %s)": lambda matrix: stats.multivariate_normal(np.ones(N), matrix),
    "dmt(m, %s, 5)": lambda matrix: stats.multivariate_t(np.ones(N), np.linalg.inv(matrix), df=5),
}


def model_of(law, relations, a="dunif(0.2, 2)", **options):
    code = f"model {{ a ~ {a}  b ~ dunif(0, 0.9)  m <- rep(1, 6)  {relations}  for (r in 1:3) {{ y[r, ] ~ {law} }} }}"
    data = {name: value for name, value in DATA.items() if name in code}
    return jags_model(code, data, n_chains=1, seed=1, **options)


@pytest.mark.filterwarnings("ignore:.*unused")
@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("case", PENCILS + OTHERS, ids=lambda case: f"{case[0]} {case[1]}")
def test_the_density(law, case):
    written, relations, value = case
    model = model_of(law % written, relations, n_adapt=0)
    samples = model.sample(["a", "b", "deviance"], 3)
    for a, b, deviance in zip(*[np.ravel(samples[name]) for name in ("a", "b", "deviance")], strict=True):
        exact = sum(LAWS[law](value(a, b, w)).logpdf(y) for w, y in zip(DATA["w"], Y, strict=True))
        assert deviance == pytest.approx(-2 * exact, rel=1e-10)
    assert any(isinstance(step, RoutineCall) for step in model._runner.chains.joint.stored) == (case in OTHERS)


@pytest.mark.filterwarnings("ignore:.*unused")
@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize(("written", "least"), [("a * K", 0), ("a * Id + W", np.linalg.eigvalsh(W).max())])
def test_the_matrix_stays_positive_definite(law, written, least):
    assert np.min(model_of(law % written, "", "dnorm(2, 0.01)", n_adapt=100).sample("a", 300)["a"]) > least


@pytest.mark.filterwarnings("ignore:.*unused")
def test_a_matrix_that_is_not_symmetric_is_still_refused():
    with pytest.raises(JagsError):
        model_of("dmnorm(m, a * (Id + 0.1 * share))", "")

"""A normal model of a handful of data keeps plain Gibbs draws, where they mix."""

import numpy as np
from sampler_harness import Exact, between, fit, plan_of

X, Y = np.array([-1.5, -0.5, 0, 0.5, 1.5]), np.array([0.2, 1.9, 1.1, 2.6, 2.4])
CODE = """a ~ dnorm(0, 1e-6)  b ~ dnorm(0, 1e-6)  tau ~ dgamma(0.001, 0.001)
for (i in 1:5) { y[i] ~ dnorm(a + b * x[i], tau) }"""


def test_the_gibbs_plan_is_kept_and_exact():
    squares = np.polyfit(X, Y, 1, full=True)[1][0]
    model = Exact(
        CODE,
        {"x": X, "y": Y},
        {"tau": between(0, 40, 8000)},
        lambda tau: 0.501 * np.log(tau) - (0.001 + squares / 2) * tau,
        "conjugate normal; conjugate gamma",
    ).check("auto")
    assert "Hamiltonian" not in plan_of(model)


def test_correlated_coefficients_go_back_to_paths():
    assert fit(CODE, {"x": X + 30, "y": Y}, "auto", "Hamiltonian").sample("b", 4000).summary()["ess_bulk"].min() > 400

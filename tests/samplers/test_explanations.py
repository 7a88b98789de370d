"""What ``samplers(explain=True)`` adds to the plan."""

import pickle

from sampler_harness import fit


def reasons(model, method):
    table = model.samplers(explain=True)
    return dict(table[table.method == method][["nodes", "reason"]].to_numpy())


def test_methods_that_were_passed_over():
    code = "c ~ dunif(0, 3)  b ~ dnorm(0, 1)  for (i in 1:3) { y[i] ~ dpois(exp(b + step(i - c))) }"
    model = fit(code, {"y": [1, 4, 5]}, "auto")
    assert "comparison" in reasons(model, "not Hamiltonian")["c"]
    assert "long chain" in reasons(model, "not integrated out")["b"]
    assert set(model.samplers().method) == {"slice", "Hamiltonian"}


def test_why_discrete_nodes_are_not_summed_out():
    code = "for (k in 1:40) { z[k] ~ dbern(0.5) }  y ~ dnorm(inprod(z, sqrt(1:40)), 1)"
    assert list(reasons(fit(code, {"y": 80}, "auto"), "not summed out")) == ["z"]


def test_the_findings_of_the_warm_up_survive_saving():
    model = fit("a ~ dnorm(0, 1)  b ~ dgamma(3, 2)  y ~ dunif(a, a + b)", {"y": 0.3}, "auto")
    assert model.samplers(explain=True).reason.str.contains("Gibbs updates run beside").any()
    assert pickle.loads(pickle.dumps(model)).samplers(explain=True).equals(model.samplers(explain=True))

import numpy as np
import pytest

from pyjags_lite import JagsError, Model, jags_model

MIXTURE = """model {
  for (i in 1:3) {
    z[i] ~ dcat(p)
    m[i] <- mu[z[i]] + exp(b * x[i]) * a[g[i]]
    y[i] ~ dnorm(m[i], 1 / s^2) T(low,)
    running[i] <- sum(m[1:i])
  }
  for (k in 1:2) { mu[k] ~ dnorm(0, 1)  a[k] ~ dnorm(0, 1) }
  p ~ ddirch(ones)  b ~ dnorm(0, 1)  s ~ dexp(1)
}"""
DATA = {"x": [0, 1, 2], "g": [2, 1, 2], "y": [1, None, 3], "low": -9, "ones": [1, 1]}


@pytest.fixture(scope="module")
def graph():
    return Model(MIXTURE, DATA).graph


@pytest.mark.parametrize(
    ("name", "parents"),
    [
        ("m[1]", "a[2] b g[1] mu[1] mu[2] x[1] z[1]"),  # b stays, though x[1] is 0
        ("y[2]", "low m[2] s"),
        ("running[2]", "m[1] m[2]"),
        ("z", "p[1] p[2]"),
        ("p[2]", "ones[1] ones[2]"),
        ("b", ""),
        ("x[1]", ""),
    ],
)
def test_parents(graph, name, parents):
    assert graph.parents(name) == parents.split()


def test_children_mirror_parents(graph):
    names = [f"{name}[{i + 1}]" if n > 1 else name for name, (n,) in graph.shapes.items() for i in range(n)]
    upward = {(parent, name) for name in names for parent in graph.parents(name)}
    assert upward == {(name, child) for name in names for child in graph.children(name)}
    assert graph.children("a[2]") == ["m[1]", "m[3]"]


def test_sizes(graph):
    assert graph.sizes == (2, 11, 6, 9)
    assert graph.elements("m[2:3]") == ["m[2]", "m[3]"]
    assert "2 observed, 11 unobserved" in repr(graph)


@pytest.mark.parametrize(("name", "message"), [("runing", "Did you mean running"), ("m[4]", "m has 3 elements")])
def test_unknown_nodes(graph, name, message):
    with pytest.raises(JagsError, match=message):
        graph.parents(name)


def test_drawing_nests_and_shares_plates():
    code = """model {
      for (i in 1:2) { a[i] ~ dnorm(0, 1) }
      for (i in 1 : 2) { for (j in 1:2) { y[i, j] ~ dnorm(a[i] + t[j], 1) } }
    }"""
    dot = Model(code, {"y": np.eye(2), "t": [1, 2]}).graph.to_dot()
    assert dot.count('label="i in 1:2"') == 1
    assert 'subgraph cluster_1_1 {\n      label="j in 1:2"\n      n1 [label="y[i, j]\\n~ dnorm"' in dot
    assert [line.strip() for line in dot.splitlines() if "->" in line] == ["n0 -> n1", "n2 -> n1"]


def test_comments_stay_text_in_a_drawing():
    dot = Model('model { x[1 /* "] \\N &lt; */ ] ~ dnorm(0, 1) }').graph.to_dot()
    assert r'label="x[1 /* \"] \\N &amp;lt; */ ]\n~ dnorm"' in dot


def test_looking_does_not_change_the_draws():
    looked, other = (jags_model(MIXTURE, DATA, n_chains=1, n_adapt=0, seed=1) for _ in range(2))
    looked.graph.to_dot()
    np.testing.assert_array_equal(looked.sample(n_iter=5).draws, other.sample(n_iter=5).draws)

"""What an error tells someone who has made a common mistake."""

import pytest

from pyjags_lite import JagsError, jags_model


@pytest.mark.parametrize(
    ("law", "value", "cure"),
    [
        ("dbern(p)", -999, "Here dbern gives nothing below 0 or above 1. If that is a code for a missing value"),
        ("dbin(p, 10)", 12, "Here dbin gives nothing below 0 or above 10. Check"),
        ("dpois(p)", 0.5, "dpois gives only whole numbers"),
        ("dgamma(2, p)", -2, "Here dgamma gives nothing below 0. Check"),
    ],
)
def test_an_impossible_value_is_set_against_the_possible_ones(law, value, cure):
    with pytest.raises(JagsError, match=cure):
        jags_model(f"model {{ p ~ dbeta(1, 1)  y ~ {law} }}", {"y": value}, seed=1)


def test_a_notebook_shows_the_callers_frames_and_the_message():
    def cell():
        jags_model("model { y ~ dnorm(a[0], 1) }", {"y": 1, "a": [1, 2]})

    with pytest.raises(JagsError) as caught:
        cell()
    *frames, message = caught.value._render_traceback_()
    assert [line.split()[-1] for line in frames if line.startswith("  File")] == ["cell"]
    assert message == f"ModelError: {caught.value}"

"""Tiny models with known outcomes, one a line in ``golden/``.

``language`` and ``library`` hold what JAGS 4.3.1 gives; ``pains`` holds models that it fails on. A case has ``values``
(every column, in order), ``moments`` (mean, sd and the mean's error) or ``error`` (what the message must name).
"""

import json
from pathlib import Path

import numpy as np
import pytest
from outcomes import assert_moments, columns

from pyjags_lite import JagsError

pytestmark = pytest.mark.filterwarnings("ignore::pyjags_lite.errors.JagsWarning")
FILES = sorted(Path(__file__).with_name("golden").glob("*.json"))
CASES = [case for path in FILES for case in json.loads(path.read_text())]


def cases_with(outcome):
    return pytest.mark.parametrize("case", [pytest.param(case, id=case["name"]) for case in CASES if outcome in case])


def run(case, **options):
    data, inits = ({k: np.array(v, float) for k, v in case.get(key, {}).items()} for key in ("data", "inits"))
    return columns(case["model"], data, case["monitor"] or None, inits=inits, **options)


@cases_with("values")
def test_values(case):
    found = run(case, n_adapt=0, n_iter=1)
    assert list(found) == list(case["values"])
    for name, expected in case["values"].items():
        expected = np.nan if expected in (None, "NA") else float(expected)
        round_off = 1e-12 if abs(expected) < 1e-300 or 1e-17 < abs(expected) < 1e-12 else 0
        np.testing.assert_allclose(found[name][0, 0], expected, rtol=1e-7, atol=round_off, err_msg=name)


@cases_with("moments")
def test_moments(case):
    found = run(case)
    for name, expected in case["moments"].items():
        assert_moments(found[name], expected["mean"], expected["sd"], expected["mcse"], name)


@cases_with("error")
def test_errors(case):
    with pytest.raises(JagsError) as caught:
        run(case, n_adapt=100, n_iter=1000)
    assert [word for word in case["error"]["mentions"] if word not in str(caught.value)] == []
    assert case["error"]["line"] in (None, caught.value.line)

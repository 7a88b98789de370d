"""Columns such as y.1, y.2 and y.3, given for the matrix y."""

import pickle

import numpy as np
import pandas as pd
import pytest

from pyjags_lite import DataError, JagsWarning, Model, jags_model

pytestmark = pytest.mark.filterwarnings("error")

LOOPS = "model {{ m ~ dnorm(0, 1)  for (i in 1:2) {{ for (j in 1:2) {{ {} }} }} }}".format
RESPONSE, LATENT = LOOPS("y[i, j] ~ dnorm(m, 1)"), LOOPS("z[i, j] ~ dnorm(m, 1)  y[i, j] ~ dnorm(z[i, j], 1)")
Y = [[1, 2], [3, np.nan]]


@pytest.mark.parametrize("form", ["y.{}", "y{}", "y_{}", "y {}", "y0{}", "y[,{}]", '"y[, {}]"'])
def test_columns_are_stacked_by_their_numbers(form, tmp_path):
    (path := tmp_path / "wide.csv").write_text(f"{form.format(2)},site,{form.format(1)}\n2,a,1\n,b,3\n")
    model = Model(RESPONSE, path, seed=1)
    np.testing.assert_equal(model.data(), {"y": Y})
    np.testing.assert_equal(pickle.loads(pickle.dumps(model)).data(), {"y": Y})


def test_column_10_follows_column_9():
    frame = pd.DataFrame({f"y{k}": [k, k] for k in range(1, 12)}).sort_index(axis=1)
    code = RESPONSE.replace("j in 1:2", "j in 1:11")
    assert Model(code, frame, seed=1).data()["y"][0].tolist() == list(range(1, 12))


def test_labels_share_one_coding_in_the_fit_and_in_new_data():
    code = "model { for (k in 1:3) { a[k] ~ dnorm(k, 1e6) }  for (i in 1:2) { y[i] ~ dnorm(a[g[i, 2]], 1e6) } }"
    model = jags_model(code, {"y": [3, 2], "g1": ["u", "w"], "g2": ["w", "v"], "g3": [None, None]}, seed=1)
    np.testing.assert_equal(model.data()["g"], [[1, 3, np.nan], [3, 2, np.nan]])
    predicted = model.sample(n_iter=10).predict({"g1": ["v", "v"], "g2": ["u", "w"]})
    assert (predicted["y"].round() == [1, 3]).all()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y1": [1, 2], "y3": [1, 2]}, "from y1, y3: there is no column 2"),
        ({"y0": [1, 2], "y1": [1, 2]}, "y0 is not column 1"),
        ({"y1": [1, 2], "y.2": [1, 2]}, "y1 and y.2 are numbered in two ways"),
        ({"y1": [1, 2], "y2": [1]}, "y1 has 2 values and y2 has 1"),
        ({"y1": [1, 2], "y2": ["a", "b"]}, "y2 holds labels and y1 numbers"),
        ({"y1": [1, 2], "y2": [1, "?"]}, "y2 also holds numbers"),
    ],
)
def test_doubtful_columns_are_refused(data, message):
    with pytest.raises(DataError, match=message):
        Model(RESPONSE, data)


def test_only_a_matrix_is_stacked():
    with pytest.raises(DataError, match="joined only for a matrix"):
        Model(LOOPS("y[i, j, 1] ~ dnorm(m, 1)"), {"y.1.1": [1, 2], "y.2.1": [1, 2]})


def test_spare_columns_stay_spare():
    spare = {"y": Y, "y1": [5, 5], "z1": [1, 2], "z2": [3, 4]}
    assert "z" not in Model(LOOPS("z[i, j] <- m  y[i, j] ~ dnorm(z[i, j], 1)"), spare, seed=1).data()
    assert np.isnan(Model(LATENT, spare | {"z": None}, seed=1).data()["z"])
    with pytest.warns(JagsWarning, match="z is taken as unobserved, though the data have z1, z2"):
        assert "z" not in Model(LATENT, spare, seed=1).data()


@pytest.mark.parametrize(("rest", "form"), [({"y": Y}, "z[,{}]"), ({"y1": [0, 0], "y2": [0, 0]}, "z{}")])
def test_a_covariate_with_a_prior_is_stacked_if_that_is_plainly_meant(rest, form):
    columns = {form.format(1): [1, 3], form.format(2): [2, None]}
    np.testing.assert_equal(Model(LATENT, rest | columns, seed=1).data()["z"], Y)

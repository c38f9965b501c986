"""``poly``, against R 4's `lm` and lme4's `lmer` on ChickWeight."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gampymc as gm
from gampymc.data.table import Table

pytestmark = pytest.mark.filterwarnings("ignore::gampymc.GAMWarning")

FEW = {"inference": "plugin", "draws": 4, "chains": 2}
CHICKS = pd.read_csv("examples/data/chickweight.csv")
TIMES = Table.read({"Time": [0, 7, 30]})
# predict(poly(Time, 3), c(0, 7, 30))
COLUMNS = np.array(
    [
        [-0.0660209381, 0.0720022353, -0.0652406695],
        [-0.0229021785, -0.0341044753, 0.0448528377],
        [0.1187737458, 0.3477631859, 1.1237797985],
    ]
)


def columns(fit, table):
    return fit.structure.term(fit.labels[-1]).basis.rows(table).dense()


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("data", [CHICKS, dd.from_pandas(CHICKS, 3)], ids=["pandas", "dask"])
def test_the_columns_are_those_of_r_and_are_saved(data, degree, tmp_path):
    gm.GAM(f"weight ~ poly(Time, {degree})").fit(data, **FEW).save(tmp_path / "fit.nc")
    assert_allclose(columns(gm.load(tmp_path / "fit.nc"), TIMES), COLUMNS[:, :degree], atol=1e-9)


@pytest.mark.parametrize(
    ("right", "fitted", "tolerance"),
    [
        ("poly(Time,2) + poly(Time,2):factor(Diet)", [54.784, 199.998, 19.183, 257.748], 0.05),
        ("poly(Time,2):factor(Diet)", [54.784, 199.998, 19.183, 257.748], 0.05),
        ("0 + poly(Time,2)", [-83.684, 100.133, -83.684, 100.133], 0.05),
        # lmer's correlation is 1, from which the prior keeps ours.
        ("poly(Time,2) + (0 + poly(Time,2)|Chick)", [42.399, 214.488, 28.413, 319.551], 3),
        # In lmer, (p + q||Chick) of the two columns.
        ("poly(Time,2) + (poly(Time,2)||Chick)", [43.384, 208.429, 45.869, 386.978], 0.1),
    ],
)
def test_a_model_without_the_lower_term_is_that_of_r(right, fitted, tolerance):
    found = gm.GAM(f"weight ~ {right}").laplace(CHICKS).predict(CHICKS.iloc[[0, 11, 340, 399]])
    assert_allclose(found, fitted, atol=tolerance)


def test_raw_powers_stay_raw():
    fit = gm.GAM("weight ~ poly(Time, 2) + poly(Time, 2, raw=TRUE):C(Diet)").fit(CHICKS, **FEW)
    table = Table.read({"Time": [7], "Diet": [1]})
    assert_allclose(columns(fit, table), [[7, 0, 0, 0, 49, 0, 0, 0]])


def test_a_high_degree_of_a_far_skewed_input_is_orthonormal():
    rng = np.random.default_rng(0)
    data = {"x": 1e6 + rng.lognormal(size=500), "y": rng.normal(size=500)}
    found = columns(gm.GAM("y ~ poly(x, 10)").fit(data, **FEW), Table.read(data))
    found = np.column_stack([found, np.full(500, 500**-0.5)])
    assert_allclose(found.T @ found, np.eye(11), atol=1e-6)


@pytest.mark.parametrize("data", [CHICKS, CHICKS.drop_duplicates("Diet")])
def test_the_degree_must_be_below_the_number_of_values(data):
    with pytest.raises(gm.GAMError, match=r"poly\(Diet, 4\) needs at least 5 distinct values"):
        gm.GAM("weight ~ poly(Diet, 4)").laplace(data)

"""Steps of a calendar are whole, although months, years and local days differ in length."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import gampymc as gm

Y = lfilter([1.0], [1.0, 0.6], np.random.default_rng(0).normal(size=150))
KEPT = np.r_[:60, 85:147]


def forecast(times):
    data = pd.DataFrame({"y": Y, "t": times})
    return gm.GAM("y ~ ar(t)").fit(data.iloc[KEPT], draws=100).predict(data[-3:])


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2000-01-31", periods=150, freq="ME"),
        pd.period_range("2000Q1", periods=150, freq="Q"),
        pd.date_range("1850", periods=150, freq="YS"),
        pd.date_range("2020-03-01", periods=150, tz="Europe/Berlin"),
        np.round(2000 + np.arange(150) / 12, 3),
    ],
)
def test_a_negative_correlation_forecasts_as_with_numbered_steps(times):
    expected = forecast(np.arange(150))
    assert np.ptp(expected) > 0.2
    np.testing.assert_allclose(forecast(times), expected, atol=0.02)


def test_a_rough_process_has_no_derivative():
    data = {"y": Y, "t": np.arange(150), "x": np.random.default_rng(1).random(150)}
    fit = gm.GAM("y ~ x + gp(t, kernel='ou', corrlen=5)").fit(data, draws=50)
    with pytest.raises(gm.GAMError, match="too rough"):
        fit.effect("gp(t)", derivative=1)
    assert len(fit.plot(derivative=1).axes) == 1

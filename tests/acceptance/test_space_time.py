"""Margins of several inputs, and the sphere."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import eval_legendre

import gampymc as gm
from gampymc import x
from gampymc.bases.sphere import SphericalSpline, unit_vectors
from tests.acceptance.smooths.stored import assert_agrees
from tests.fields import globe, on_globe, space_time

GLOBE, FIELD = globe(400), space_time(600)
SPHERE = gm.GAM("y ~ s(lat, lon, bs='sos')")


@pytest.fixture(scope="module")
def fit():
    return SPHERE.fit(GLOBE)


def test_the_spherical_spline_interpolates_with_wahbas_kernel():
    inputs, places = (x["lat"], x["lon"]), GLOBE[["lat", "lon"]].to_numpy()[:20]
    vectors, degrees = unit_vectors(inputs, places), np.arange(1, 2000)[:, None, None]
    legendre = eval_legendre(degrees, (vectors @ vectors[:8].T).clip(-1, 1))
    kernel = np.sum((2 * degrees + 1) / (degrees * (degrees + 1.0)) ** 2 * legendre, axis=0)
    values = 3 + kernel @ (np.arange(8) - 3.5)
    spline = SphericalSpline.through(inputs, vectors[:8], np.zeros(2))
    np.testing.assert_allclose(spline.at(places).value @ values[:8], values, atol=1e-4)


def test_the_sphere_agrees_with_mgcv(fit):
    assert_agrees("globe", fit.predict_interval(GLOBE.head(50), "link"))


def test_there_is_no_seam_and_each_pole_is_one_place(fit):
    lat, lon = np.linspace(-90, 90, 19), np.linspace(-180, 180, 13)
    west, east = (fit.predict({"lat": lat, "lon": side * 179.9999}) for side in (-1, 1))
    np.testing.assert_allclose(west, east, atol=1e-4)
    for pole in (-90, 90):
        assert np.ptp(fit.predict({"lat": pole, "lon": lon})) < 1e-9
        assert np.ptp(fit.predict({"lat": pole * 0.9999, "lon": lon})) < 1e-3


def test_a_surface_grows_alike_in_either_convention():
    data = globe(6000).query("abs(lon) > 140 and abs(lat) < 40")
    truth = np.sin(data.lat / 5) * np.cos(data.lon % 360 / 5)
    data = data.assign(y=data.y - on_globe(data.lat, data.lon) + truth)
    signed, eastward = (SPHERE.laplace(data.assign(lon=v)) for v in (data.lon, data.lon % 360))
    np.testing.assert_allclose(signed.predict(data), eastward.predict(data), atol=1e-4)
    assert np.std(signed.predict(data) - truth) < 0.2


def test_the_plot_has_longitude_across_whatever_the_names():
    data = GLOBE.rename(columns={"lat": "u", "lon": "v"})
    ax = gm.GAM("y ~ s(u, v, bs='sos')").fit(data).plot().axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("v", "u")


def test_space_and_time_agree_with_mgcv_in_any_unit_of_time():
    model = gm.GAM("y ~ te(a, b, t, d=c(2, 1))")
    fit = model.fit(FIELD)
    assert_agrees("space_time", fit.predict_interval(FIELD.head(50), "link"), 0.7)
    assert fit.idata.posterior["te(a, b, t)_sd"].shape[-1] == 2
    dated = FIELD.assign(t=pd.Timestamp("2020-01-01") + pd.to_timedelta(FIELD.t, "h"))
    both = [model.laplace(each).predict(each) for each in (FIELD, dated)]
    np.testing.assert_allclose(*both, atol=1e-3)


@pytest.mark.filterwarnings("ignore:The basis of")
@pytest.mark.parametrize(
    ("term", "size"),
    [
        ("te(lat, lon, t, d=c(2, 1), k=c(12, 4), bs=c('tp', 'cc'), period=1)", 48),
        ("t2(t, lat, lon, d=(1, 2), k=(4, 12), bs=('cr', 'sos'), period=(1, None))", 48),
        ("ti(lat, lon, t, d=c(2, 1), k=c(12, 4), bs=c('sos', 'cr'))", 48),
        ("te(lat, lon, t, d=c(2, 1), k=5, bs='tp', pc=c(10, 20, 0.5))", 25),
        ("te(lat, lon, g, d=c(2, 1), k=c(12, NA), bs=c('sos', 're'))", 24),
        ("ti(lat, lon, d=2, k=12)", 12),
        ("s(lat, lon, bs='sos', k=12, by=g)", 24),
    ],
)
def test_each_margin_has_its_own_options(term, size, tmp_path):
    data = GLOBE.assign(t=FIELD.a, g=np.resize(["u", "v"], 400))
    fit = gm.GAM(f"y ~ {term}").fit(data, draws=50)
    assert fit.idata.posterior[label := fit.labels[-1]].shape[-1] == size
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(gm.load(tmp_path / "fit.nc").predict(data), fit.predict(data))
    if "period" in term:
        np.testing.assert_allclose(fit.predict(data.assign(t=data.t + 1)), fit.predict(data))
    if "pc" in term:
        assert fit.effect(label, {"lat": 10, "lon": 20, "t": 0.5})["sd"][0] < 1e-8


def test_partitions_give_the_same_sphere():
    found = SPHERE.laplace(dd.from_pandas(GLOBE, 3)).predict(GLOBE)
    np.testing.assert_allclose(found, SPHERE.laplace(GLOBE).predict(GLOBE), atol=1e-5)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("s(lon, lat, bs='sos')", "seem swapped"),
        ("s(v, u, bs='sos')", "between -90 and 90.*swapped"),
        ("s(lat, I(lon - 9999), bs='sos')", "between -360 and 360"),
        ("s(lat, bs='sos')", "a latitude and a longitude"),
        ("s(lat, lon, bs='sos', m=4)", "no m"),
        ("te(lat, lon, bs='sos')", "a latitude and a longitude"),
        ("te(lat, lon, t, d=c(2, 2))", "add up to 3"),
        ("te(lat, lon, t, d=c(2, 1), k=c(5, 5, 5))", "each of the 2 margins"),
        ("te(lat, lon, t, d=c(2, 1), period=(360, None))", "period= is not supported for a surf"),
        ("te(lat, lon, t, d=c(2, 1), bs='cr')", "a surface is 'tp'. Give one bs a margin"),
        ("s(lat, lon, d=2)", "Write te"),
    ],
)
def test_refusals(term, message):
    with pytest.raises(gm.GAMError, match=message):
        gm.GAM(f"y ~ {term}").laplace(GLOBE.assign(u=GLOBE.lat, v=GLOBE.lon, t=FIELD.t))

import io
import json
import os
import zipfile
from dataclasses import make_dataclass

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import scipy.linalg
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import gampymc as gm
from gampymc.families.real import StudentT
from gampymc.storage import archive, records, schema
from tests.storage import write_fixtures as fixtures

pytestmark = pytest.mark.filterwarnings("ignore::gampymc.GAMWarning", "ignore:Estimated shape")

DATA, NEW = fixtures.training(), fixtures.new_rows()
QUICK = {"inference": "plugin", "draws": 100, "chains": 2}
BOUNDED = pm.Truncated.dist(pm.Gamma.dist(2.0, 0.5), upper=9.0)
MIXED = pm.Mixture.dist([0.5, 0.5], [pm.Normal.dist(0.0, 0.5), pm.Laplace.dist(0.0, 2.0)])
MODELS = {
    "splines": gm.GAM("y ~ s(a, by=g) + te(b, c, k=4) + s(day, period=7) + re(site)"),
    "process": gm.GAM("y ~ gp(a) + s(b, c, k=10)"),
    "groups": gm.GAM(["y ~ fs(a, site, k=4) + gp(b, c, corrlen=1)", "sigma ~ g"]),
    "correlated": gm.GAM("y ~ a + (1 + a + b | site) + re(site, by=g)"),
    "counts": gm.GAM("count ~ s(a) + offset(log1p(c))", "negativebinomial"),
    "binary": gm.GAM("status ~ a * g", "bernoulli", link="cloglog"),
    "trials": gm.GAM("p(count, I(count + 3)) ~ s(a)", "binomial"),
    "exact": gm.GAM("y ~ s(a) + b", priors={"s(a)": 1, "sigma": 0.3, "b": 0.5}),
}


@pytest.fixture(scope="module")
def fit():
    return gm.GAM("y ~ s(a) + g").fit(DATA, draws=100, chains=2)


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def assert_same(loaded, fit, new=NEW):
    np.testing.assert_array_equal(loaded.predict(new), fit.predict(new))
    for results in (
        lambda each: each.predict_interval(new),
        lambda each: each.effect(each.labels[-1]),
        lambda each: each.residuals(),
    ):
        pd.testing.assert_frame_equal(results(loaded), results(fit), check_exact=True)
    assert str(loaded.summary()) == str(fit.summary())
    xr.testing.assert_identical(loaded.idata, fit.idata)


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_fit_gives_the_same_results_bit_for_bit(name, tmp_path):
    fit = MODELS[name].fit(DATA, **QUICK)
    fit.save(tmp_path / "fit.nc")
    loaded = gm.load(tmp_path / "fit.nc")
    assert_same(loaded, fit)
    assert loaded.loo().elpd == fit.loo().elpd
    assert str(loaded.check()) == str(fit.check())


def test_stated_priors_survive_into_the_pymc_model_and_a_second_file(tmp_path):
    priors = {"s(a)": BOUNDED, "b": MIXED}
    fit = gm.GAM("y ~ s(a) + b", priors=priors).fit(DATA, inference="importance", draws=100)
    fit.save(tmp_path / "fit.nc")
    gm.load(tmp_path / "fit.nc").save(tmp_path / "fit.nc")
    loaded = gm.load(str(tmp_path / "fit.nc"))
    assert_same(loaded, fit)
    groups = ["log_prior", "log_likelihood", "posterior_predictive"]
    found, expected = loaded.to_idata(groups), fit.to_idata(groups)
    for group in groups:
        xr.testing.assert_allclose(found[group].dataset, expected[group].dataset, rtol=1e-7)
    for name, prior in {"s(a)_sd": BOUNDED, "b": MIXED}.items():
        logs = [pm.logp(each, 1.3) for each in (loaded.pymc_model[name], prior)]
        np.testing.assert_allclose(*(each.eval(mode="FAST_COMPILE") for each in logs), 1e-6)


@pytest.mark.parametrize("name", ["flow rate (m/s)", "lambda", "draw", "sigma", "température"])
def test_odd_names_and_levels(name, tmp_path):
    levels = np.resize(["<b>x</b>", "$5_$", "a/é"], len(DATA))
    frame = pd.DataFrame({name: DATA.a, "row": levels, "y": DATA.y, "w": 1 + DATA.c})
    model = gm.GAM(f"y ~ `{name}` + s(`{name}`, k=5) + row")
    fit = model.fit(frame, weights="w", **QUICK)
    fit.save(tmp_path / "é fit.nc")
    assert_same(gm.load(tmp_path / "é fit.nc"), fit, frame[:3])


def test_the_draws_of_nuts_keep_their_statistics(tmp_path):
    fit = gm.GAM("y ~ s(a)").fit(DATA, inference="nuts", draws=50, chains=2)
    fit.save(tmp_path / "fit.nc")
    assert_same(gm.load(tmp_path / "fit.nc"), fit)


def test_arviz_opens_the_file_and_that_loads_too(fit, path):
    with az.from_netcdf(path) as idata:
        for group in fit.idata.children:
            xr.testing.assert_equal(idata[group], fit.idata[group])
        assert idata.attrs["k_hat"] == fit.certificate.k_hat
        pd.testing.assert_frame_equal(az.summary(idata), az.summary(fit.idata))
        loaded = gm.load(idata)
    assert_same(loaded, fit)
    with pytest.raises(gm.GAMError, match=r"fit\.save"):
        gm.load(fit.idata)


def test_loading_closes_the_file_and_decomposes_nothing(tmp_path, monkeypatch):
    formula = gm.ExpSquared1d(np.linspace(0, 1, 9), 0.3, 1) + gm.Function(np.cos)
    fits = [(gm.GAM(formula).fit(DATA.a, DATA.y, **QUICK), NEW.a)]
    fits.append((gm.GAM("y ~ gp(a, corrlen=0.3) + s(b)").fit(DATA, **QUICK), NEW))
    for module in (np.linalg, scipy.linalg):
        for name in ("eigh", "svd", "qr", "cholesky"):
            monkeypatch.delattr(module, name)
    for fit, new in fits:
        fit.save(tmp_path / "fit.nc")
        loaded = gm.load(tmp_path / "fit.nc")
        h5py.File(tmp_path / "fit.nc", "w").close()  # HDF5 refuses this while the file is open.
        np.testing.assert_array_equal(loaded.predict(new), fit.predict(new))


def test_the_users_functions_must_come_back_and_be_the_same(tmp_path):
    fit = gm.GAM(fixtures.algebra()).fit(DATA, "y", **QUICK)
    fit.save(path := tmp_path / "fit.nc")
    assert_same(gm.load(path, formula=fixtures.algebra()), fit)
    with pytest.raises(gm.GAMError, match=r"2 function.*formula=formula"):
        gm.load(path)
    with pytest.raises(gm.GAMError, match="the formula given has 1"):
        gm.load(path, gm.Function(lambda t: t**3))

    def rebuilt(function, kernel):
        return gm.Function(function) + gm.create_from_kernel1d(kernel)([0, 1], shift=1.0)

    with pytest.raises(gm.GAMError, match="term 'term_2' gives other values"):
        gm.load(path, rebuilt(lambda t: t**2, lambda s, t, shift: np.minimum(s, t.T) + shift))
    with pytest.raises(gm.GAMError, match="kernel of 'term_6'"):
        gm.load(path, rebuilt(lambda t: t**3, lambda s, t, shift: s * t.T + shift))


def test_the_users_family_must_come_back_and_be_the_same(tmp_path):
    class Mine(StudentT):
        name = "mine"

    class Changed(Mine):
        def log_likelihood(self, response, eta, log_sigma, log_nu):
            return super().log_likelihood(response, eta, 2 * log_sigma, log_nu)

    fit = gm.GAM("count ~ a", Mine, link="log").fit(DATA, **QUICK)
    fit.save(path := tmp_path / "fit.nc")
    assert_same(gm.load(path, family=Mine), fit)
    for wrong in (None, StudentT, "mine"):
        with pytest.raises(gm.GAMError, match="mine"):
            gm.load(path, family=wrong)
    with pytest.raises(gm.GAMError, match="family gives other values"):
        gm.load(path, family=Changed)


def test_a_prior_made_of_code_is_refused(tmp_path):
    own = pm.CustomDist.dist(2.0, dist=lambda scale, size: pm.Normal.dist(0, scale, size=size) + 1)
    fit = gm.GAM("y ~ a", priors={"a": own}).fit(DATA, draws=100)
    with pytest.raises(gm.GAMError, match="defined by Python code"):
        fit.save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


def test_a_save_that_is_interrupted_leaves_the_earlier_file(fit, path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    path.chmod(0o600)
    fit.save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit.save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_save_without_room_raises_and_leaves_the_earlier_file(fit, path):
    resource = pytest.importorskip("resource")
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (0, len(before) // 2, len(before) - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                fit.save(path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_hdf5_never_sees_a_damaged_file(path, monkeypatch):
    whole = path.read_bytes()
    monkeypatch.setattr(h5py, "File", lambda *_: pytest.fail("HDF5 read the file."))
    for start in range(0, len(whole), 512):
        sector = whole[start : start + 512]
        if any(sector):
            path.write_bytes(whole[:start] + bytes(len(sector)) + whole[start + 512 :])
            with pytest.raises(gm.GAMError, match="is damaged"):
                gm.load(path)


def test_a_file_that_arviz_has_copied_or_added_to_still_loads(fit, path):
    with az.from_netcdf(path) as idata:
        idata.to_netcdf(copy := path.with_name("copy.nc"), engine="h5netcdf")
    xr.Dataset({"note": 1.0}).to_netcdf(path, "a", group="mine", engine="h5netcdf")
    for each in (copy, path):
        assert_same(gm.load(each), fit)


@pytest.mark.parametrize("name", [".", "a\0b", "\udc80"])
def test_text_that_hdf5_cannot_hold(name, tmp_path):
    levels = np.resize(np.array(["u\0v", "v\0", "w"], object), len(DATA))
    data = {name: DATA.a, "g": levels, "y": DATA.y}
    formula = gm.Scalar() + gm.Function(np.sin)(gm.x[name])
    models = [gm.GAM(formula), gm.GAM("y ~ g")] + [gm.GAM("y ~ `.` + re(g)")] * (name == ".")
    for model in models:
        fit = model.fit(data, "y", **QUICK)
        fit.save(tmp_path / "fit.nc")
        loaded = gm.load(tmp_path / "fit.nc")
        xr.testing.assert_identical(loaded.idata, fit.idata)
        np.testing.assert_array_equal(loaded.predict(data), fit.predict(data))
        with az.from_netcdf(tmp_path / "fit.nc") as idata:
            assert len(az.summary(idata)) == len(az.summary(fit.idata))


def test_bad_paths_and_foreign_files(fit, tmp_path):
    for target in (tmp_path, tmp_path / "absent" / "fit.nc", None):
        with pytest.raises(gm.GAMError, match=r"directory that exists|named by a path"):
            fit.save(target)
    with pytest.raises(gm.GAMError, match="There is no file"):
        gm.load(tmp_path / "fit.nc")
    fit.idata.to_netcdf(tmp_path / "draws.nc", engine="h5netcdf")
    with pytest.raises(gm.GAMError, match=r"not written by fit\.save"):
        gm.load(tmp_path / "draws.nc")
    DATA.to_csv(tmp_path / "data.csv")
    with pytest.raises(gm.GAMError, match="not a saved fit"):
        gm.load(tmp_path / "data.csv")


def test_damaged_and_newer_files(fit, path):
    whole = path.read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(fit.posterior.mean.tobytes())] ^= 1
    for content in (b"", whole[:100], whole[: len(whole) // 2], whole[:-1], flipped):
        path.write_bytes(content)
        with pytest.raises(gm.GAMError, match="is damaged"):
            gm.load(path)
    path.write_bytes(whole)
    with h5py.File(path, "r+") as file:
        file["gampymc"].attrs["format_version"] = schema.VERSION + 1
    with pytest.raises(gm.GAMError, match="Upgrade gampymc"):
        gm.load(path)


def edited(path, old, new):
    """The file's InferenceData, with an edit to its archive and checksums to match."""
    with az.from_netcdf(path) as idata:
        idata = idata.load()
    source = zipfile.ZipFile(io.BytesIO(idata["gampymc/archive"].to_numpy()))
    assert any(old in source.read(name) for name in source.namelist())
    with zipfile.ZipFile(content := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    packed = np.frombuffer(content.getvalue(), np.uint8)
    idata["gampymc"] = xr.Dataset({"archive": ("byte", packed)}, attrs=idata["gampymc"].attrs)
    return idata


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"basis.spline"', b'"pathlib.Path"'),
        (b'"HalfStudentT"', b'"sample"'),
        (b'"op":"index"', b'"op":"zeros"'),
        (b"'<f8'", b"'|O' "),
    ],
)
def test_a_file_can_name_only_what_is_listed(path, old, new):
    with pytest.raises(gm.GAMError):
        gm.load(edited(path, old, new))


def test_a_class_and_its_attributes_can_be_renamed(fit, path, monkeypatch):
    renamed = make_dataclass("Verdict", ["shape", "ratios", "joint"])
    entry = schema.stored(renamed, "k_hat=shape weights=ratios k_hat_joint=joint")
    monkeypatch.setitem(schema.TYPES, "certificate", entry)
    assert gm.load(path).certificate.shape == fit.certificate.k_hat


def test_numpy_opens_the_archive_by_the_names_of_its_arrays(fit, path):
    with az.from_netcdf(path) as idata:
        arrays = np.load(io.BytesIO(idata["gampymc/archive"].to_numpy()))
    np.testing.assert_array_equal(arrays["fit/rows/response"], DATA.y)
    knots = arrays["fit/model/terms/mu/2/basis/knots"]
    np.testing.assert_array_equal(knots, fit.structure.term("s(a)").basis.knots)


@pytest.mark.parametrize("term", ["re(g)", "fs(a, g, k=4)", "gp(a)"])
def test_the_archive_holds_no_second_copy_of_the_draws(term, tmp_path):
    data = DATA.assign(g=np.arange(len(DATA)) % 20)
    fit = gm.GAM(f"y ~ {term}").fit(data, inference="plugin")
    fit.save(tmp_path / "fit.nc")
    with az.from_netcdf(tmp_path / "fit.nc") as idata:
        packed = zipfile.ZipFile(io.BytesIO(idata["gampymc/archive"].to_numpy()))
    held = [each.compress_size for each in packed.infolist() if "/draws/" in each.filename]
    assert sum(held) < 0.35 * fit.posterior.latent.nbytes


@pytest.mark.parametrize(
    ("terms", "most"),
    [
        ("re(g) + re(h)", 1.1),
        ("(a|g)", 1.1),
        ("fs(a, g, k=4)", 1.4),
        ("C(h) + s(a, by=C(h), k=5)", 1.8),
    ],
)
def test_the_draws_of_grouped_terms_are_in_the_file_once(terms, most, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "fit.nc"
    data = pd.DataFrame(
        {"g": np.arange(900) % 300, "h": np.arange(900) // 15, "a": rng.random(900)}
    )
    data.loc[data.h == 3, "a"] = np.resize(
        [0.2, 0.7], 15
    )  # so that one curve has fewer coordinates
    fit = gm.GAM(f"y ~ {terms}").fit(data.assign(y=rng.normal(data.a)), inference="plugin")
    fit.save(path)
    assert path.stat().st_size < most * 8 * 4000 * len(fit.ensemble.mean) + 4e6 * ("by" in terms)
    np.testing.assert_array_equal(gm.load(path).posterior.latent, fit.posterior.latent)
    with az.from_netcdf(path) as idata:
        for name in fit.labels:
            xr.testing.assert_equal(idata["posterior"][name], fit.idata["posterior"][name])
        np.testing.assert_array_equal(gm.load(idata).posterior.latent, fit.posterior.latent)


@pytest.mark.filterwarnings("ignore:The following trace variables")
def test_pymc_predicts_from_a_file_without_z(tmp_path):
    rng, g = np.random.default_rng(0), np.arange(600) % 60
    fit = gm.GAM("y ~ re(g)").fit({"g": g, "y": rng.normal(g % 5, 0.3)}, draws=100)
    fit.save(tmp_path / "fit.nc")
    loaded = gm.load(tmp_path / "fit.nc")
    with az.from_netcdf(tmp_path / "fit.nc") as opened:
        assert "re(g)[59]" in az.summary(opened).index
        for idata in (opened, loaded.to_idata()):
            drawn = pm.sample_posterior_predictive(idata, loaded.pymc_model, random_seed=0)
            means = drawn["posterior_predictive/y"].mean(("chain", "draw"))
            np.testing.assert_allclose(means, fit.predict(), atol=5 * 0.32 / np.sqrt(400))


def test_draws_that_were_changed_are_refused_and_additions_are_not(fit, path):
    with az.from_netcdf(path) as idata:
        idata = idata.load()
    idata["posterior/variance"] = idata["posterior/sigma"] ** 2
    assert_same(gm.load(idata), fit)
    with pytest.raises(gm.GAMError, match="posterior group has been changed"):
        gm.load(idata.isel(draw=slice(0, None, 2), missing_dims="ignore"))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    arrays.arrays(
        st.sampled_from(["f8", "f4", "i1", "i8", "u8", "?"]),
        arrays.array_shapes(min_dims=0, min_side=0),
    ),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
        lambda inner: st.tuples(inner, inner) | st.dictionaries(st.text(), inner, max_size=2),
        max_leaves=6,
    ),
)
def test_values_come_back_as_they_were(array, nested):
    value = {"arrays": (array, array.T, np.flip(array), array), "nested": nested}
    writer, content = records.Writer(), io.BytesIO()
    text = json.dumps(writer.write(value))
    with zipfile.ZipFile(content, "w") as files:
        for name, each in writer.arrays.items():
            archive._write_array(files, name, each)
    content.seek(0)
    found = records.Reader().read(json.loads(text), np.load(content).get)
    assert repr(found["nested"]) == repr(nested)
    assert found["arrays"][0] is found["arrays"][3]
    np.testing.assert_array_equal(found["arrays"][0], array, strict=True)
    np.testing.assert_array_equal(found["arrays"][1], array.T, strict=True)
    np.testing.assert_array_equal(found["arrays"][2], np.flip(array))

"""The residual checks and the certificate."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import gampymc as gm
from gampymc.results.scores.agreement import normal_quantiles

T = np.linspace(0, 1, 200)
DATA = {"t": T, "y": np.sin(6 * T) + np.random.default_rng(0).normal(0, 0.2, 200)}


@pytest.fixture(scope="module")
def fit():
    return gm.GAM("y ~ s(t)").fit(DATA)


def test_residual_panels_draw_the_quantile_residuals(fit):
    quantiles, spread, order, agreement = gm.plot.residual_plot(fit).axes
    fitted = fit.predict()
    residuals = (DATA["y"] - fitted) / np.exp(np.log(fit.idata.posterior["sigma"].values).mean())
    np.testing.assert_allclose(quantiles.lines[1].get_ydata(), np.sort(residuals))
    np.testing.assert_allclose(spread.collections[0].get_offsets().T, [fitted, residuals])
    np.testing.assert_allclose(order.collections[0].get_offsets().T, [range(200), residuals])
    np.testing.assert_allclose(agreement.collections[0].get_offsets().T, [DATA["y"], fitted])


def test_the_band_of_the_quantiles_has_its_level():
    samples = np.sort(np.random.default_rng(0).normal(size=(4000, 30)))
    band = normal_quantiles(samples[0], 0.8)
    inside = (band["lower"].to_numpy() < samples) & (samples < band["upper"].to_numpy())
    np.testing.assert_allclose(inside.mean(axis=0), 0.8, atol=4 * np.sqrt(0.16 / 4000))


def test_thinned_quantiles_keep_both_tails():
    kept = normal_quantiles(np.arange(100_000.0), 0.9)["observed"].to_numpy()
    assert len(kept) <= 600
    np.testing.assert_array_equal([kept[:20], 99_999 - kept[::-1][:20]], [range(20)] * 2)


def test_the_certificate_sets_each_margin_against_its_laplace_density(fit):
    figure, laplace = gm.plot.certificate_plot(fit), gm.GAM("y ~ s(t)").laplace(DATA)
    assert f"{fit.certificate.k_hat:.2f}" in figure.get_suptitle()
    assert [ax.get_title("left") for ax in figure.axes] == ["s(t)_sd", "sigma"]
    sds, rho = np.sqrt(np.diag(np.linalg.inv(laplace.hessian))), fit.idata.posterior["rho"].values
    for j, ax in enumerate(figure.axes):
        grid, density = ax.lines[0].get_data()
        np.testing.assert_allclose(density, stats.norm.pdf(grid, laplace.rho_hat[j], sds[j]))
        heights, edges, _ = ax.patches[0].get_data()
        below = (rho[..., j] < edges[25]).mean()
        assert heights[:25] @ np.diff(edges)[:25] == pytest.approx(below, abs=0.002)


def test_one_hyperparameter_takes_an_ax_and_none_is_refused():
    figure, ax = plt.subplots()
    assert gm.plot.certificate_plot(gm.GAM("y ~ t").fit(DATA), ax=ax) is figure
    with pytest.raises(gm.GAMError, match="no free hyperparameters"):
        gm.plot.certificate_plot(gm.GAM("y ~ t", priors={"sigma": 1}).fit(DATA))

"""Which runs of NUTS are kept, and how long each is."""

from types import SimpleNamespace

import numpy as np
import pytest

from gampymc.checks.sampler_health import sampler_health
from gampymc.inference.nuts.chains import _flaw, _mix, run_from_modes
from gampymc.inference.nuts.samplers import Diverged, NUTSOptions
from gampymc.inference.posterior import Draws

ATTEMPTS = [NUTSOptions(0.9, 200, thin, 8) for thin in (1, 2, 3)]


def sample(monkeypatch, offsets):
    """Each run has one chain off by its offset, or diverges if it has none."""
    monkeypatch.setattr("gampymc.inference.nuts.chains.shares", lambda modes: [1.0])
    rng, thins = np.random.default_rng(0), []

    def run(options):
        thins.append(options.thin)
        if (offset := offsets[len(thins) - 1]) is None:
            raise Diverged
        values = rng.normal(size=(4, 20001, 2))
        values[0] += offset
        stats = {"diverging": np.zeros((4, 20001), bool), "run": np.full((4, 20001), len(thins))}
        return Draws(values[..., :1], stats, latent=values[..., 1:])

    modes, request = [SimpleNamespace(rho=np.zeros(1))], SimpleNamespace(chains=4)
    return run_from_modes(lambda *_: run, modes, None, 0, ATTEMPTS, request), thins


@pytest.mark.parametrize(
    ("offsets", "thins", "kept"),
    [
        ([0], [1], {1}),
        ([0.36, 0], [1, 1], {1, 2}),
        ([3, 0, 0], [1, 1, 3], {3}),
        ([0.36, None, 0], [1, 1, 2], {3}),
    ],
)
def test_only_a_run_that_was_too_short_is_pooled(monkeypatch, offsets, thins, kept):
    draws, asked = sample(monkeypatch, offsets)
    assert (asked, set(draws.stats["run"].flat), draws.flaw) == (thins, kept, None)
    assert draws.rho.shape == draws.latent.shape == (4, 20001, 1)


def test_chains_that_stay_apart_are_reported(monkeypatch):
    assert "R-hat" in sample(monkeypatch, [0.36] * 3)[0].flaw


@pytest.mark.parametrize("stuck", [0, 1, 502, 999])
def test_one_coefficient_in_a_thousand_that_has_not_mixed_is_reported(stuck):
    latent = np.random.default_rng(0).normal(size=(4, 1000, 1000))
    draws = Draws(np.empty((4, 1000, 0)), {"diverging": np.zeros((4, 1000), bool)}, latent=latent)
    assert _flaw(draws, SimpleNamespace(chains=4)) is None
    latent[0, :, stuck] += 0.5
    assert "R-hat" in _flaw(draws, SimpleNamespace(chains=4))


def test_the_check_of_joint_nuts_reports_its_slowest_coefficient():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(4, 1000, 1000))
    latent[:, :, 501] = rng.normal(size=(4, 50)).repeat(20, axis=1)  # 200 distinct values
    drawn = {"rho": latent[:, :, :0], "latent": latent, "stats": {}, "method": "joint_nuts"}
    posterior = SimpleNamespace(**drawn, certificate=None, problem=None)
    fit = SimpleNamespace(posterior=posterior, ensemble=SimpleNamespace(shape=(4, 1000)))
    table, problems = sampler_health(fit)
    assert 130 < table["ess"].item() < 300
    assert "effective sample size" in problems[0]


def test_a_divergence_at_a_light_mode_is_not_lost_in_the_mixture():
    rho, flags = np.zeros((2, 4, 100, 1)), np.zeros((2, 4, 100), bool)
    rho[1], flags[1, 2, 50] = 1, True
    parts = [Draws(own, {"diverging": flag}) for own, flag in zip(rho, flags, strict=True)]
    request = SimpleNamespace(chains=4, length=100, rng=np.random.default_rng(0))
    mixed = _mix(parts, np.array([1.0, 0.0]), request)
    assert not mixed.rho.any()
    assert mixed.stats["diverging"].sum() == 1

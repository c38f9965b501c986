"""Fits on a real cluster: two worker processes on loopback, started here."""

import os
from itertools import count

import dask.dataframe as dd
import numpy as np
import pymc as pm
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import gampymc as gm
from gampymc.data import partitions
from tests.distributed.frames import assert_same, awkwardly, training

DATA, NEW = training(25_000), training(50, seed=1)
DATA.loc[::11, "b"] = np.nan

pytestmark = pytest.mark.filterwarnings("ignore::gampymc.errors.GAMWarning")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path_factory.mktemp("workers"),
    )
    with cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def parquet(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    dd.from_pandas(DATA, npartitions=3).to_parquet(folder)
    return dd.read_parquet(folder)


def test_a_gaussian_fit_equals_that_in_memory(client):
    model = gm.GAM("y ~ s(a) + s(b, by=g, k=6) + re(site)", priors={"sigma": pm.HalfNormal.dist(1)})
    frame = awkwardly(DATA).persist()
    options = {"weights": "w", "inference": "importance", "draws": 100}
    ours, expected = model.fit(frame, **options), model.fit(DATA, **options)
    assert_allclose(ours.posterior.rho_hat, expected.posterior.rho_hat, atol=1e-6)
    assert_allclose(ours.predict(NEW), expected.predict(NEW), atol=1e-5)
    lazy = ours.predict_interval(awkwardly(NEW))
    assert_frame_equal(lazy.compute(), ours.predict_interval(NEW), rtol=1e-5)


def test_counts_from_parquet_pass_the_same_joint_check(parquet):
    model = gm.GAM("count ~ s(a, k=8) + g + offset(log1p(c))", "poisson")
    ours, expected = (model.fit(each, draws=100) for each in (parquet, DATA))
    assert "joint" in ours.posterior.reason
    assert ours.posterior.reason == expected.posterior.reason
    assert_allclose(ours.predict(parquet).compute(), expected.predict(DATA), 1e-5)


def test_a_worker_that_is_lost_changes_nothing(client, parquet, tmp_path, monkeypatch):
    order, passes, run = tmp_path / "order", count(), partitions._pass

    def fatal(partition):
        """The first worker to find the order takes it, and ends its own process."""
        try:
            order.unlink()
        except FileNotFoundError:
            return partition
        os._exit(1)

    def ordering(*arguments):
        if next(passes) == 5:
            order.touch()
        return run(*arguments)

    monkeypatch.setattr(partitions, "_pass", ordering)
    model, before = gm.GAM("y ~ s(a) + g * b"), set(client.run(os.getpid).values())
    ours = model.laplace(parquet.map_partitions(fatal, meta=parquet._meta))
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert_same(ours, model.laplace(DATA), NEW, 1e-8)

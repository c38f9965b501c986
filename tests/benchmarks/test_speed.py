"""The benchmark's ratios follow from its records."""

import pytest

from tests.benchmarks import tables
from tests.benchmarks.harness import Record
from tests.benchmarks.ratios import beside_the_best


def test_a_time_is_set_beside_the_fastest_peer_that_finished():
    records = [
        Record("poisson", 400, "`laplace`", 0.04),
        Record("poisson", 400, "gam REML", 0.4),
        Record("poisson", 400, "bam", 0.02),
        Record("poisson", 400, "bam discrete", failure="failed"),
    ]
    assert tables.ratios(records).endswith("| poisson, 400 rows | `laplace` | bam | 0.5× |")


def test_samplers_that_converged_are_compared_by_effective_draws_a_second():
    records = [
        Record("gaussian", 10_000, "`fit`", 0.5, ess=2000),
        Record("gaussian", 10_000, "quick but poor", 2, ess=5, r_hat=1.005, divergent=0),
        Record("gaussian", 10_000, "best", 20, ess=100, r_hat=1.005, divergent=0),
        Record("gaussian", 10_000, "unmixed", 1, ess=100, r_hat=1.2, divergent=0),
        Record("gaussian", 10_000, "divergent", 1, ess=100, r_hat=1.0, divergent=0.1),
    ]
    [(_, peer, ratio)] = beside_the_best(records)
    assert (peer.contender, ratio) == ("best", pytest.approx(800))


def test_a_call_that_grows_faster_than_its_rows_is_named():
    times = {("a", 100): 1, ("a", 1000): 3, ("b", 100): 1, ("b", 1000): 12}
    records = [Record(case, rows, "", time, 1) for (case, rows), time in times.items()]
    assert tables.by_size(records).endswith("for: b (12.0).")

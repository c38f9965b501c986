"""A joint check that would be more work than joint NUTS is given up at its rehearsal."""

import numpy as np
import pytest

from gampymc.inference import ladder
from gampymc.inference.approximate.approximation import Approximation
from gampymc.inference.joint.check import early_failure
from gampymc.inference.joint.proposal import JointProposal
from gampymc.inference.joint.rehearsal import Rehearsal, _share
from gampymc.inference.target import Request, Target
from tests.benchmarks.cliffs import CASES


@pytest.fixture(scope="module")
def target():
    case = CASES["surfaces"]
    solution = case.model()._solve(case.typed(case.data()), None, None)
    return Target.from_solution(solution, Request(1000, 4, np.random.default_rng(0), "nutpie"))


def rehearsal(target, share):
    rho = np.tile(target.modes[0].rho, (target.request.total, 1))
    return Rehearsal(JointProposal(target, rho), 1.0, share=share)


def test_the_share_counts_infeasible_draws_as_weightless():
    assert _share(np.array([900.0, 900.0, -np.inf, np.nan])) == pytest.approx(0.5)
    assert _share(np.full(4, -np.inf)) == 0


def test_only_uneven_weights_are_given_up(target):
    assert early_failure(rehearsal(target, 0.5)) is None
    assert not early_failure(rehearsal(target, 0.02)).passed


def test_no_criterion_is_corrected_for_joint_nuts_but_it_is_for_a_forced_method(
    target, monkeypatch
):
    class Corrected(Exception):
        pass

    def correct(*_):
        raise Corrected

    monkeypatch.setattr(Approximation, "spread", 0.2)
    monkeypatch.setattr(Approximation, "correct", correct)
    monkeypatch.setattr(ladder, "rehearse", lambda target, _: rehearsal(target, 0.02))
    assert not ladder._over_rho(target, "auto").check.passed
    with pytest.raises(Corrected):
        ladder._over_rho(target, "importance")

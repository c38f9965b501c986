"""The groups of InferenceData that are made only on request."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from gampymc.errors import unknown
from gampymc.results import idata
from gampymc.results.fitted import Fitted
from gampymc.results.prior import PRIOR_DRAWS, prior_ensemble
from gampymc.results.request import seed_of

if TYPE_CHECKING:
    from xarray import DataTree

GROUPS = ("log_likelihood", "posterior_predictive", "prior", "prior_predictive", "log_prior")


def extended(fit: Fitted, wanted: str | Iterable[str], random_seed: Any) -> "DataTree":
    """A fit's InferenceData with some of `GROUPS`. No group depends on which others are wanted."""
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    groups, seed = idata.base_groups(fit), seed_of(random_seed)
    for name in names:
        if name not in (*GROUPS, *groups):
            raise unknown("group", name, GROUPS)
        if name in ("log_likelihood", "posterior_predictive", "prior_predictive"):
            fit.require_rows(f"The group {name!r}")
    data = fit.observations, fit.response
    if "log_likelihood" in names:
        groups["log_likelihood"] = idata.log_likelihood_group(fit)
    if "posterior_predictive" in names:
        groups["posterior_predictive"] = idata.predictive_group(fit.ensemble, *data, seed)
    if "log_prior" in names:
        groups["log_prior"] = idata.log_prior_group(fit.structure, groups["posterior"])
    if {"prior", "prior_predictive"} & set(names):
        prior = prior_ensemble(fit.structure, PRIOR_DRAWS, np.random.default_rng(seed))
        if "prior" in names:
            groups["prior"] = idata.parameter_group(prior)
        if "prior_predictive" in names:
            groups["prior_predictive"] = idata.predictive_group(prior, *data, seed + 1)
    return idata.tree(groups, idata.route(fit))

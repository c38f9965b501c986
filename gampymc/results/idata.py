"""InferenceData, under the names of the joint PyMC model."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.data.observations import Observations
from gampymc.errors import unknown
from gampymc.families import Response
from gampymc.families.censored import log_constant
from gampymc.families.series import LOG_ROOT_TWO_PI
from gampymc.inference.certificate import DEFAULT_SEED, generator
from gampymc.latent.names import ROW
from gampymc.latent.structure import Structure
from gampymc.linalg.design import CACHE_BYTES
from gampymc.parallel import one_blas_thread
from gampymc.priors import UserPrior
from gampymc.results.draws.ensemble import Ensemble, once
from gampymc.results.draws.predictive import Predictive, PredictiveBlock, sizes_of
from gampymc.results.draws.prior import PRIOR_DRAWS, prior_ensemble
from gampymc.results.draws.serial import History
from gampymc.results.fitted import Fitted
from gampymc.results.hazards import Hazards
from gampymc.results.jacobian import log_jacobian
from gampymc.results.request import seed_of

if TYPE_CHECKING:
    from xarray import Dataset, DataTree

SAMPLE = ("chain", "draw")
GROUPS = ("log_likelihood", "posterior_predictive", "prior", "prior_predictive", "log_prior")
"""The groups that are made only on request."""

type Variables = Mapping[str, tuple[tuple[str, ...], Any]]


def inference_data(
    fit: Fitted, wanted: str | Iterable[str] = (), random_seed: Any = DEFAULT_SEED
) -> "DataTree":
    """A fit's InferenceData with some of `GROUPS`. No group depends on which others are wanted."""
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    groups, seed = base_groups(fit), seed_of(random_seed)
    for name in names:
        if name not in (*GROUPS, *groups):
            raise unknown("group", name, GROUPS)
        if name in ("log_likelihood", "posterior_predictive", "prior_predictive"):
            fit.require_rows(f"The group {name!r}")
    data = fit.observations, fit.response
    if "log_likelihood" in names:
        groups["log_likelihood"] = log_likelihood_group(fit)
    if "posterior_predictive" in names:
        groups["posterior_predictive"] = predictive_group(fit.ensemble, *data, seed)
    if "log_prior" in names:
        groups["log_prior"] = log_prior_group(fit.structure, groups["posterior"])
    if {"prior", "prior_predictive"} & set(names):
        prior = prior_ensemble(fit.structure, PRIOR_DRAWS, np.random.default_rng(seed))
        if "prior" in names:
            groups["prior"] = parameter_group(prior)
        if "prior_predictive" in names:
            groups["prior_predictive"] = predictive_group(prior, *data, seed + 1)
    return tree(groups, route(fit))


def prior_predictive(
    structure: Structure,
    observations: Observations,
    response: Response,
    draws: int = PRIOR_DRAWS,
    random_seed: Any = DEFAULT_SEED,
) -> "DataTree":
    """InferenceData of one chain of prior draws, and of an observation at each row for each."""
    rng = generator(random_seed)
    ensemble = prior_ensemble(structure, draws, rng)
    groups = {"prior": parameter_group(ensemble)}
    if structure.family.generative:
        seed = seed_of(rng)
        groups["prior_predictive"] = predictive_group(ensemble, observations, response, seed)
    return tree(groups | data_groups(structure, observations, response))


def tree(groups: Mapping[str, "Dataset"], attrs: Mapping[str, Any] | None = None) -> "DataTree":
    """InferenceData with those of the `groups` that hold anything."""
    from xarray import Dataset, DataTree

    children = {name: DataTree(group) for name, group in groups.items() if group.data_vars}
    return DataTree(Dataset(attrs=attrs), children)


def base_groups(fit: Fitted, blank: Collection[str] = ()) -> dict[str, "Dataset"]:
    """The groups that every fit has. The rows are left out unless they are all held."""
    data = {"constant_data": _named(fit.structure, _pinned(fit.structure), ())}
    if fit.total_rows is None:
        data = data_groups(fit.structure, fit.observations, fit.response)
    stats = {name: (SAMPLE, values) for name, values in fit.posterior.stats.items()}
    return {
        "posterior": parameter_group(fit.ensemble, blank),
        "sample_stats": _dataset(stats, {}),
        **data,
    }


def route(fit: Fitted) -> dict[str, Any]:
    """The method and the certificate, as attributes that netCDF can hold."""
    posterior, certificate = fit.posterior, fit.posterior.certificate
    attrs: dict[str, Any] = {
        "inference_library": "gampymc",
        "inference": posterior.method,
        "reason": posterior.reason,
        "warning": posterior.problem,
    }
    if certificate is not None:
        attrs |= {n: getattr(certificate, n) for n in ("k_hat", "ess", "n_samples", "k_hat_joint")}
        attrs["tier"] = str(certificate.tier)
    return {name: value for name, value in attrs.items() if value is not None}


def parameter_group(ensemble: Ensemble, blank: Collection[str] = ()) -> "Dataset":
    """Every variable of the joint model.

    The `blank` ones are NaN, and take no memory. Nor does a large one, until it is first read.
    """
    from gampymc.results.on_demand import on_demand

    first = next(ensemble.variables())[1]
    shapes = {name: (*ensemble.shape, *values.shape[1:]) for name, values in first.items()}
    draws = {name: np.broadcast_to(np.nan, shapes[name]) for name in shapes if name in blank}
    large = {name for name, shape in shapes.items() if 8 * math.prod(shape) > CACHE_BYTES}
    if not large.isdisjoint(standard := ensemble.structure.standard_spans):
        large.update(standard)  # The `_z` variables are computed together.
    for name, shape in shapes.items():
        if name in large and name not in blank and len(shape) == 3:
            draws[name] = on_demand(shape, _Deferred(ensemble, name, shape).columns)
    draws |= _gathered(ensemble, {k: shape for k, shape in shapes.items() if k not in draws})
    return _named(ensemble.structure, {name: draws[name] for name in shapes}, SAMPLE)


@one_blas_thread()
def _gathered(ensemble: Ensemble, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Floats]:
    """All the draws of the variables that have these `shapes`."""
    draws = {name: np.empty(shape) for name, shape in shapes.items()}
    with_z = not shapes.keys().isdisjoint(ensemble.structure.standard_spans)
    for span, variables in ensemble.variables(with_z):
        for name, values in draws.items():
            values.reshape(ensemble.count, *values.shape[2:])[span] = variables[name]
    return draws


@dataclass(frozen=True)
class _Deferred:
    """A variable whose draws are gathered when some are first read, and then kept."""

    ensemble: Ensemble
    name: str
    shape: tuple[int, ...]

    @once
    def values(self) -> Floats:
        return _gathered(self.ensemble, {self.name: self.shape})[self.name]

    def columns(self, index: int | slice | Integers) -> Floats:
        return self.values[..., index]


def data_groups(
    structure: Structure, observations: Observations, response: Response
) -> dict[str, "Dataset"]:
    """observed_data, and constant_data: the covariates, the weights and what is pinned."""
    pinned = _pinned(structure)
    by_row = {"weights": observations.weights} if observations.weighted else {}
    if response.trials is not None:
        by_row["trials"] = response.trials
    if known := observations.censoring:
        by_row |= {"lower_bound": known.lower, "upper_bound": known.upper, "entry": known.entry}
    taken = {*SAMPLE, ROW, *pinned, *(dims[-1].dim for dims in structure.dims.values())}
    for column, values in observations.table.to_dict().items():
        name = column.replace("/", "∕")
        while name in taken or name in by_row:
            name += "_data"
        by_row[name] = values
    rows = {ROW: observations.rows}
    observed = _dataset({structure.response: ((ROW,), response.observed)}, rows)
    constant = {k: ((ROW, f"{k}_entry")[: v.ndim], v) for k, v in by_row.items()}
    return {
        "observed_data": observed,
        "constant_data": _named(structure, pinned, (), constant, observed.coords[ROW]),
    }


def predictive_group(
    ensemble: Ensemble, observations: Observations, response: Response, seed: int
) -> "Dataset":
    """A new observation for each draw, at each training row."""
    model = Predictive.at(ensemble, observations.table, sizes=sizes_of(response), seed=seed)
    if errors := ensemble.structure.errors:
        model = History(errors, observations.table, response).condition(model, "nothing")
    draws = model.draws("observation")
    if response.discrete:  # a draw from a heavy-tailed prior can exceed any integer
        draws = np.minimum(draws, 2.0**62, out=draws).astype(np.int64)
    return row_group(ensemble.structure, observations, draws)


def log_likelihood(at: PredictiveBlock, response: Response) -> Floats:
    """The (S, n) log-likelihood of the training rows at one block of them."""
    family, own = at.whole.family, response.take(at.span)
    if family.time:
        return Hazards.at(at.whole.mu, at.span).log_likelihood(own)
    arguments = (each.T for each in at.arguments())
    return family.log_probability(own, *arguments) + log_constant(family, own)


def log_likelihood_group(fit: Fitted) -> "Dataset":
    model = fit.model_at(fit.observations.table, fit.response, "others")
    values = model.fill(lambda at: log_likelihood(at, fit.response))
    values += log_jacobian(fit.structure, fit.observations, fit.response)
    return row_group(fit.structure, fit.observations, values)


def log_prior_group(structure: Structure, posterior: "Dataset") -> "Dataset":
    """The log prior density of each free variable of the joint model."""
    priors = {hyper.name: hyper.prior for hyper in structure.hypers if hyper.prior is not None}
    for label, stated in structure.user_priors.items():
        if isinstance(stated, UserPrior):
            priors[structure.names[label]] = stated
    densities = {}
    for name, prior in priors.items():
        draws = posterior[name].to_numpy()
        flat = draws.reshape(draws.shape[0] * draws.shape[1], -1)
        densities[name] = prior.log_density(flat).reshape(draws.shape)
    for name in structure.standard_spans:
        densities[name] = -0.5 * posterior[name].to_numpy() ** 2 - LOG_ROOT_TWO_PI
    return _named(structure, densities, SAMPLE)


def _pinned(structure: Structure) -> dict[str, Floats]:
    pinned = {hyper.name: hyper.value for hyper in structure.hypers if hyper.prior is None}
    for label, value in structure.user_priors.items():
        if isinstance(value, np.ndarray):
            pinned[structure.names[label]] = np.resize(value, structure.by_label[label].basis.size)
    return {name: v if name in structure.vectors else v[0] for name, v in pinned.items()}


def row_group(structure: Structure, observations: Observations, values: np.ndarray) -> "Dataset":
    return _dataset({structure.response: ((*SAMPLE, ROW), values)}, {ROW: observations.rows})


def _named(
    structure: Structure,
    values: Mapping[str, Floats],
    leading: tuple[str, ...],
    by_row: Variables | None = None,
    rows: Any = None,
) -> "Dataset":
    """The model's variables with their dimensions, after any that have a value for each row."""
    variables, coords = dict(by_row or {}), {ROW: rows} if by_row else {}
    for name, value in values.items():
        dims = structure.dims.get(name, ())
        variables[name] = (*leading, *(each.dim for each in dims)), value
        coords |= {each.dim: np.array(each.coordinates) for each in dims}
    return _dataset(variables, coords)


def _dataset(variables: Variables, coords: Mapping[str, Any]) -> "Dataset":
    from xarray import Dataset

    dims, first = next(iter(variables.values()), ((), np.empty(0)))
    if dims[:2] != SAMPLE:
        return Dataset(variables, coords)
    counted = {dim: np.arange(size) for dim, size in zip(SAMPLE, first.shape, strict=False)}
    return Dataset(variables, counted | dict(coords), {"sample_dims": list(SAMPLE)})

"""`GAM`, the front door."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from gampymc.checks.check import warn_of_misfit
from gampymc.checks.misfit import misfit_rows
from gampymc.checks.subsample import Subsample
from gampymc.data.source import is_dask
from gampymc.errors import GAMError, positive_count, unknown
from gampymc.families import Family, get_family
from gampymc.fit import Fit
from gampymc.formula.algebra.formulas import Formula
from gampymc.formula.parsing.completion import observe_completed, with_baseline
from gampymc.formula.specification import Specification
from gampymc.inference.certificate import DEFAULT_SEED, generator
from gampymc.inference.ladder import check_inference, infer
from gampymc.inference.target import Request
from gampymc.laplace.growth import solve
from gampymc.laplace.linearised import linearised
from gampymc.laplace.solution import Solution
from gampymc.latent.model import unfitted
from gampymc.latent.predictors import for_family
from gampymc.latent.problem import Problem, UserPriors
from gampymc.parallel import one_blas_thread
from gampymc.priors import read_prior
from gampymc.progress import bar, showing_progress
from gampymc.results.grid import typical_row
from gampymc.results.idata import prior_predictive
from gampymc.results.laplace import Laplace
from gampymc.results.term_sizes import term_sizes

if TYPE_CHECKING:
    import pymc as pm
    from xarray import DataTree


@dataclass(frozen=True, eq=False)
class GAM:
    """A Bayesian additive model. It is immutable, and holds no data.

    Parameters
    ----------
    formula : str, Formula or list of str
        `"y ~ s(x) + g"`, a formula of the algebra, or one string for each distribution
        parameter: `["y ~ s(x)", "sigma ~ s(x)"]`. Those with no name, such as `"~ s(x)"`, go to the
        family's parameters in order.
    family : str or Family
    link : str, optional
        The family's usual link by default.
    priors : dict, optional
        By label, a PyMC distribution such as `pm.HalfCauchy.dist(5)`, or a number that pins the
        value. It concerns a penalised term's sd, an unpenalised term's coefficients, a parameter
        of the family, or a length scale (`"gp(x)_corrlen"`), in the data's units.
    constants : dict, optional
        Values that a string may name: data as an option's value (`knots=K`), or a formula of the
        algebra as a term. They are copied, never evaluated, and saved with the fit.
    select : bool
        Whether to penalise the straight part of every smooth too, so that a term can vanish.
    """

    formula: str | Formula | Sequence[str]
    family: str | Family = "gaussian"
    _: KW_ONLY
    link: str | None = None
    priors: Mapping[str, Any] | None = None
    constants: Mapping[str, Any] | None = field(default=None, repr=False)
    select: bool = False
    _specification: Specification = field(init=False, repr=False)
    _family: Family = field(init=False, repr=False)
    _priors: UserPriors = field(init=False, repr=False)

    def __post_init__(self) -> None:
        specification = Specification.from_formula(self.formula, self.constants, self.select)
        family = get_family(self.family, self.link).with_outcome(specification.outcome)
        if family.time:
            specification = with_baseline(specification, family.time)
        if family.parameters_known:
            specification = for_family(specification, family)
        if not isinstance(self.priors, Mapping | None):
            raise GAMError(f"priors is {self.priors!r}. Give a dict from labels to priors.")
        priors = {label: read_prior(label, prior) for label, prior in (self.priors or {}).items()}
        object.__setattr__(self, "constants", dict(specification.constants) or None)
        object.__setattr__(self, "_specification", specification)
        object.__setattr__(self, "_family", family)
        object.__setattr__(self, "_priors", priors)

    def fit(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        inference: str = "auto",
        draws: int = 1000,
        chains: int = 4,
        random_seed: Any = DEFAULT_SEED,
        nuts_sampler: str = "nutpie",
        progressbar: bool = True,
    ) -> Fit:
        """Draw from the full posterior, by the cheapest method that passes its check.

        If the residuals show that the bands are clearly too narrow, one warning says why.

        Parameters
        ----------
        data : frame, dict of columns, or array
            A Dask DataFrame is read a partition at a time, on the active scheduler.
        y : array or column name, optional
            The response, where the formula names none.
        weights : array or column name, optional
            A GLM's prior weights. Zero removes the row.
        inference : {"auto", "plugin", "importance", "quadrature", "nuts", "joint_nuts"}
            Forcing a method that the certificate does not support gives a warning.
        draws : int
            How many each chain gives.
        chains : int
        random_seed : int, Generator or None
            The default is fixed, so the same call gives the same fit.
        nuts_sampler : {"nutpie", "pymc"}
        progressbar : bool
            Whether to show a bar on work that takes more than a moment.
        """
        request = _request(data, inference, draws, chains, random_seed, nuts_sampler)
        with one_blas_thread(), showing_progress(progressbar):
            with bar(None, "The Laplace step"):
                problem = self._pose(data, y, weights)  # checked columns, family and priors
                solution = solve(problem)  # the bases, and the modes of the hyperparameters
            with bar(None, "Drawing the posterior"):
                posterior = infer(solution, inference, request)  # the certificate and the ladder
            with bar(None, "Testing the residuals"):
                fit = Fit(solution.structure, problem.observations, problem.response, posterior)
                fit, rows = _last_pass(fit, problem)
                warn_of_misfit(fit, rows)
        return fit

    def sample(self, data: Any, y: Any = None, **options: Any) -> "DataTree":
        """`fit`, with the same arguments, but returning the InferenceData as `pm.sample` does."""
        return self.fit(data, y, **options).idata

    def laplace(self, data: Any, y: Any = None, *, weights: Any = None) -> Laplace:
        """The Laplace step alone: ρ̂, the Hessian there, and the coefficients given ρ̂."""
        return Laplace(linearised(self._solve(data, y, weights)))

    def to_pymc(
        self, data: Any, y: Any = None, *, weights: Any = None, marginal: bool = False
    ) -> "pm.Model":
        """An ordinary PyMC model with the bases, priors and names that `fit` would use.

        It holds coefficients and hyperparameters, non-centred, or with `marginal=True` the
        hyperparameters alone.
        """
        _require_memory("to_pymc", data)
        from gampymc.backend.joint import joint_model
        from gampymc.backend.marginal import marginal_model

        solution = self._solve(data, y, weights)
        if marginal:
            return marginal_model(solution)
        seen, response = solution.problem.observations, solution.problem.response
        return joint_model(solution.structure, seen, response, solution.mode.rho)

    def prior_predictive(
        self,
        data: Any,
        y: Any = None,
        *,
        weights: Any = None,
        draws: int = 500,
        random_seed: Any = DEFAULT_SEED,
    ) -> "DataTree":
        """InferenceData of prior and prior predictive draws, with no fit.

        The data give the bases their knots, and the default priors their scale.
        """
        _require_memory("prior_predictive", data)
        problem = self._pose(data, y, weights)
        structure = unfitted(problem)
        return prior_predictive(
            structure, problem.observations, problem.response, draws, random_seed
        )

    def _pose(self, data: Any, y: Any, weights: Any) -> Problem:
        specification, observations = observe_completed(self._specification, data, y, weights)
        return Problem.pose(specification, self._family, self._priors, observations)

    def _solve(self, data: Any, y: Any, weights: Any) -> Solution:
        with one_blas_thread():
            return solve(self._pose(data, y, weights))


def _request(
    data: Any, inference: str, draws: int, chains: int, random_seed: Any, nuts_sampler: str
) -> Request:
    """The options of `fit`, checked before any work is done."""
    check_inference(inference)
    if nuts_sampler not in ("nutpie", "pymc"):
        raise unknown("nuts_sampler", nuts_sampler, ["nutpie", "pymc"])
    if inference == "joint_nuts":
        _require_memory('inference="joint_nuts"', data)
    draws, chains = positive_count("draws", draws), positive_count("chains", chains)
    return Request(draws, chains, generator(random_seed), nuts_sampler)


def _last_pass(fit: Fit, problem: Problem) -> tuple[Fit, Subsample]:
    """The fit, with what it must keep of rows beyond memory, and the rows to test it on."""
    if problem.in_memory:
        return fit, misfit_rows(fit.structure, problem.given)
    jobs: list[Any] = [
        lambda rows: term_sizes(fit, rows.map(lambda batch: batch.table)),
        lambda rows: typical_row(rows.map(lambda batch: batch.table)),
        lambda rows: misfit_rows(fit.structure, rows),
    ]
    (rms, sizes), typical, tested = problem.given.each(lambda rows, job: job(rows), jobs)
    total = problem.given.n_rows
    return replace(fit, total_rows=total, rms=rms, sizes=sizes, typical_row=typical), tested


def _require_memory(what: str, data: Any) -> None:
    if is_dask(data):
        raise GAMError(
            f"{what} needs every row in memory, so it does not take a Dask DataFrame. Call "
            "compute() on the frame, or on a sample of it."
        )

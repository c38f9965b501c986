"""`Fit`, the front door to everything that a posterior says."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gampymc.arrays import Floats
from gampymc.checks.check import Check, check
from gampymc.console import printable
from gampymc.data.source import is_dask
from gampymc.errors import GAMError
from gampymc.inference.certificate import DEFAULT_SEED, Certificate
from gampymc.latent.names import ROW
from gampymc.plot import term_plot
from gampymc.progress import showing_progress
from gampymc.results import contrasts, effects, survival
from gampymc.results.categories import by_category
from gampymc.results.draws.summaries import NO_QUANTILES
from gampymc.results.fitted import Fitted
from gampymc.results.grid import prediction_grid
from gampymc.results.idata import inference_data
from gampymc.results.lazy import lazy_prediction
from gampymc.results.request import Labels, at_data, beside, level, probabilities_of, tails
from gampymc.results.scores import residuals
from gampymc.results.scores.cross_validation import cross_validate
from gampymc.results.scores.loo import loo
from gampymc.results.summary import Summary, summarise
from gampymc.storage import netcdf
from gampymc.storage.without_data import without_data

if TYPE_CHECKING:
    import pymc as pm
    from arviz_stats.utils import ELPDDataLOO, ELPDDataLOOKFold
    from matplotlib.figure import Figure
    from xarray import DataArray, DataTree


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Fitted):
    """A fitted model, as `GAM.fit` returns it.

    The predict methods give one value for each row of `data`, in order, and NaN for a row with a
    missing covariate. Without `data`, they use the rows that were fitted. They share these options:

    exclude : label or labels
        Terms to leave out, such as ``"re(g)"``, or ``"offset"`` for a rate. Their columns are then
        not needed.
    kind : str
        The "mean", the "link", an "observation", or a parameter of the family, such as "sigma".
        "mu" is the inverse link of the predictor.
    weights : number, array or column name
        The weights of new observations. They are needed where the fit's were precisions or trials.
    random_seed : int, Generator or None
        For new observations, the effects of new groups, and processes beyond their data.

    Intervals are equal-tailed. `ci_prob` defaults to ArviZ's setting, and each frame holds its
    level in ``attrs["ci_prob"]``.
    """

    @cached_property
    def idata(self) -> "DataTree":
        """InferenceData, with the certificate and the route in its attrs."""
        return inference_data(self)

    def to_idata(
        self, groups: str | Iterable[str] = (), *, random_seed: Any = DEFAULT_SEED
    ) -> "DataTree":
        """A new InferenceData, with further `groups`.

        They may be "log_likelihood", "posterior_predictive", "prior", "prior_predictive" and
        "log_prior".
        """
        return inference_data(self, groups, random_seed)

    @property
    def certificate(self) -> Certificate | None:
        """How well the Laplace approximation did; None if no hyperparameter is free."""
        return self.posterior.certificate

    @property
    def inference(self) -> str:
        """The method that made the draws."""
        return self.posterior.method

    @property
    def categories(self) -> list[Any]:
        """The levels of a response in categories, in the order of `predict`'s columns."""
        return list(self.structure.family.levels)

    @cached_property
    def pymc_model(self) -> "pm.Model":
        """The joint PyMC model, which PyMC's functions accept together with `idata`."""
        from gampymc.backend.joint import joint_model

        self.require_rows("pymc_model")
        return joint_model(self.structure, self.observations, self.response, self.posterior.rho_hat)

    def predict(
        self,
        data: Any = None,
        kind: str = "mean",
        *,
        exclude: Labels = None,
        weights: Any = None,
        random_seed: Any = DEFAULT_SEED,
    ) -> Any:
        """The posterior mean of the expected response: for binomial data, of the probability.

        Where a few draws would decide it, under a log or inverse link, it moves to the median.
        It is an array, or for a Dask DataFrame a lazy Series with the same index. For a response in
        `categories` it holds their probabilities, with a column for each.
        """
        if is_dask(data):
            options = {"kind": kind, "exclude": exclude}
            return lazy_prediction(self, Fit.predict, data, weights, random_seed, **options)
        model, rows = at_data(self, data, kind, exclude, weights, random_seed)
        return rows.spread(
            model.expected() if kind == "mean" else model.band(kind, NO_QUANTILES)[:, 0]
        )

    def predict_variance(
        self,
        data: Any = None,
        *,
        exclude: Labels = None,
        weights: Any = None,
        random_seed: Any = DEFAULT_SEED,
    ) -> tuple[Floats, Floats]:
        """The mean and the variance of a new observation: for binomial data, of the successes.

        The t family's variance is infinite where `nu` may well be 2 or less.
        """
        model, rows = at_data(self, data, "observation", exclude, weights, random_seed)
        mean, sd = model.band("observation", NO_QUANTILES).T
        return rows.spread(mean.copy()), rows.spread(sd**2)

    @by_category("kind", "mean")
    def predict_interval(
        self,
        data: Any = None,
        kind: str = "mean",
        ci_prob: float | None = None,
        *,
        exclude: Labels = None,
        weights: Any = None,
        random_seed: Any = DEFAULT_SEED,
    ) -> pd.DataFrame:
        """`mean`, `sd`, `lower` and `upper` of any `kind` of prediction.

        The link includes the offset. The frame has the index of `data`, if that has one. For a
        Dask DataFrame it is a lazy one.
        """
        ci_prob = level(ci_prob)
        if is_dask(data):
            options = {"kind": kind, "ci_prob": ci_prob, "exclude": exclude}
            return lazy_prediction(
                self, Fit.predict_interval, data, weights, random_seed, **options
            )
        model, rows = at_data(self, data, kind, exclude, weights, random_seed)
        return rows.band(model.band(kind, tails(ci_prob)), ci_prob)

    @by_category("kind", "mean")
    def predict_quantiles(
        self,
        data: Any = None,
        q: float | Sequence[float] = (0.1, 0.5, 0.9),
        kind: str = "observation",
        *,
        exclude: Labels = None,
        weights: Any = None,
        random_seed: Any = DEFAULT_SEED,
    ) -> pd.DataFrame:
        """Quantiles of a new observation, with a column for each of the probabilities `q`.

        For a Dask DataFrame the frame is a lazy one.
        """
        probabilities = probabilities_of(q)
        if is_dask(data):
            options = {"q": probabilities, "kind": kind, "exclude": exclude}
            return lazy_prediction(
                self, Fit.predict_quantiles, data, weights, random_seed, **options
            )
        model, rows = at_data(self, data, kind, exclude, weights, random_seed)
        return rows.frame(model.band(kind, probabilities)[:, 2:], probabilities.tolist())

    def predict_survival(
        self,
        data: Any = None,
        times: Any = None,
        ci_prob: float | None = None,
        *,
        exclude: Labels = None,
        weights: Any = None,
        random_seed: Any = DEFAULT_SEED,
    ) -> pd.DataFrame:
        """The chance of outlasting each of `times`: `row`, `time`, `mean`, `sd`, `lower`, `upper`.

        There is one curve for each row of `data`, whose index gives `row`. The default `times` span
        the training rows'. A cox model's curves start at the earliest entry, and beyond the
        follow-up its last hazard goes on.
        """
        options = exclude, weights, random_seed
        return survival.survival_curves(self, data, times, level(ci_prob), options)

    def hazard_ratios(self, ci_prob: float | None = None) -> pd.DataFrame:
        """The `median`, `lower` and `upper` of exp of a cox model's unpenalised coefficients.

        For any other term, use `contrast(a, b, "ratio")`.
        """
        return survival.hazard_ratios(self, level(ci_prob))

    @by_category("kind", "mean")
    def predict_draws(
        self,
        data: Any = None,
        kind: str = "mean",
        *,
        exclude: Labels = None,
        weights: Any = None,
        random_seed: Any = DEFAULT_SEED,
    ) -> "DataArray":
        """Draws of any `kind` of prediction, over chain, draw and row."""
        model, rows = at_data(self, data, kind, exclude, weights, random_seed)
        draws = rows.draws(model.draws(kind), kind)
        return draws.assign_coords({ROW: self.observations.rows}) if data is None else draws

    @by_category("kind", "mean", long=True)
    def predict_grid(
        self,
        over: str | Sequence[str],
        at: Mapping[str, Any] | None = None,
        kind: str = "mean",
        ci_prob: float | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Every covariate, then `predict_interval`, on a grid with the other covariates held fixed.

        Parameters
        ----------
        over : column name or names
            Each runs over its training range, or its levels.
        at : dict, optional
            A value for a column, or several, each of which gets the whole grid. A column that is
            not given is held at its median, or at its most frequent level.
        """
        self.require_data("predict_grid()")
        grid = prediction_grid(self, over, {} if at is None else at, options.get("weights"))
        return beside(grid, self.predict_interval(grid, kind, ci_prob, **options))

    @by_category("scale", "response", long=True)
    def effect(
        self,
        label: str,
        data: Any = None,
        *,
        derivative: int = 0,
        along: str | None = None,
        scale: str = "link",
        simultaneous: bool = False,
        ci_prob: float | None = None,
        random_seed: Any = DEFAULT_SEED,
    ) -> pd.DataFrame:
        """One term: its columns, then `mean`, `sd`, `lower` and `upper`.

        Parameters
        ----------
        data : optional
            Where to evaluate it. The default is a grid, on which a numeric `by` is 1.
        derivative : {0, 1, 2}
            Per unit of the data's own column, or per day of a date.
        along : column name, optional
            The direction of the derivative, for a term with several axes.
        scale : {"link", "response"}
            On the link scale, what the term adds; a smooth is centred over the training rows. On
            the response's, the expected response, or the parameter that the term belongs to.
            Columns that `data` lacks are then held as in `predict_grid`, and their group effects
            are left out.
        simultaneous : bool
            Whether the band holds the whole curve with probability `ci_prob`, or each point.
        """
        options = effects.EffectOptions(derivative, along, scale, random_seed)
        ci_prob = level(ci_prob)
        values, rows, names = effects.effect_rows(self, label, data, options)
        return rows.band(effects.effect_band(values, ci_prob, simultaneous), ci_prob, names)

    @by_category("scale", "response")
    def effect_draws(
        self,
        label: str,
        data: Any = None,
        derivative: int = 0,
        *,
        along: str | None = None,
        scale: str = "link",
        random_seed: Any = DEFAULT_SEED,
    ) -> "DataArray":
        """The draws behind `effect`, over chain, draw and row, with its columns as coordinates."""
        options = effects.EffectOptions(derivative, along, scale, random_seed)
        values, rows, names = effects.effect_rows(self, label, data, options)
        return rows.draws(values.draws(), "effect", names)

    def difference(
        self,
        label: str,
        a: Any,
        b: Any,
        data: Any = None,
        *,
        derivative: int = 0,
        along: str | None = None,
        simultaneous: bool = False,
        ci_prob: float | None = None,
        random_seed: Any = DEFAULT_SEED,
    ) -> pd.DataFrame:
        """Level `a` minus level `b` of a smooth by a factor, group means included; see `effect`.

        Where the means vary with another number, as in ``z * g``, that is held at its median.
        """
        self.require_data("difference()")
        options = effects.EffectOptions(derivative, along, "link", random_seed)
        return effects.difference(self, label, (a, b), data, options, level(ci_prob), simultaneous)

    @by_category("kind", "difference", "ratio")
    def contrast(
        self,
        data_a: Any,
        data_b: Any,
        kind: str = "difference",
        ci_prob: float | None = None,
        *,
        average: bool = False,
        exclude: Labels = None,
        random_seed: Any = DEFAULT_SEED,
    ) -> pd.DataFrame:
        """The "difference" or "ratio" of two expected responses, or their difference on the "link".

        Rows are paired by position, and a single row is paired with each of the other's. With
        `average`, each side is first averaged over the complete pairs, draw by draw.
        """
        data, ci_prob = (data_a, data_b), level(ci_prob)
        return contrasts.contrast(self, data, kind, exclude, ci_prob, average, random_seed)

    def residuals(
        self,
        data: Any = None,
        y: Any = None,
        *,
        weights: Any = None,
        random_seed: Any = DEFAULT_SEED,
    ) -> pd.DataFrame:
        """`observed`, `fitted`, `link`, `residual` and `quantile_residual` of each row.

        Quantile residuals are standard normal under a right model of any family; those of counts
        are randomised. The training rows' are taken at the posterior mean of the link. Those of
        `data`, whose `y` and `weights` are as in `GAM.fit`, are z-scores of new observations: they
        invert `predict_quantiles`.
        """
        if data is not None:
            return residuals.new_residuals(self, data, y, weights, random_seed)
        if y is not None or weights is not None:
            raise GAMError("y and weights are those of new rows. Pass the rows as data.")
        return residuals.residual_table(self, random_seed)

    def partial_residuals(self, label: str) -> pd.DataFrame:
        """A term's columns, its `effect`, and that plus the working residual, by training row."""
        return residuals.partial_residuals(self, label)

    def summary(self, ci_prob: float | None = None) -> Summary:
        """The terms, coefficients and priors, and the certificate's verdict, as text or HTML."""
        return summarise(self, level(ci_prob))

    def check(self) -> Check:
        """Basis size, concurvity, residuals, stated priors and sampler health, with advice."""
        self.require_rows("check()")
        return check(self)

    def loo(self) -> "ELPDDataLOO":
        """ArviZ's leave-one-out result, for `az.compare`, with no array of draws by rows.

        Its `log_weights` are computed when they are read, for the rows that are selected.
        """
        self.require_rows("loo()")
        return loo(self)

    def cross_validate(
        self,
        data: Any,
        folds: int = 5,
        groups: Any = None,
        time: Any = None,
        *,
        y: Any = None,
        weights: Any = None,
        inference: str = "auto",
        random_seed: Any = DEFAULT_SEED,
        progressbar: bool = True,
    ) -> "ELPDDataLOOKFold":
        """The log predictive density of held-out rows, for `az.compare`.

        The model is fitted afresh for each fold, bases and default priors included. The same seed
        gives every model the same folds. `y`, `weights` and `inference` are as in `GAM.fit`.
        A fixed factor's level that a refit lacks is scored as an average over those that it has.
        Where rows share a group or a time, `elpd_i` holds their total.

        Parameters
        ----------
        groups : array or column name, optional
            Whole groups are held out, and scored as new ones.
        time : array or column name, optional
            The distinct times are cut into `folds` + 1 stretches, and each but the first is
            forecast from those before it.
        """
        with showing_progress(progressbar):
            options = folds, groups, time, inference, random_seed
            return cross_validate(self, data, (y, weights), *options)

    def save(self, path: str | os.PathLike[str], *, data: bool = True) -> None:
        """Write one netCDF file, for `gm.load` or `az.from_netcdf`.

        It holds the training rows, or a sample of those of a Dask DataFrame. With `data=False` it
        holds none, and the loaded fit answers only for rows that it is given. A file already at
        `path` is replaced only once the new one is complete.
        """
        if not isinstance(data, bool | np.bool_):
            raise GAMError(f"data is a {type(data).__name__}. Give True or False.")
        fit = self if data else without_data(self)
        netcdf.save(fit, path)

    def plot(self, labels: str | Sequence[str] | None = None, **options: Any) -> "Figure":
        """A figure of every term, or of those in `labels`. The options are `plot.term_plot`'s."""
        return term_plot(self, labels, **options)

    @property
    def mean_theta(self) -> list[Floats]:
        """The posterior mean of the coefficients, one array a term."""
        return [self.ensemble.mean[span].copy() for span in self.structure.spans.values()]

    @property
    def covariance_theta(self) -> Floats:
        """The posterior covariance of all the coefficients, term after term."""
        return self.ensemble.covariance.dense()

    def predict_marginals(self, data: Any = None) -> list[Floats]:
        """Each term's posterior mean contribution to its predictor, uncentred."""
        if data is None:
            self.require_rows("A prediction without data")
        return effects.predict_marginals(self, data)

    def marginal_residuals(self, data: Any, y: Any) -> list[Floats]:
        """For each term of the mean, `y` less all the other terms: its partial residuals."""
        return residuals.marginal_residuals(self, data, y)

    def __repr__(self) -> str:
        return printable(
            f"<Fit of {self.observations.response_name} on {', '.join(self.labels)}: "
            f"{self.structure.family.name}, {self.n_rows:,} rows, {self.inference}>"
        )


def load(path_or_idata: Any, formula: Any = None, *, family: Any = None) -> Fit:
    """The fit that `Fit.save` wrote, from its path or from `az.from_netcdf` of it.

    A file holds no code. If the model has functions of your own, pass the `formula` that was
    fitted; if it has a family of your own, pass its class as `family`.
    """
    return netcdf.load(Fit, path_or_idata, formula, family)

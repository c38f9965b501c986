"""Held-out scores by refitting: on random folds, on whole groups, or on later times."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.bases.composite import leaves
from gampymc.bases.levels import Levels, LevelsWithin
from gampymc.data.column import Column, read_column
from gampymc.data.observations import Screened
from gampymc.data.source import open_source
from gampymc.data.table import Table
from gampymc.errors import GAMError, positive_count, warn
from gampymc.families import Response
from gampymc.families.censored import read_response
from gampymc.formula.parsing.completion import with_moments
from gampymc.inference.certificate import generator
from gampymc.inference.ladder import check_inference, infer
from gampymc.inference.target import Request
from gampymc.laplace.growth import solve
from gampymc.latent.names import ROW
from gampymc.latent.problem import Problem, UserPriors
from gampymc.latent.structure import Structure
from gampymc.latent.variables import correlations
from gampymc.parallel import one_blas_thread
from gampymc.priors import UserPrior, read_prior
from gampymc.progress import track
from gampymc.results.draws.predictive import CACHED_ROWS
from gampymc.results.fitted import Fitted
from gampymc.results.grid import held_at
from gampymc.results.idata import log_likelihood
from gampymc.results.jacobian import log_jacobian
from gampymc.results.request import seed_of
from gampymc.results.scores.new_observations import observed_rows

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDDataLOOKFold

_MOST_LEVELS = 50  # that stand for one that was not fitted
_LARGEST_SCORE = 700  # whose exponential is still a normal float


def cross_validate(
    fit: Fitted,
    data: Any,
    given: tuple[Any, Any],
    folds: int,
    groups: Any,
    time: Any,
    inference: str,
    random_seed: Any,
) -> "ELPDDataLOOKFold":
    """See `Fit.cross_validate`. `given` are `y` and the weights."""
    from arviz_stats.utils import ELPDDataLOOKFold

    (y, weights), rng = given, generator(random_seed)
    check_inference(inference)
    if positive_count("folds", folds) < 2 and time is None:
        raise GAMError("folds is 1, which leaves no rows to fit. Give 2 or more.")
    if groups is not None and time is not None:
        raise GAMError("Give groups or time, not both: each decides the folds.")
    if weights is None and fit.observations.weighted:
        raise GAMError("The model was fitted with weights, so its refits need them. Pass weights=.")
    source = open_source(data)
    seen = fit.structure.specification.observe(data, y, weights).sample
    name, values = ("groups", groups) if time is None else ("time", time)
    n_given = Screened.read(source, (), fit.structure.specification.outcome, y, weights).n_given
    units = pd.Categorical(seen.rows)  # what is held out whole: rows, groups or times
    if values is not None:
        column = source.read([values])[0][values] if isinstance(values, str) else None
        units = _units(name, column or read_column(name, values), n_given, seen.rows)
    ranks = units.codes.astype(int)
    fold = _later_times(ranks, folds) if time is not None else _random_folds(ranks, folds, rng)

    def weights_of(chosen: Booleans) -> Floats:
        """A row that weighs nothing is never read."""
        out = np.zeros(n_given)
        out[seen.rows[chosen]] = seen.weights[chosen]
        return out

    scored, scores = fold >= 0, np.empty(len(seen))
    for k in track(range(folds), folds, "Cross-validation"):
        training = fold != k if time is None else fold < k
        try:
            refitted = _refit(fit, data, y, weights_of(training), inference, rng)
            scores[fold == k] = _scores(refitted, data, y, weights_of(fold == k), rng)
        except GAMError as error:
            raise GAMError(f"Without the rows of fold {k + 1} of {folds}: {error}") from error
    response = read_response(fit.structure.family, seen, seen.response_name)
    jacobian = log_jacobian(fit.structure, seen, response)[scored]
    by_row = pd.DataFrame(
        {"elpd": scores[scored] + jacobian, "fold": fold[scored], ROW: seen.rows[scored]}
    )
    # The rows of one group, or of one time, are not independent, so ArviZ gets only their totals.
    by_unit = by_row.groupby(units[scored], observed=True).agg({"elpd": "sum", "fold": "first"})
    elpd = (
        by_row.set_index(ROW)
        if len(by_unit) == len(by_row)
        else by_unit.set_axis(pd.Index(by_unit.index.to_numpy(), name=name))
    )
    if (largest := elpd["elpd"].abs().max()) > _LARGEST_SCORE:
        warn(
            f"A held-out score reaches {largest:,.0f} in size, which overflows the stacking "
            "weights of az.compare. Give it method='BB-pseudo-BMA'. Its other columns are sound."
        )
    return ELPDDataLOOKFold(
        elpd=float(elpd["elpd"].sum()),
        se=float(np.sqrt(len(elpd) * elpd["elpd"].var())),
        p=float((_scores(fit, data, y, weights_of(scored), rng) - scores[scored]).sum()),
        n_samples=fit.ensemble.count,
        n_data_points=len(elpd),
        scale="log",
        warning=False,
        good_k=None,
        elpd_i=elpd.to_xarray().set_coords("fold")["elpd"].rename("elpd_i"),
        n_folds=folds,
    )


def _units(name: str, column: Column, n_given: int, rows: Integers) -> pd.Categorical:
    """Each fitted row's group or time."""
    if len(column.values) != n_given:
        raise GAMError(
            f"{name} has {len(column.values)} values, but the data have {n_given} rows. Give one "
            "a row, or the name of a column."
        )
    column = column.take(rows)
    if (missing := column.missing()).any():
        raise GAMError(f"{name} is missing in row {rows[missing.argmax()]}. Drop that row.")
    if name == "time" and column.is_factor:
        raise GAMError(f"time holds labels, such as {column.levels[0]!r}. Give numbers or dates.")
    return column.factor()


def _random_folds(units: Integers, folds: int, rng: np.random.Generator) -> Integers:
    """Each row's fold, with the units assigned at random."""
    if (count := units.max() + 1) < folds:
        raise GAMError(f"folds is {folds}, but there are only {count} rows or groups to hold out.")
    return rng.permutation(count)[units] % folds


def _later_times(times: Integers, folds: int) -> Integers:
    """Each row's stretch of the distinct times. The first, −1, is only fitted."""
    if (count := times.max() + 1) <= folds:
        raise GAMError(f"{folds} folds need {folds + 1} distinct times, but there are {count}.")
    return times * (folds + 1) // count - 1


def _refit(
    fit: Fitted, data: Any, y: Any, weights: Floats, inference: str, rng: np.random.Generator
) -> Fitted:
    """The model as it was asked for, fitted afresh: its bases and its default priors too."""
    structure, (chains, draws) = fit.structure, fit.ensemble.shape
    seen: Any = structure.specification.observe(data, y, weights)
    seen = replace(seen, weighted=fit.observations.weighted)
    specification = with_moments(structure.specification, seen.table)
    predictors = {k: replace(each, subset=True) for k, each in specification.predictors.items()}
    specification = replace(specification, predictors=predictors)
    kept = {spec.label for own in specification.resolve(seen.table).values() for spec in own}
    gone = structure.by_label.keys() - kept
    priors = {label: prior for label, prior in _stated(structure).items() if label not in gone}
    with one_blas_thread():
        problem = Problem.pose(specification, structure.family, priors, seen)
        solution = solve(problem)
        posterior = infer(solution, inference, Request(draws, chains, rng, "nutpie"))
    return Fitted(solution.structure, problem.observations, problem.response, posterior)


def _stated(structure: Structure) -> UserPriors:
    """The priors that were given as `priors=`."""
    return structure.user_priors | dict(_stated_hyperpriors(structure))


def _stated_hyperpriors(structure: Structure) -> Iterator[tuple[str, UserPrior | Floats]]:
    labels = {name: label for label, name in structure.names.items()}
    pinned = correlations(structure, {hyper.name: hyper.value for hyper in structure.hypers})
    for hyper in structure.hypers:
        if not isinstance(hyper.prior, UserPrior | None):
            continue
        name, _, role = re.sub("_centred_sd$", "_sd", hyper.name).rpartition("_")
        prior = hyper.prior or (hyper.value if hyper.coordinates else hyper.value.reshape(()))
        if name not in labels:
            yield hyper.name, prior
        elif role == "partial" and hyper.prior is None:
            yield f"{labels[name]}_corr", pinned[f"{name}_corr"]
        elif role == "partial":
            import pymc as pm

            beta: Any = hyper.prior
            count, eta = len(pinned[f"{name}_corr"]), beta.spec.arguments["alpha"][-1]
            yield f"{labels[name]}_corr", read_prior(name, pm.LKJCorr.dist(n=count, eta=eta))
        elif role != "sd" or structure.by_label[labels[name]].sd is None:
            yield f"{labels[name]}_{role}", prior


def _scores(fit: Fitted, data: Any, y: Any, weights: Floats, rng: np.random.Generator) -> Floats:
    """The log predictive density of each row that has a weight.

    A level of a fixed factor that the fit has not seen is taken to be like one of those that it
    has, so the density is averaged over them.
    """
    (response, rows), seed = observed_rows(fit, data, y, weights), seed_of(rng)

    def density(table: Table, own: Response) -> Floats:
        model = fit.model_at(table, own, seed=seed)
        blocks = model.map(lambda at: logsumexp(log_likelihood(at, own), axis=0), CACHED_ROWS)
        return np.concatenate(list(blocks)) - np.log(fit.ensemble.count)

    scores, unseen = np.empty(len(response)), _unseen_levels(fit.structure, rows.table)
    for names in dict.fromkeys(unseen):
        chosen = np.flatnonzero([each == names for each in unseen])
        tables = _at_known_levels(rows.table.take(chosen), names, fit.observations.table, rng)
        densities = [density(table, response.take(chosen)) for table in tables]
        scores[chosen] = logsumexp(densities, axis=0) - np.log(len(densities))
    return scores


def _unseen_levels(structure: Structure, table: Table) -> list[frozenset[str]]:
    """For each row, the columns that put it in a level for which some term has no effect."""
    unseen = [frozenset[str]()] * len(table)
    for leaf in (leaf for term in structure.by_label.values() for leaf in leaves(term.basis)):
        factor = leaf.outer if isinstance(leaf, LevelsWithin) else leaf
        if isinstance(factor, Levels) and factor.coding != "random":
            for row in np.flatnonzero(replace(factor, coding="random").codes(table) < 0):
                unseen[row] |= {*table.sources(factor.input)}
    return unseen


def _at_known_levels(
    table: Table, names: frozenset[str], training: Table, rng: np.random.Generator
) -> Iterator[Table]:
    """The table with these columns at each of their combinations in training, or at some."""
    levels = pd.DataFrame({name: training.columns[name].values for name in names})
    firsts = levels.drop_duplicates().index.to_numpy() if names else np.zeros(1, int)
    return (held_at(table, training, names, row) for row in rng.permutation(firsts)[:_MOST_LEVELS])

"""From a user's arguments to the rows, terms and levels that they mean, and back to tables."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gampymc.arrays import Booleans, Floats
from gampymc.bases.series import Autoregression
from gampymc.data.column import read_column
from gampymc.data.expression import ArrayMapper
from gampymc.data.source import open_source
from gampymc.data.table import Table
from gampymc.errors import GAMError, unknown, warn
from gampymc.families.response import is_count
from gampymc.formula.term import Term
from gampymc.inference.certificate import DEFAULT_SEED, generator
from gampymc.latent.names import ROW
from gampymc.latent.structure import Structure
from gampymc.results.draws.predictive import KINDS, Predictive, parameter_links, sizes_of
from gampymc.results.fitted import Fitted

if TYPE_CHECKING:
    from xarray import DataArray

COLUMNS = ("mean", "sd", "lower", "upper")

type Labels = str | Iterable[str] | None


@dataclass(frozen=True, eq=False)
class NewRows:
    """The complete rows of a user's data, which rows those are, and the data's pandas index."""

    table: Table
    complete: Booleans
    index: pd.Index | None = None

    @classmethod
    def read(
        cls, structure: Structure, training: Table, data: Any, inputs: Iterable[ArrayMapper]
    ) -> "NewRows":
        """The columns of `data` that `inputs` need. None stands for the training rows."""
        if data is None:
            return cls(training, np.ones(len(training), bool), pd.Index(training.rows))
        index = data.index if isinstance(data, pd.DataFrame | pd.Series) else None
        return cls(*structure.specification.read(data, training, inputs), index)

    def only(self, kept: Booleans) -> "NewRows":
        """These rows, but with those of the data that are not `kept` counted as incomplete."""
        return NewRows(self.table.take(kept[self.complete]), self.complete & kept, self.index)

    def spread(self, values: Floats, axis: int = 0) -> Floats:
        """`values` for the complete rows, with NaN in the others' places."""
        if self.complete.all():
            return values
        gaps = np.flatnonzero(~self.complete)
        return np.insert(values, gaps - np.arange(len(gaps)), np.nan, axis=axis)

    def frame(
        self, values: Floats, columns: Iterable[Any], covariates: Iterable[str] = ()
    ) -> pd.DataFrame:
        """Some covariates, then `values` (n, columns), with NaN in the incomplete rows."""
        frame = pd.DataFrame(self.spread(values), columns=list(columns))
        if covariates:
            shown = self.table.to_frame()[list(covariates)].set_axis(np.flatnonzero(self.complete))
            frame = beside(shown.reindex(frame.index), frame)
        return frame if self.index is None else frame.set_axis(self.index)

    def band(self, values: Floats, ci_prob: float, covariates: Iterable[str] = ()) -> pd.DataFrame:
        """The frame of `COLUMNS`, with its level in ``attrs["ci_prob"]``."""
        frame = self.frame(values, COLUMNS, covariates)
        frame.attrs["ci_prob"] = ci_prob
        return frame

    def draws(self, values: Floats, name: str, covariates: Iterable[str] = ()) -> "DataArray":
        """`values` (chains, draws, n) over chain, draw and row, with some covariates."""
        from xarray import DataArray

        values, dims = self.spread(values, axis=-1), ("chain", "draw", ROW)
        coords: dict[str, Any] = dict(zip(dims, map(np.arange, values.shape), strict=True))
        for column, shown in self.frame(np.empty((len(self.table), 0)), (), covariates).items():
            coords[f"{column}_covariate" if column in dims else str(column)] = ROW, shown.to_numpy()
        return DataArray(values, coords, dims, name)


def beside(covariates: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Both frames as one. A covariate that has a result's name gives it up."""
    renamed = covariates.rename(columns={name: f"{name}_covariate" for name in results})
    frame = pd.concat([renamed, results], axis=1)
    frame.attrs = results.attrs
    return frame


def level(ci_prob: float | None) -> float:
    """The probability of an interval: ArviZ's setting, unless one is given."""
    if ci_prob is None:
        from arviz_base import rcParams

        return float(rcParams["stats.ci_prob"])
    if not isinstance(ci_prob, Real) or not 0 < float(ci_prob) < 1:
        raise GAMError(f"ci_prob is {ci_prob!r}. Give a number between 0 and 1, such as 0.95.")
    return float(ci_prob)


def tails(ci_prob: float) -> Floats:
    """The probabilities at the ends of an equal-tailed interval."""
    return np.array([1 - ci_prob, 1 + ci_prob]) / 2


def seed_of(random_seed: Any) -> int:
    """One number from a `random_seed` argument, from which blocks of rows start their streams."""
    return int(generator(random_seed).integers(2**63))


def listed(argument: Any) -> list[Any]:
    """An argument that may be one value, several, or None."""
    if pd.api.types.is_list_like(argument):
        return list(argument)
    return [] if argument is None else [argument]


def probabilities_of(q: Any) -> Floats:
    """The argument `q` as an array of probabilities."""
    given = listed(q)
    if not given or not all(isinstance(each, Real) and 0 < float(each) < 1 for each in given):
        raise GAMError(f"q is {q!r:.200}. Give numbers between 0 and 1, such as [0.1, 0.5, 0.9].")
    return np.array(given, float)


@dataclass(frozen=True)
class Selection:
    """The terms and offsets of each predictor that a prediction needs, and any `errors`."""

    terms: dict[str, tuple[Term, ...]]
    offsets: dict[str, tuple[ArrayMapper, ...]]
    errors: Autoregression | None

    @classmethod
    def of(cls, structure: Structure, kind: str, exclude: Labels = None) -> "Selection":
        """What `kind` needs, but for `exclude`, in which "offset" is every offset of the mean."""
        every = kind == "observation" or (kind == "mean" and not structure.family.link_gives_mean)
        needed = [k for k in structure.terms if every or k == ("mu" if kind in KINDS else kind)]
        asked = structure.specification.predictors
        terms = {"mu": ()} | {name: structure.terms[name] for name in needed}
        offsets = {"mu": ()} | {name: tuple(asked[name].offsets) for name in needed}
        errors = structure.errors if kind in KINDS else None
        for label in map(str, listed(exclude)):
            named = [each for each in asked["mu"].offsets if _names_offset(label, each)]
            if named and label not in structure.by_label:
                offsets["mu"] = tuple(each for each in offsets["mu"] if each not in named)
            elif structure.is_errors(label):
                errors = None
            else:
                gone = structure.term(label).label
                terms = {k: tuple(t for t in own if t.label != gone) for k, own in terms.items()}
        return cls(terms, offsets, errors)

    @property
    def inputs(self) -> list[ArrayMapper]:
        """What they read."""
        read = [each for group in self.terms.values() for term in group for each in term.inputs]
        read += self.errors.inputs if self.errors else ()
        return read + [each for group in self.offsets.values() for each in group]


def _names_offset(label: str, offset: ArrayMapper) -> bool:
    spellings = [re.sub(r"[\s`]|np\.", "", text) for text in (label, f"offset({offset})")]
    return spellings[0] in ("offset", spellings[1])


def at_data(
    fit: Fitted,
    data: Any,
    kind: str,
    exclude: Labels = None,
    weights: Any = None,
    random_seed: Any = DEFAULT_SEED,
    trend: bool = False,
) -> tuple[Predictive, NewRows]:
    """As much of the model as `kind` needs, at the complete rows of `data`.

    The `trend` leaves out autocorrelated errors.
    """
    kinds = [*KINDS, *parameter_links(fit.structure.family)]
    if not isinstance(kind, str) or kind not in kinds:
        raise unknown("kind", kind, kinds)
    if data is None:
        fit.require_rows("A prediction without data")
    structure, observed = fit.structure, kind == "observation"
    kept = Selection.of(structure, kind, exclude)
    kept = replace(kept, errors=None) if trend else kept
    trials = structure.specification.trials if observed and data is not None else None
    inputs = kept.inputs + ([] if trials is None else [trials])
    if (time := structure.family.time) and data is not None:
        _require_time(time, fit.observations.table.sources(*inputs), data)
    rows = NewRows.read(structure, fit.observations.table, data, inputs)
    sizes = {}
    if observed and data is None and weights is None:
        sizes = sizes_of(fit.response)
    elif observed or (kept.errors and weights is not None):
        given = _new_weights(fit, data, weights, len(rows.complete))
        rows = rows.only(~np.isnan(given))
        sizes = {"weights": given[rows.complete]}
        if trials is not None:
            sizes["trials"] = _new_trials(rows.table, trials)
        elif fit.response.trials is not None:
            sizes["trials"] = sizes["weights"]
    seed = seed_of(random_seed)
    model = Predictive.at(fit.ensemble, rows.table, kept.terms, sizes, seed, kept.offsets)
    if kind in ("mean", "observation") and structure.family.link_has_edge:
        _warn_of_impossible_means(model, rows)
    return fit.conditioned(model) if kept.errors else model, rows


def _warn_of_impossible_means(model: Predictive, rows: NewRows) -> None:
    family, (lower, upper) = model.family, model.family.location_bounds
    with np.errstate(all="ignore"):
        means = family.link.inverse(model.mu.mean())
    if len(wrong := np.flatnonzero(rows.complete)[(means < lower) | (means > upper)]):
        warn(
            f"The {family.link.name} link gives an impossible mean at {len(wrong)} of "
            f"{len(rows.complete)} rows, first at row {wrong[0]}. The model predicts nothing "
            "there: stay nearer to the data, or use the default link."
        )


def _require_time(time: str, needed: tuple[str, ...], data: Any) -> None:
    if time in needed and (source := open_source(data)).named and time not in source.names:
        raise GAMError(
            f"A cox model predicts the hazard at each row's {time!r}, which the data lack. Add "
            "that column, or use predict_survival() or contrast(a, b, 'ratio')."
        )


def per_row(name: str, values: Any, data: Any, n_rows: int) -> Floats:
    """(n_rows,) numbers from an argument that gives them, or names their column in `data`."""
    if isinstance(values, str):
        column = open_source(data).read([values])[0][values]
    else:
        column = read_column(name, values)
    if column.is_factor:
        raise GAMError(f"{name} holds labels, such as {column.levels[:1]}. Give numbers.")
    if len(column.values) != n_rows and (isinstance(values, str) or np.ndim(values)):
        raise GAMError(
            f"{name} has {len(column.values)} values, but the data have {n_rows} rows. "
            "Give one a row."
        )
    return np.resize(column.values.astype(float), n_rows)


def require_weights(fit: Fitted, weights: Any) -> None:
    """Refuse new observations without weights, if the fit's are precisions or numbers of trials.

    A weight that only counts a row several times says nothing of what a new one looks like.
    """
    as_trials = fit.response.trials is not None and fit.structure.specification.trials is None
    shaping = fit.structure.family.precision_weights or as_trials
    if weights is None and fit.observations.weighted and shaping:
        raise GAMError(
            "The model was fitted with weights, so a new observation needs one too. Pass weights=: "
            "a number, one a row, or the name of a column."
        )


def _new_weights(fit: Fitted, data: Any, weights: Any, n_rows: int) -> Floats:
    require_weights(fit, weights)
    given = per_row("weights", 1.0 if weights is None else weights, data, n_rows)
    if (wrong := (given <= 0) | np.isinf(given)).any():
        raise GAMError(
            f"weights is {given[wrong][0]:g} in row {wrong.argmax()}, but the weight of a new "
            "observation must be positive and finite."
        )
    return given


def _new_trials(table: Table, trials: ArrayMapper) -> Floats:
    counts = table.numbers(trials)
    if not (valid := is_count(counts)).all():
        raise GAMError(
            f"{trials} is {counts[~valid][0]:g} in row {table.rows[valid.argmin()]}, but the "
            "number of trials must be a whole number from 0 up."
        )
    return counts

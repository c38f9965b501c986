"""One term at a time, and differences between its levels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gampymc.arrays import Floats
from gampymc.bases.composite import leaves
from gampymc.bases.eigenbasis import Eigenbasis
from gampymc.bases.levels import LevelsWithin
from gampymc.data.expression import ArrayMapper
from gampymc.data.source import open_source
from gampymc.data.spelling import matches, tidy
from gampymc.data.table import Table
from gampymc.errors import GAMError, unknown
from gampymc.families.categories import Categorical
from gampymc.formula.term import Covariate, Term
from gampymc.inference.certificate import DEFAULT_SEED
from gampymc.results.categories import of_category
from gampymc.results.combination import Combination
from gampymc.results.draws.linear_predictor import LinearPredictor
from gampymc.results.draws.predictive import Predictive
from gampymc.results.fitted import Fitted
from gampymc.results.grid import held_at, interleave, is_rough, numeric_axes, term_grid, with_values
from gampymc.results.request import NewRows, Selection, seed_of, tails

# Central differences by the order of the derivative: the shifts, their weights, and the step as a
# share of the covariate's range. Draws of a process beyond its grid resolve only a longer step.
_STENCILS = {1: ((-1, 1), (-0.5, 0.5), 2.0**-20), 2: ((-1, 0, 1), (1.0, -2.0, 1.0), 2.0**-14)}
_PROCESS_STEP = 2.0**-9


@dataclass(frozen=True)
class EffectOptions:
    """Which function of a term is wanted; see `Fit.effect`."""

    derivative: int = 0
    along: str | None = None
    scale: str = "link"
    random_seed: Any = DEFAULT_SEED

    def __post_init__(self) -> None:
        if self.derivative not in (0, 1, 2):
            raise GAMError(f"derivative is {self.derivative!r}. Give 0, 1 or 2.")
        if self.scale not in (scales := ("link", "response")):
            raise unknown("scale", self.scale, scales)


def effect_at(fit: Fitted, term: Term, table: Table, options: EffectOptions) -> Combination:
    """A term, or its derivative, at the table's rows.

    On the response's scale it is the prediction, with the columns that the table lacks at typical
    values, and without the group effects that read them.
    """
    training, seed = fit.observations.table, seed_of(options.random_seed)
    if options.scale == "link":
        linear = LinearPredictor(fit.ensemble, (term,), table, centred=True, seed=seed)
        return _differentiate(Combination.of(linear), term, training, options)
    fit.require_data('scale="response"')
    if table.width(*term.inputs) != training.width(*term.inputs):
        raise GAMError(
            f"{term.label} is summed over a row's entries, so one entry has no place on the "
            "response's scale. Give whole rows, or compare two with contrast()."
        )
    ungiven = [
        label
        for label, each in fit.structure.by_label.items()
        if each.kind == "group" and not set(training.sources(*each.inputs)) <= set(table.columns)
    ]
    if isinstance(family := fit.structure.family, Categorical) and family.chosen is None:
        fit = of_category(fit, family.position_of(fit.predictor_of(term)))
    kind = _kind_of(fit, term)
    kept, table = Selection.of(fit.structure, kind, ungiven), _with_typical(table, fit)
    model = Predictive.at(fit.ensemble, table, kept.terms, None, seed, kept.offsets)
    return _differentiate(Combination(model, kind), term, training, options)


def _kind_of(fit: Fitted, term: Term) -> str:
    """The prediction that shows a term on the response's scale."""
    name = fit.predictor_of(term)
    return "mean" if name == "mu" or fit.structure.family.levels else name


def effect_rows(
    fit: Fitted, label: str, data: Any, options: EffectOptions
) -> tuple[Combination, NewRows, list[str]]:
    """The effect, its rows, and the names of the columns that they have."""
    term, training = fit.structure.term(label), fit.observations.table
    if data is None:
        fit.require_data("The default grid of effect()")
    rows, names = _rows(fit, [term], data, ())
    if options.scale == "response" and data is not None:
        given = open_source(data).names
        inputs = Selection.of(fit.structure, _kind_of(fit, term)).inputs
        inputs = [each for each in inputs if all(matches(k, given) for k in training.sources(each))]
        rows = NewRows.read(fit.structure, training, data, [*term.inputs, *inputs])
    return effect_at(fit, term, rows.table, options), rows, names


def difference(
    fit: Fitted,
    label: str,
    levels: tuple[Any, Any],
    data: Any,
    options: EffectOptions,
    ci_prob: float,
    simultaneous: bool,
) -> pd.DataFrame:
    """See `Fit.difference`."""
    term, training = fit.structure.term(label), fit.observations.table
    factor = next((c for c in term.covariates if c.role == "by" and c.levels is not None), None)
    if factor is None:
        raise GAMError(
            f"{term.label} is not a smooth by a factor, such as s(x, by=g) or fs(x, g). "
            "Compare any two predictions with contrast()."
        )
    siblings = fit.structure.terms[fit.predictor_of(term)]
    # Columns that go with the level, as those of a coarser factor do, hold part of its mean.
    tied = set() if term.kind == "group" else training.constant_within(factor.input)
    inputs = {each for other in siblings for each in other.inputs} - set(term.inputs)
    moved = {factor.input, *(each for each in inputs if set(training.sources(each)) <= tied)}
    means = [other for other in siblings if other is not term and _holds_means(other, moved)]
    factors = (other for other in means if all(c.levels is not None for c in other.covariates))
    rows, names = _rows(fit, [term, *factors], data, training.sources(*moved))
    table = _with_typical(rows.table, fit)
    both = [_at_level(table, training, factor, moved, each) for each in levels]
    seed = seed_of(options.random_seed)
    linear = LinearPredictor(fit.ensemble, (term, *means), interleave(both), seed=seed)
    values = _differentiate(Combination.of(linear, (1.0, -1.0)), term, training, options)
    return rows.band(effect_band(values, ci_prob, simultaneous), ci_prob, names)


def predict_marginals(fit: Fitted, data: Any) -> list[Floats]:
    """See `Fit.predict_marginals`."""
    terms = fit.structure.by_label.values()
    inputs = [each for term in terms for each in term.inputs]
    rows = NewRows.read(fit.structure, fit.observations.table, data, inputs)
    return [rows.spread(LinearPredictor(fit.ensemble, (t,), rows.table).mean()) for t in terms]


def _rows(
    fit: Fitted, terms: Sequence[Term], data: Any, without: Sequence[str]
) -> tuple[NewRows, list[str]]:
    """The rows of `data`, or else a grid, and the names of the columns that the terms need."""
    training, inputs = fit.observations.table, [each for term in terms for each in term.inputs]
    names = [name for name in training.sources(*inputs) if name not in without]
    if training.width(*inputs) > 1 and not _holds_whole_rows(data, inputs):
        training = training.entries(*inputs)
    if data is None:
        table = term_grid(training, terms, without)
        return NewRows(table, np.ones(len(table), bool)), names
    needed = [each for each in inputs if set(training.sources(each)) & set(names)]
    return NewRows.read(fit.structure, training, data, needed), names


def _holds_whole_rows(data: Any, inputs: Sequence[ArrayMapper]) -> bool:
    """Whether data for a summed term have 2-D columns, and not single entries."""
    return data is not None and Table.unchecked(open_source(data), inputs).width(*inputs) > 1


def _holds_means(term: Term, moved: set[ArrayMapper]) -> bool:
    """Whether it is part of what sets the levels apart. A smooth centred in each level is not."""
    if term.kind != "group":
        plain = term.kind == "parametric" or all(c.levels is not None for c in term.covariates)
        uncentred = "level" in term.shrinkage.names or bool(term.centre.any())
        uncentred |= any(
            c.role == "by" and not c.levels and c.input in moved for c in term.covariates
        )
        read = [each in moved for each in term.inputs]
        return any(read) and (plain or uncentred or all(read))
    groups = next(iter(leaves(term.basis)))
    if (
        isinstance(groups, LevelsWithin)
        and groups.input not in moved
        and groups.input.args[0] in moved
    ):
        raise GAMError(
            f"In {term.label}, a level's mean depends on {groups.outer.input}. Give that column "
            "too, and compare two predictions with contrast()."
        )
    return set(groups.inputs) <= moved


def _with_typical(table: Table, fit: Fitted) -> Table:
    """The table, with the columns that it lacks at their typical values."""
    return replace(table, columns=fit.typical(len(table)).columns | table.columns)


def _at_level(
    table: Table, training: Table, factor: Covariate, moved: set[ArrayMapper], wanted: Any
) -> Table:
    """The table with every row in one level, and the inputs that are `moved` with it."""
    seen = training.factor(factor.input)
    levels = seen.categories.tolist()
    found = [
        i for i, each in enumerate(levels) if each == wanted or tidy(str(each)) == tidy(str(wanted))
    ]
    if not found:
        raise unknown(f"level of {factor.input}:", wanted, levels)
    return held_at(table, training, training.sources(*moved), np.argmax(seen.codes == found[0]))


def _differentiate(
    values: Combination, term: Term, training: Table, options: EffectOptions
) -> Combination:
    """The derivative along one of the term's columns, per unit of that column."""
    order, along, table = options.derivative, options.along, values.model.mu.table
    if order == 0:
        return values
    axes = numeric_axes(training, term)
    if not axes:
        raise GAMError(f"{term.label} has no numeric covariate, so it has no derivative.")
    if along is None and len(axes) > 1:
        raise GAMError(f"{term.label} has several axes. Choose one, as in along={axes[0]!r}.")
    if along is not None and along not in axes:
        raise unknown(f"axis of {term.label}:", along, axes)
    name, (shifts, weights, share) = along or axes[0], _STENCILS[order]
    terms = [each for linear in values.model.predictors.values() for each in linear.terms]
    for rough in (t for t in terms if is_rough(t) and name in numeric_axes(training, t)):
        raise GAMError(
            f"{rough.label} is too rough to have a derivative along {name}. Ask for that of a "
            "smooth term on the link scale, or compare two times with contrast()."
        )
    if any(isinstance(leaf, Eigenbasis) for each in terms for leaf in leaves(each.basis)):
        share = _PROCESS_STEP
    seen, at = training.columns[name].values, table.columns[name].values
    low, high = float(seen.min()), float(seen.max())
    step = 2.0 ** np.round(np.log2(share * (high - low or 1.0)))  # a power of two adds exactly
    # At the data's ends the difference is taken from inside, where every transform is defined.
    at = np.where((low <= at) & (at <= high), np.clip(at, low + step, high - step), at)
    shifted = interleave([with_values(table, {name: at + k * step}, training) for k in shifts])
    stencil = tuple(np.kron(values.stencil, weights) / step**order)
    return Combination(values.model.moved(shifted), values.kind, stencil)


def effect_band(values: Combination, ci_prob: float, simultaneous: bool) -> Floats:
    """(n, 4). A simultaneous band holds that share of the draws at every row at once."""
    band = values.band(tails(ci_prob))
    if not simultaneous:
        return band
    mean, sd, lower, upper = band.T

    def furthest(span: slice, draws: Floats) -> Floats:
        own = sd[span, None]
        distance = np.abs(draws - mean[span, None])
        return (distance / np.where(own > 1e-9 * sd.max(initial=0), own, np.inf)).max(0, initial=0)

    def extremes(span: slice, draws: Floats) -> Floats:
        return np.column_stack([draws.min(axis=1), draws.max(axis=1)])

    reach = np.quantile(np.max(list(values.map(furthest)), axis=0), ci_prob) * sd
    ends = np.column_stack([np.fmin(lower, mean - reach), np.fmax(upper, mean + reach)])
    if values.linear is None:  # no draw is beyond the response's range, so neither is the band
        ends = np.clip(ends.T, *np.concatenate(list(values.map(extremes))).T).T
    return np.column_stack([mean, sd, ends])

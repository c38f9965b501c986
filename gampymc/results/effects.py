"""One term at a time, differences between its levels, and contrasts between predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gampymc.arrays import Floats
from gampymc.bases.composite import leaves
from gampymc.bases.eigenbasis import Eigenbasis
from gampymc.data.spelling import tidy
from gampymc.data.table import Table
from gampymc.errors import GAMError, unknown
from gampymc.formula.term import Covariate, Term
from gampymc.parallel import slices, thread_map
from gampymc.results.fitted import Fitted
from gampymc.results.grid import interleave, numeric_axes, term_grid, with_values
from gampymc.results.linear_predictor import WINDOW, LinearPredictor, PredictorBlock
from gampymc.results.predictive import IDENTITY, Predictive, band_of, bounded
from gampymc.results.request import Labels, NewRows, at_data, seed_of, tails
from gampymc.results.robust import plain_band, robust_band

# Central differences by the order of the derivative: the shifts, their weights, and the step as a
# share of the covariate's range. Draws of a process beyond its grid resolve only a longer step.
_STENCILS = {1: ((-1, 1), (-0.5, 0.5), 2.0**-20), 2: ((-1, 0, 1), (1.0, -2.0, 1.0), 2.0**-14)}
_PROCESS_STEP = 2.0**-9


@dataclass(frozen=True)
class EffectOptions:
    """What `Fit.effect` and `Fit.difference` both take."""

    derivative: int
    along: str | None
    simultaneous: bool
    ci_prob: float
    random_seed: Any


def effect(fit: Fitted, label: str, data: Any, options: EffectOptions) -> pd.DataFrame:
    """See `Fit.effect`."""
    term = fit.structure.term(label)
    rows, names = _rows(fit, [term], data, ())
    linear = LinearPredictor(fit.ensemble, (term,), rows.table, centred=True)
    return rows.band(_band(linear, fit.observations.table, options), options.ci_prob, names)


def difference(
    fit: Fitted, label: str, levels: tuple[Any, Any], data: Any, options: EffectOptions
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
    terms = [term, *(other for other in siblings if _holds_means(other, factor))]
    own = training.sources(factor.input)
    rows, names = _rows(fit, terms, data, own)
    both = [_at_level(rows.table, training, factor, each) for each in levels]
    linear = LinearPredictor(fit.ensemble, tuple(terms), interleave(both), stencil=(1.0, -1.0))
    return rows.band(_band(linear, training, options), options.ci_prob, names)


def contrast(
    fit: Fitted,
    data: tuple[Any, Any],
    kind: str,
    exclude: Labels,
    ci_prob: float,
    random_seed: Any,
) -> pd.DataFrame:
    """See `Fit.contrast`."""
    if kind not in (kinds := ("difference", "ratio", "link")):
        raise unknown("kind", kind, kinds)
    needs = "link" if kind == "link" else "mean"
    (model, a), (_, b) = (at_data(fit, each, needs, exclude, None, random_seed) for each in data)
    a, b = _paired(a, b)
    table, family = interleave([a.table, b.table]), model.family
    pairs = Predictive({k: replace(each, table=table) for k, each in model.predictors.items()}, {})
    linear = (kind, family.link.name) in (("difference", "identity"), ("ratio", "log"))
    if kind == "link" or (linear and family.link_gives_mean):
        outer = family.link if kind == "ratio" else IDENTITY
        band = band_of(replace(pairs.mu, stencil=(1.0, -1.0)), outer, tails(ci_prob))
    else:
        band = _compare_draws(pairs, kind, tails(ci_prob))
    return a.band(band, ci_prob)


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
    if data is None:
        table = term_grid(training, terms, without)
        return NewRows(table, np.ones(len(table), bool)), names
    needed = [each for each in inputs if set(training.sources(each)) & set(names)]
    return NewRows.read(fit.structure, training, data, needed), names


def _holds_means(term: Term, factor: Covariate) -> bool:
    return factor.input in term.inputs and all(c.levels is not None for c in term.covariates)


def _at_level(table: Table, training: Table, factor: Covariate, wanted: Any) -> Table:
    """The table with every row in one level."""
    seen = training.factor(factor.input)
    levels = seen.categories.tolist()
    found = [
        i for i, each in enumerate(levels) if each == wanted or tidy(str(each)) == tidy(str(wanted))
    ]
    if not found:
        raise unknown(f"level of {factor.input}:", wanted, levels)
    rows = np.full(len(table), np.argmax(seen.codes == found[0]))
    columns = {name: training.columns[name].take(rows) for name in training.sources(factor.input)}
    return replace(table, columns=table.columns | columns)


def _differentiate(
    linear: LinearPredictor, training: Table, order: int, along: str | None
) -> LinearPredictor:
    """The derivative along one of the first term's columns, per unit of that column."""
    if order not in (0, 1, 2):
        raise GAMError(f"derivative is {order!r}. Give 0, 1 or 2.")
    if order == 0:
        return linear
    term = linear.terms[0]
    axes = numeric_axes(training, term)
    if not axes:
        raise GAMError(f"{term.label} has no numeric covariate, so it has no derivative.")
    if along is None and len(axes) > 1:
        raise GAMError(f"{term.label} has several axes. Choose one, as in along={axes[0]!r}.")
    if along is not None and along not in axes:
        raise unknown(f"axis of {term.label}:", along, axes)
    name, (shifts, weights, share) = along or axes[0], _STENCILS[order]
    if any(isinstance(leaf, Eigenbasis) for leaf in leaves(term.basis)):
        share = _PROCESS_STEP
    seen, at = training.columns[name].values, linear.table.columns[name].values
    low, high = float(seen.min()), float(seen.max())
    step = 2.0 ** np.round(np.log2(share * (high - low or 1.0)))  # a power of two adds exactly
    # At the data's ends the difference is taken from inside, where every transform is defined.
    at = np.where((low <= at) & (at <= high), np.clip(at, low + step, high - step), at)
    shifted = [with_values(linear.table, {name: at + k * step}, training) for k in shifts]
    stencil = tuple(np.kron(linear.stencil, weights) / step**order)
    return replace(linear, table=interleave(shifted), stencil=stencil, centred=False)


def _band(linear: LinearPredictor, training: Table, options: EffectOptions) -> Floats:
    """(n, 4). A simultaneous band holds that share of the draws at every row at once."""
    linear, ci_prob = replace(linear, seed=seed_of(options.random_seed)), options.ci_prob
    linear = _differentiate(linear, training, options.derivative, options.along)
    band = band_of(linear, IDENTITY, tails(ci_prob))
    if not options.simultaneous:
        return band
    mean, sd, lower, upper = band.T

    def furthest(block: PredictorBlock) -> Floats:
        own = sd[block.span, None]
        distance = np.abs(block.draws() - mean[block.span, None])
        return (distance / np.where(own > 1e-9 * sd.max(initial=0), own, np.inf)).max(0, initial=0)

    reach = np.quantile(np.max(list(linear.map(furthest, WINDOW)), axis=0), ci_prob) * sd
    return np.column_stack([mean, sd, np.fmin(lower, mean - reach), np.fmax(upper, mean + reach)])


def _paired(a: NewRows, b: NewRows) -> tuple[NewRows, NewRows]:
    """The rows that are complete on both sides. A single row is paired with each of the other's."""

    def repeated(one: NewRows, other: NewRows) -> NewRows:
        if len(one.complete) != 1 or len(other.complete) == 1:
            return one
        complete = np.repeat(one.complete, len(other.complete))
        return NewRows(one.table.take(np.zeros(complete.sum(), int)), complete, other.index)

    a, b = repeated(a, b), repeated(b, a)
    if len(a.complete) != len(b.complete):
        raise GAMError(
            f"data_a has {len(a.complete)} rows and data_b has {len(b.complete)}. "
            "Give both the same number, or give one of them a single row."
        )
    return a.only(b.complete), b.only(a.complete)


def _compare_draws(pairs: Predictive, kind: str, probabilities: Floats) -> Floats:
    """The band of the "ratio" or the "difference" of the means at rows 2i and 2i + 1."""

    @np.errstate(all="ignore")
    def band(span: slice) -> Floats:
        means = pairs.block(slice(2 * span.start, 2 * span.stop)).means()
        draws = (np.divide if kind == "ratio" else np.subtract)(means[::2], means[1::2])
        if kind == "difference" and bounded(pairs.family.link):
            return plain_band(draws, probabilities)
        return robust_band(draws, probabilities, signed=True)

    return np.concatenate(list(thread_map(band, slices(len(pairs.mu) // 2, WINDOW // 2))))

"""What to say of a misfit: its cause, and one remedy that the model does not have yet."""

import json
import re
from collections.abc import Sequence

import numpy as np

from gampymc.checks.basis_size import basis_sizes, noise_processes, stated_terms
from gampymc.checks.dependence import NEGLIGIBLE
from gampymc.checks.distribution import ResidualTest
from gampymc.checks.misfit import TOO_NARROW, Misfit
from gampymc.checks.subsample import hashes
from gampymc.data.table import Table
from gampymc.formula.term import Term
from gampymc.formula.terms.autoregression import MOST_TIMES
from gampymc.priors import DefaultPrior
from gampymc.results.fitted import Fitted

_ROW = "row_number"
_NAMED_ROWS = 10
_FEWEST_KEPT = 20
_FEW_VALUES = 10  # too few for a smooth or a group effect
_MOST_CURVES = 100  # For more groups, a slope each is advised: it takes a tenth of fs's memory.


def advice(misfit: Misfit) -> list[str]:
    """The message for the likeliest cause, unless a stated basis is too small and has its own."""
    fit, cause = misfit.runs.fit, misfit.cause
    if cause is None:
        return []
    stated = [] if cause == "repeats" else [term.label for term in stated_terms(fit)]
    if stated and (basis_sizes(fit)[0]["basis"].reindex(stated) == "too small").any():
        return []
    result = misfit.results[cause]
    found, remedy = _MESSAGES[cause](misfit, fit, result)
    if result.factor >= TOO_NARROW and cause != "outliers":
        found += f", so the bands are too narrow, by a factor of {result.factor:.1f} or so"
    return [f"{found}. {remedy}"]


def _repeats(_: Misfit, fit: Fitted, result: ResidualTest) -> tuple[str, str]:
    return (
        f"Rows are repeated: {result.value:.0%} are exact copies of an earlier row in the model's "
        f"columns, where chance gives {result.expected:.0%}",
        "Keep one of each, with drop_duplicates() on those columns.",
    )


def _outliers(misfit: Misfit, fit: Fitted, result: ResidualTest) -> tuple[str, str]:
    if result.columns:
        return _event(result)
    worst, *others = result.rows
    found = (
        f"The response in row {worst} is an outlier, {result.value:.1f} sds from the others' fit"
    )
    if result.factor >= TOO_NARROW:
        found += ", and it pulls the fit further than the bands allow for"
    if others:
        found += f". Also far out: {_listed(others)}"
    family, tails = fit.structure.family.name, misfit.results.get("tails")
    if (family == "gaussian" or others or (tails and tails.failed)) and (heavier := _heavier(fit)):
        return found, f"Correct any mistake. If there is none, the tails are heavy. {heavier}"
    return found, "Correct any mistake, or leave such rows out."


def _event(result: ResidualTest) -> tuple[str, str]:
    return (
        f"The response is far out, by up to {result.value:.1f} sds, on the same side in rows that "
        f"are neighbours along {_spelled(result.columns)}: {_listed(result.rows)}",
        "They may be a real event. If so, give it a term of its own, such as a column that is 1 "
        "in those rows and 0 elsewhere.",
    )


def _listed(rows: Sequence[int]) -> str:
    more = f" and {len(rows) - _NAMED_ROWS} more" if len(rows) > _NAMED_ROWS else ""
    return ", ".join(f"row {row}" for row in rows[:_NAMED_ROWS]) + more


def _variance(_: Misfit, fit: Fitted, result: ResidualTest) -> tuple[str, str]:
    name, column = _spelled(result.columns), fit.observations.table.columns[result.columns[0]]
    found = (
        f"The residuals have unequal variance: their sd changes with {name}, by a factor of "
        f"{result.value:.1f} or so. The bands are too narrow where it is large"
    )
    if fit.structure.errors:
        return found, "Transform the response, or pass weights= in proportion to 1 / variance."
    many = len(np.unique(column.values)) > _FEW_VALUES
    term = f"{'re' if column.is_factor else 's'}({name})" if many else name
    parameter, asked = fit.structure.family.parameters[0].name, fit.structure.specification
    if not asked.texts:
        return found, f"Give {parameter} a formula with {term}."
    mean, *others = asked.texts
    names = list(asked.predictors)[1:]  # which a formula need not state
    sides = {name: text.split("~", 1)[1].strip() for name, text in zip(names, others, strict=False)}
    sides[parameter] = f"{sides[parameter]} + {term}" if parameter in sides else term
    formulas = [mean.strip(), *(f"{left} ~ {right}" for left, right in sides.items())]
    return found, f"Give the dispersion a formula: {json.dumps(formulas, ensure_ascii=False)}."


def _dispersion(misfit: Misfit, fit: Fitted, result: ResidualTest) -> tuple[str, str]:
    family, over = fit.structure.family, result.value > 1
    found = (
        f"The response is {'over' if over else 'under'}dispersed: its variance is "
        f"{result.value:.3g} times the {family.name} model's"
    )
    if over and (zeros := misfit.results.get("zeros")) and zeros.failed:
        found += f" (with {zeros.value:.0%} zeros for {zeros.expected:.0%})"
    own = [parameter.name for parameter in family.parameters[:1]]
    if any(h.name in own and not isinstance(h.prior, DefaultPrior) for h in fit.structure.hypers):
        return found, f"Leave {own[0]!r} out of priors, so that the data choose it."
    if over:
        return found, _heavier(fit) or _NO_FAMILY
    safe = "The bands are wider than they need be, which is safe."
    if family.name in ("poisson", "negativebinomial"):
        return found, f"{safe} For narrower ones, try family='gaussian' with link='log'."
    return found, safe


def _clusters(_: Misfit, fit: Fitted, result: ResidualTest) -> tuple[str, str]:
    found = (
        f"Rows are clustered: those that share a value of {' and '.join(result.columns)} have "
        f"residuals that correlate by {result.value:.2f}"
    )
    return found, _add(fit, f"re({_spelled(result.columns)})") or (
        "The model's effect for these groups does not take it all up: loosen any prior on its sd."
    )


def _autocorrelation(_: Misfit, fit: Fitted, result: ResidualTest) -> tuple[str, str]:
    axis, group = _spelled(result.columns), _spelled(result.within)
    order = f"along {axis}" if axis else "in the order of the rows"
    found = f"The residuals are autocorrelated, by {result.value:.2f} {order}"
    table, terms = fit.observations.table, fit.structure.terms["mu"]
    places = _distinct(table, result.columns) if axis else fit.n_rows
    if label := _stiff_term(fit, result, places):
        return (
            f"The residuals hold a slow pattern {order}, which {label} is too small to follow",
            "Leave out its size, so that the basis sizes itself.",
        )
    remedy = None
    if group:
        found += f" within {group}"
    elif axis and not any(_axes(table, t) == result.columns for t in terms if t.kind == "smooth"):
        return found, str(_add(fit, f"s({axis})"))  # No curve of its own follows it so far.
    if _takes_ar(fit, result):
        remedy = _add(fit, f"ar({axis or _ROW}{group and f', by={group}'})")
    elif group and _distinct(table, result.within) > _MOST_CURVES:
        remedy = _add(fit, f"re({group}, {axis})")
    elif group:
        if not any(t.size and {*result.within} <= {*table.sources(*t.inputs)} for t in terms):
            remedy = _add(fit, f"fs({axis}, {group})")
    elif places <= MOST_TIMES and not {*noise_processes(fit)} & {*fit.labels}:
        remedy = (
            _add(fit, f"gp({axis or _ROW}, kernel='ou')") if axis or not fit.total_rows else None
        )
    if remedy is None and places >= _FEWEST_KEPT * result.span:
        what = f"value of {axis}" if axis else "row"
        remedy = f"Keep one {what} in {result.span}: those are nearly independent."
    remedy = remedy or "No term can take this up, so read the intervals with care."
    if not axis and not any(term.kind == "group" for term in terms):
        remedy += " But if the rows are in order of time or group, first add s(time) or re(group)."
    elif axis and not group and not any(c.period for term in terms for c in term.covariates):
        remedy += f" But if the pattern is a cycle, add s({axis}, period=...) instead."
    return found, remedy


def _takes_ar(fit: Fitted, result: ResidualTest) -> bool:
    """Whether `ar()` is new to the model, and would be accepted along the pattern's axis."""
    structure, table = fit.structure, fit.observations.table
    if noise_processes(fit) or fit.total_rows:
        return False
    if result.columns and _distinct(table, result.columns + result.within) < len(table):
        return False
    if structure.family.name != "gaussian":
        return fit.n_rows <= MOST_TIMES
    return structure.family.exact and len(structure.terms) == 1 and not fit.response.censoring


def _distinct(table: Table, columns: tuple[str, ...]) -> int:
    return len(np.unique(hashes(table, columns)))


def _axes(table: Table, term: Term) -> tuple[str, ...]:
    return table.sources(*(each.input for each in term.covariates if each.role == "axis"))


def _stiff_term(fit: Fitted, result: ResidualTest, places: int) -> str | None:
    """A term whose stated size is just too coarse for a pattern far smoother than AR(1) noise."""
    if result.within or result.value ** (result.span / 3) > NEGLIGIBLE:
        return None
    for term in stated_terms(fit):
        along = _axes(fit.observations.table, term) == result.columns
        if along and 4 * result.span * term.basis.size > places:
            return term.label
    return None


def _zeros(_: Misfit, fit: Fitted, result: ResidualTest) -> tuple[str, str]:
    found = (
        f"There are too many zeros: {result.value:.0%} of the rows, where the "
        f"{fit.structure.family.name} model gives {result.expected:.0%}"
    )
    if fit.response.trials is not None:
        return found, _heavier(fit) or _NO_FAMILY
    if (name := fit.structure.family.name) in ("poisson", "negativebinomial"):
        return found, f"Try family='zero_inflated_{name}'."
    return found, _NO_FAMILY


def _tails(_: Misfit, fit: Fitted, result: ResidualTest) -> tuple[str, str]:
    found = (
        f"The residuals have heavier tails than the {fit.structure.family.name} model gives: "
        f"their kurtosis is {result.value:.1f}, for 3"
    )
    return found, _heavier(fit) or _NO_FAMILY


def _heavier(fit: Fitted) -> str | None:
    """A model for the same response with more room for extreme values, if there is one."""
    name = fit.observations.response_name
    match fit.structure.family.name:
        case "poisson":
            return "Try family='negativebinomial'."
        case "zero_inflated_poisson" | "hurdle_poisson":
            return "Try family='zero_inflated_negativebinomial'."
        case "gaussian":
            return "Try family='t'."
        case "gamma":
            return f"Try family='t', with log({name}) as the response."
        case "beta":
            return f"Try family='t', with log({name} / (1 - {name})) as the response."
    groups = [term.basis.size for term in fit.structure.terms["mu"] if term.kind == "group"]
    if fit.structure.family.parameters or fit.n_rows in groups:
        return None
    return _add(fit, f"re({_ROW})")


def _add(fit: Fitted, term: str) -> str | None:
    """The advice to add a term to the mean, unless it is there."""
    if term in fit.structure.by_label:
        return None
    new = f", with a column {_ROW} that numbers the rows" if f"({_ROW}" in term else ""
    if not (texts := fit.structure.specification.texts):
        return f"Write the model as a string, and add {term}{new}."
    formula = f"{texts[0].strip()} + {term}"
    return f"Try {formula!r}{new}." if '"' in formula else f'Try "{formula}"{new}.'


def _spelled(columns: tuple[str, ...]) -> str:
    """Some columns, crossed, as a formula has them."""
    return ":".join(n if re.fullmatch(r"[^\W\d][\w.]*", n) else f"`{n}`" for n in columns)


_NO_FAMILY = "No built-in family fits better, so read the intervals with care."
_MESSAGES = {
    "repeats": _repeats,
    "outliers": _outliers,
    "dispersion": _dispersion,
    "clusters": _clusters,
    "autocorrelation": _autocorrelation,
    "variance": _variance,
    "zeros": _zeros,
    "tails": _tails,
}

"""Model checks: basis size, concurvity, the residuals, stated priors and the sampler's health."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gampymc.data.parts import Parts
from gampymc.errors import warn
from gampymc.families.start import Batch
from gampymc.formula.term import Term
from gampymc.inference.certificate import DEFAULT_SEED, K_HAT_LIMIT
from gampymc.laplace.sizing import SizeTest, at_limit
from gampymc.latent.structure import Structure
from gampymc.results.advice import advice, noise_processes, stated_terms
from gampymc.results.dependence import lag_table, orders
from gampymc.results.fitted import Fitted
from gampymc.results.linear_predictor import LinearPredictor
from gampymc.results.misfit import TOO_NARROW, Misfit
from gampymc.results.prior_conflict import prior_conflict
from gampymc.results.report import Report, Section
from gampymc.results.residuals import working
from gampymc.results.subsample import Subsample, subsample

MOST_CONCURVITY = 0.8
MOST_R_HAT = 1.01
LEAST_ESS = 400

_ROWS, _DRAWS = 1000, 200  # the subsample that concurvity is measured on
_MONITORED = 60  # coefficients, beside all of ρ


@dataclass(frozen=True, eq=False, repr=False)
class Check(Report):
    """What `Fit.check` found.

    Attributes
    ----------
    problems : tuple of str
        Each thing that needs attention, with what to do about it.
    basis : DataFrame
        Each penalised term's `size` and `edf`, and whether the data ask for a larger basis.
    concurvity : DataFrame
        The share of each term's posterior variance, over the training rows, that other terms
        offset, and the term that it `overlaps` most. Group effects and `gp(kernel="ou")`, which
        by design overlap the terms that they vary about, are left out.
    residuals : DataFrame
        Each test's `value`, the one `expected` of a right model, its p-value, whether it passed,
        and `where` it looked. Only the likeliest cause of the failures is among the `problems`.
    autocorrelation : DataFrame
        Of the residuals in the order of the rows, by lag, with the limit for a problem.
    priors : DataFrame
        Each stated `prior`, its quantity's `posterior` median, what the `data` say under a vague
        prior, and the `p_value` of their conflict.
    sampler : DataFrame
        One row: the route, k̂, the divergences, the largest R-hat and the smallest bulk ESS.
    """

    problems: tuple[str, ...]
    basis: pd.DataFrame
    concurvity: pd.DataFrame
    residuals: pd.DataFrame
    autocorrelation: pd.DataFrame
    priors: pd.DataFrame
    sampler: pd.DataFrame

    @property
    def ok(self) -> bool:
        """Whether nothing needs attention."""
        return not self.problems

    def sections(self) -> Iterator[Section]:
        yield "Verdict", "\n".join(f"- {each}" for each in self.problems) or "No problems found."
        yield "Basis size", self.basis
        yield "Concurvity", self.concurvity
        yield "Residual tests", self.residuals
        yield "Residual autocorrelation", self.autocorrelation
        yield "Stated priors", self.priors
        yield "Sampler health", self.sampler


type _Finding = tuple[pd.DataFrame, list[str]]


def check(fit: Fitted) -> Check:
    rows = Batch(fit.observations.table, fit.response, {})
    misfit = Misfit.of(fit, replace(misfit_rows(fit.structure, rows), suspects=rows))
    findings: list[_Finding] = [
        _basis(fit),
        _concurvity(fit),
        (misfit.table(), _advice(fit, misfit)),
        (lag_table(misfit.runs), []),
        prior_conflict(fit),
        _sampler(fit),
    ]
    problems = tuple(problem for _, found in findings for problem in found)
    return Check(problems, *(table for table, _ in findings))


def _basis(fit: Fitted) -> _Finding:
    structure, table, residuals = fit.structure, fit.observations.table, working(fit)
    specs = {s.label: s for group in structure.specification.resolve(table).values() for s in group}
    rows, problems = {}, []
    for part in structure.parts:
        term = structure.by_label[part.labels[0]]
        if part.linear or (term.size is None and term.kind != "algebra"):
            continue
        spec, edf = specs[term.label], fit.posterior.edf[structure.latent_spans[part.name]]
        draws = fit.ensemble.of_term(term.label)
        sd = 0.0 if draws.corrlen is None else np.median(draws.sd, axis=0).min()
        test = SizeTest.of(spec, term, len(table), structure.terms[part.predictor])
        size = test.resize(table, test.tally(table, *residuals[part.predictor]), sd)
        rows[term.label] = term.basis.size, edf.sum(), "enough" if size is None else "too small"
        if size is not None and size == term.size:
            problems.append(at_limit(term))
        elif size is not None and spec.automatic:
            problems.append(
                f"{term.label} may be too small: it stopped at {term.basis.size} functions, and "
                f"the data hint at finer detail. Set its size yourself (about {size}), and "
                "compare the two fits with loo()."
            )
        elif size is not None:
            problems.append(spec.too_small(size))
    return pd.DataFrame(list(rows.values()), list(rows), ["size", "edf", "basis"]), problems


def _concurvity(fit: Fitted) -> _Finding:
    rows: dict[str, tuple[float, str]] = {}
    problems, noise = [], noise_processes(fit)
    for group in fit.structure.terms.values():
        terms = [t for t in group if t.kind != "group" and t.inputs and t.label not in noise]
        gram = _wobble(fit, terms)
        varying = np.flatnonzero(gram.diagonal() > 0)
        if len(varying) < 2:
            continue
        labels, sds = [terms[i].label for i in varying], np.sqrt(gram.diagonal()[varying])
        correlation = gram[np.ix_(varying, varying)] / np.outer(sds, sds)
        precision = np.linalg.inv(correlation + 1e-9 * np.eye(len(sds)))
        shares = np.maximum(1 - 1 / precision.diagonal(), 0)
        partial = np.abs(precision) / np.sqrt(precision.diagonal())
        np.fill_diagonal(partial, 0)
        partners = [labels[j] for j in partial.argmax(axis=1)]
        rows |= dict(zip(labels, zip(shares, partners, strict=True), strict=True))
        high = np.flatnonzero(shares > MOST_CONCURVITY)
        for pair in dict.fromkeys(frozenset((labels[i], partners[i])) for i in high):
            first, second = sorted(pair, key=labels.index)
            problems.append(
                f"{first} and {second} overlap (concurvity "
                f"{max(rows[first][0], rows[second][0]):.2f}). Predictions are sound, but the data "
                "cannot say how the terms share their effect. Drop one, or read them only together."
            )
    return pd.DataFrame(list(rows.values()), list(rows), ["concurvity", "overlaps"]), problems


def _wobble(fit: Fitted, terms: list[Term]) -> np.ndarray:
    """The posterior covariance of the terms' centred values, summed over some training rows."""
    table, ensemble = fit.observations.table, fit.ensemble
    table = table.take(np.sort(np.random.default_rng(DEFAULT_SEED).permutation(len(table))[:_ROWS]))
    deviations = ensemble.deviations[:, :: 1 + ensemble.count // _DRAWS]
    values = np.empty((len(terms), len(table) * deviations.shape[1]))
    for out, term in zip(values, terms, strict=True):
        rows = LinearPredictor(ensemble, (term,), table).block(slice(0, len(table))).rows
        draws = pd.DataFrame(rows.matrix() @ deviations)
        # Each curve of a smooth by a factor is centred on its own, since the factor holds its mean.
        by = [table.factor(c.input).codes for c in term.covariates if c.role == "by" and c.levels]
        means = draws.groupby(by).transform("mean") if by else draws.mean()
        out[:] = (draws - means).to_numpy().ravel()
    return values @ values.T


def misfit_rows(structure: Structure, rows: Parts[Batch]) -> Subsample:
    """The rows whose residuals are tested, from at most one pass."""
    first, axes = rows.sample.table.take(slice(1)), dict(orders(structure))
    return subsample(rows, [axis for axis in axes if first.numbers(axis).ndim == 1])


def warn_of_misfit(fit: Fitted, rows: Subsample) -> None:
    """Give one warning if the residuals show that the bands are clearly too narrow."""
    with suppress(NotImplementedError):  # a family of the user's own that has only a likelihood
        misfit = Misfit.of(fit, rows)
        if misfit.cause and misfit.results[misfit.cause].factor >= TOO_NARROW:
            for message in _advice(fit, misfit):
                warn(message)


def _advice(fit: Fitted, misfit: Misfit) -> list[str]:
    """That for the likeliest cause, unless a stated basis is too small, which has its own."""
    if misfit.cause is None:
        return []
    stated = [] if misfit.cause == "repeats" else [term.label for term in stated_terms(fit)]
    if stated and (_basis(fit)[0]["basis"].reindex(stated) == "too small").any():
        return []
    return [advice(misfit, misfit.cause)]


def _sampler(fit: Fitted) -> _Finding:
    from arviz_stats.base import array_stats

    posterior, certificate = fit.posterior, fit.posterior.certificate
    latent = posterior.latent[..., :: 1 + posterior.latent.shape[-1] // _MONITORED]
    draws = np.concatenate([posterior.rho, latent], axis=-1).transpose(2, 0, 1)
    draws = draws[np.ptp(draws, axis=(1, 2)) > 0]
    chains, length = fit.ensemble.shape
    ess = array_stats.ess(draws, method="bulk").min() if length >= 4 else chains * length
    r_hat = array_stats.rhat(draws).max() if length >= 4 and chains > 1 else np.nan
    divergences = int(np.sum(posterior.stats.get("diverging", 0)))
    k_hat = certificate.k_hat if certificate else np.nan
    joint = certificate.k_hat_joint if certificate else None
    row = {"k_hat": k_hat, "k_hat_joint": joint, "divergences": divergences, "r_hat": r_hat}
    table = pd.DataFrame(row | {"ess": ess}, [posterior.method]).dropna(axis=1)
    if posterior.problem:
        return table, [posterior.problem]
    problems = []
    if posterior.method in ("plugin", "importance") and k_hat > K_HAT_LIMIT:
        problems.append(f"k̂ is {k_hat:.2f}, too high for this method. Use inference='auto'.")
    if divergences:
        problems.append(
            f"NUTS diverged in {divergences} of {chains * length:,} draws. A few do little harm; "
            "for more, drop the terms that do nothing, or state tighter priors on their sds."
        )
    if r_hat > MOST_R_HAT or ess < LEAST_ESS:
        mixing = "" if np.isnan(r_hat) else f", and R-hat reaches {r_hat:.3f}"
        problems.append(
            f"The smallest effective sample size is {ess:,.0f}{mixing}. Aim for {LEAST_ESS} and "
            f"an R-hat below {MOST_R_HAT}: fit again with more draws."
        )
    return table, problems

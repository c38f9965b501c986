"""The term table, the coefficients, the priors, and how the draws were made."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gampymc.arrays import Floats
from gampymc.console import printable
from gampymc.families.categories import Categories
from gampymc.formula.term import Term
from gampymc.inference.approximate.population import POPULATION
from gampymc.inference.certificate import Tier
from gampymc.inference.posterior import Posterior
from gampymc.latent.hypers import Hyper
from gampymc.latent.variables import correlations, reported
from gampymc.priors import UserPrior
from gampymc.results.fitted import Fitted
from gampymc.results.report import Report, Section, number, percent
from gampymc.results.request import COLUMNS, tails
from gampymc.results.scores.deviance import deviance_explained
from gampymc.results.term_sizes import term_sizes

_TIERS = {
    Tier.plug_in_certified: "fits it well",
    Tier.importance_correct: "is close enough for importance weights to correct it",
    Tier.escalate: "is too far from it for importance weights to be trusted",
}
_METHODS = {
    "plugin": "hold the hyperparameters at their mode, with a first-order correction",
    "importance": "are an importance-weighted mixture over the hyperparameters",
    "quadrature": "come from quadrature over the hyperparameters",
    "nuts": "come from NUTS over the hyperparameters",
    "joint_nuts": "come from NUTS over coefficients and hyperparameters together",
}


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Report):
    """What `Fit.summary` shows.

    Attributes
    ----------
    deviance_explained : float
        The share of a constant's deviance that the model removes: R², for Gaussian data.
    sizes : DataFrame
        For each term that varies: its `edf`, and the `median`, `lower` and `upper` of its size,
        which is the rms of its effect on the link scale, over the training rows and draw by draw.
    sampled : bool
        Whether the deviance is over a sample of the rows, as it is for a large Dask DataFrame.
    terms : DataFrame
        For each penalised term: its `edf` out of `size` coefficients; the `rms` of its fitted
        effect over the training rows; and the median and interval of its `sd`, which is the prior
        rms of its penalised part. A term with several sds has a further row for each.
    coefficients : DataFrame
        `mean`, `sd`, `lower` and `upper` of the unpenalised terms' coefficients.
    parameters : DataFrame
        The same, of the family's parameters and the length scales.
    priors : DataFrame
        Each `prior`, and whether it is a "default", "stated" or "pinned".
    model : str
        The formula, the family and the rows.
    verdict : str
        The certificate and the route, in plain words.
    """

    model: str
    terms: pd.DataFrame
    coefficients: pd.DataFrame
    parameters: pd.DataFrame
    priors: pd.DataFrame
    verdict: str
    ci_prob: float
    sizes: pd.DataFrame
    deviance_explained: float
    sampled: bool

    def sections(self) -> Iterator[Section]:
        interval = f"{percent(self.ci_prob)} equal-tailed intervals"
        model = [self.model]
        if np.isfinite(self.deviance_explained):
            model.append(f"Deviance explained: {self.deviance_explained:.1%}")
        if self.sampled:
            model.append("The deviance is over a sample of the rows.")
        yield "Model", "\n".join(model)
        sizes = self.sizes.rename(columns={"median": "rms"})
        yield f"Terms (rms of the effect on the link scale, {interval})", sizes
        yield f"Coefficients ({interval})", self.coefficients
        yield f"Parameters ({interval})", self.parameters
        scales = self.terms[["sd", "lower", "upper"]].dropna().rename(columns={"sd": "median"})
        yield f"Smoothing parameters (the scale of each term's prior, {interval})", scales
        yield "Priors", self.priors
        yield "Inference", self.verdict


def summarise(fit: Fitted, ci_prob: float) -> Summary:
    structure, ends = fit.structure, tails(ci_prob)
    plain = [label for part in structure.parts if part.linear for label in part.labels]
    plain += [
        label
        for label, term in structure.by_label.items()
        if label not in plain and term.basis.size == 1 and not len(term.shrinkage.penalties)
    ]
    penalised = [term for label, term in structure.by_label.items() if label not in plain]
    sds = {f"{name}_sd" for name in structure.names.values()}
    others = [hyper for hyper in reported(structure, fit.ensemble.values) if hyper.name not in sds]
    rms, sizes, explained = from_rows(fit)
    edf, none = fit.edf, np.full(1, np.nan)  # older files without data hold no sizes
    varying = (label for label, term in structure.by_label.items() if term.inputs)
    ranges = ((k, [edf[k], *np.quantile(sizes.get(k, none), [0.5, *ends])]) for k in varying)
    return Summary(
        _model(fit),
        _table((row for t in penalised for row in _term_rows(fit, t, rms, ends)), _TERM_COLUMNS),
        _table((row for label in plain for row in _coefficient_rows(fit, label, ends)), COLUMNS),
        _table((row for hyper in others for row in _parameter_rows(hyper, ends)), COLUMNS),
        _table(_prior_rows(fit, plain), ("prior", "source")),
        verdict(fit.posterior),
        ci_prob,
        _table(ranges, ("edf", "median", "lower", "upper")),
        np.nan if explained is None else explained,
        fit.has_data and len(fit.observations) < fit.n_rows,
    )


def from_rows(fit: Fitted) -> tuple[dict[str, float], dict[str, Floats], float | None]:
    """The `term_sizes` and the deviance explained: as the fit holds them, or else from its rows."""
    rms, sizes = fit.rms or {}, fit.sizes or {}
    if not fit.has_data:
        return rms, sizes, fit.explained
    if not sizes:
        found, sizes = term_sizes(fit, fit.observations.table)
        rms = rms or found
    return rms, sizes, deviance_explained(fit)


def verdict(posterior: Posterior) -> str:
    """The certificate and the route, in plain words. Only the route says why a method ran."""
    certificate, (chains, draws) = posterior.certificate, posterior.latent.shape[:2]
    if certificate is None:
        lines = [] if len(posterior.rho_hat) else ["No hyperparameter is free: nothing to certify."]
    else:
        decisive = certificate.tier == Tier.escalate or posterior.method in ("plugin", "importance")
        meaning = _TIERS[certificate.tier] if decisive else "passed this first test"
        lines = [
            f"Certificate: {certificate.tier} (k̂ = {certificate.k_hat:.2f}, effective sample size "
            f"{certificate.ess:,.0f} of {certificate.n_samples:,}). The Laplace approximation to "
            f"the hyperparameters' posterior {meaning}."
        ]
    source = "are exact" if posterior.exact is not None else _METHODS[posterior.method]
    if posterior.method == "nuts" and POPULATION in posterior.reason:
        source = _METHODS["importance"]
    lines += [f"Route: {posterior.reason}", f"The {chains} × {draws:,} draws {source}."]
    lines += [f"Warning: {posterior.problem}"] if posterior.problem else []
    return printable("\n".join(lines))


type _Row = tuple[str, list[object]]

_TERM_COLUMNS = ("edf", "size", "rms", "sd", "lower", "upper")


def _table(rows: Iterator[_Row], columns: tuple[str, ...]) -> pd.DataFrame:
    found = dict(rows)
    return pd.DataFrame(list(found.values()), list(found), list(columns))


def _model(fit: Fitted) -> str:
    structure, seen = fit.structure, fit.observations
    asked, family = structure.specification, structure.family
    rows = f"Rows: {fit.n_rows:,}" + (", weighted" if seen.weighted else "")
    if seen.dropped:
        counts = ", ".join(f"{count:,} in {name}" for name, count in seen.dropped.items())
        rows += f"; {seen.n_dropped:,} dropped for missing values ({counts})"
    lines = [
        f"Formula: {'; '.join(asked.texts) or asked.formula}",
        f"Family: {family.name}, with the {family.link.name} link",
        rows,
    ]
    if fit.response.event is not None:
        outcome, named = asked.outcome, seen.event is not None
        name = outcome.value if outcome and named else seen.response_name
        lines.append(f"Event: {name} = {seen.event if named else fit.response.event}")
    if isinstance(family, Categories):
        lines.append(f"Categories: {family.describe()}")
    return "\n".join(lines)


def _term_rows(fit: Fitted, term: Term, rms: dict[str, float], ends: Floats) -> Iterator[_Row]:
    whole = [fit.edf[term.label], term.basis.size, rms[term.label]]
    values = fit.ensemble.values | correlations(fit.structure, fit.ensemble.values)
    draws = values.get(
        term.shrinkage.borrowed or f"{fit.structure.names[term.label]}_sd", np.empty((1, 0))
    )
    sds = np.quantile(draws, [0.5, *ends], axis=0).T
    if len(sds) == 1:
        yield term.label, [*whole, *sds[0]]
        return
    yield term.label, [*whole, *[np.nan] * 3]
    for name, own in zip(term.shrinkage.names, sds, strict=True):
        yield f"{term.label}[{name}]", [*[np.nan] * 3, *own]


def _coefficient_rows(fit: Fitted, label: str, ends: Floats) -> Iterator[_Row]:
    ensemble, span = fit.ensemble, fit.structure.spans[label]
    mean = ensemble.mean[span]
    if ensemble.exact is None:
        draws = ensemble.coefficients(label)
        sd, (lower, upper) = np.std(draws - draws[0], axis=0), np.quantile(draws, ends, axis=0)
    else:
        sd = np.sqrt(ensemble.covariance.diagonal[span])
        lower, upper = mean + ndtri(ends)[:, None] * sd
    rows = np.column_stack([mean, sd, lower, upper]).tolist()
    return zip(coefficient_names(fit, label), rows, strict=True)


def coefficient_names(fit: Fitted, label: str) -> list[str]:
    vector = fit.structure.vectors.get(fit.structure.names[label])
    return [f"{label}[{each}]" for each in vector.coordinates] if vector else [label]


def _parameter_rows(hyper: Hyper, ends: Floats) -> Iterator[_Row]:
    for label, draws in zip(hyper.labels, hyper.value.T, strict=True):
        yield label, [draws.mean(), np.std(draws - draws[0]), *np.quantile(draws, ends)]


def _prior_rows(fit: Fitted, plain: list[str]) -> Iterator[_Row]:
    def describe(prior: object) -> list[object]:
        if isinstance(prior, np.ndarray):
            return [", ".join(map(number, prior.ravel())), "pinned"]
        return [str(prior), "stated" if isinstance(prior, UserPrior) else "default"]

    structure = fit.structure
    for part in structure.parts:
        for label in part.labels:
            if label in structure.user_priors:
                yield label, describe(structure.user_priors[label])
            elif part.linear:
                span = structure.standard_spans[f"{part.name}_z"]
                sds = part.shrinkage.fixed[: span.stop - span.start] ** -0.5
                narrowest, widest = number(sds.min()), number(sds.max())
                rms = widest if widest == narrowest else f"up to {widest}"
                yield label, [f"Normal, sd {rms} on orthonormalised columns", "default"]
            elif structure.by_label[label].shrinkage.free.all():
                yield label, ["Normal, as wide as for a linear term", "default"]
            elif label in plain or not len(part.shrinkage.penalties):
                yield label, ["Normal, as in the formula", "stated"]
    starts = {hyper.name: hyper.value for hyper in structure.hypers}
    for hyper, shown in zip(structure.hypers, reported(structure, starts), strict=False):
        text, source = describe(shown.value if hyper.prior is None else hyper.prior)
        if hyper.name.endswith("_partial") and (prior := hyper.prior) is not None:
            beta = prior.spec if isinstance(prior, UserPrior) else prior
            text = f"LKJCorr(eta={beta.arguments['alpha'][-1]:g})"  # type: ignore[union-attr]
        if f"{shown.name.rpartition('_')[0]}_centred_sd" in starts:
            text = f"{text}, of the centred effects"
        yield shown.name, [text, source]

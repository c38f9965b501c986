"""Concurvity: how much of each term's posterior variation the other terms offset."""

import numpy as np
import pandas as pd

from gampymc.checks.basis_size import noise_processes
from gampymc.formula.term import Term
from gampymc.inference.certificate import DEFAULT_SEED
from gampymc.results.draws.linear_predictor import LinearPredictor
from gampymc.results.fitted import Fitted
from gampymc.results.hazards import baseline_terms

MOST_CONCURVITY = 0.8

_ROWS, _DRAWS = 1000, 200  # the subsample that it is measured on


def concurvity(fit: Fitted) -> tuple[pd.DataFrame, list[str]]:
    """A row for each term, and a sentence for each pair that overlap too much."""
    rows: dict[str, tuple[float, str]] = {}
    problems, noise = [], noise_processes(fit) + baseline_terms(fit)
    for group in fit.structure.terms.values():
        terms = [t for t in group if t.kind != "group" and t.inputs and t.label not in noise]
        gram = _covariance(fit, terms)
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


def _covariance(fit: Fitted, terms: list[Term]) -> np.ndarray:
    """The posterior covariance of the terms' centred values, summed over some training rows."""
    table, ensemble = fit.observations.table, fit.ensemble
    table = table.take(np.sort(np.random.default_rng(DEFAULT_SEED).permutation(len(table))[:_ROWS]))
    deviations = ensemble.deviations_at(slice(None, None, 1 + ensemble.count // _DRAWS))
    values = np.empty((len(terms), len(table) * deviations.shape[1]))
    for out, term in zip(values, terms, strict=True):
        rows = LinearPredictor(ensemble, (term,), table).block(slice(0, len(table))).rows
        draws = pd.DataFrame(rows.matrix() @ deviations)
        # Each curve of a smooth by a factor is centred on its own, since the factor holds its mean.
        by = [table.factor(c.input).codes for c in term.covariates if c.role == "by" and c.levels]
        means = draws.groupby(by).transform("mean") if by else draws.mean()
        out[:] = (draws - means).to_numpy().ravel()
    return values @ values.T

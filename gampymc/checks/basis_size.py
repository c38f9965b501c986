"""Whether each term's basis is large enough for the data, and which sizes the user chose."""

import numpy as np
import pandas as pd

from gampymc.formula.term import Term, TermSpec
from gampymc.formula.terms.autoregression import Autoregressive
from gampymc.formula.terms.summation import smoother_of
from gampymc.laplace.basis_size.sizing import SizeTest, at_limit
from gampymc.results.fitted import Fitted
from gampymc.results.scores.residuals import working


def basis_sizes(fit: Fitted) -> tuple[pd.DataFrame, list[str]]:
    """A row for each penalised term, and a sentence for each that is too small."""
    structure, table, residuals = fit.structure, fit.observations.table, working(fit)
    specs = term_specs(fit)
    rows, problems = {}, []
    for part in structure.parts:
        term = structure.by_label[part.labels[0]]
        if part.linear or (term.size is None and term.kind != "algebra"):
            continue
        spec, edf = specs[term.label], fit.posterior.edf[structure.latent_spans[part.name]]
        draws = fit.ensemble.of_term(term.label)
        sd = np.median(draws.sd, axis=0).min() if draws.shape.size else 0.0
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


def noise_processes(fit: Fitted) -> list[str]:
    """The labels of ar() and of Ornstein-Uhlenbeck terms, which stand for autocorrelated noise."""
    return [
        label
        for label, spec in term_specs(fit).items()
        if isinstance(spec, Autoregressive) or getattr(smoother_of(spec), "kernel", None) == "ou"
    ]


def stated_terms(fit: Fitted) -> list[Term]:
    """The terms whose size the user chose."""
    terms = [fit.structure.by_label[k] for k, spec in term_specs(fit).items() if not spec.automatic]
    return [term for term in terms if term.size is not None or term.kind == "algebra"]


def term_specs(fit: Fitted) -> dict[str, TermSpec]:
    """Each term as it was asked for, by label."""
    groups = fit.structure.specification.resolve(fit.observations.table).values()
    return {str(spec.label): spec for group in groups for spec in group}

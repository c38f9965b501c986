"""Leave out a smooth's straight part where another term has it (Wood 2017, section 5.6.3).

Neither copy is penalised, so only their wide priors would split the slope between them, and both
terms would have huge bands. Parametric terms keep it, and then the smooths of fewer inputs.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from gampymc.arrays import Floats, Integers
from gampymc.bases.penalties import restricted
from gampymc.data.expression import ArrayMapper
from gampymc.formula.term import Term
from gampymc.latent.parts import Part, consecutive
from gampymc.linalg import Symmetric

_RIDGE, _REPEATED = 1e-13, 1e-8  # shares of a column's sum of squares


def identified(parts: Sequence[Part], terms: Mapping[str, Term], gram: Symmetric) -> Iterator[Term]:
    """Each smooth that repeats the free columns of other terms, without those coordinates.

    It must also read one of their variables. Age, period and cohort alias each other by a fact of
    the data, which is left for the bands and `check` to show.
    """
    spans = consecutive({part.name: part.size for part in parts})
    seen = {part.predictor: (set[str](), np.arange(0)) for part in parts}
    for part in sorted(
        parts, key=lambda part: (not part.linear, len(terms[part.labels[0]].inputs))
    ):
        term, (columns, earlier) = terms[part.labels[0]], seen[part.predictor]
        free = part.shrinkage.free | part.linear
        if term.cone is not None or not free.any():  # A shape needs its slope, and bounds it.
            continue
        places = np.r_[spans[part.name]][free]
        axes = _columns(each.input for each in term.covariates if each.levels is None)
        if term.kind == "smooth" and not part.linear and axes & columns:
            kept = ~free
            kept[free] = _new_shares(gram, earlier, places) > _REPEATED
            if kept.any() and not kept.all():
                yield replace(term, shrinkage=restricted(term.shrinkage, kept))
        columns |= _columns(input for label in part.labels for input in terms[label].inputs)
        seen[part.predictor] = columns, np.append(earlier, places)


def _columns(inputs: Iterable[ArrayMapper]) -> set[str]:
    return {name for input in inputs for name in input.columns}


def _new_shares(gram: Symmetric, earlier: Integers, own: Integers) -> Floats:
    """For each of the `own` columns in turn, the share that those before it do not explain."""
    scale = sparse.diags_array((gram.diagonal() + 1e-200) ** -0.5)
    products = scale @ gram.to_sparse() @ scale + _RIDGE * sparse.eye_array(gram.size)
    cross = products[earlier][:, own].toarray()
    explained = cross.T @ splu(products[earlier][:, earlier].tocsc()).solve(cross)
    left = Symmetric.from_dense(products[own][:, own].toarray() - explained).definite()
    return np.linalg.cholesky(left.head).diagonal() ** 2

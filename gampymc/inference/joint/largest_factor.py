"""Find the levels that are worth integrating out of a model."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from gampymc.families.counts import Poisson
from gampymc.inference.joint.levels import SCALES, Levels, PoissonLevels
from gampymc.inference.target import Target
from gampymc.latent.grouped import Grouped


def largest_factor(target: Target) -> Levels | None:
    """The independent levels with the most coordinates, of those with few enough for a lattice."""
    found = list(_each_term(target))
    joined = [
        _joined([other for other in found if _is_partner(own, other)] or [own]) for own in found
    ]
    narrow = (levels for levels in found + joined if len(levels.places) in SCALES)
    return max(narrow, key=lambda levels: levels.size, default=None)


def _each_term(target: Target) -> Iterator[Levels]:
    """A field may end in independent levels, as a map does with each region's own effect."""
    design, structure = target.solution.design, target.solution.structure
    linked = structure.penalty.in_field & ~structure.penalty.unlinked
    start = design.size - design.grouped
    for term in structure.grouped:
        span = slice(start, start := start + int(term.widths.sum()))
        first = span.start + np.flatnonzero(linked[span]).max(initial=-1) + 1
        if term.widths.min() == term.widths.max() in SCALES and first < span.stop:
            levels = _levels(target, term, int(first), span.stop)
            yield _with_reference(levels) if term.term.unpenalised and span.start else levels


def _levels(target: Target, term: Grouped, start: int, stop: int) -> Levels:
    """Those of a term's last coordinates."""
    structure, sample = target.solution.structure, target.solution.problem.rows.sample
    columns, width = term.term.basis.rows(sample.table).matrix(), int(term.widths[0])
    columns = columns if term.prior.root is None else columns @ term.prior.root
    entries = sparse.coo_array(sparse.csr_array(columns)[:, start - stop :].sorted_indices())
    entries.eliminate_zeros()
    # Two regions that touch no others have a spatial part that is independent too. It is no level.
    second = (np.diff(entries.row) == 0) & (np.diff(entries.col // width) > 0)
    skipped = int(entries.col[:-1][second].max(initial=-1)) + 1
    places = np.arange(start + skipped, stop).reshape(-1, width).T
    entries = entries.tocsr()[:, skipped:].tocoo()
    index, value = np.zeros(columns.shape[0], np.int64), np.zeros((width, columns.shape[0]))
    index[entries.row], value[entries.col % width, entries.row] = entries.col // width, entries.data
    predictor = [term.term.label in [t.label for t in own] for own in structure.terms.values()]
    poisson = structure.family == Poisson("log") and not sample.response.censoring
    kind = PoissonLevels if poisson else Levels
    return kind(target, term.term.label, places, predictor.index(True), index, value)


def _with_reference(levels: Levels) -> Levels:
    """With the coordinate before them too, if it is the level that their contrast leaves out."""
    places = np.arange(levels.places.min() - 1, levels.places.max() + 1)[None]
    u = np.zeros((2, levels.target.rows.design.size))
    u[0, places[0, 0]] = 1
    column = np.subtract(*levels.predictors(u)[levels.predictor])
    own = np.abs(column) > 1e-9 * np.abs(column).max()
    if not own.any() or not np.array_equal(own, levels.value[0] == 0):
        return levels
    index, value = np.where(own, 0, levels.index + 1), np.where(own, column, levels.value)
    return replace(levels, places=places, index=index, value=value)


def _is_partner(own: Levels, other: Levels) -> bool:
    """Whether they are uncorrelated effects of the same levels, as the terms of (1 + x||g) are."""
    used = other.value.any(axis=0)
    return bool(
        own.prior_block is other.prior_block is None
        and (own.predictor, own.places.shape) == (other.predictor, other.places.shape)
        and np.array_equal(own.index[used], other.index[used])
        and own.target.criterion.penalty.independent[[own.places, other.places]].all()
    )


def _joined(partners: list[Levels]) -> Levels:
    return replace(
        partners[0],
        label=" and ".join(each.label for each in partners),
        places=np.vstack([each.places for each in partners]),
        index=np.vstack([each.index for each in partners]).max(axis=0),
        value=np.vstack([each.value for each in partners]),
    )

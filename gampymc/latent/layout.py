"""The engine's coordinates: terms grouped into parts, and the design of those parts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gampymc.bases.penalties import root_of
from gampymc.bases.rows import Rows
from gampymc.errors import GAMError
from gampymc.families.start import Batch
from gampymc.formula.term import Term
from gampymc.latent.defaults import scale
from gampymc.latent.g_prior import Linear, Normal, columns
from gampymc.latent.grouped import Grouped, is_grouped, pattern_of, ranks_of
from gampymc.latent.parts import Part, grouped_parts
from gampymc.latent.problem import Problem, UserPriors
from gampymc.latent.serial_errors import series_of
from gampymc.latent.user_priors import as_normal
from gampymc.linalg.design import Block, Design
from gampymc.linalg.matrices import stack
from gampymc.linalg.pattern import Pattern

_BLOCK_ROWS = 2**15


def parts_of(
    problem: Problem,
    predictor: str,
    terms: Sequence[Term],
    names: dict[str, str],
    stated: UserPriors,
    matched: Mapping[str, Normal],
    means: Term | None,
) -> tuple[list[Part], list[str]]:
    """One predictor's parts, and the labels of its aliased terms.

    The data's location is put in the first part that can hold it. `means` are the `level_means`.
    """
    location, unit, width = scale(problem, predictor)
    parts = [
        Part(names[term.label], predictor, (term.label,), term.shrinkage, linear=False)
        for term in terms
        if not term.unpenalised
    ]
    plain = [term for term in terms if term.unpenalised]
    factor = next((term for term in plain if term is means), None)
    if plain and (key := tuple(map(id, [*plain, factor]))) not in problem.measured:
        problem.measured[key] = Linear.measure(plain, factor, problem.rows)
    linear: Linear | None = problem.measured[key] if plain else None
    for i, part in enumerate(parts):
        constant = part.shrinkage.constant
        if constant is not None and not (linear and linear.spans_constant()):
            mean = part.shrinkage.mean + location * constant
            parts[i], location = replace(part, shrinkage=replace(part.shrinkage, mean=mean)), 0.0
            break
    if linear is None:
        return parts, []
    normals = {
        term.label: matched.get(term.label) or as_normal(term, stated[term.label], linear, unit)
        for term in plain
        if term.label in stated
    }
    name = "linear" if predictor == "mu" else f"{predictor}_linear"
    shrinkage = linear.shrinkage(normals, location, unit, width)
    labels = tuple(term.label for term in plain)
    joint = Part(name, predictor, labels, shrinkage, True, factor.label if factor else None)
    return [joint, *parts], linear.aliased(normals)


def grouped_last(parts: list[Part], terms: Mapping[str, Term]) -> list[Part]:
    """Move the grouped terms to the end, the largest first, just after any part with a factor."""
    if not any(part.size for part in parts):
        raise GAMError(
            "Every coefficient is pinned, so there is nothing to fit. Free at least one."
        )
    last = [part for part in parts if is_grouped(terms[part.labels[0]])]
    first = [part for part in parts if not is_grouped(terms[part.labels[0]])]
    first.sort(key=lambda part: part.factor is not None)
    return first + sorted(last, key=lambda part: -part.size)


def design_of(problem: Problem, parts: list[Part], terms: dict[str, Term]) -> Design:
    """The parts' columns, to be evaluated a block of rows at a time."""
    grouped = grouped_parts(parts, terms)
    key = tuple((each.term.label, each.widths.tobytes()) for each in grouped)
    if key not in problem.measured:
        series = series_of(problem)
        problem.measured[key] = pattern_of(
            grouped, problem.tables, series.timeline if series else None
        )
    # The linear part is transformed row by row, since its raw columns may be nearly collinear.
    roots = [
        np.eye(part.size - (terms[part.factor].basis.size if part.factor else 0))
        if part.linear
        else root_of(part.shrinkage)
        for part in parts
        if not is_grouped(terms[part.labels[0]])
    ]
    firsts = np.cumsum([0, *map(len, roots)]).tolist()
    rows = int(np.clip(2**23 // max(1, firsts[-1]), 4096, _BLOCK_ROWS))
    # A row has a third derivative for each predictor and each pair of the family's arguments.
    derivatives = len(problem.specification.predictors) * (1 + len(problem.family.parameters)) ** 2
    rows = min(rows, 2**21 // derivatives)
    if 6000 < problem.rows.n_rows <= rows:  # two blocks, for two cores
        rows = problem.rows.n_rows // 2 + 1
    used = {part.predictor for part in parts}
    predictors = ["mu", *(each.name for each in problem.family.parameters if each.name in used)]
    columns = _Columns(predictors, parts, terms, firsts, grouped, problem.measured[key])
    return Design(problem.rows, columns.block, rows, roots, len(columns.pattern.order))


@dataclass(frozen=True)
class _Columns:
    """The design's columns: the parts that start at `firsts`, then the `grouped` ones."""

    predictors: list[str]
    parts: list[Part]
    terms: dict[str, Term]
    firsts: list[int]
    grouped: list[Grouped]
    pattern: Pattern

    def block(self, batch: Batch, span: slice) -> Block:
        table, dense = batch.table.take(span), len(self.firsts) - 1
        pieces: list[list[tuple[int, Rows]]] = [[] for _ in self.predictors]
        offsets = np.zeros((len(self.predictors), len(table)))
        for own, key in zip(offsets, self.predictors, strict=True):
            own += offset[span] if isinstance(offset := batch.offsets[key], np.ndarray) else offset
        grouped, groups, start = {each.term.label: each for each in self.grouped}, [], 0
        for i, part in enumerate(self.parts):
            prior, d = part.shrinkage, self.predictors.index(part.predictor)
            if part.linear:
                x = columns([self.terms[label] for label in part.labels], table)
                size = self.firsts[i + 1] - self.firsts[i]
                rows = Rows(x.dot(root_of(prior)[:, :size]), None, size)
                offsets[d] += x.dot(prior.mean)
            else:
                rows = self.terms[part.labels[0]].basis.rows(table)
                if prior.mean.any():
                    offsets[d] += rows.matrix() @ prior.mean
            if i < dense:
                pieces[d].append((self.firsts[i], rows))
            if each := grouped.get(part.factor or part.labels[0]):
                rows = each.term.basis.rows(table) if part.linear else rows
                groups.append([(d, piece) for piece in each.in_coordinates(rows, start)])
                start += int(each.widths.sum())
        in_turn = [piece for i in np.argsort(ranks_of(self.grouped)) for piece in groups[i]]
        matrix = stack(pieces, in_turn, self.firsts[-1], self.pattern)
        return Block(matrix, offsets, batch.response.take(span))

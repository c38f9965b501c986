"""The engine's coordinates: terms grouped into parts, and the design of those parts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gampymc.bases.rows import Rows
from gampymc.errors import GAMError
from gampymc.families.start import Batch
from gampymc.formula.term import Term
from gampymc.latent.defaults import scale
from gampymc.latent.g_prior import Linear, Normal, columns
from gampymc.latent.problem import Problem, Stated
from gampymc.latent.structure import Part
from gampymc.latent.user_priors import as_normal
from gampymc.linalg.design import Block, Design
from gampymc.linalg.matrices import stack

_BLOCK_ROWS = 2**15


def parts_of(
    problem: Problem,
    predictor: str,
    terms: Sequence[Term],
    names: dict[str, str],
    stated: Stated,
    stand_ins: Mapping[str, Normal],
) -> tuple[list[Part], list[str]]:
    """One predictor's parts, and the labels of its aliased terms.

    The data's location is put in the first part that can hold it.
    """
    location, unit, width = scale(problem, predictor)
    parts = [
        Part(names[term.label], predictor, (term.label,), term.shrinkage, linear=False)
        for term in terms
        if not term.unpenalised
    ]
    plain = [term for term in terms if term.unpenalised]
    if plain and (key := tuple(map(id, plain))) not in problem.measured:
        problem.measured[key] = Linear.measure(plain, problem.rows)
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
        term.label: stand_ins.get(term.label) or as_normal(term, stated[term.label], linear, unit)
        for term in plain
        if term.label in stated
    }
    name = "linear" if predictor == "mu" else f"{predictor}_linear"
    shrinkage = linear.shrinkage(normals, location, unit, width)
    joint = Part(name, predictor, tuple(term.label for term in plain), shrinkage, linear=True)
    return [joint, *parts], linear.aliased(normals)


def tail_last(parts: list[Part], group: Term | None) -> tuple[list[Part], int]:
    """Move the part that holds `group` to the end, and give its size."""
    tail = [part for part in parts if group and part.labels == (group.label,)]
    head = [part for part in parts if not (tail and part is tail[0])]
    if not any(part.size for part in parts):
        raise GAMError(
            "Every coefficient is pinned, so there is nothing to fit. Free at least one."
        )
    return head + tail, sum(part.size for part in tail)


def design_of(problem: Problem, parts: list[Part], terms: dict[str, Term], tail: int) -> Design:
    """The parts' columns, to be evaluated a block of rows at a time."""
    # The linear part is transformed row by row, since its raw columns may be nearly collinear.
    roots = [
        np.eye(part.size) if part.linear or part.shrinkage.root is None else part.shrinkage.root
        for part in parts[: len(parts) - bool(tail)]
    ]
    firsts = np.cumsum([0, *map(len, roots)]).tolist()
    rows = int(np.clip(2**23 // max(1, firsts[-1]), 4096, _BLOCK_ROWS))
    if 6000 < problem.rows.n_rows <= rows:  # two blocks, for two cores
        rows = problem.rows.n_rows // 2 + 1
    return Design(problem.rows, partial(_block, parts, terms, firsts, tail), rows, roots, tail)


def _block(
    parts: list[Part],
    terms: dict[str, Term],
    firsts: list[int],
    tail: int,
    batch: Batch,
    span: slice,
) -> Block:
    table = batch.table.take(span)
    pieces: dict[str, list[tuple[int, Rows]]] = {"mu": []}
    offsets = {
        key: np.zeros(len(table)) + (offset[span] if isinstance(offset, np.ndarray) else offset)
        for key, offset in batch.offsets.items()
    }
    for part, first in zip(parts, firsts, strict=False):
        prior = part.shrinkage
        if part.linear:
            x = columns([terms[label] for label in part.labels], table)
            rows = Rows(np.dot(x, prior.root), None, part.size)  # type: ignore[arg-type]
            offsets[part.predictor] += np.dot(x, prior.mean)
        else:
            rows = terms[part.labels[0]].basis.rows(table)
            if prior.mean.any():
                offsets[part.predictor] += rows.matrix() @ prior.mean
        pieces.setdefault(part.predictor, []).append((first, rows))
    matrix = stack(list(pieces.values()), firsts[-1] + tail, tail)
    return Block(matrix, np.stack([offsets[key] for key in pieces]), batch.response.take(span))

"""The BYM2 prior on a graph's regions (Riebler, Sørbye, Simpson and Rue 2016).

A region's effect is sd · (√mix · s + √(1 − mix) · v), where v is standard normal and s is an
intrinsic conditional autoregression. In each connected component, s sums to zero and the geometric
mean of its variances is one. An island has only its own effect, with that sd (Freni-Sterrantino,
Ventrucci and Rue 2018).

The sums are zero exactly, since s = Ku and each column of K is a difference of two regions.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, laplacian

from gampymc.arrays import Floats, Integers
from gampymc.bases.basis import MOST_COEFFICIENTS
from gampymc.bases.field import Field, FieldShape
from gampymc.errors import GAMError
from gampymc.linalg.ordering import minimum_degree
from gampymc.linalg.pattern import analyse
from gampymc.linalg.symmetric import Cholesky, Symmetric

_MIX = FieldShape("mix", (0.0, 1.0), "Beta", {"alpha": 1.0, "beta": 1.0})
_POWERS = np.array([[-0.5, 0, 0], [0, 1, -0.5], [0, 0, 0]])  # of s, of v and of an island


def bym2(
    label: str, adjacency: sparse.csr_array, mix: float | None
) -> tuple[sparse.csr_array, Field]:
    """The root that gives the regions' effects, and its coordinates' field. None learns the mix."""
    differences, whitener = _intrinsic(label, adjacency)
    count, island = differences.shape[1], np.diff(adjacency.indptr) == 0
    root = sparse.hstack([differences, sparse.eye_array(len(island))], format="csr")
    constants = sparse.block_diag([whitener, sparse.eye_array(len(island))], format="csr")
    weights = np.concatenate([np.zeros(count, int), 1 + island])
    if mix is not None:
        shares = np.array([mix, 1 - mix, 1])[weights]
        kept = np.flatnonzero(shares)
        root = sparse.csr_array(root[:, kept] * np.sqrt(shares[kept]))
        constants, weights = constants[kept][:, kept], weights[kept]
    constants.sort_indices()
    weight_of = weights.repeat(np.diff(constants.indptr))
    return root, Field(constants, weight_of, _POWERS, _MIX if mix is None else None)


def _intrinsic(
    label: str, adjacency: sparse.csr_array
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """K, and the lower triangular T for which Tu is standard normal."""
    q = sparse.csr_array(laplacian(adjacency.astype(float)))
    component = connected_components(adjacency)[1]
    anchors = np.zeros(len(component))
    anchors[np.unique(component, return_index=True)[1]] = 1
    order, factor = _factorised(label, q + sparse.diags_array(anchors))
    differences = _tree(factor.lower)[np.argsort(order)]
    scales = _scales(factor, component[order])
    owner = component[differences.T.tocsr().indices[::2]]

    order, factor = _factorised(label, differences.T @ q @ differences)
    backwards = order[::-1]
    whitener = factor.lower.T.tocsr()[::-1][:, ::-1] * np.sqrt(scales[owner[backwards], None])
    return differences[:, backwards], sparse.csr_array(whitener)


def _factorised(label: str, matrix: sparse.csr_array) -> tuple[Integers, Cholesky]:
    order = minimum_degree(matrix)
    ordered = sparse.csr_array(matrix)[order][:, order]
    levels = np.ones(len(order), int), np.arange(len(order))
    if analyse(*levels, ordered, MOST_COEFFICIENTS) is None:
        raise GAMError(
            f"The graph of {label} links so many regions that their effects become dense; the "
            f"limit is {MOST_COEFFICIENTS:,}. Keep only the links between adjacent regions."
        )
    return order, Symmetric.from_sparse(ordered, *levels).factor()


def _scales(factor: Cholesky, component: Integers) -> Floats:
    """Each component's geometric mean variance, once its mean is taken from an anchored field."""
    sizes = np.bincount(component)
    with_mean = factor.solve(1 / sizes[component])
    of_mean = np.bincount(component, with_mean) / sizes
    variances = factor.inverse.diagonal() - 2 * with_mean + of_mean[component]
    logs = np.log(np.where(sizes[component] > 1, variances, 1))
    return np.exp(np.bincount(component, logs) / sizes)


def _tree(lower: sparse.csr_array) -> sparse.csr_array:
    """A column e_i − e_j for each branch of a factor's elimination tree.

    Along that tree, K'QK fills in little more than Q does, and few coordinates are sums over many
    regions. Siblings are chained, so that no region is on more than three branches.
    """
    below = sparse.triu(lower.T, 1, format="csr").sorted_indices()
    children = np.flatnonzero(np.diff(below.indptr))
    parents = below.indices[below.indptr[children]]
    order = np.argsort(parents, stable=True)
    children, parents = children[order], parents[order]
    ends = np.where(np.diff(parents, append=-1) == 0, np.roll(children, -1), parents)
    regions = sparse.eye_array(lower.shape[0], format="csc")
    return sparse.csr_array(regions[:, children] - regions[:, ends])

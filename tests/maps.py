"""Simulated maps, and BYM2 as the papers define it."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay


def random_map(size, rng):
    """Random centres in the unit square, and the adjacency of the regions nearest to each."""
    centres = rng.uniform(size=(size, 2))
    starts, others = Delaunay(centres).vertex_neighbor_vertices
    return centres, sparse.csr_array((np.ones(len(others), bool), others, starts))


def neighbours(adjacency, names):
    """The graph as a mapping."""
    lists = sparse.lil_array(adjacency).rows
    return {name: [names[j] for j in own] for name, own in zip(names, lists, strict=True)}


def bym2_covariance(adjacency, mix):
    """At an sd of one, from a dense pseudo-inverse for each component."""
    adjacency = sparse.csr_array(adjacency).toarray().astype(float)
    spatial, (count, component) = np.eye(len(adjacency)), connected_components(adjacency)
    for own in (np.flatnonzero(component == each) for each in range(count)):
        if len(own) > 1:
            links = adjacency[np.ix_(own, own)]
            inverse = np.linalg.pinv(np.diag(links.sum(axis=1)) - links, 1e-10, hermitian=True)
            spatial[np.ix_(own, own)] = inverse / np.exp(np.log(inverse.diagonal()).mean())
    return mix * spatial + (1 - mix) * np.eye(len(adjacency))


def icar(name, adjacency):
    """`pm.ICAR` on a connected graph, over the geometric mean of its sds."""
    import pymc as pm

    links = sparse.csr_array(adjacency).toarray().astype(int)
    inverse = np.linalg.inv(np.diag(links.sum(axis=1)) - links + 1 / len(links)) - 1 / len(links)
    return pm.ICAR(name, W=links) / np.exp(np.log(inverse.diagonal()).mean() / 2)

"""An order of elimination that keeps a sparse factor small."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import spilu

from gampymc.arrays import Integers


def minimum_degree(matrix: sparse.csr_array) -> Integers:
    """A symmetric matrix's coordinates, in the order of multiple minimum degree (Liu 1985).

    SciPy gives it only with a factorisation, so this asks for one that drops nearly everything.
    """
    like = laplacian((matrix != 0).astype(float)) + sparse.eye_array(matrix.shape[0])
    options = {"SymmetricMode": True}
    found = spilu(like.tocsc(), 1.0, 1, None, "MMD_AT_PLUS_A", 0.0, options=options)
    return np.argsort(found.perm_c)

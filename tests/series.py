"""First-order autocorrelation in dense algebra, for the tests and studies of `ar`."""

import numpy as np


def correlation(times, phi, groups=None):
    """φ^|t − t'| within each group. A negative φ needs whole times."""
    times = np.asarray(times)
    matrix = float(phi) ** np.abs(times[:, None] - times)
    return matrix if groups is None else matrix * np.equal.outer(*[np.asarray(groups)] * 2)


def noise(rng, times, phi):
    """One series of sd 1 at these sorted times."""
    values, links = rng.normal(size=len(times)), float(phi) ** np.diff(times)
    for i, link in enumerate(links, 1):
        values[i] = link * values[i - 1] + np.sqrt(1 - link**2) * values[i]
    return values


def panel(rng, subjects, visits, phi):
    """Short series with an effect for each subject, which a strong correlation can stand in for."""
    g, t = np.divmod(np.arange(subjects * visits), visits)
    errors = np.concatenate([noise(rng, np.arange(visits), phi) for _ in range(subjects)])
    x = rng.uniform(size=len(g))
    y = np.sin(6 * x) + 0.5 * rng.normal(size=subjects)[g] + errors
    return {"x": x, "t": t, "g": g, "y": y}


def conditional(covariance, known, y):
    """The mean and covariance of a centred Normal's other values, given its first `known`."""
    weights = np.linalg.solve(covariance[:known, :known], covariance[:known, known:]).T
    return weights @ y, covariance[known:, known:] - weights @ covariance[:known, known:]

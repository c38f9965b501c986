"""Draws of the part of a Gaussian process that its weights do not determine."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.bases.basis import Basis
from gampymc.bases.eigenbasis import Eigenbasis
from gampymc.bases.kernels import Kernel
from gampymc.data.table import Table
from gampymc.parallel import slices

MOST_ANCHORS = 400
"""Draws are exactly joint at this many distinct points, and are conditioned on them elsewhere."""

_CORRLEN_STEP = 0.04  # Draws whose log length scales round alike share their factorisations.
_NEGLIGIBLE = 1e-9  # As a share of the prior variance.


def keyed_normals(seed: int, key: int, shape: tuple[int, ...]) -> Floats:
    """Standard normal numbers that are the same whenever the seed and the key are."""
    return np.random.default_rng([seed, key]).standard_normal(shape)


@dataclass(frozen=True)
class _Sites:
    """Some rows, under one length scale.

    Attributes
    ----------
    points : for each process, (n, d)
    explained : for each process, (n, size)
        Covariances with its standardised weights.
    loadings : (n, p)
        The multiplier, faded in across the regions' edges, at its prior sd.
    """

    kernels: list[Kernel]
    points: list[Floats]
    explained: list[Floats]
    loadings: Floats

    def covariance(self, other: "_Sites") -> Floats:
        total = self.loadings @ other.loadings.T
        for i, kernel in enumerate(self.kernels):
            total *= (
                kernel(self.points[i], other.points[i]) - self.explained[i] @ other.explained[i].T
            )
        return total

    def variance(self, prior: bool = False) -> Floats:
        total = np.sum(self.loadings**2, axis=1)
        for kernel, at, explained in zip(self.kernels, self.points, self.explained, strict=True):
            total *= np.maximum(kernel.diagonal(at) - (0 if prior else np.sum(explained**2, 1)), 0)
        return total


@dataclass(frozen=True)
class _Conditioned:
    """The draws that share a length scale.

    Attributes
    ----------
    given : for each process, its `given_weights`
    anchors : (r,)
        The rows at which the process is drawn jointly, as `root @ normals`.
    """

    draws: Integers
    given: list[tuple[Kernel, Floats, Floats]]
    anchors: Integers
    root: Floats
    normals: Floats


class ProcessConditional:
    """Some processes given their weights, less what the basis holds, times the term's other parts.

    Parameters
    ----------
    rows : (n,)
        The rows beyond every one of the processes' regions.
    root : (multiplier's size, p)
    variances : (S, p)
        The prior variance of the multiplier's coordinates in each draw.
    corrlen : (S,), optional
    weights : (S, size), optional
        The weights of a lone process with a learned length scale. Its mean beyond the region
        depends on that scale, so the basis cannot hold it, and the difference is added here.
    """

    def __init__(
        self,
        table: Table,
        rows: Booleans,
        processes: tuple[Eigenbasis, ...],
        multiplier: Basis,
        root: Floats,
        variances: Floats,
        corrlen: Floats | None,
        weights: Floats | None,
        rng: np.random.Generator,
    ) -> None:
        self._table, self._processes, self._multiplier, self._root = (
            table,
            processes,
            multiplier,
            root,
        )
        self._weights, self._seed = weights, int(rng.integers(2**63))
        self._spread = np.sqrt(variances.mean(axis=0))
        self._amplitude = np.sqrt(variances.sum(axis=1) / (variances.sum(axis=1).mean() or 1))

        # Rows share a key where they are the same point with the same multiplier.
        beyond = np.flatnonzero(rows)
        probe = np.cos(np.arange(root.shape[1]))
        places = []
        for block in slices(len(beyond), 8_192):
            points, multiplied = self._locate(beyond[block])
            places.append(np.column_stack([*points, multiplied @ probe, multiplied.any(axis=1)]))
        place = np.vstack(places)
        beyond, place = beyond[place[:, -1] > 0], place[place[:, -1] > 0]
        _, first, keys = np.unique(place, axis=0, return_index=True, return_inverse=True)
        self.rows, self._keys = np.zeros(len(table), bool), np.zeros(len(table), int)
        self.rows[beyond], self._keys[beyond] = True, keys.ravel()
        if len(first) > MOST_ANCHORS:
            first = first[np.linspace(0, len(first) - 1, MOST_ANCHORS).astype(int)]

        steps = np.zeros(len(variances))
        if corrlen is not None and weights is not None:
            steps = np.round(np.log(corrlen / corrlen[0]) / _CORRLEN_STEP)
        self._by_scale = []
        for step in np.unique(steps) if len(first) else ():
            draws = np.flatnonzero(steps == step)
            scale = None if corrlen is None or weights is None else float(corrlen[draws].mean())
            self._by_scale.append(self._condition(draws, scale, beyond[first], rng))

    def draws(self, rows: Integers) -> Floats:
        place = self._locate(rows)
        count = len(self._amplitude)
        result, spare = np.empty((len(rows), count)), np.empty((len(rows), count))
        for conditioned in self._by_scale:
            sites = self._sites(conditioned.given, *place)
            anchors = self._sites(conditioned.given, *self._locate(conditioned.anchors))
            shared = solve_triangular(conditioned.root, anchors.covariance(sites), lower=True)
            left = sites.variance() - np.sum(shared**2, axis=0)
            left[left < 100 * _NEGLIGIBLE * sites.variance(prior=True)] = 0
            spare[:, conditioned.draws] = np.sqrt(left)[:, None]
            result[:, conditioned.draws] = (
                shared.T @ conditioned.normals * self._amplitude[conditioned.draws]
            )
            if self._weights is not None:
                result[:, conditioned.draws] += (
                    self._shift(conditioned, sites, place[1]) @ self._weights[conditioned.draws].T
                )
        for i in np.flatnonzero(spare.any(axis=1)):
            noise = keyed_normals(self._seed, self._keys[rows[i]], (count,))
            result[i] += spare[i] * self._amplitude * noise
        return result

    def mean(self, rows: Integers) -> Floats:
        total = np.zeros(len(rows))
        if self._weights is not None:
            place = self._locate(rows)
            for conditioned in self._by_scale:
                shift = self._shift(conditioned, self._sites(conditioned.given, *place), place[1])
                total += shift @ self._weights[conditioned.draws].sum(axis=0)
        return total / len(self._amplitude)

    def variance(self, rows: Integers) -> Floats:
        place, total = self._locate(rows), np.zeros(len(rows))
        for conditioned in self._by_scale:
            squares = np.sum(self._amplitude[conditioned.draws] ** 2)
            total += squares * self._sites(conditioned.given, *place).variance()
        return total / len(self._amplitude)

    def _locate(self, rows: Integers) -> tuple[list[Floats], Floats]:
        """The rows' points for each process, and their (n, p) multiplier, faded in."""
        table = self._table.take(rows)
        points = [process.locate(table) for process in self._processes]
        multiplied = self._multiplier.rows(table).matrix() @ self._root
        for process, at in zip(self._processes, points, strict=True):
            multiplied *= process.beyond(at)[:, None]
        return points, multiplied

    def _sites(
        self, given: list[tuple[Kernel, Floats, Floats]], points: list[Floats], multiplied: Floats
    ) -> _Sites:
        explained = [
            kernel(at, process.nodes) @ whitened
            for process, at, (kernel, whitened, _) in zip(
                self._processes, points, given, strict=True
            )
        ]
        return _Sites(
            [kernel for kernel, *_ in given], points, explained, multiplied * self._spread
        )

    def _shift(self, conditioned: _Conditioned, sites: _Sites, multiplied: Floats) -> Floats:
        """What the mean at the draws' length scale adds to the basis' rows."""
        process, whitener = self._processes[0], conditioned.given[0][2]
        held = process.kernel(sites.points[0], process.nodes) @ process.outer
        return multiplied * (sites.explained[0] @ whitener - held)

    def _condition(
        self, draws: Integers, corrlen: float | None, candidates: Integers, rng: np.random.Generator
    ) -> _Conditioned:
        given = [process.given_weights(corrlen) for process in self._processes]
        sites = self._sites(given, *self._locate(candidates))
        scale = np.sqrt(sites.variance(prior=True))
        scale[scale == 0] = 1
        correlation = sites.covariance(sites) / scale / scale[:, None]
        root, order, rank, _ = dpstrf(correlation, tol=_NEGLIGIBLE, lower=True)
        chosen = order[: rank * (np.diag(correlation).max() > _NEGLIGIBLE)] - 1
        root = scale[chosen, None] * np.tril(root[: len(chosen), : len(chosen)])
        normals = rng.standard_normal((len(chosen), len(draws)))
        return _Conditioned(draws, given, candidates[chosen], root, normals)

"""Keep every row of the joint model inside its likelihood's support.

A GEV has an end, which no observation may pass, and under a link such as the identity some means
are impossible. Each row is then a wall, and a leapfrog step that crosses one is a divergence.

So one argument of the likelihood, the *lever*, is shifted in all rows: the GEV's log scale, or η.
Let m be the least shift that clears every wall, which is negative within the support. The shift is

    width · softplus(m / width),

which takes the lever's whole line onto its allowed half, and so moves the nearest wall to infinity.
The lever's prior is then taken at its new value.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from gampymc.arrays import Floats, Integers
from gampymc.backend import steps
from gampymc.backend.scaled import Frame
from gampymc.backend.tape import Tape, records
from gampymc.families.skewed import GeneralisedExtremeValue
from gampymc.jit import stamped

_WIDTH = 1.5  # in posterior sds of the lever


@dataclass
class Support:
    """Each shift gives `rho` or `v` new places, and adds to one of the `arguments`.

    Attributes
    ----------
    arguments : by name
        The places of η and of the family's linked parameters, (n,) or else (1,).
    columns : callable
        The derivatives (n, size) in v of the predictor at a place.
    """

    tape: Tape
    frame: Frame
    rho: Integers
    v: Integers
    arguments: dict[str, Integers]
    columns: Callable[[int], sparse.csr_array]

    def enter(self) -> None:
        structure, eta = self.frame.solution.structure, self.arguments["mu"]
        for sign, edge, rows in self._edges():
            needs = self.tape.affine(sign * edge, -sign * sparse.eye_array(len(rows)), eta[rows])
            self._shift_predictor("mu", sign, needs)
        is_gev = isinstance(structure.family, GeneralisedExtremeValue)
        if is_gev and len(needs := self._gev_needs()):
            if "sigma" in structure.terms:
                self._shift_predictor("sigma", 1, needs)
            else:
                self._shift_constant("sigma", needs)

    def _edges(self) -> Iterator[tuple[int, float, Integers]]:
        """The finite ends of η, with the way inward, and the rows that cannot lie beyond."""
        frame, criterion = self.frame, self.frame.solution.criterion
        family = frame.solution.structure.family
        with np.errstate(all="ignore"):
            ends = np.sort(family.link.apply(np.array(family.location_bounds, float)))
        for sign, edge in zip((1, -1), ends, strict=True):
            if np.isfinite(edge) and ends[0] < ends[1]:
                mirrored = np.vstack([2 * edge - frame.fitted[0], frame.fitted[1:]])
                arguments = criterion.rows.arguments(mirrored, criterion.phi(frame.mode.rho))
                with np.errstate(all="ignore"):
                    barred = ~np.isfinite(criterion.rows.each(frame.block.response, arguments))
                if barred.any():
                    yield sign, edge, np.flatnonzero(barred)

    def _gev_needs(self) -> Integers:
        """The rise in log σ that puts each uncensored row at the end, where σ = ξ(η − y)."""
        tape, response = self.tape, self.frame.block.response
        seen = (response.weights > 0) & (response.censoring.exact if response.censoring else True)
        eta, log_sigma, xi = (each[seen] for each in np.broadcast_arrays(*self.arguments.values()))
        needs = tape.new(np.full(len(eta), -np.inf))
        slopes = {"by_eta": tape.slopes(needs, eta), "by_xi": tape.slopes(needs, xi)}
        tape.step(_log_reach, records(need=needs, y=response.y[seen], eta=eta, xi=xi, **slopes))
        tape.add(needs, -sparse.eye_array(len(needs)), log_sigma)
        return needs

    def _shift_predictor(self, name: str, sign: int, needs: Integers) -> None:
        """Through the coefficients with Normal priors, if some mix of them is an intercept."""
        tape, frame, structure = self.tape, self.frame, self.frame.solution.structure
        d, free = list(structure.terms).index(name), np.zeros(len(self.v), bool)
        for part in structure.parts:
            free[structure.latent_spans[part.name]] = part.linear and part.predictor == name
        for label in structure.non_normal:
            free[structure.user_prior_spans[label]] = False
        columns = self.columns(d)[:, free]
        way = lsqr(columns, np.full(columns.shape[0], float(sign)), atol=1e-13, btol=1e-13)[0]
        if not np.allclose(columns @ way, sign, rtol=1e-8, atol=0):
            return
        shift = self._shift(needs, frame.predictor_sds[d].min())
        tape.add(self.arguments[name], (columns @ way)[:, None], shift)
        before, self.v = self.v[free], self.v.copy()
        self.v[free] = self._moved(before, way, shift)
        steps.normal_ratio(tape, before, self.v[free], tape.new(np.ones(len(way))))

    def _shift_constant(self, name: str, needs: Integers) -> None:
        """Through its element of ρ, if it has one of which its log is a multiple."""
        frame, structure = self.frame, self.frame.solution.structure
        prior = structure.hyperprior
        own = prior.free == structure.hyper_spans[name].start
        if not (own & (prior.lower == 0) & (prior.width == np.inf)).any():
            return
        shift = self._shift(needs, np.linalg.norm(prior.power[own] * frame.mode.scale[own]))
        self.tape.add(self.arguments[name], np.ones((1, 1)), shift)
        before, self.rho = self.rho[own], self.rho.copy()
        self.rho[own] = self._moved(before, 1 / prior.power[own], shift)
        prior = prior.holding(~own, frame.mode.rho)
        steps.hyperparameters(self.tape, prior._replace(table=-prior.table), before)
        steps.hyperparameters(self.tape, prior, self.rho[own])

    def _moved(self, places: Integers, way: Floats, shift: Integers) -> Integers:
        matrix = sparse.hstack([sparse.eye_array(len(places)), way[:, None]])
        return self.tape.affine(0.0, matrix, np.append(places, shift))

    def _shift(self, needs: Integers, sd: Any) -> Integers:
        """The lever's shift (1,), from the least that each row `needs`, with the log Jacobian."""
        shift = self.tape.new([0.0])
        each = records(need=needs, slope=self.tape.slopes(np.repeat(shift, len(needs)), needs))
        self.tape.step(_shift, (each, int(shift[0]), float(_WIDTH * sd)))
        return shift


@stamped
def _shift(own: Any, x: Any, by: Any) -> float:
    each, output, width = own[0]
    nearest = each[0]
    for at in each:
        if x[at.need] > x[nearest.need]:
            nearest = at
    t = np.logaddexp(0.0, x[nearest.need] / width)
    x[output], x[nearest.slope] = width * t, -np.expm1(-t)
    by[output] -= 1 / width
    return -t


@stamped
def _log_reach(own: Any, x: Any, by: Any) -> float:
    for at in own[0]:
        xi, below = x[at.xi], x[at.eta] - at.y
        if xi * below > 0:
            x[at.need], x[at.by_eta], x[at.by_xi] = np.log(xi * below), 1 / below, 1 / xi
    return 0.0

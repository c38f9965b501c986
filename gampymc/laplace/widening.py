"""Default priors that give way wherever the likelihood determines the coefficients.

Write the coordinates that have a default prior as z ~ Normal(0, I), and let the likelihood alone
estimate them as ẑ, with the covariance S. A prior whose covariance is at least ẑẑ' + S moves no
contrast by more than 0.36 of its standard error, so the default is raised to that where it is less.
The default stays along a direction with no ẑ: one in which the data are separated, or which only
a smooth's penalty holds in place. It also stays for a parameter that may be at its limit, such as a
`psi` of 1. The likelihood then has a plateau, and any ẑ is only a ripple at its edge.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from scipy import sparse

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.laplace.criterion import Criterion, Point
from gampymc.laplace.robust import Guess
from gampymc.latent.likelihood import Expansion, RowLikelihood
from gampymc.latent.model import LatentModel
from gampymc.latent.parts import Part
from gampymc.latent.structure import Structure
from gampymc.linalg import Entries
from gampymc.linalg.design import Block

_PULL = 0.25  # in standard errors: a smaller shift is harmless
_SHARE = 0.01  # of the precision. Against separated rows a prior has more, even if it hardly pulls.
_ROUNDING = 5e-16  # of a curvature, for each coordinate in the model
_FLAT_SHARE = 0.003  # separation leaves any prior over 0.008 of the precision, under any link
_PENALTY_SHARE = 0.5
_RIGID = 1e100  # a precision that holds a coordinate at zero, in any units
_LEAST_WALD = 0.05  # separated rows lose their curvature, so ẑ over its standard error tends to 0
_LIMIT = 10.0  # a shift of a log or a logit that takes its parameter all but to the limit
_RULED_OUT = 7.0  # a fall in the log-likelihood, which chance gives two coefficients once in 1,000
_SPARE = 0.5  # added to the factor on a raised variance, so that the next search finds it enough


def widened(
    model: LatentModel, point: Point, starts: Sequence[Guess], again: bool
) -> LatentModel | None:
    """The model with wider default priors, or None if they hold nothing back.

    They may hold back the mode at `point`, or keep the search from a fit among `starts`. `again`
    says that they have been widened before.
    """
    own = _Defaults(model, _on_plateau(model, point))
    for defaults, moment in _needs(own, point, starts, again):
        if np.linalg.norm(moment, 2) > 1:
            # Parts and levels are independent a priori.
            # k blocks cover the whole if each is k times as large.
            room = _SPARE + sum(map(len, defaults.places))
            return defaults.raised(np.sqrt(room) * moment)[0].model
    return None


def _on_plateau(model: LatentModel, point: Point) -> list[str]:
    """The modelled parameters for which the data do not rule out a limit of their range."""
    rows, structure = model.likelihood, model.structure
    modelled = (each for each in structure.family.parameters if each.name in structure.terms)
    names = [each.name for each in modelled if each.link.name != "identity"]
    if not (names and isinstance(rows, RowLikelihood)):
        return []
    phi = Criterion(rows, structure.penalty, structure.hyperprior).phi(point.rho)
    shifts = _LIMIT * np.equal.outer(list(structure.terms), names)[:, :, None]

    def sums(block: Block) -> tuple[Floats, Floats]:
        eta = block.predictors(model.design.lift(point.latent))[:, None]
        return rows.values(block, eta + shifts, phi), rows.values(block, eta - shifts, phi)

    falls = np.fmin(*model.design.sum(sums)) - point.expansion.value
    return [name for name, fall in zip(names, falls, strict=True) if fall < _RULED_OUT]


def default_coordinates(structure: Structure, but: Collection[str] = ()) -> Integers:
    """The places in u that have the default prior of an unpenalised coefficient.

    Those of the predictors in `but` are left out.
    """
    spans = zip(structure.parts, structure.latent_spans.values(), strict=True)
    return np.concatenate([span.start + _own(structure, part, but) for part, span in spans])


def _own(structure: Structure, part: Part, but: Collection[str]) -> Integers:
    """A part's `default_coordinates`, counted from its first coordinate."""
    if part.predictor in but:
        return np.arange(0)
    if not part.linear:
        return np.flatnonzero(structure.by_label[part.labels[0]].shrinkage.free)
    span = structure.standard_spans.get(f"{part.name}_z", slice(0, 0))
    return np.arange(span.stop - span.start)


def _needs(
    defaults: "_Defaults", point: Point, starts: Sequence[Guess], again: bool
) -> Iterator[tuple["_Defaults", Floats]]:
    """A square root of ẑẑ' + S from each fit that the prior may be holding back, in its own z."""
    if not len(defaults.index):
        return
    information = max(1.0, defaults.information(point.expansion).max())
    if not defaults.harmless(point):
        found = defaults.estimate(point.rho, point.latent, information)
        if found:
            yield found.defaults, found.moment(again)
        # Under too narrow a prior, a smooth's bends take over its slope. So try it without them.
        bent = bool(defaults.bends.any() and (not found or found.penalised.any()))
        bent = bent and not defaults.harmless(defaults.straightened(point))
        if bent and (found := defaults.estimate(point.rho, 0 * point.latent, information, True)):
            yield found.defaults, found.moment(again=False)
    for rho, u in starts:
        far = np.linalg.norm(defaults.standardised(u)) > 1
        if far and (found := defaults.estimate(rho, u, information)):
            yield found.defaults, found.moment(again=False)


@dataclass(frozen=True)
class _Estimate:
    """The mode under an all but flat prior, along the principal `axes` of its covariance in z.

    Attributes
    ----------
    latent : (size,)
    along, errors, before : (axes,)
        ẑ, its standard error, and where the search for it began.
    held, penalised : (axes,)
        Where the precision comes from even that prior, or mostly from the smooths' penalties.
    """

    defaults: "_Defaults"
    latent: Floats
    axes: Floats
    along: Floats
    errors: Floats
    before: Floats
    held: Booleans
    penalised: Booleans

    @property
    def seen(self) -> Booleans:
        return np.abs(self.along) > _LEAST_WALD * self.errors

    def moment(self, again: bool) -> Floats:
        """A square root of ẑẑ' + S in the directions that the likelihood determines.

        A steep slope needs a level without events to lie far down. So if a prior that is asked
        `again` covers all that and still shrinks ẑ, the other directions need room as well.
        """
        determined = self.seen & ~self.held & ~self.penalised
        axes, wald = self.axes * determined, determined * self.along / self.errors
        moment = np.column_stack([axes @ self.along, axes * self.errors])
        shrunk = wald @ ((self.along - self.before) / self.errors) > _PULL * np.linalg.norm(wald)
        if again and shrunk and np.linalg.norm(moment, 2) <= 1:
            return np.column_stack([moment, self.axes @ (self.before * ~determined)])
        return moment


@dataclass(frozen=True)
class _Defaults:
    """A model, seen through its standardised default coordinates z, but for some predictors'."""

    model: LatentModel
    but: Collection[str]

    @cached_property
    def places(self) -> list[list[Integers]]:
        """Each part's default coordinates, from its first: together, or level by level."""
        structure, places = self.model.structure, []
        for part, span in zip(structure.parts, structure.latent_spans.values(), strict=True):
            own = _own(structure, part, self.but)
            cuts = 1 + np.flatnonzero(np.diff(structure.penalty.levels[span][own]))
            places.append(np.split(own, cuts) if len(own) else [])
        return places

    @cached_property
    def index(self) -> Integers:
        return default_coordinates(self.model.structure, self.but)

    @cached_property
    def bends(self) -> Booleans:
        """The coordinates that a smooth penalises. A group's prior counts as likelihood."""
        structure = self.model.structure
        return np.concatenate(
            [
                part.shrinkage.penalties.any(axis=0)
                & (structure.by_label[part.labels[0]].kind != "group")
                for part in structure.parts
            ]
        )

    def standardised(self, u: Floats) -> Floats:
        """z from u, along the last axis."""
        return u[..., self.index] * np.sqrt(self.model.structure.penalty.fixed[self.index])

    def information(self, expansion: Expansion) -> Floats:
        """The likelihood's curvature on each z."""
        fixed = self.model.structure.penalty.fixed
        return np.abs(expansion.curvature.diagonal()[self.index] / fixed[self.index])

    def _root(self, point: Point) -> Floats:
        """A square root (len(z), size) of the posterior covariance of z."""
        fixed = self.model.structure.penalty.fixed[self.index]
        return np.sqrt(fixed)[:, None] * point.factor.root_at(self.index)

    def harmless(self, point: Point) -> bool:
        """Whether the prior plainly neither shifts nor narrows the posterior. It takes no pass."""
        own, fixed = np.zeros(len(point.latent)), self.model.structure.penalty.fixed
        own[self.index] = fixed[self.index]
        if not (pull := own * point.latent) @ point.factor.solve(pull) < _PULL**2:
            return False
        if own @ point.factor.inverse.diagonal() < _SHARE:  # the sum over all directions
            return True
        try:  # It stays positive definite only if no one direction has that share.
            point.posterior_precision.plus([Entries(0, -own / _SHARE)]).factor()
        except np.linalg.LinAlgError:
            return False
        return True

    def straightened(self, point: Point) -> Point:
        """The mode without the smooths' bends, by the likelihood's expansion at `point`."""
        working = replace(
            self._criterion(1.0, True), likelihood=point.expansion.quadratic(point.latent)
        )
        return working.at(point.rho, 0 * point.latent) or point

    def _criterion(self, flat: Floats | float, straight: bool) -> Criterion:
        structure = self.model.structure
        fixed = structure.penalty.fixed + straight * self.bends * _RIGID
        fixed[self.index] *= flat
        penalty = replace(structure.penalty, fixed=fixed)
        return Criterion(self.model.likelihood, penalty, structure.hyperprior)

    def estimate(
        self, rho: Floats, start: Floats, information: float, straight: bool = False
    ) -> _Estimate | None:
        """Fit z at this ρ, perhaps with `straight` smooths. No z has more `information`."""
        rounding = _ROUNDING * max(20, len(start))
        flat = rounding * information
        found = self._fit(rho, start, start, flat, straight)
        if not found or not (found.seen & found.held).any():
            return found
        # A very far row can hide a curvature in the others' rounding. On its own axis, it shows.
        spread = found.axes * found.errors / found.errors[0] / 2
        turned, (latent, start) = self.raised(spread, found.latent, start)
        criterion = turned._criterion(1.0, False)
        own = turned.information(criterion.likelihood.expand(latent, criterion.phi(rho)))
        return turned._fit(rho, latent, start, rounding * (own + flat), straight)

    def _fit(
        self, rho: Floats, start: Floats, before: Floats, flat: Floats | float, straight: bool
    ) -> _Estimate | None:
        """The mode under a prior precision of `flat` on z."""
        if (point := self._criterion(flat, straight).at(rho, start, 3e-4)) is None:
            return None
        axes, errors, turn = np.linalg.svd(self._root(point), False)
        bending = self.bends[:, None] * point.factor.colour(turn).T
        return _Estimate(
            self,
            point.latent,
            axes,
            self.standardised(point.latent) @ axes,
            errors,
            self.standardised(before) @ axes,
            held=(flat * axes.T**2).sum(axis=1) * errors**2 > _FLAT_SHARE,
            penalised=(bending * (point.precision @ bending)).sum(axis=0) > _PENALTY_SHARE,
        )

    def raised(self, moment: Floats, *latents: Floats) -> tuple["_Defaults", Floats]:
        """Turn each part's z to the axes of `moment @ moment.T`, and raise its variance to that.

        Also gives the `latents` in the new coordinates.
        """
        structure = self.model.structure
        parts, moved = [], np.reshape(latents, (-1, self.model.design.size))
        blocks = iter(np.split(moment, np.cumsum([len(own) for own in chain(*self.places)])))
        for part, places in zip(structure.parts, self.places, strict=True):
            prior = part.shrinkage
            if places:
                turn, fixed = sparse.eye_array(part.size, format="lil"), prior.fixed.copy()
                for own in places:
                    axes, sds, _ = np.linalg.svd(next(blocks), full_matrices=False)
                    common, u = fixed[own].max(), moved[:, structure.latent_spans[part.name]]
                    scale = np.sqrt(common / fixed[own])
                    turn[np.ix_(own, own)] = scale[:, None] * axes
                    u[:, own] = u[:, own] / scale @ axes
                    fixed[own] = common / np.maximum(sds, 1) ** 2
                root = turn.tocsr() if prior.root is None else prior.root @ turn.tocsr()
                prior = replace(prior, root=root, fixed=fixed)
            parts.append(replace(part, shrinkage=prior))
        structure = replace(structure, parts=tuple(parts))
        model = LatentModel.of(self.model.problem, structure, self.model.aliased)
        return replace(self, model=model), moved

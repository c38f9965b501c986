"""The joint log density of ρ and the coefficients, as a `Tape` from one whitened position."""

from functools import cached_property

import numpy as np
from scipy import sparse

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.backend import conditionals, steps
from gampymc.backend.field_conditionals import sequential, sequential_back
from gampymc.backend.likelihood import CompiledLikelihood
from gampymc.backend.preconditioner import Preconditioner
from gampymc.backend.scaled import Frame
from gampymc.backend.series_conditional import is_series, links_of, series, series_back
from gampymc.backend.support import Support
from gampymc.backend.tape import Tape, evaluate, records, span
from gampymc.backend.walls import recede
from gampymc.families.parameter import Parameter
from gampymc.linalg import as_sparse

_JOINT_WORK = 3e6  # rows × coefficients²


class JointDensity:
    """The model within one mode. Its vectors of integers are places on the tape.

    Attributes
    ----------
    position : (K + size,)
        The tape's own, after any `Preconditioner`.
    logs, eta, stated : (all,), (D, n) and (s,)
        The likelihood's inputs; see `CompiledLikelihood`.
    each : (size,)
        The coordinates' records; see `conditionals`.
    v : (size,)
        The coordinates of the `Frame`, once bent into the supports of their priors.
    """

    def __init__(
        self,
        frame: Frame,
        likelihood: CompiledLikelihood,
        partition: Floats,
        preconditioner: Preconditioner | None = None,
    ) -> None:
        self.frame, self.likelihood, self.structure = frame, likelihood, frame.solution.structure
        mode, size, self.partition = frame.mode, len(frame.sds), partition
        self.tape = tape = Tape(len(mode.rho) + size)
        self.position = preconditioner.add_to(tape) if preconditioner else tape.position
        self.rho = tape.affine(mode.rho, mode.scale, self.position[: len(mode.rho)])
        self.logs = steps.hyperparameters(tape, self.structure.hyperprior, self.rho)
        self.eta = tape.new(likelihood.rows[0][None] if likelihood.rows else frame.block.offset)
        self.stated = tape.new(np.zeros(len(self._bent)))
        self.each = self._coordinates()
        self.v = self.each["v"].copy()
        # The mean comes last, since the dispersion decides how sharply the data see it.
        for d in [*range(1, len(self.eta)), 0]:
            self._condition(frame.owner == d, mean=d == 0)
            self._bend(frame.owner == d)
            if frame.walls:
                self.v = recede(tape, frame, self.each, self.v, self._columns(d))
            self._predict(d)
        support = Support(tape, frame, self.rho, self.v, self._arguments, self._columns)
        support.enter()
        self.rho, self.v = support.rho, support.v
        steps.within_mode(tape, self.rho, partition)
        likelihood.add_to(tape, self.eta, self.logs, self.stated)

    def outward(self, positions: Floats) -> tuple[Floats, Floats]:
        """ρ and u, from positions along the last axis."""
        values = self.tape.read(np.append(self.rho, self.v), positions)
        rho, v = np.split(values, [len(self.rho)], axis=-1)
        return rho, (v.reshape(-1, v.shape[-1]) @ self.frame.axes.T).reshape(v.shape)

    def refitted(self, positions: Floats) -> "JointDensity":
        """With the `Preconditioner` that these draws (m, K + size) of it call for."""
        x, gradients = np.empty((2, *positions.shape))
        for i, position in enumerate(positions):
            _, values, by = evaluate(self.tape.program, np.array(position))
            x[i], gradients[i] = values[self.position], by[self.position]
        preconditioner = Preconditioner.fit(x, gradients)
        return JointDensity(self.frame, self.likelihood, self.partition, preconditioner)

    def _coordinates(self) -> np.ndarray:
        """At ρ̂, u is its mode plus L⁻ᵀ position, where LL' is its posterior precision."""
        tape, frame, prior = self.tape, self.frame, self.structure.penalty.arrays
        (upper, order), position = frame.upper, self.position[len(self.rho) :]
        scale = sparse.diags_array(1 / upper.diagonal())
        move = tape.affine(0.0, scale, position)
        earlier = scale @ (sparse.diags_array(upper.diagonal()) - upper)
        tape.add(move[order], sparse.csr_array(earlier)[order], move)
        w = tape.affine(0.0, frame.to_w, move)
        sds = self.logs[: len(prior.strengths)]
        strengths = steps.exp(tape, tape.affine(0.0, -2 * sparse.eye_array(len(sds)), sds))
        units = frame.sds**2
        return records(
            centre=frame.centre,
            score=frame.score,
            normal=~np.isin(np.arange(len(w)), self._bent),
            w=np.where(self.together & (frame.owner == 0) | self.in_series, position, w),
            precision=tape.affine(prior.fixed * units, (prior.strengths * units).T, strengths),
            gain=tape.new(frame.information),
            v=tape.new(np.zeros(len(w))),
            z=tape.new(np.zeros(len(w))),
        )

    def _condition(self, own: Booleans, mean: bool) -> None:
        """Write v for one predictor's coordinates."""
        tape, frame, each = self.tape, self.frame, self.each
        if mean and self._dispersion:
            logs = self._log_sharpness(self._dispersion)
            if self.together:
                return self._together(own, steps.exp(tape, logs))
            if self.in_series.any():
                return self._series(own & ~self.in_series, steps.exp(tape, logs))
            average = np.full((1, len(logs)), 1 / len(logs))
            typical = steps.exp(tape, tape.affine(0.0, average, logs))
            each["gain"][own] = tape.affine(0.0, frame.information[own, None], typical)
        self._apart(own)

    def _apart(self, own: Booleans) -> None:
        """Each coordinate, prior block and field from its own conditional."""
        tape, frame, each, penalty = self.tape, self.frame, self.each, self.structure.penalty
        tape.step(conditionals.single, each[own & penalty.independent], conditionals.single_back)
        for b, block in enumerate(penalty.blocks):
            if own[block.start]:
                self._block(b, each[block.span].reshape(block.copies, -1), frame.sds[block.span])
        if (own & frame.in_field).any():
            self._fields(own & frame.in_field)

    def _block(self, b: int, copies: np.ndarray, sds: Floats) -> None:
        blocks, size = self.structure.penalty.couplings.blocks, copies.shape[1]
        kept = self.tape.new(np.zeros(size**2))
        arrays = copies, blocks, b, sds[:size], span(self.logs), span(kept)
        self.tape.step(conditionals.correlated, arrays, conditionals.correlated_back)

    def _fields(self, own: Booleans) -> None:
        ratios, (starts, columns, values, weight_of) = self._ratios, self.frame.whitener
        row, last = np.arange(len(own)).repeat(np.diff(starts)), starts[1:][own] - 1
        v, ratio, y = self.each["v"][columns], ratios[weight_of], self.tape.new(np.zeros(len(last)))
        below = own[row] & (columns < row)
        other = below & (ratio != ratio[starts[row + 1] - 1])

        def firsts(kept: Booleans) -> np.ndarray:
            return np.searchsorted(row[kept], [*np.flatnonzero(own), len(own)]).astype(np.uint64)

        rows = records(diagonal=values[last], y=y, ratio=ratio[last])
        entries = firsts(below), v[below].astype(np.uint32), values[below]
        others = firsts(other), records(value=values[other], v=v[other], ratio=ratio[other])
        self.tape.step(sequential, (self.each[own], rows, entries, others), sequential_back)

    def _series(self, others: Booleans, sharpness: Integers) -> None:
        """The mean's `others`, and then the series given them."""
        self._apart(others)
        tape, own, columns = self.tape, self.in_series, self._columns(0)
        rows = records(
            link=columns[:, own].argmax(axis=1) + 1,
            weight=self._working[0],
            pull=self._working[1],
            sharpness=sharpness,
            rest=tape.affine(0.0, columns[:, others], self.each["v"][others]),
        )
        links = links_of(tape, self.frame.whitener, self._ratios, self.each, own)
        tape.step(series, (links, rows), series_back)

    def _together(self, own: Booleans, sharpness: Integers) -> None:
        """The mean's coordinates jointly."""
        columns = self._columns(0)[:, own].toarray(order="C")
        kept = self.tape.new(np.zeros(columns.shape[1] ** 2))
        arrays = self.each[own], columns, *self._working, span(sharpness), span(kept)
        self.tape.step(conditionals.together, arrays, conditionals.together_back)

    @cached_property
    def _working(self) -> tuple[Floats, Floats]:
        """The rows' working weights on the mean at the mode, and those times their response."""
        frame, (slopes, weights) = self.frame, (each[0].copy() for each in self.frame.working)
        return weights, weights * (frame.fitted[0] - frame.block.offset[0]) - slopes

    @cached_property
    def _ratios(self) -> Integers:
        weights = self.structure.penalty.couplings.fields.weights
        return steps.field_ratios(self.tape, weights, self.logs, self.frame.weights)

    @cached_property
    def _arguments(self) -> dict[str, Integers]:
        """The places of η and of the family's linked parameters, in its order."""
        structure = self.structure
        places = {name: self.logs[own] for name, own in structure.hyper_spans.items()}
        places |= zip(structure.terms, self.eta, strict=True)
        names = ["mu", *(each.name for each in structure.family.parameters)]
        return {name: places[name] for name in names}

    @cached_property
    def _dispersion(self) -> Parameter | None:
        family = self.structure.family
        positive = (each for each in family.parameters if each.link.name == "log")
        return None if family.discrete else next(positive, None)

    @cached_property
    def _follows(self) -> bool:
        """Whether the dispersion is modelled, and the mean is linear with Normal priors."""
        structure = self.structure
        if not (self._dispersion and self._dispersion.name in structure.terms):
            return False
        cones = [
            structure.latent_spans[p.name].start for p in structure.parts if p.cone is not None
        ]
        return all(self.frame.owner[[*self._bent, *cones]])

    @cached_property
    def together(self) -> bool:
        """Whether the mean's coordinates follow the dispersion jointly."""
        structure, owner = self.structure, self.frame.owner
        plain = not structure.grouped and all(owner[b.start] for b in structure.penalty.blocks)
        small = self.eta.shape[1] * int(np.sum(owner == 0)) ** 2 < _JOINT_WORK
        return self._follows and plain and small

    @cached_property
    def in_series(self) -> Booleans:
        """The mean's fields, if they follow the dispersion as one series."""
        own = self.frame.in_field & (self.frame.owner == 0)
        return own & (self._follows and is_series(self.frame.whitening, self._columns(0), own))

    def _log_sharpness(self, dispersion: Parameter) -> Integers:
        """The log of the rows' precisions on the mean, over those at the mode."""
        places = self._arguments[name := dispersion.name]
        if name in self.structure.terms:
            before = self.frame.fitted[list(self.structure.terms).index(name)]
        else:
            before = self.frame.logs[self.structure.hyper_spans[name]]
        matrix = sparse.eye_array(len(places)) / dispersion.power
        return self.tape.affine(-(matrix @ before), matrix, places)

    @cached_property
    def _bent(self) -> Integers:
        """The coordinates with non-Normal priors."""
        spans = [self.structure.user_prior_spans[label] for label in self.structure.non_normal]
        return np.r_[np.empty(0, int), *spans]

    def _bend(self, own: Booleans) -> None:
        tape, frame, structure = self.tape, self.frame, self.structure
        for label, prior in structure.non_normal.items():
            if own[at := structure.user_prior_spans[label]].any():
                mean = structure.prior_mean(label)
                sds = frame.sds[at]
                raw = tape.affine(mean, sparse.diags_array(sds), self.v[at])
                bent = steps.bend(tape, raw, *prior.support, frame.posterior_sds[at])
                self.v[at] = tape.affine(-mean / sds, sparse.diags_array(1 / sds), bent)
                first = list(self._bent).index(at.start)
                tape.add(self.stated[first:], sparse.eye_array(len(sds)), bent)

    @cached_property
    def _designs(self) -> list[sparse.csr_array]:
        if self.likelihood.rows:
            return [sparse.csr_array(self.likelihood.rows[1].T)]
        return as_sparse.by_predictor(self.frame.block.matrix)

    @cached_property
    def _lift(self) -> sparse.csr_array:
        """The coefficients of the designs' columns, from u."""
        design = self.frame.solution.design
        if self.likelihood.rows:
            return sparse.eye_array(design.size, format="csr")
        return sparse.block_diag([*design.roots, sparse.eye_array(design.grouped)], "csr")

    def _columns(self, d: int) -> sparse.csr_array:
        return self._designs[d] @ self._lift @ self.frame.axes

    def _predict(self, d: int) -> None:
        tape, rectifier, own = self.tape, self.structure.rectifier, self.frame.owner == d
        axes, v = self.frame.axes[:, own], self.v[own]
        coefficients = tape.affine(0.0, self._lift @ axes, v)
        differences = rectifier.differences @ axes
        if (shaped := np.diff(differences.indptr) > 0).any():
            shortfall = steps.softplus(tape, tape.affine(0.0, -differences[shaped], v))
            tape.add(coefficients, self._lift @ rectifier.sums[:, shaped], shortfall)
        tape.add(self.eta[d], self._designs[d], coefficients)

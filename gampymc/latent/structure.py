"""Everything about a model that was fixed when it met its data."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gampymc.arrays import Floats
from gampymc.bases.series import Autoregression
from gampymc.bases.shapes import Rectifier
from gampymc.errors import GAMError
from gampymc.families import Family
from gampymc.formula.specification import Specification
from gampymc.formula.term import Term
from gampymc.latent.blocks import EffectsBlock, PriorBlock, ProcessBlock
from gampymc.latent.fields import FieldBlock
from gampymc.latent.grouped import Grouped, levels_of
from gampymc.latent.hyperprior import Hyperprior
from gampymc.latent.hypers import Hyper, hyperprior
from gampymc.latent.names import match
from gampymc.latent.parts import Part, consecutive, grouped_parts, sd_name
from gampymc.latent.penalty import Penalty
from gampymc.priors import UserPrior


class Dimension(NamedTuple):
    """The dimension of a vector in the posterior, with its labels."""

    dim: str
    coordinates: tuple[str | int, ...]


@dataclass(frozen=True)
class Structure:
    """A model's terms, priors and coordinates. It holds no rows.

    Three vectors describe a draw. ρ holds the free hyperparameters. u, the *latent* vector,
    holds the parts' coordinates, in which the engine works. The *coefficients* are those of the
    terms' own basis functions, in the order of the formula.

    Attributes
    ----------
    terms : by predictor, "mu" first
    parts : in the order of u, with the grouped terms last
    hypers : the sds in the order of `parts`, the family's parameters, then the blocks' shapes
    user_priors : by label
        The user's priors, or pinned values, for the coefficients of unpenalised terms.
    names : by label
        Each term's variable: the label, unless that is taken or is not a legal name.
    response : str
        The observed variable.
    floor : float
        `Family.floor`, summed over the rows. It keeps an exact fit proper.
    errors : optional
        The autocorrelation of Gaussian errors. Its hyperparameter follows the family's.
    """

    specification: Specification
    family: Family
    terms: dict[str, tuple[Term, ...]]
    parts: tuple[Part, ...]
    hypers: tuple[Hyper, ...]
    user_priors: dict[str, UserPrior | Floats]
    names: dict[str, str]
    response: str
    floor: float
    errors: Autoregression | None = None

    @cached_property
    def by_label(self) -> dict[str, Term]:
        return {term.label: term for terms in self.terms.values() for term in terms}

    def term(self, label: str) -> Term:
        """Look a term up, whatever the spaces in its label."""
        if self.is_errors(label):
            raise GAMError(
                f"{label} is the correlation of the errors, and has no effect to show. See "
                "summary() for its size, and residuals() for what is left."
            )
        return self.by_label[match(label, self.by_label, "term")]

    def part_of(self, label: str) -> Part:
        """The part that holds a term's coordinates."""
        return next(part for part in self.parts if label in part.labels)

    def is_errors(self, label: str) -> bool:
        """Whether the label is that of autocorrelated errors, and not of a term."""
        own = [self.errors.label] if self.errors else []
        return match(label, [*self.by_label, *own], "term") in own

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Each term's place among the coefficients."""
        return consecutive({label: term.basis.size for label, term in self.by_label.items()})

    @cached_property
    def latent_spans(self) -> dict[str, slice]:
        """Each part's place in u, by its name."""
        return consecutive({part.name: part.size for part in self.parts})

    @cached_property
    def user_prior_spans(self) -> dict[str, slice]:
        """The place in u of each term whose coefficients have a stated distribution."""
        spans: dict[str, slice] = {}
        for part in self.parts:
            sizes = {
                label: self.by_label[label].basis.size
                for label in part.labels
                if isinstance(self.user_priors.get(label), UserPrior)
            }
            spans |= consecutive(sizes, self.latent_spans[part.name].stop - sum(sizes.values()))
        return spans

    @cached_property
    def standard_spans(self) -> dict[str, slice]:
        """The place in u of each non-centred variable, `<part>_z`, by its name."""
        spans = {}
        for part in self.parts:
            span = self.latent_spans[part.name]
            ends = [
                self.user_prior_spans[each].start
                for each in part.labels
                if each in self.user_prior_spans
            ]
            if (stop := min(ends, default=span.stop)) > span.start:
                spans[f"{part.name}_z"] = slice(span.start, stop)
        return spans

    @cached_property
    def hyper_spans(self) -> dict[str, slice]:
        """Each hyperparameter's place among the engine's logs."""
        return consecutive({hyper.name: len(hyper.value) for hyper in self.hypers})

    @property
    def non_normal(self) -> dict[str, UserPrior]:
        """The stated priors on coefficients for which the engine has only a matched Normal."""
        priors = {label: self.user_priors[label] for label in self.user_prior_spans}
        return {k: v for k, v in priors.items() if isinstance(v, UserPrior) and v.normal is None}

    @property
    def shaped(self) -> list[str]:
        """The labels of the curves that have a shape."""
        return [part.labels[0] for part in self.parts if part.cone is not None]

    @cached_property
    def rectifier(self) -> Rectifier:
        """What gives those curves their shapes. The coefficients are linear in its result."""
        return Rectifier.joined([part.rectifier for part in self.parts])

    @cached_property
    def hyperprior(self) -> Hyperprior:
        return hyperprior(self.hypers)

    @cached_property
    def grouped(self) -> list[Grouped]:
        return grouped_parts(self.parts, self.by_label)

    @cached_property
    def penalty(self) -> Penalty:
        fixed = np.concatenate([part.shrinkage.fixed for part in self.parts])
        count = sum(len(part.shrinkage.names) for part in self.parts if not part.shrinkage.borrowed)
        strengths = np.zeros((count, len(fixed)))
        for part in self.parts:
            if part.shrinkage.names:
                sds = self._places(part, "sd")
                strengths[sds.start : sds.stop, self.latent_spans[part.name]] = (
                    part.shrinkage.penalties
                )
        widths = levels_of(self.grouped)[0]
        levels = np.repeat(np.arange(-1, len(widths)), [len(fixed) - widths.sum(), *widths])
        blocks = tuple(block for part in self.parts for block in self._blocks(part))
        return Penalty(fixed, strengths, blocks, levels, tuple(self._fields()))

    def _places(self, part: Part, suffix: str) -> range:
        name = sd_name(part.name, part.shrinkage) if suffix == "sd" else f"{part.name}_{suffix}"
        span = self.hyper_spans[name]
        return range(span.start, span.stop)

    def _fields(self) -> Iterator[FieldBlock]:
        for part in self.parts:
            if field := part.shrinkage.field:
                shapes = self._places(part, field.shape.name) if field.shape else range(0)
                start = self.latent_spans[part.name].start
                yield FieldBlock(start, field, self._places(part, "sd"), shapes)

    def _blocks(self, part: Part) -> Iterator[PriorBlock]:
        places = partial(self._places, part)
        start, prior = self.latent_spans[part.name].start, part.shrinkage
        if size := prior.effects:
            yield EffectsBlock(start, size, part.size // size, places("sd"), places("partial"))
        if correlation := prior.correlation:
            size = correlation.table.shape[1]
            for i, sd in enumerate(places("sd")):
                own = range(sd, sd + 1)
                yield ProcessBlock(start + i * size, size, 1, own, places("corrlen"), correlation)

    def coefficients(self, latent: Floats) -> Floats:
        """The coefficients from rectified u, along the last axis."""
        size = sum(term.basis.size for term in self.by_label.values())
        out = np.empty((*latent.shape[:-1], size))
        for part in self.parts:
            values = part.coefficients(latent[..., self.latent_spans[part.name]])
            for label, span in self.spans_in(part).items():
                out[..., self.spans[label]] = values[..., span]
        return out

    @cached_property
    def root(self) -> sparse.csr_array:
        """The change (coefficients, size) in the coefficients that a change in u makes."""
        roots, places = [], []
        for part in self.parts:
            own = part.shrinkage.root
            roots.append(sparse.eye_array(part.size) if own is None else sparse.coo_array(own))
            places += [np.r_[self.spans[label]] for label in part.labels]
        return sparse.block_diag(roots, format="csr")[np.argsort(np.concatenate(places))]

    def prior_mean(self, label: str) -> Floats:
        """A term's coefficients where u is zero."""
        part = self.part_of(label)
        return part.shrinkage.mean[self.spans_in(part)[label]]

    def spans_in(self, part: Part) -> dict[str, slice]:
        """Each term's place among its part's coefficients."""
        return consecutive({label: self.by_label[label].basis.size for label in part.labels})

    def values(self, rho: Floats) -> dict[str, Floats]:
        """Every hyperparameter (..., elements), pinned ones included, from ρ (..., K)."""
        logs = self.hyperprior.to_logs(rho)
        return {h.name: h.link.inverse(logs[..., self.hyper_spans[h.name]]) for h in self.hypers}

    def felt(self, rho: Floats) -> float:
        """The `floor`, or zero if it is only rounding beside a constant noise at this ρ."""
        dispersion = self.values(rho).get(self.family.parameters[0].name) if self.floor else None
        if dispersion is None or self.floor * self.family.precision(np.log(dispersion[0])) < 1e-6:
            return 0.0
        return self.floor

    @cached_property
    def vectors(self) -> dict[str, Dimension]:
        """The dimension of each variable that is not a scalar."""
        labels: dict[str, Iterable[str | int]] = {}
        for label, term in self.by_label.items():
            if term.basis.size > 1 or term.basis.names:
                labels[self.names[label]] = term.basis.names or range(term.basis.size)
        labels |= {hyper.name: hyper.coordinates for hyper in self.hypers if hyper.coordinates}
        labels |= {f"{p.name}_sd": p.shrinkage.names for p in self.parts if p.shrinkage.effects}
        labels["rho"] = [label for h in self.hypers if h.prior is not None for label in h.labels]
        labels |= {name: range(s.stop - s.start) for name, s in self.standard_spans.items()}
        return {  # nutpie splits a dimension's name at its commas
            name: Dimension(f"{name.replace(',', ';')}_dim", tuple(each))
            for name, each in labels.items()
        }

    @cached_property
    def dims(self) -> dict[str, tuple[Dimension, ...]]:
        """The dimensions of the `vectors`, and of the correlation matrices."""
        found: dict[str, tuple[Dimension, ...]] = {k: (v,) for k, v in self.vectors.items()}
        for part in self.parts:
            if part.shrinkage.effects:
                own = self.vectors[f"{part.name}_sd"]
                found[f"{part.name}_corr"] = own, own._replace(dim=f"{own.dim}_2")
        return found

    def edf(self, by_coordinate: Floats) -> dict[str, float]:
        """Each term's edf. Unpenalised terms with the default prior share theirs by size."""
        edf = {label: by_coordinate[span].sum() for label, span in self.user_prior_spans.items()}
        for part in self.parts:
            own = by_coordinate[self.standard_spans.get(f"{part.name}_z", slice(0))].sum()
            sizes = {
                k: self.by_label[k].basis.size for k in part.labels if k not in self.user_priors
            }
            edf |= {label: own * size / sum(sizes.values()) for label, size in sizes.items()}
        return {label: float(edf.get(label, 0)) for label in self.by_label}

"""Formulas as values: terms that are added, multiplied by the input, composed and crossed."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, cast

import numpy as np

from gampymc.arrays import Floats
from gampymc.bases.basis import Basis, check_size, moments
from gampymc.bases.composite import Product, Stack, leaves, with_leaves
from gampymc.bases.eigenbasis import Eigenbasis
from gampymc.bases.penalties import rescaled
from gampymc.bases.plain import Columns, Functions, OneInput
from gampymc.data.expression import ArrayMapper, x
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.algebra import priors
from gampymc.formula.algebra.priors import AlgebraPrior, MeanPrecision
from gampymc.formula.algebra.truncation import open_sizes, truncated
from gampymc.formula.term import Size, Term, describe
from gampymc.priors import UserPrior

# In a larger product, open truncations start at this energy, and the fit adds what it needs.
_LARGEST_FIRST_PRODUCT, _LEAST_ENERGY = 400, 0.99


@dataclass(frozen=True, eq=False)
class AlgebraTerm:
    """One term of a `Formula`. Its basis needs no data.

    Attributes
    ----------
    text : str
        How it prints.
    sd : UserPrior, optional
        The prior of its learned sds.
    """

    label: str | None
    text: str
    basis: Basis
    prior: AlgebraPrior
    sd: UserPrior | None = None

    def __post_init__(self) -> None:
        if self.label is not None and not (isinstance(self.label, str) and self.label):
            raise GAMError(f"{self.text} has name={self.label!r}. Give it some text.")
        check_size(self.label or self.text, self.basis.size, "Use coarser grids, or less energy.")

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return self.basis.inputs

    @property
    def automatic(self) -> bool:
        return bool(open_sizes(self.basis, self.prior))

    def build(self, rows: Parts[Table], size: Size | None = None) -> Term:
        basis, asked = self.basis, self.prior
        if isinstance(size, tuple):
            basis, asked = truncated(basis, asked, iter(size))
        prior = asked.shrinkage(basis, rows)
        if priors.is_rough(prior).any() and not isinstance(asked, priors.Rough):
            prior = rescaled(prior, moments(basis, rows)[1], priors.is_rough(prior))
        shaped = [leaf for leaf in leaves(basis) if not isinstance(leaf, Columns)]
        by = self.inputs if any(leaf.inputs for leaf in shaped) else ()
        centre, covariates = np.zeros(basis.size), describe(basis, rows.sample, by)
        size = open_sizes(basis, asked) or None
        return Term(str(self.label), "algebra", basis, prior, centre, covariates, self.sd, size)

    def enlarged(self, term: Term) -> Size:
        """The size that has about twice the functions of the built `term`, if there are so many."""
        sizes = cast(tuple[int, ...], term.size)
        wanted = (math.ceil(size * 2 ** (1 / len(sizes))) for size in sizes)
        return open_sizes(*truncated(self.basis, self.prior, wanted))

    def too_small(self, size: Size) -> str:
        if any(isinstance(leaf, Eigenbasis) for leaf in leaves(self.basis)):
            return (
                f"The truncation of {self.label} is too coarse for the data: its "
                f"{self.basis.size} function(s) leave a pattern in the residuals. Leave out "
                "energy, shorten corrlen, and check that the grid covers the data."
            )
        return (
            f"The basis of {self.label} is too small for the data. Give it a finer grid, with "
            f"about {size} functions in all."
        )


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Formula:
    """A sum of terms, each a set of basis functions with a Gaussian prior on their weights.

    ``a + b`` joins terms, ``a * mapper`` multiplies every basis function by the mapped input, and
    ``a(mapper)`` feeds the mapped input to them. No intercept is added and nothing is centred.

    Parameters
    ----------
    terms : list of lists of callables
        Each inner list is a term, and one flat list is one term. A function takes the input array
        and gives one number a row.
    prior : (mean, precision), optional
        For all the weights, as scalars or arrays. It is taken literally. The default is vague, on
        the scale of the data.
    name : str, optional
        The label of a formula with one term.
    """

    terms: tuple[AlgebraTerm, ...]

    __array_ufunc__ = None  # so that ``x * formula`` is left to `__rmul__`

    def __init__(self, terms: Sequence[Any], prior: Any = None, name: str | None = None) -> None:
        if not isinstance(terms, list | tuple) or not terms:
            raise GAMError(f"A Formula takes lists of basis functions, not {terms!r:.80}.")
        specs = [_term(term) for term in ([terms] if all(map(callable, terms)) else terms)]
        if prior is not None:
            specs = _with_prior(specs, prior)
        if name is not None:
            if len(specs) > 1:
                raise GAMError(f"name={name!r} needs one term, not {len(specs)}. Flatten them.")
            specs = [replace(specs[0], label=name)]
        object.__setattr__(self, "terms", tuple(specs))

    @property
    def prior(self) -> MeanPrecision:
        """The joined mean and the block-diagonal precision, with every learned sd at one."""
        return priors.side_by_side([term.prior.shown(term.basis) for term in self.terms])

    def design_matrix(self, inputs: Any, i: int | None = None) -> Floats:
        """The (n, size) basis functions at the inputs: those of all terms, or of term `i`."""
        basis = Stack(tuple(term.basis for term in (self.terms if i is None else [self.terms[i]])))
        table = Table.read(inputs, basis.inputs)
        return np.hstack([part.rows(table).dense() for part in basis.parts])

    def __len__(self) -> int:
        return len(self.terms)

    def __add__(self, other: "Formula") -> "Formula":
        return Sum([self, other])

    def __mul__(self, mapper: ArrayMapper | Callable[[Any], Any]) -> "Formula":
        by = _mapper(mapper)
        shown = repr(by * x).removesuffix(" * x")  # With brackets where a product needs them.
        return Formula(
            [
                replace(
                    term,
                    text=f"{term.text} * {shown}",
                    basis=Product((term.basis, Columns(by))),
                    prior=priors.Multiplied((term.prior,)),
                )
                for term in self.terms
            ]
        )

    __rmul__ = __mul__

    def __call__(self, *mappers: ArrayMapper | Callable[[Any], Any]) -> "Formula":
        if len(mappers) not in (1, len(self)):
            raise GAMError(
                f"A formula of {len(self)} term(s) was given {len(mappers)} inputs. "
                "Give one for all the terms, or one for each."
            )
        terms = []
        for term, mapper in zip(self.terms, mappers * (len(self) // len(mappers)), strict=True):
            inner = _mapper(mapper)
            text = f"({term.text})" if isinstance(term.prior, priors.Multiplied) else term.text
            terms.append(replace(term, text=f"{text}({inner})", basis=_fed(term.basis, inner)))
        return Formula(terms)

    def __repr__(self) -> str:
        return " + ".join(
            t.text if t.label is None else f"[{t.label}: {t.text}]" for t in self.terms
        )


def Sum(formulas: Iterable[Formula], prior: Any = None) -> Formula:
    """All the formulas' terms. A `prior` replaces theirs."""
    return Formula([term for formula in formulas for term in _terms(formula)], prior)


def Flatten(formula: Formula, prior: Any = None, name: str | None = None) -> Formula:
    """All the formula's basis functions as one term. A `prior` replaces theirs."""
    terms = _terms(formula)
    if len(terms) > 1:
        basis = Stack(tuple(term.basis for term in terms))
        joined = priors.Joined(tuple(term.prior for term in terms))
        terms = (AlgebraTerm(None, f"Flatten({formula})", basis, joined, _shared_sd(terms)),)
    return Formula(terms, prior, name)


def Kron(a: Formula, b: Formula, *more: Formula, name: str | None = None) -> Formula:
    """One term that multiplies every basis function of `a` by every one of `b`, and so on.

    The prior is the Kronecker product of theirs. Gaussian processes then share one sd, and
    penalised splines have one a margin.
    """
    terms = [Flatten(formula).terms[0] for formula in (a, b, *more)]
    text = f"Kron({', '.join(term.text for term in terms)})"
    if math.prod(term.basis.size for term in terms) > _LARGEST_FIRST_PRODUCT:
        for i, term in enumerate(terms):
            basis, asked = truncated(term.basis, term.prior, repeat(None), _LEAST_ENERGY)
            terms[i] = replace(term, basis=basis, prior=asked)
    check_size(name or text, math.prod(t.basis.size for t in terms), "Use coarser grids.")
    bases: list[Basis] = []
    margins: list[AlgebraPrior] = []
    for term in terms:
        if isinstance(term.prior, priors.Crossed) and isinstance(term.basis, Product):
            bases += term.basis.parts
            margins += term.prior.parts
        else:
            bases.append(term.basis)
            margins.append(term.prior)
    product, prior = Product(tuple(bases)), priors.Crossed(tuple(margins))
    return Formula([AlgebraTerm(name, text, product, prior, _shared_sd(terms))])


kron = Kron


def functions_of(owner: str, functions: Any) -> Functions:
    """A basis of the user's own functions of the input."""
    if not (isinstance(functions, list | tuple) and functions and all(map(callable, functions))):
        raise GAMError(f"{owner} must be a list of functions, not {functions!r:.80}.")
    return Functions(x, tuple(functions))


def _term(term: Any) -> AlgebraTerm:
    if isinstance(term, AlgebraTerm):
        return term
    basis = functions_of("Each term of a Formula", term)
    names = ", ".join(getattr(function, "__name__", str(function)) for function in basis.functions)
    return AlgebraTerm(None, f"Formula([{names}])", basis, priors.Unstated())


def _terms(formula: Any) -> tuple[AlgebraTerm, ...]:
    if not isinstance(formula, Formula):
        raise GAMError(
            f"Only formulas can be joined, and {formula!r:.80} is not one. "
            "A constant is Scalar(), and a slope is Scalar() * x."
        )
    return formula.terms


def _with_prior(terms: list[AlgebraTerm], prior: Any) -> list[AlgebraTerm]:
    sizes = [term.basis.size for term in terms]
    whole = priors.Stated.read(" + ".join(term.text for term in terms), prior, sum(sizes))
    owner = np.repeat(np.arange(len(terms)), sizes)
    if whole.precision[owner != owner[:, None]].any():
        raise GAMError("The prior ties different terms together. Make them one term with Flatten.")
    return [
        replace(term, prior=priors.Stated(whole.mean[own], whole.precision[own][:, own]), sd=None)
        for term, own in zip(terms, owner == np.arange(len(terms))[:, None], strict=True)
    ]


def _shared_sd(terms: Sequence[AlgebraTerm]) -> UserPrior | None:
    stated = {str(term.sd): term.sd for term in terms if term.sd is not None}
    if len(stated) > 1:
        raise GAMError(f"One term cannot have the sd priors {' and '.join(stated)}. State one.")
    return next(iter(stated.values()), None)


def _mapper(mapper: Any) -> ArrayMapper:
    if isinstance(mapper, Formula):
        raise GAMError("A formula takes an input such as x[:, 0]. Multiply formulas with Kron.")
    if not callable(mapper):
        raise GAMError(
            f"A formula takes an input such as x[:, 0], not {mapper!r:.80}. "
            "For its columns at some data, use design_matrix."
        )
    return mapper if isinstance(mapper, ArrayMapper) else ArrayMapper(mapper)


def _fed(basis: Basis, inner: ArrayMapper) -> Basis:
    """The basis with `inner` in place of its input."""

    def fed(leaf: Basis) -> Basis:
        if isinstance(leaf, Eigenbasis):
            return replace(leaf, inputs=tuple(input.compose(inner) for input in leaf.inputs))
        if isinstance(leaf, OneInput):
            return replace(leaf, input=leaf.input.compose(inner))
        return leaf

    return with_leaves(basis, fed)

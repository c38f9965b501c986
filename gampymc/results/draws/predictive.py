"""The posterior of the link, the mean and a new observation, at some rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, Self

import numpy as np

from gampymc.arrays import Floats, Integers
from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.families import Family, Link, Response
from gampymc.families.categories import Categories
from gampymc.formula.term import Term
from gampymc.parallel import CORES, slices, thread_map
from gampymc.results.draws.ensemble import Ensemble
from gampymc.results.draws.linear_predictor import WINDOW, LinearPredictor, PredictorBlock
from gampymc.results.draws.link_bands import IDENTITY, band_of
from gampymc.results.draws.observation_bands import ObservationBand
from gampymc.results.draws.quadrature_rule import (
    LARGEST,
    QuadratureRule,
    values_at,
)
from gampymc.results.draws.robust import plain_band, robust_band
from gampymc.results.draws.summaries import NO_QUANTILES

KINDS = ("mean", "link", "observation")
CACHED_ROWS = 32
"""So few rows that their draws stay in cache."""

MOST_DRAWN = 500_000_000
"""The most numbers in an array of draws by rows."""


def parameter_links(family: Family) -> dict[str, Link]:
    """The link of "mu", and of each of the family's parameters."""
    return {"mu": family.link} | {each.name: each.link for each in family.parameters}


def sizes_of(response: Response) -> dict[str, Floats]:
    """The weights and the trials, as the family's methods take them."""
    trials = {} if response.trials is None else {"trials": response.trials}
    return {"weights": response.weights} | trials


def gather_draws(ensemble: Ensemble, n_rows: int, visit: Callable[..., Iterator[Any]]) -> Floats:
    """The array (chains, draws, rows), which `visit` fills by giving each span's (m, S) draws."""
    if (count := ensemble.count) * n_rows > MOST_DRAWN:
        raise GAMError(
            f"{count:,} draws of {n_rows:,} rows would take {count * n_rows * 8e-9:.1f} GB, and "
            f"the limit is {MOST_DRAWN * 8e-9:.0f} GB. Ask for fewer rows at a time, or use "
            "predict_interval() and loo(), which hold no such array."
        )
    out = np.empty((n_rows, count))
    list(visit(out.__setitem__))
    return out.T.reshape(*ensemble.shape, n_rows)


@dataclass(frozen=True, eq=False)
class Predictive:
    """A model at n rows.

    Attributes
    ----------
    predictors : by distribution parameter
        Only "mu" is needed for the link, and for a mean that the link gives. For another
        parameter, "mu" may have no terms.
    sizes : (n,) arrays
        An observation's "weights" and "trials", where it has them.
    """

    predictors: dict[str, LinearPredictor]
    sizes: dict[str, Floats]

    @classmethod
    def at(
        cls,
        ensemble: Ensemble,
        table: Table,
        terms: Mapping[str, tuple[Term, ...]] | None = None,
        sizes: dict[str, Floats] | None = None,
        seed: int = 0,
        offsets: Mapping[str, tuple[ArrayMapper, ...]] | None = None,
    ) -> Self:
        """The model at the table's rows, with all its terms and offsets by default."""
        asked = ensemble.structure.specification.predictors
        offsets = offsets or {name: each.offsets for name, each in asked.items()}
        predictors = {
            name: LinearPredictor(ensemble, group, table, offsets[name], seed=seed)
            for name, group in (terms or ensemble.structure.terms).items()
        }
        return cls(predictors, sizes or {})

    def moved(self, table: Table) -> "Predictive":
        """The same predictors, uncentred and with no sizes, at other rows."""
        own = self.predictors.items()
        return Predictive({k: replace(each, table=table, centred=False) for k, each in own}, {})

    @property
    def mu(self) -> LinearPredictor:
        return self.predictors["mu"]

    @property
    def family(self) -> Family:
        return self.mu.ensemble.structure.family

    @property
    def names(self) -> list[str]:
        """The likelihood's arguments, in order."""
        return list(parameter_links(self.family))

    def is_linear(self, kind: str) -> bool:
        """Whether this kind of prediction is `mu` itself."""
        family = self.family
        return kind == "link" or (
            kind == "mean" and family.link is IDENTITY and family.link_gives_mean
        )

    def mean_arguments(self) -> list[Any]:
        """The posterior means of η and of the linked parameters: (n,), or numbers."""
        found: dict[str, Any] = {name: each.mean() for name, each in self.shared_linked.items()}
        found |= {name: linear.mean() for name, linear in self.predictors.items()}
        return [found[name] for name in self.names]

    def mean_at(self, eta: Any) -> Any:
        """The expected response at η, which may be a `Jet`, and the other `mean_arguments`."""
        family, location = self.family, self.family.link.inverse(eta)
        if family.link_gives_mean:
            return location
        return family.mean(location, *family.parameter_values(self.mean_arguments()[1:]))

    def mean(self) -> Floats:
        """The (n,) posterior mean of the expected response."""
        if self.is_linear("mean"):
            return self.mu.mean()
        return self.band("mean", NO_QUANTILES)[:, 0]

    def expected(self) -> Floats:
        """`mean`, or for a response in categories their (n, K) probabilities."""
        if not isinstance(family := self.family, Categories):
            return self.mean()

        def averaged(at: PredictiveBlock) -> Floats:
            return np.column_stack([p.mean(axis=0) for p in family.probabilities(*at.values())])

        return np.concatenate(list(self.map(averaged, WINDOW)))

    def band(self, kind: str, probabilities: Floats) -> Floats:
        """The mean, sd and quantiles (n, 2 + q) of one of `KINDS`, or of a parameter."""
        if kind in self.predictors:
            return band_of(self.predictors[kind], parameter_links(self.family)[kind], probabilities)
        if kind not in KINDS:
            shared = plain_band(self.mu.ensemble.values[kind].T, probabilities)
            return shared.repeat(len(self.mu), axis=0)
        if kind == "mean" and not self.family.link_gives_mean:
            summarise = plain_band if self.family.levels else partial(robust_band, signed=True)
            bands = self.map(lambda at: summarise(at.means(), probabilities), WINDOW)
            return np.concatenate(list(bands))
        if kind != "observation":
            return band_of(self.mu, IDENTITY if kind == "link" else self.family.link, probabilities)
        if not self.family.ordered:
            raise GAMError(
                "Categories with no order have no variance and no quantiles. Use kind='mean' for "
                "their probabilities, or predict_draws(kind='observation')."
            )
        most = 2048 if len(probabilities) else 8192
        bands = self.map(lambda at: ObservationBand(at).values(probabilities), most)
        return np.concatenate(list(bands))

    def draws(self, kind: str) -> Floats:
        """The (chains, draws, n) draws of one of `KINDS`, or of a parameter."""
        return self.fill(lambda at: at.draws(kind))

    def fill(self, function: Callable[["PredictiveBlock"], Floats]) -> Floats:
        """The (chains, draws, n) array of a function that gives (S, m) at a few rows."""
        return gather_draws(
            self.mu.ensemble,
            len(self.mu),
            lambda store: self.map(lambda at: store(at.span, function(at).T), WINDOW),
        )

    def map[R](
        self, function: Callable[["PredictiveBlock"], R], most: int, multiple: int = 1
    ) -> Iterator[R]:
        """`function` at each block in turn, on all cores.

        A block has at most `most` rows, and their number is a `multiple`.
        """

        @np.errstate(all="ignore")
        def visit(run: list[slice]) -> list[R]:
            whole = slice(run[0].start, run[-1].stop)
            built = {name: linear.block(whole) for name, linear in self.predictors.items()}
            parts = ({name: block.part(span) for name, block in built.items()} for span in run)
            return [function(PredictiveBlock(self, blocks)) for blocks in parts]

        # A basis is slow on a few rows, so it is evaluated for a run of small blocks at once.
        n, largest = len(self.mu), min(linear.block_rows for linear in self.predictors.values())
        spans = slices(n // multiple, min(most, largest) // multiple)
        spans = [slice(multiple * span.start, multiple * span.stop) for span in spans]
        count = max(4 * CORES, -(-n // largest))
        runs = [spans[each] for each in slices(len(spans), len(spans) // count)]
        return chain.from_iterable(thread_map(visit, runs))

    @cached_property
    def shared_linked(self) -> dict[str, Floats]:
        """The family's parameters that have no predictor, (1, S), on the scales of their links."""
        values = self.mu.ensemble.values
        return {
            p.name: p.link.apply(values[p.name]).T
            for p in self.family.parameters
            if p.name in values
        }

    @cached_property
    def shared_rule(self) -> QuadratureRule:
        """A few points that stand for `shared_linked`."""
        linked = np.vstack([np.empty((0, self.mu.ensemble.count)), *self.shared_linked.values()])
        return QuadratureRule.of_shared(linked)


@dataclass(frozen=True, eq=False)
class PredictiveBlock:
    """A `Predictive` at one block of rows."""

    whole: Predictive
    blocks: dict[str, PredictorBlock]

    @property
    def span(self) -> slice:
        return self.blocks["mu"].span

    def sizes(self, rows: Any = slice(None)) -> dict[str, Floats]:
        """The weights and trials of the block's rows, or of some of them."""
        return {name: size[self.span][rows] for name, size in self.whole.sizes.items()}

    def arguments(self, rows: Integers | None = None) -> list[Floats]:
        """The draws (m, S) or (1, S) of η and the linked parameters, at one of `windows`."""
        found = self.whole.shared_linked | {
            k: block.draws(rows) for k, block in self.blocks.items()
        }
        return [found[name] for name in self.whole.names]

    def means(self, rows: Integers | None = None) -> Floats:
        """The draws (m, S) of the expected response, at one of `windows`."""
        family = self.whole.family
        if family.link_gives_mean:
            return family.link.inverse(self.blocks["mu"].draws(rows))
        return np.ascontiguousarray(family.mean(*self.values(rows)).T)

    def values(self, rows: Integers | None = None) -> list[Floats]:
        """The draws (S, m) or (S, 1) of the location and of the parameters' values."""
        family, (eta, *linked) = self.whole.family, (each.T for each in self.arguments(rows))
        held = [  # A draw from a heavy-tailed prior can overflow.
            each if parameter.link is IDENTITY else np.clip(each, -300, 300)
            for parameter, each in zip(family.parameters, linked, strict=True)
        ]
        return values_at(family, [eta, *held])

    def draws(self, kind: str) -> Floats:
        """(S, n)."""
        if kind not in KINDS:
            own = (
                self.blocks[kind].draws() if kind in self.blocks else self.whole.shared_linked[kind]
            )
            values = parameter_links(self.whole.family)[kind].inverse(own).T
            return np.broadcast_to(values, (len(values), len(self.blocks["mu"])))
        if kind != "observation":
            return (self.blocks["mu"].draws() if kind == "link" else self.means()).T
        rng = np.random.default_rng([self.whole.mu.seed, self.span.start, self.span.stop])
        draws = self.whole.family.random(rng, *self.values(), **self.sizes())
        return np.clip(draws, -LARGEST, LARGEST)  # a draw from a heavy-tailed prior can overflow

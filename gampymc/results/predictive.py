"""The posterior of the link, the mean and a new observation, at some rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from gampymc.arrays import Booleans, Floats, Integers
from gampymc.data.expression import ArrayMapper
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.families import Family, Link, Response
from gampymc.families.categories import Categories
from gampymc.families.links import LINKS
from gampymc.formula.term import Term
from gampymc.parallel import CORES, slices, thread_map
from gampymc.results.draw_summaries import DEGREE, NO_QUANTILES
from gampymc.results.ensemble import Ensemble
from gampymc.results.linear_predictor import WINDOW, LinearPredictor, PredictorBlock, windows
from gampymc.results.quadrature_rule import (
    LARGEST,
    QuadratureRule,
    nearly_linear,
    observation_quantiles,
    values_at,
)
from gampymc.results.robust import TRIM, plain_band, robust_band

KINDS = ("mean", "link", "observation")
IDENTITY = LINKS["identity"]
CACHED_ROWS = 32
"""So few rows that their draws stay in cache."""

MOST_DRAWN = 500_000_000
"""The most numbers in an array of draws by rows."""

# Three points a quantity stand for the draws of a row whose noise has this many times the variance
# of its mean, and whose modelled parameters have logs that reach no further than this.
_NOISE_RATIO, _LOG_REACH = 5.0, 0.25
_AGREEMENT = 2e-3  # in posterior sds, of which the Monte Carlo error is ten times as many


def band_of(linear: LinearPredictor, link: Link, probabilities: Floats) -> Floats:
    """The mean, sd and quantiles (n, 2 + q) of `link.inverse(linear)`, robust unless bounded."""
    return np.concatenate(list(linear.map(lambda block: _band(block, link, probabilities))))


def bounded(link: Link) -> bool:
    """Whether the inverse link keeps the mean between 0 and 1."""
    return link.name in ("logit", "probit", "cloglog")


@np.errstate(all="ignore")
def _band(block: PredictorBlock, link: Link, probabilities: Floats) -> Floats:
    if link is IDENTITY and not len(probabilities):
        return np.column_stack([block.mean, np.sqrt(block.variance)])
    summary = block.summary(probabilities, moments=link is not IDENTITY)
    quantiles = np.sort(link.inverse(summary.quantiles), axis=1)
    if link is IDENTITY:
        return np.column_stack([block.mean, np.sqrt(block.variance), quantiles])
    # Where two polynomials agree on the moments, the draws need not go through the link.
    count = block.predictor.ensemble.count
    rules = [QuadratureRule.spanning(summary, count, degree) for degree in (DEGREE, DEGREE - 4)]
    (mean, variance), rough = (rule.moments(link.inverse(rule.nodes[0])) for rule in rules)
    agreed = np.abs(mean - rough[0]) < _AGREEMENT * np.minimum(np.abs(mean), np.sqrt(variance))
    agreed &= np.abs(variance - rough[1]) < 10 * _AGREEMENT * variance
    if not bounded(link):  # no draw may be trimmed, or lie beyond a pole
        ends = link.inverse(rules[0].nodes[0][[0, -1]]) / link.inverse(summary.mean)
        agreed &= ((ends > 0) & (ends < TRIM)).all(axis=0)
    band = np.column_stack([mean, np.sqrt(variance), quantiles])
    summarise = plain_band if bounded(link) else robust_band
    for rows in windows(~agreed):
        band[rows] = summarise(link.inverse(block.draws(rows)), probabilities)
    return band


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
        return np.concatenate(list(self.map(lambda at: at.band(probabilities), most)))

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

    def band(self, probabilities: Floats) -> Floats:
        """The mean, sd and quantiles (n, 2 + q) of a new observation."""
        family, (mean, sd, noise) = self.whole.family, self._observation_moments
        total = np.hypot(sd, np.sqrt(noise))
        if not len(probabilities) or (self.whole.mu.ensemble.exact is not None and family.exact):
            quantiles = mean[:, None] + total[:, None] * ndtri(probabilities)
        else:
            quantiles = np.empty((len(mean), len(probabilities)))
            for rows, rule in self.observation_rules():
                sizes = self.sizes(rows)
                quantiles[rows] = observation_quantiles(family, rule, sizes, probabilities)
        return np.column_stack([mean, total, quantiles])

    @cached_property
    def _observation_moments(self) -> tuple[Floats, Floats, Floats]:
        """The mean and sd of an observation's expectation, and the expected variance about it."""
        family, mu = self.whole.family, self.blocks["mu"]
        trials = self.sizes().get("trials", 1.0)
        if family.link_gives_mean:
            mean, sd = _band(mu, family.link, NO_QUANTILES).T
            noise = self._noise(np.clip(mean, *family.location_bounds), sd)
        else:
            mean, sd, noise = moments = np.empty((3, len(mu)))
            for rows in windows(np.ones(len(mu), bool)):
                moments[:, rows] = self._moments(rows).T
        return mean * trials, sd * trials, noise

    def _moments(self, rows: Integers) -> Floats:
        """The mean and sd of the expected response, and the expected variance about it, (m, 3)."""
        variances = self.whole.family.variance(*self.values(rows), **self.sizes(rows))
        variances = np.broadcast_to(variances, (len(variances), len(rows))).T.copy()
        noise = robust_band(variances, NO_QUANTILES)[:, 0]
        return np.column_stack([robust_band(self.means(rows), NO_QUANTILES, True), noise])

    @cached_property
    def _rules(self) -> dict[str, QuadratureRule]:
        """Three points for each predictor but the mean's."""
        blocks = {name: block for name, block in self.blocks.items() if name != "mu"}
        return {k: QuadratureRule.matching(block.summary()) for k, block in blocks.items()}

    @cached_property
    def _uncertain(self) -> np.ndarray:
        """The rows at which a modelled parameter is too uncertain for three points."""
        uncertain = np.zeros(len(self.blocks["mu"]), bool)
        for rule in self._rules.values():
            uncertain |= np.ptp(rule.nodes[0], axis=0) > 2 * _LOG_REACH
        return uncertain

    def _with_parameters(self, first: QuadratureRule) -> QuadratureRule:
        """`first`, then the linked parameters in order, taken as independent."""
        modelled = QuadratureRule.sparse(list(self._rules.values()))
        joint = QuadratureRule.independent([first, self.whole.shared_rule, modelled])
        nodes = dict(zip(["mu", *self.whole.shared_linked, *self._rules], joint.nodes, strict=True))
        return QuadratureRule(joint.weights, tuple(nodes[name] for name in self.whole.names))

    def _noise(self, mean: Floats, sd: Floats) -> Floats:
        """The expected variance about the mean. That is quadratic in it, so two points suffice."""
        family = self.whole.family
        pair = QuadratureRule(np.full((2, 1), 0.5), (np.stack([mean - sd, mean + sd]),))
        joint = self._with_parameters(pair)
        means, *linked = joint.nodes
        noise = joint.expect(
            family.variance(means, *family.parameter_values(linked), **self.sizes())
        )
        for rows in windows(self._uncertain & np.isfinite(noise)):
            values = family.parameter_values(each.T for each in self.arguments(rows)[1:])
            both = family.variance(pair.nodes[0][:, None, rows], *values, **self.sizes(rows))
            noise[rows] = robust_band(np.ascontiguousarray(both.mean(axis=0).T), NO_QUANTILES)[:, 0]
        return np.maximum(noise, 0.0)

    def observation_rules(self) -> Iterator[tuple[Booleans, QuadratureRule]]:
        """Sets of rows, each with a rule for η and the linked parameters of its observations."""
        family, rule = self.whole.family, QuadratureRule.matching(self.blocks["mu"].summary())
        _, sd, noise = self._observation_moments
        noisy = _NOISE_RATIO * sd**2 < noise
        simple = noisy & nearly_linear(rule, family.link) & ~self._uncertain
        if simple.any():
            yield simple, self._with_parameters(rule).take(simple)
        if not simple.all():
            parts = [QuadratureRule.stratified(self.arguments(rows)) for rows in windows(~simple)]
            nodes = tuple(map(np.hstack, zip(*(part.nodes for part in parts), strict=True)))
            yield ~simple, QuadratureRule(parts[0].weights, nodes)

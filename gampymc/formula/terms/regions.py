"""An effect for each region of a map, which is like those of its neighbours."""

from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from gampymc.bases.bym2 import bym2
from gampymc.bases.levels import Levels
from gampymc.bases.penalties import exchangeable
from gampymc.data.expression import ArrayMapper
from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.parsing.call import Call
from gampymc.formula.predictor import TermRequest
from gampymc.formula.term import Size, Term, describe
from gampymc.formula.terms.graph import Graph
from gampymc.formula.terms.parametric import Unsized


@dataclass(frozen=True)
class RegionEffect(Unsized):
    """BYM2 on every region of the graph, with rows or without. A `mix` of None is learned."""

    region: ArrayMapper
    graph: Graph
    mix: float | None

    def __post_init__(self) -> None:
        if self.mix is not None and not (isinstance(self.mix, Real) and 0 <= self.mix <= 1):
            raise GAMError(f"{self.label} has mix={self.mix!r:.80}. Give a share from 0 to 1.")
        if not self.graph.adjacency.nnz:
            raise GAMError(
                f"In the graph of {self.label}, no region has a neighbour. Check how it was made, "
                f"or write re({self.region})."
            )

    @property
    def inputs(self) -> tuple[ArrayMapper, ...]:
        return (self.region,)

    def build(self, rows: Parts[Table], size: Size | None = None) -> Term:
        self.graph.require(self.label, rows.sample.factor(self.region).categories.tolist())
        basis = Levels(self.region, self.graph.regions, "full")
        root, field = bym2(self.label, self.graph.adjacency, self.mix)
        prior = replace(exchangeable(field.size), mean=np.zeros(basis.size), root=root, field=field)
        covariates = describe(basis, rows.sample)
        return Term(self.label, "group", basis, prior, np.zeros(basis.size), covariates)


def region_effect(call: Call) -> TermRequest:
    (region,), label = call.count(1, 1, "mrf(region, graph=W)"), call.label("mrf")
    graph, mix = call.get("graph", "mix")
    if graph is None:
        raise call.error("the neighbours are missing. Add graph=W, and pass constants={'W': ...}")
    if region.input.op != "index":
        raise call.error("the region must be one column, of the ids that the graph has")
    return TermRequest.of(
        RegionEffect(label, region.input, Graph.read(label, graph), mix), region.input
    )

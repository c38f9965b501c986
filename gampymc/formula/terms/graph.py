"""A neighbour graph, from a mapping of each region to its neighbours or from a table of pairs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from gampymc.data.spelling import tidy
from gampymc.errors import GAMError

type Region = str | int | float
type Pair = tuple[Region | None, Region | None]

_FORMS = "Give a mapping from each region to a list of its neighbours, or a table of pairs."


@dataclass(frozen=True, eq=False)
class Graph:
    """The sorted `regions`, and a symmetric matrix with an entry for each pair of neighbours."""

    regions: tuple[Region, ...]
    adjacency: sparse.csr_array

    @classmethod
    def read(cls, label: str, value: Any) -> Self:
        """From a constant. A region paired with itself, or with nothing, gains no neighbour."""
        if _holds_columns(value):
            value = tuple(zip(*value.values(), strict=True))
        directed = isinstance(value, Mapping)
        rows = _listed(label, value) if directed else _paired(label, value)
        pairs = [(_region(label, a), _region(label, b)) for a, b in rows]
        regions = _sorted(label, pairs)
        place: dict[Region | None, int] = {region: i for i, region in enumerate(regions)}
        links = [(place[a], place[b]) for a, b in pairs if None not in (a, b) and a != b]
        ends = tuple(np.array(links, int).reshape(-1, 2).T)
        adjacency = sparse.csr_array((np.ones(len(links), bool), ends), (len(regions),) * 2)
        if directed and (unreturned := (adjacency > adjacency.T).tocoo()).nnz:
            a, b = regions[unreturned.row[0]], regions[unreturned.col[0]]
            raise GAMError(
                f"The graph of {label} is not symmetric: {a!r} has the neighbour {b!r}, but {b!r} "
                f"does not have {a!r} ({unreturned.nnz:,} such in all). List each pair both ways."
            )
        return cls(regions, adjacency + adjacency.T)

    def require(self, label: str, levels: list[Any]) -> None:
        """Refuse levels of the data that are not among the regions."""
        known = set(self.regions)
        if not (absent := [level for level in levels if level not in known]):
            return
        if isinstance(absent[0], str) != isinstance(self.regions[0], str):
            raise GAMError(
                f"{label} has regions such as {absent[0]!r} in the data, and {self.regions[0]!r} "
                "in the graph. Make both text or both numbers, and mind any leading zeros."
            )
        more = f" and {len(absent) - 5:,} more" if len(absent) > 5 else ""
        raise GAMError(
            f"The graph of {label} lacks {', '.join(map(repr, absent[:5]))}{more}, which the data "
            "have. Add each to it. An island has an empty list, or is paired with itself."
        )


def _holds_columns(value: Any) -> bool:
    """Whether it is a table as a dict. Its names are then no regions, so nobody's neighbours."""
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        return False
    lengths = {len(each) if isinstance(each, tuple) else 0 for each in value.values()}
    if len(value) < 2 or len(lengths) > 1 or 0 in lengths:
        return False
    return set(map(tidy, value)).isdisjoint(tidy(cell) for own in value.values() for cell in own)


def _listed(label: str, graph: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    pairs = []
    for region, others in graph.items():
        if isinstance(others, Mapping):
            raise GAMError(f"The graph of {label} has weights, which are not supported. {_FORMS}")
        listed = others if isinstance(others, tuple) else (others,)
        pairs += [(region, other) for other in (region, *listed)]
    return pairs


def _paired(label: str, rows: Any) -> list[tuple[Any, Any]]:
    for row in rows if isinstance(rows, tuple) else [None]:
        if not isinstance(row, tuple):
            raise GAMError(f"The graph of {label} is {rows!r:.80}. {_FORMS}")
        if len(row) != 2:
            raise GAMError(
                f"The graph of {label} has {len(row)} columns. {_FORMS} For a matrix A of regions "
                "numbered from 0, that is np.argwhere(A + np.eye(len(A)))."
            )
    return list(rows)


def _region(label: str, value: Any) -> Region | None:
    """An id as a column of the data would have it, or None if it is missing."""
    if isinstance(value, float):
        return None if np.isnan(value) else int(value) if value.is_integer() else value
    if not isinstance(value, str | int | None):
        raise GAMError(f"The graph of {label} has the region {value!r:.80}. Use text or numbers.")
    return tidy(value)


def _sorted(label: str, pairs: list[Pair]) -> tuple[Region, ...]:
    regions = dict.fromkeys(region for pair in pairs for region in pair if region is not None)
    examples = {isinstance(region, str): region for region in regions}
    if not regions:
        raise GAMError(f"The graph of {label} is empty. {_FORMS}")
    if len(examples) > 1:
        raise GAMError(
            f"The graph of {label} has regions that are text, such as {examples[True]!r}, and "
            f"numbers, such as {examples[False]!r}. Make them all one or the other."
        )
    return tuple(sorted(regions))

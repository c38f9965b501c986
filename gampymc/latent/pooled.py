"""One pass over Gaussian data that serves every trial of a round of growth.

The sums of a model that has both the old and the larger bases hold those of any choice among them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gampymc.formula.term import Term
from gampymc.latent.grouped import is_grouped
from gampymc.latent.layout import design_of
from gampymc.latent.likelihood import Quadratic
from gampymc.latent.parts import Part, consecutive
from gampymc.latent.problem import Problem
from gampymc.latent.structure import Structure

_MOST_POOLED = 800  # larger functions; the products among more cost more than the passes saved


@dataclass(frozen=True)
class Pooled:
    """The sums of that model, with the place in them of each part."""

    sums: Quadratic
    places: dict[str, slice]

    @classmethod
    def of(cls, problem: Problem, structure: Structure, larger: Sequence[Term]) -> "Pooled | None":
        """The sums, or None where they do not apply or would save nothing."""
        gaussian = not problem.by_rows and not structure.non_normal
        affordable = sum(term.basis.size for term in larger) <= _MOST_POOLED
        affordable &= not any(map(is_grouped, larger))
        if problem.in_memory or len(larger) < 2 or not (gaussian and affordable):
            return None
        terms = structure.by_label | {f"{term.label} grown": term for term in larger}
        added = [Part("", "mu", (f"{t.label} grown",), t.shrinkage, linear=False) for t in larger]
        parts = [*added, *structure.parts]
        design = design_of(problem, parts, terms)
        places = consecutive({_key(part, terms): part.size for part in parts})
        return cls(Quadratic.from_gaussian(design, np.zeros(design.size)), places)

    def select(self, parts: Sequence[Part], terms: Mapping[str, Term]) -> Quadratic | None:
        """What `Quadratic.from_gaussian` would find around zero, if the sums hold these parts."""
        if any(_key(part, terms) not in self.places for part in parts):
            return None
        chosen = np.r_[tuple(self.places[_key(part, terms)] for part in parts)]
        gram, score = self.sums.gram.take(chosen), self.sums.score[chosen]
        return replace(self.sums, centre=np.zeros(len(chosen)), score=score, gram=gram)


def _key(part: Part, terms: Mapping[str, Term]) -> str:
    """What tells a part's columns apart, whatever their precisions."""
    term, root = terms[part.labels[0]], part.shrinkage.root
    return f"{term.label} {id(term.basis)} {root is None or hash(root.data.tobytes())}"

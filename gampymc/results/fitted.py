"""A model, its training rows and its posterior: all that any result is computed from."""

from dataclasses import dataclass
from functools import cached_property

from gampymc.assembly.structure import Structure
from gampymc.data.observations import Observations
from gampymc.families import Response
from gampymc.inference.posterior import Posterior
from gampymc.results.ensemble import Ensemble


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """What a `Fit` holds. Everything else is derived from these four when it is first needed."""

    structure: Structure
    observations: Observations
    response: Response
    posterior: Posterior

    @cached_property
    def ensemble(self) -> Ensemble:
        """The draws, in the forms that predictions use."""
        drawn = self.posterior
        return Ensemble(self.structure, drawn.rho, drawn.latent, drawn.mean, drawn.exact)

    @property
    def labels(self) -> list[str]:
        """The terms' labels, in the order of the formula."""
        return list(self.structure.by_label)

    @property
    def edf(self) -> dict[str, float]:
        """Each term's effective degrees of freedom, averaged over the posterior, by label."""
        return self.structure.edf(self.posterior.edf)

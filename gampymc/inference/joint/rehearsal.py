"""Choose the proposal of the joint check, from the weights of a few draws under each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.certificate import NEGLIGIBLE, Certificate, kish_ess
from gampymc.inference.joint.annealing import RULES, Annealing
from gampymc.inference.joint.largest_factor import largest_factor
from gampymc.inference.joint.level_proposal import LevelProposal
from gampymc.inference.joint.pilot_weights import PILOT_DRAWS, pilot
from gampymc.inference.joint.proposal import JointProposal
from gampymc.inference.target import Target
from gampymc.latent.hyperprior import Hyperprior

_PILOT_ROWS = 2000  # beyond which the weights may be left out, or fitted
# These are sds of the log weights, which leave an ESS of exp(−sd²) of the draws.
_NARROW = 0.6  # for which one batch is enough
_WIDE = 1.0  # and for which several are
_GAIN = 0.25  # that is worth a dearer proposal
_WEIGHTLESS = 10.0  # below the heaviest tenth of the log weights
_TILT_REACH, _TABLE_REACH = 4, 12  # in sds of ρ


@dataclass(frozen=True)
class Rehearsal:
    """A proposal, and the `spread` of its log weights.

    Attributes
    ----------
    how : str
        What the verdict says of it.
    negligible : bool
        Whether the weights can be left out.
    tilted : Hyperprior, optional
        The prior under which the surrogate must draw ρ again, to have that spread.
    share : float
        The ESS a draw of the plain proposal's few weights. So few of them overrate it.
    """

    proposal: JointProposal
    spread: float
    how: str = ""
    negligible: bool = False
    tilted: Hyperprior | None = None
    share: float = 1.0


def rehearse(target: Target, rho: Floats) -> Rehearsal:
    """The cheapest proposal that is good enough at the draws `rho` (m, K), or else the best."""
    solution, plain, how = target.solution, JointProposal(target, rho), ""
    if target.gaussian:
        return Rehearsal(plain, 0.0, negligible=True)
    many = solution.design.n_rows > _PILOT_ROWS and target.normal and not target.ridge
    if seen := many and pilot(target, rho):
        if seen.spread < NEGLIGIBLE:
            how = f"the joint correction is negligible (sd {seen.spread:.2g}), and was left out"
            return Rehearsal(plain, seen.spread, how, negligible=True)
        if seen.missed < NEGLIGIBLE:
            plain = JointProposal(seen.target, rho)
            how = f", on weights fitted to within an sd of {seen.missed:.2g}"
    logs = seen.logs if seen else _few(plain)[1]
    first = best = Rehearsal(plain, _spread(logs), how, share=_share(logs))
    if target.ridge:  # where the plain draws' few heavy weights would not show in a spread
        first = best = replace(first, spread=np.inf)
    if first.spread > min(_WIDE, _NARROW * np.sqrt(plain.most_batches)):
        for each in _dearer(first):
            best = min(best, each, key=lambda rehearsal: rehearsal.spread)
            if best.spread <= _NARROW:
                break
    return best if best.spread < first.spread - _GAIN else first


def _dearer(plain: Rehearsal) -> Iterator[Rehearsal]:
    """The other proposals that the model allows, from the cheapest on."""
    target, rho = plain.proposal.target, plain.proposal.rho
    if _has_groups(target) and target.surrogate and target.surrogate.known_gap is None:
        annealing = Annealing.around(target, target.ridge.moved(rho) if target.ridge else rho)
        for kicks in RULES[1:] if target.ridge else RULES:  # a dispersion errs at frequency 2
            proposal = JointProposal(target, rho, annealing=replace(annealing, kicks=kicks))
            some, logs = _few(proposal)
            yield Rehearsal(proposal, _spread(logs), how := ", on annealed draws")
            if 0 < target.dimension < len(logs) / 2 and np.isfinite(logs).all():
                tilted, left = _tilted(target.criterion.hyperprior, some, logs)
                yield Rehearsal(proposal, _spread(left), f"{how} with rho recentred", tilted=tilted)
    if integrated := _integrated(plain.proposal):
        yield integrated


def reconsidered(failed: JointProposal, first: Certificate) -> Rehearsal | None:
    """The levels integrated, if they caused most of the spread in the weights of the `first` batch.

    A rehearsal is too short to meet the rare heavy weights that skewed levels give. Any other cause
    would remain, and must not get one more chance to pass.
    """
    integrated = None if failed.levels else _integrated(failed)
    spread = np.sqrt(np.log(first.n_samples / first.ess))
    return integrated if integrated and integrated.spread < spread / 2 else None


def _has_groups(target: Target) -> bool:
    solution = target.solution
    return bool(target.surrogate and solution.design.grouped and solution.problem.in_memory)


def _integrated(other: JointProposal) -> Rehearsal | None:
    target, rho = other.target, other.rho
    if not (levels := _has_groups(target) and largest_factor(target)):
        return None
    proposal = JointProposal(target, rho, LevelProposal.fit(levels, rho))
    how = f", with the levels of {levels.label} integrated by quadrature"
    return Rehearsal(proposal, _spread(_few(proposal)[1]), how)


@np.errstate(all="ignore")
def _few(proposal: JointProposal) -> tuple[Floats, Floats]:
    """A few of its values of ρ, and the log weight of a draw at each."""
    rho = proposal.rho[np.linspace(0, len(proposal.rho) - 1, PILOT_DRAWS).astype(int)]
    few = proposal.at(proposal.target, rho)
    return rho, few.log_weights([few.draw(0)]).ravel()


def _spread(logs: Floats) -> float:
    """The sd of log weights, from their upper half alone, since light draws do no harm.

    Those with no weight to speak of, as beyond a wall, are not counted in that half.
    """
    if not len(logs := logs[np.isfinite(logs)]):
        return np.inf
    counted = logs[logs >= np.quantile(logs, 0.9) - _WEIGHTLESS]
    return float(np.ptp(np.quantile(counted, [0.5, 0.84])))


def _share(logs: Floats) -> float:
    finite = logs[np.isfinite(logs)]
    return kish_ess(np.exp(finite - finite.max(initial=-np.inf))) / len(logs)


def _tilted(prior: Hyperprior, rho: Floats, logs: Floats) -> tuple[Hyperprior, Floats]:
    """The prior times the weights' trend in ρ, and the log weights without that trend.

    The surrogate's bias in ρ stays as a map grows, while the posterior narrows. The trend levels
    off, so that the prior stays proper. Each draw's trend is that of the others, since with many
    hyperparameters a fit to its own noise would promise what fresh draws do not keep.
    """
    centre, sd = rho.mean(axis=0), rho.std(axis=0)
    features = np.tanh((rho - centre) / (_TILT_REACH * sd))
    inverse = np.linalg.pinv(features := features - features.mean(axis=0))
    slopes, leverage = inverse @ (logs := logs - logs.mean()), np.vecdot(features, inverse.T)

    def cost(k: int, values: Floats) -> Floats:
        own = prior.holding(np.arange(len(sd)) != k, centre).tables(values[:, None])[:, 0]
        return own - slopes[k] * np.tanh((values - centre[k]) / (_TILT_REACH * sd[k]))

    ends = centre[:, None] + sd[:, None] * [-_TABLE_REACH, _TABLE_REACH]
    costs = {k: (partial(cost, k), own) for k, own in enumerate(ends)}
    return prior.replacing(costs), (logs - features @ slopes) / (1 - leverage)

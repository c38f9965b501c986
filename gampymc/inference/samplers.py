"""NUTS on a density that is close to standard normal, by nutpie or by PyMC, with bounded work."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.target import Request
from gampymc.laplace.marginal import Marginal
from gampymc.laplace.modes import Mode
from gampymc.progress import bar

if TYPE_CHECKING:
    from gampymc.inference.native import Density

# nutpie's names for the statistics that ArviZ reads under PyMC's.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
}


class Care(NamedTuple):
    """The settings of one attempt."""

    target_accept: float
    tune: int
    thin: int
    max_depth: int


@dataclass(frozen=True)
class Chains:
    """The positions (chains, length, size), and the sampler's statistics."""

    values: Floats
    stats: dict[str, np.ndarray]


type Sampler = Callable[[Care], Chains]


def marginal_sampler(marginal: Marginal, mode: Mode, walls: Floats, request: Request) -> Sampler:
    """Sample the `position` of `native.Whitened`."""
    from gampymc.inference.native import MARGINAL, Whitened

    whitening = map(np.ascontiguousarray, (mode.rho, mode.scale, walls))
    whitened = Whitened(marginal.arrays, marginal.hyperprior, *whitening)
    return native_sampler(MARGINAL, whitened, len(mode.rho), request)


def native_sampler(density: "Density", target: Any, size: int, request: Request) -> Sampler:
    """Sample a position of this `size` from a compiled density."""
    from gampymc.inference.native import nutpie_model

    if request.nuts_sampler == "nutpie":
        return partial(_nutpie, nutpie_model(density, target, size), request)
    from gampymc.backend.marginal import density_model

    return partial(_pymc, density_model(partial(density.function, target), size), request)


def _nutpie(compiled: Any, request: Request, care: Care) -> Chains:
    import nutpie

    draws, done = request.length * care.thin, [0]

    def count(chains: list[Any]) -> None:
        done[0] = sum(chain.finished_draws for chain in chains)

    running = nutpie.sample(
        compiled,
        draws=draws,
        tune=care.tune,
        chains=request.chains,
        seed=int(request.rng.integers(2**31)),
        target_accept=care.target_accept,
        maxdepth=care.max_depth,
        save_warmup=False,
        progress_bar=False,
        progress_callback=count,
        blocking=False,  # or nutpie would swallow Ctrl-C and return half a run
    )
    with bar(request.chains * (care.tune + draws), "NUTS") as update:
        while True:
            try:
                return _chains(running.wait(timeout=0.2), _STATS, draws, care.thin)
            except TimeoutError:
                update(done[0])
            except BaseException:
                running.cancel()
                raise


def _pymc(model: Any, request: Request, care: Care) -> Chains:
    import pymc as pm

    draws, done, interrupted = request.length * care.thin, 0, True
    total = request.chains * (care.tune + draws)
    with bar(total, "NUTS") as update:

        def count(**_: Any) -> None:
            nonlocal done, interrupted
            done += 1
            interrupted = done < total
            update(done)

        trace = pm.sample(
            draws,
            tune=care.tune,
            chains=request.chains,
            cores=1,
            model=model,
            nuts_sampler="pymc",
            nuts={"target_accept": care.target_accept, "max_treedepth": care.max_depth},
            random_seed=int(request.rng.integers(2**31)),
            quiet=True,
            progressbar=False,
            compute_convergence_checks=False,
            callback=count,
        )
    if interrupted:  # PyMC swallows Ctrl-C
        raise KeyboardInterrupt
    return _chains(trace, {key: key for key in _STATS}, draws, care.thin)


def _chains(trace: Any, names: dict[str, str], draws: int, thin: int) -> Chains:
    """Thin a trace. A kept draw is flagged if any draw that it stands for was."""
    stats = {}
    for ours, theirs in names.items():
        values = trace["sample_stats"][theirs].values.reshape(-1, draws // thin, thin)
        stats[ours] = values.any(axis=2) if values.dtype == bool else values[:, :, -1]
    return Chains(trace["posterior"]["position"].values[:, thin - 1 :: thin], stats)

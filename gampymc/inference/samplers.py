"""NUTS on a density that is close to standard normal, by nutpie or by PyMC, with bounded work."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gampymc.arrays import Floats
from gampymc.inference.target import Request
from gampymc.laplace.marginal import Marginal
from gampymc.laplace.modes import Mode
from gampymc.progress import bar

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
    """The recorded vector (chains, length, size), and the sampler's statistics."""

    values: Floats
    stats: dict[str, np.ndarray]


type Sampler = Callable[[Care], Chains]


def marginal_sampler(marginal: Marginal, mode: Mode, walls: Floats, request: Request) -> Sampler:
    """Sample the `position` of `native.Whitened`. For nutpie, nothing needs compiling."""
    from gampymc.inference.native import Whitened, log_density, nutpie_model

    whitened = Whitened(marginal.arrays, marginal.hyperprior, mode.rho, mode.scale, walls)
    if request.nuts_sampler == "nutpie":
        return partial(_nutpie, nutpie_model(whitened), "position", request)
    from gampymc.backend.marginal import density_model

    model = density_model(partial(log_density, whitened), len(mode.rho))
    return model_sampler(model, "position", request)


def model_sampler(model: Any, name: str, request: Request) -> Sampler:
    """Sample a PyMC model, and record its variable `name`."""
    if request.nuts_sampler == "pymc":
        return partial(_pymc, model, name, request)
    import nutpie

    compiled = nutpie.compile_pymc_model(model, var_names=[name])
    return partial(_nutpie, compiled, name, request)


def _nutpie(compiled: Any, name: str, request: Request, care: Care) -> Chains:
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
                return _chains(running.wait(timeout=0.2), name, _STATS, draws, care.thin)
            except TimeoutError:
                update(done[0])
            except BaseException:
                running.cancel()
                raise


def _pymc(model: Any, name: str, request: Request, care: Care) -> Chains:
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
    return _chains(trace, name, {key: key for key in _STATS}, draws, care.thin)


def _chains(trace: Any, name: str, names: dict[str, str], draws: int, thin: int) -> Chains:
    """Thin a trace. A kept draw is flagged if any draw that it stands for was."""
    stats = {}
    for ours, theirs in names.items():
        values = trace["sample_stats"][theirs].values.reshape(-1, draws // thin, thin)
        stats[ours] = values.any(axis=2) if values.dtype == bool else values[:, :, -1]
    return Chains(trace["posterior"][name].values[:, thin - 1 :: thin], stats)

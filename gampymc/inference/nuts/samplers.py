"""NUTS on a density that is close to standard normal, by nutpie or by PyMC, with bounded work."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gampymc.arrays import Floats
from gampymc.backend.tape import Tape
from gampymc.inference.target import Request
from gampymc.progress import bar

_REPORT_MS = 50
_LONGEST_STEP = np.pi / 2  # A quarter of a Normal's orbit. Half of it would only mirror the draw.

# The statistics by the names that ArviZ reads, with nutpie's name and PyMC's own for each.
_STATS = {
    "diverging": ("diverging", "diverging"),
    "energy": ("energy", "energy"),
    "lp": ("logp", "model_logp"),
    "tree_depth": ("depth", "depth"),
    "reached_max_treedepth": ("maxdepth_reached", "reached_max_treedepth"),
    "n_steps": ("n_steps", "tree_size"),
    "step_size": ("step_size", "step_size"),
    "acceptance_rate": ("mean_tree_accept", "mean_tree_accept"),
}


class NUTSOptions(NamedTuple):
    """The settings of one attempt. Unless it is `patient`, a divergence ends it with `Diverged`.

    With `split`, nutpie follows the Normal part of the density exactly, so that only the rest
    limits its steps (Shahbaba, Lan, Johnson and Neal 2014, Split Hamiltonian Monte Carlo).
    """

    target_accept: float
    tune: int
    thin: int
    max_depth: int
    patient: bool = True
    split: bool = False
    length: int | None = None  # of each chain, in place of the request's


class Diverged(Exception):
    """A chain has diverged after its tuning, so that the rest of the run would be thrown away."""


type Chains = tuple[Floats, dict[str, np.ndarray]]
"""The positions (chains, length, size), and the sampler's statistics."""


def native_sampler(tape: Tape, request: Request) -> Callable[[NUTSOptions], Chains]:
    """Sample the position of a tape."""
    from gampymc.inference.nuts.native import nutpie_model

    if request.nuts_sampler == "nutpie":
        return partial(_nutpie, nutpie_model(tape), request)
    from gampymc.backend.marginal import density_model

    return partial(_pymc, density_model(tape.log_density, len(tape.position)), request)


def _nutpie(compiled: Any, request: Request, options: NUTSOptions) -> Chains:
    import nutpie
    import pyarrow

    draws = (options.length or request.length) * options.thin
    reports = deque[list[Any]]([[]], maxlen=1)
    running = nutpie.sample(
        compiled,
        draws=draws,
        tune=options.tune,
        chains=request.chains,
        seed=int(request.rng.integers(2**31)),
        target_accept=options.target_accept,
        maxdepth=options.max_depth,
        exact_normal_trajectory=options.split,
        max_step_size=_LONGEST_STEP,
        save_warmup=False,
        progress_bar=False,
        progress_callback=reports.append,
        progress_rate=_REPORT_MS,
        return_raw_trace=True,  # InferenceData would depend on the user's settings of ArviZ
        blocking=False,  # or nutpie would swallow Ctrl-C and return half a run
    )
    with bar(request.chains * (options.tune + draws), "NUTS") as update:
        try:
            while (trace := _finished(running)) is None:
                update(sum(chain.finished_draws for chain in reports[0]))
                _give_up_if(any(chain.divergences for chain in reports[0]), options)
        except BaseException:
            running.cancel()
            raise
    positions, stats = trace.get_arrow_trace()

    def read(batch: Any, name: str) -> np.ndarray:
        return pyarrow.array(batch.column(name))[-draws:].to_numpy(zero_copy_only=False)

    values = np.empty((request.chains, draws, compiled.n_dim))
    for chain in values:  # each is let go once it is copied
        np.stack(list(read(positions.pop(0), "position")), out=chain)
    found = {ours: np.array([read(b, name) for b in stats]) for ours, (name, _) in _STATS.items()}
    _give_up_if(found["diverging"].any(), options)
    return _thinned(values, found, options.thin)


def _finished(running: Any) -> Any:
    with suppress(TimeoutError):
        return running.wait(timeout=_REPORT_MS / 1000)


def _give_up_if(diverged: bool | np.bool, options: NUTSOptions) -> None:
    if diverged and not options.patient:
        raise Diverged


class _Finished(Exception):
    """It ends `pm.sample` after the last draw, before that builds InferenceData."""


def _pymc(model: Any, request: Request, options: NUTSOptions) -> Chains:
    import pymc as pm

    draws, seen = (options.length or request.length) * options.thin, []
    total = request.chains * (options.tune + draws)
    with bar(total, "NUTS") as update, suppress(_Finished):

        def record(trace: Any, draw: Any) -> None:
            seen.append(draw)
            update(len(seen))
            _give_up_if(draw.stats[0]["diverging"] and not draw.tuning, options)
            if len(seen) == total:
                raise _Finished

        pm.sample(
            draws,
            tune=options.tune,
            chains=request.chains,
            cores=1,
            blas_cores=None,
            model=model,
            nuts_sampler="pymc",
            nuts={"target_accept": options.target_accept, "max_treedepth": options.max_depth},
            random_seed=int(request.rng.integers(2**31)),
            quiet=True,
            progressbar=False,
            compute_convergence_checks=False,
            callback=record,
        )
        raise KeyboardInterrupt  # PyMC swallows Ctrl-C, and returns.
    kept = [draw for draw in seen if not draw.tuning]
    values = np.array([draw.point["position"] for draw in kept], float)
    stats = {ours: np.array([d.stats[0][name] for d in kept]) for ours, (_, name) in _STATS.items()}
    return _thinned(values.reshape(request.chains, draws, -1), stats, options.thin)


def _thinned(values: Floats, stats: dict[str, np.ndarray], thin: int) -> Chains:
    """Keep every `thin`th draw. A kept draw is flagged if any draw that it stands for was."""
    kept = {}
    for name, each in stats.items():
        runs = each.reshape(len(values), -1, thin)
        kept[name] = runs.any(axis=2) if runs.dtype == bool else runs[:, :, -1]
    return values[:, thin - 1 :: thin], kept

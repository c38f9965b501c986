"""Fit random models, and count crashes, hangs, non-finite draws, refusals and warnings.

    python -m tests.studies.soak results.jsonl --seeds 0 1000

Each outcome is appended to the file, and seeds already there are skipped. So a run can be resumed,
and split over processes with `--part 0 2` and `--part 1 2`. `--seeds 0 0` only prints the tally.
Seeds from 10,000,000 on have many terms or levels, sparse or misfit data, and up to 10,000 rows.
"""

import argparse
import json
import logging
import multiprocessing
import time
import traceback
import warnings
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np

import gampymc as gm
import tests.conftest  # noqa: F401  (one BLAS thread)
from tests.studies.demanding_models import DEMANDING, demanding_case
from tests.studies.random_models import random_case

FAULTS = ("crash", "hang", "non-finite")


class JointNutsSkipped(Exception):
    """The ladder asked for joint NUTS, in a run that leaves it out."""


def case_of(seed):
    return demanding_case(seed) if seed >= DEMANDING else random_case(seed)


def describe(case):
    return {
        "formula": str(case.formula)[:300],
        "family": f"{case.family}({case.link})",
        "rows": len(case.data),
        "quirks": case.quirks,
    }


def exercise(case, inference):
    """Fit, predict and summarise. `covered` is the share of true means within their 95% band."""
    if inference == "laplace":
        step = case.model.laplace(case.data, case.y, weights=case.weights)
        finite = np.isfinite(step.predict()).all() and np.isfinite(step.hessian).all()
        return {"outcome": "ok" if finite else "non-finite", "route": "laplace"}
    fit = case.model.fit(
        case.data, case.y, weights=case.weights, inference=inference, progressbar=False
    )
    band, truth = fit.predict_interval(ci_prob=0.95), case.truth[fit.observations.rows]
    some = case.data.iloc[fit.observations.rows[:20]]
    kind = "link" if case.family in ("categorical", "cox") else "observation"
    new = fit.predict_interval(some, kind, weights=case.weights)
    str(fit.summary())
    if fit.response.censoring:
        fit.predict_survival(some[:2], weights=case.weights)
    known = not np.isnan(truth).any()
    arrays = [band, new[["mean", "lower", "upper"]], *fit.idata.posterior.data_vars.values()]
    return {
        "outcome": "ok" if all(np.isfinite(a.values).all() for a in arrays) else "non-finite",
        "route": fit.inference,
        "reason": fit.posterior.reason,
        "sampler_warning": fit.posterior.problem,
        "covered": float(np.mean((band["lower"] <= truth) & (truth <= band["upper"])))
        if known
        else None,
    }


def attempt(seed, inference="auto", skip_joint=False):
    """The record of one seed."""
    case, wall, cpu = case_of(seed), time.perf_counter(), time.process_time()
    skipping = mock.patch("gampymc.inference.ladder.joint_nuts", side_effect=JointNutsSkipped)
    with warnings.catch_warnings(record=True) as caught, skipping if skip_joint else nullcontext():
        warnings.simplefilter("always")
        try:
            record = exercise(case, inference)
        except JointNutsSkipped:
            record = {"outcome": "skipped", "route": "joint_nuts"}
        except gm.GAMError as error:
            record = {"outcome": "refused", "error": str(error)}
        except Exception:
            record = {"outcome": "crash", "error": traceback.format_exc(limit=-6)}
    return record | {
        "seconds": round(time.perf_counter() - wall, 2),
        "cpu_seconds": round(time.process_time() - cpu, 2),
        "warnings": sorted({str(w.message) for w in caught if w.category is gm.GAMWarning}),
        "stray_warnings": sorted(
            {
                f"{Path(w.filename).name}:{w.lineno}: {w.message}"
                for w in caught
                if w.category is not gm.GAMWarning
            }
        ),
    }


def serve(pipe, *options):
    logging.getLogger("gampymc").setLevel(logging.WARNING)
    for seed in iter(pipe.recv, None):
        pipe.send(attempt(seed, *options))


def supervise(seeds, limit, *options):
    """Yield each seed's record from a worker process, which is replaced if it hangs or dies."""
    context, waiting = multiprocessing.get_context("spawn"), list(seeds)
    while waiting:
        ours, theirs = context.Pipe()
        worker = context.Process(target=serve, args=(theirs, *options), daemon=True)
        worker.start()
        theirs.close()
        try:
            for seed in waiting[:100]:  # compiled models are never freed
                waiting.remove(seed)
                known = {"seed": seed} | describe(case_of(seed))
                ours.send(seed)
                if not ours.poll(limit):
                    yield known | {"outcome": "hang", "seconds": limit}
                    break
                yield known | ours.recv()
        except (EOFError, ConnectionError):
            yield known | {"outcome": "crash", "error": "The process died.", "seconds": 0}
        finally:
            worker.kill()


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def tally(records):
    outcomes = Counter(record["outcome"] for record in records)
    print(f"{len(records)} models:", ", ".join(f"{n} {key}" for key, n in outcomes.most_common()))
    middle, most, longest = np.quantile([record["seconds"] for record in records], [0.5, 0.99, 1])
    print(f"Seconds: median {middle:.2f}, 99th percentile {most:.1f}, longest {longest:.0f}")
    print("\n| Route | Gaussian | Other | Sampler warnings | Median s | Longest s |")
    print("|---|---|---|---|---|---|")
    for route in sorted({record["route"] for record in records if "route" in record}):
        own = [record for record in records if record.get("route") == route]
        gaussian = sum(record["family"] == "gaussian(identity)" for record in own)
        warned = sum(bool(record.get("sampler_warning")) for record in own)
        median, longest = np.quantile([record["seconds"] for record in own], [0.5, 1])
        cells = route, gaussian, len(own) - gaussian, warned, f"{median:.2f}", f"{longest:.0f}"
        print("|", " | ".join(map(str, cells)), "|")
    print()
    for record in records:
        failed = record["outcome"] in (*FAULTS, "refused")
        notes = [record["outcome"], *record.get("error", "").splitlines()[-1:]] if failed else []
        notes += filter(None, [record.get("sampler_warning"), *record.get("stray_warnings", [])])
        if notes:
            print(f"seed {record['seed']}, {record['family']}, {record['rows']} rows:", *notes)
    return not any(outcomes[fault] for fault in FAULTS)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path, help="the file of outcomes, one a line")
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 1000), metavar=("FROM", "TO"))
    parser.add_argument("--part", type=int, nargs=2, default=(0, 1), metavar=("INDEX", "OF"))
    parser.add_argument("--limit", type=float, default=600, help="seconds allowed for one model")
    parser.add_argument("--inference", default="auto", help="as in fit, or 'laplace'")
    parser.add_argument("--skip-joint", action="store_true", help="count joint NUTS, not run it")
    options = parser.parse_args()

    with options.results.open("a", buffering=1) as file:
        done = {record["seed"] for record in read(options.results)}
        index, parts = options.part
        seeds = [seed for seed in range(*options.seeds)[index::parts] if seed not in done]
        for record in supervise(seeds, options.limit, options.inference, options.skip_joint):
            file.write(json.dumps(record) + "\n")
    raise SystemExit(not tally(read(options.results)))


if __name__ == "__main__":
    main()

"""Each contender runs in a new process of its own, on data that it reads from the same files."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.contenders import CONTENDERS
from tests.benchmarks.harness import MOST_CALLS, WARM_UP_ROWS, Record

ROOT = Path(__file__).parents[2]
SCORED_ROWS = 10_000

# pyGAM caps SciPy below our version.
OWN_ENVIRONMENTS = {"pyGAM grid search": ["pygam==0.12.0", "pandas"]}
HINDRANCES = ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def run(command, **variables):
    """Run a command at the repository's root, without settings that would slow it."""
    environment = {name: value for name, value in os.environ.items() if name not in HINDRANCES}
    return subprocess.run(
        command, cwd=ROOT, env=environment | variables, capture_output=True, text=True
    )


def _command(task):
    """The command that measures a task. R is fastest with one BLAS thread."""
    contender = task["contender"]
    if contender not in CONTENDERS:
        path = Path(task["folder"], "task")
        path.write_text("".join(f"{name}: {value}\n" for name, value in task.items()))
        return [
            "env",
            "OPENBLAS_NUM_THREADS=1",
            "Rscript",
            Path(__file__).with_name("mgcv.R"),
            path,
        ]
    python = [sys.executable]
    if contender in OWN_ENVIRONMENTS:
        python += ["-m", "uv", "run", "--isolated", "--no-project", "--python", sys.executable]
        python += [*(f"--with={package}" for package in OWN_ENVIRONMENTS[contender]), "python"]
    return [*python, "-m", "tests.benchmarks.contenders", json.dumps(task)]


def _figures(task):
    done = run(_command(task))
    if done.returncode == 0:
        return json.loads(done.stdout.splitlines()[-1])
    if done.returncode in (-signal.SIGALRM, 128 + signal.SIGALRM) or "time limit" in done.stderr:
        return {"failure": f"over {task['limit']} s"}
    print(done.stderr[-2000:], file=sys.stderr)
    return {"failure": "failed"}


def race(problem, contenders, effort, budget=0.7, limit=40):
    """A record for each contender on one problem, whether it finishes or not."""
    data = problem.simulate(effort.rows(problem.rows))
    with tempfile.TemporaryDirectory() as folder:
        for name, column in data.items():
            column.to_numpy(float).tofile(Path(folder, name))
        task = {
            "folder": folder,
            "columns": " ".join(data),
            "rows": len(data),
            "formula": problem.formula,
            "family": problem.family,
            "draws": effort.draws,
            "budget": effort.budget(budget),
            "limit": limit,
            "most_calls": MOST_CALLS,
            "warm_up_rows": WARM_UP_ROWS,
            "scored_rows": SCORED_ROWS,
        }
        for contender in contenders:
            figures = _figures(task | {"contender": contender})
            yield Record(problem.name, problem.rows, contender, **figures)

"""Measure gampymc beside its peers, and write the tables and the figure of docs/speed.md.

    uv run --group bench python -m tests.benchmarks.speed [--quick] [section ...]

It needs Linux, `Rscript` with mgcv on the PATH, 5 GB, and an idle machine. Each section is saved as
it ends, and those that are not run keep their results.
"""

import argparse
import json
import logging
import platform
import re
import shutil
import tempfile
import time
import warnings
from dataclasses import asdict
from pathlib import Path

import matplotlib.pyplot as plt

import gampymc as gm
from gampymc.parallel import CORES
from tests.benchmarks import comparisons, figure, tables
from tests.benchmarks.harness import Effort, Record
from tests.benchmarks.models import models, routes
from tests.benchmarks.processes import ROOT
from tests.benchmarks.workflow import workflow

# By name: what yields a section's records, and what writes them up.
USUAL = {
    "small": (comparisons.small, tables.side_by_side),
    "million": (comparisons.million, tables.side_by_side),
    "draws": (comparisons.draws, tables.samplers),
    "predictions": (comparisons.predictions, tables.pairs),
    "startup": (comparisons.startup, tables.processes),
    "models": (models, tables.by_size),
    "workflow": (workflow, tables.by_size),
}
SECTIONS = USUAL | {
    "terms": (comparisons.terms, tables.side_by_side),
    "long": (comparisons.long, tables.samplers),
    "routes": (routes, tables.route_counts),
}


def machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    return f"{CORES} cores ({processor}), Python {platform.python_version()}"


def stated(record):
    """A record's fields, without those that it lacks."""
    return {name: value for name, value in asdict(record).items() if value is not None}


def save(folder, section, records):
    """Replace a section's records in speed.jsonl, and return those of every section."""
    path = folder / "speed.jsonl"
    path.touch()
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    lines = [line for line in lines if line["section"] != section]
    lines += [{"section": section} | stated(record) for record in records]
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    stored = {}
    for line in lines:
        stored.setdefault(line.pop("section"), []).append(Record(**line))
    return stored


def publish(folder, stored):
    """Rewrite each block of speed.md for which there are records."""
    blocks = {name: SECTIONS[name][1](records) for name, records in stored.items()}
    everything = [record for records in stored.values() for record in records]
    if fits := stored.get("small", []) + stored.get("million", []):
        figure.draw(fits, folder / "speed.png")
        libraries = sorted({record.library for record in everything if record.library})
        blocks["figure"] = "![The time that each library takes to fit four smooths](speed.png)"
        blocks["machine"] = f"Measured on {machine()}, with {', '.join(libraries)}."
        blocks["goals"] = tables.goals(everything)
    page = (folder / "speed.md").read_text(encoding="utf-8")
    for name, text in blocks.items():
        page = tables.replace_block(page, name, text)
    (folder / "speed.md").write_text(page, encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; see docs/speed.md")
    parser.add_argument("--quick", action="store_true", help="tiny data, and a temporary folder")
    options, folder = parser.parse_args(), ROOT / "docs"
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(unknown)}")
    if options.quick:
        folder = Path(tempfile.mkdtemp(prefix="speed-"))
        shutil.copy(ROOT / "docs/speed.md", folder)
    logging.getLogger("gampymc").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", gm.GAMWarning)
    plt.switch_backend("agg")

    start = time.perf_counter()
    for section in options.sections or USUAL:
        records = []
        for record in SECTIONS[section][0](Effort(options.quick)):
            records.append(record)
            shown = (
                f"{k}={v:.4g}" if isinstance(v, float) else v for k, v in stated(record).items()
            )
            print(f"[{time.perf_counter() - start:4.0f} s] {section}:", *shown, flush=True)
        publish(folder, save(folder, section, records))
        print(f"Wrote {section} to {folder / 'speed.md'}", flush=True)


if __name__ == "__main__":
    main()

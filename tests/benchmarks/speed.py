"""Measure gampymc beside its peers, and print the tables behind docs/speed.md.

    uv run --group bench python -m tests.benchmarks.speed [--quick] [--figure PATH] [section ...]

It needs Linux, `Rscript` with mgcv on the PATH, 5 GB, and an idle machine.
"""

import argparse
import logging
import sys
import warnings

import matplotlib.pyplot as plt

import gampymc as gm
from tests.benchmarks import comparisons, figure, tables
from tests.benchmarks.harness import Effort
from tests.benchmarks.models import models, routes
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


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}")
    parser.add_argument("--quick", action="store_true", help="tiny data, to try the benchmark")
    parser.add_argument("--figure", help="where to draw the sections small and million")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {', '.join(unknown)}")
    logging.getLogger("gampymc").setLevel(logging.WARNING)
    warnings.simplefilter("ignore", gm.GAMWarning)
    plt.switch_backend("agg")

    found = {}
    for section in options.sections or USUAL:
        measure, write_up = SECTIONS[section]
        records = found[section] = []
        for record in measure(Effort(options.quick)):
            records.append(record)
            print(record, file=sys.stderr)
        print(f"## {section}", write_up(records), tables.ratios(records), sep="\n\n", flush=True)
    if options.figure:
        figure.draw(found["small"] + found["million"], options.figure)


if __name__ == "__main__":
    main()

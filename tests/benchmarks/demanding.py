"""Time R on the soak's demanding models, and list the worst ratios of `fit` to its point fit.

    python -m tests.studies.soak results.jsonl --seeds 10000000 10000200
    python -m tests.benchmarks.demanding results.jsonl [--slowest 20]

The peer is `bam(discrete=TRUE)`, or lme4 with fixed splines where it has the family and the random
effects have too many levels for `bam`.
"""

import argparse
import re
import tempfile
from pathlib import Path

from tests.benchmarks.mixed import figures_in_r
from tests.studies.demanding_models import DEMANDING, demanding_case
from tests.studies.soak import read

LIMIT = 60  # seconds
MOST_LEVELS_FOR_BAM = 200
FAMILIES = {
    "gaussian": "gaussian",
    "poisson": "poisson",
    "bernoulli": "binomial",
    "negativebinomial": "nb",
    "gamma": "Gamma(log)",
    "t": "scat",
}
LME4 = {
    "gaussian": "lmer({}, d)",
    "negativebinomial": "glmer.nb({}, d)",
    **{name: f"glmer({{}}, d, {FAMILIES[name]})" for name in ("poisson", "bernoulli", "gamma")},
}


def peer(case):
    """The call in R. mgcv has no correlated effects, so it gets independent ones."""
    formula = re.sub(r"re\((\w)\)", r"(1 | \1)", case.formula)
    if "| g)" in formula and case.family in LME4 and case.data["g"].nunique() > MOST_LEVELS_FOR_BAM:
        return LME4[case.family].format(re.sub(r"s\((\w+)\)", r"bs(\1, df = 9)", formula))
    formula = re.sub(
        r"s\((\w+)\)", lambda s: f"s({s[1]}, k = {min(10, case.data[s[1]].nunique())})", formula
    )
    formula = formula.replace("(1 + a | g)", '(1 | g) + s(g, a, bs = "re")')
    formula = re.sub(r"\(1 \| (\w)\)", r's(\1, bs = "re")', formula)
    formula = formula.replace("fs(a, h, k=5)", 's(a, h, bs = "fs", k = 5)')
    discrete = "outlier" not in case.quirks  # One far x would leave all the rest in a few bins.
    return f"bam({formula}, {FAMILIES[case.family]}, d, discrete = {str(discrete).upper()})"


def main(results, slowest):
    records = [record for record in read(results) if record["seed"] >= DEMANDING]
    print("| Seed | Family | Rows | Route | `fit` | The peer | | Ratio |")
    print("|--:|---|--:|---|--:|---|--:|--:|")
    for record in sorted(records, key=lambda record: -record["seconds"])[:slowest]:
        case = demanding_case(record["seed"])
        call, factors = peer(case), " ".join(case.data.select_dtypes("category"))
        with tempfile.TemporaryDirectory() as folder:
            case.data.to_csv(path := Path(folder, "data.csv"), index=False)
            theirs = figures_in_r(path, factors, call, 0, LIMIT)["seconds"]
        ours, name = record["seconds"], call.partition("(")[0]
        cells = record["seed"], case.family, record["rows"], record.get("route"), f"{ours:.3g} s"
        cells += name, f"{theirs:.3g} s", f"{ours / theirs:.2g}"
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the soak's file of outcomes")
    parser.add_argument("--slowest", type=int, default=20, help="how many of the fits to race")
    main(**vars(parser.parse_args()))

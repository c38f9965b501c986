"""The five models of Pedersen, Miller, Simpson and Ross (2019) on R's CO2 data, beside mgcv's.

    python -m tests.studies.hierarchical [figure.png]

It needs R. For each model it prints both edf, the rms difference of the fits, and the global curve
at the lowest concentration with its sd.
"""

import io
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd

import gampymc as gm

GLOBAL, PLANTS = "s(log(conc), k=5, m=2, bs='tp')", "s(Plant, bs='re', k=12)"
MODELS = {
    "G": f"{GLOBAL} + {PLANTS}",
    "GS": f"{GLOBAL} + s(log(conc), Plant, k=5, bs='fs', m=2)",
    "GI": f"{GLOBAL} + s(log(conc), by=Plant, k=5, m=1, bs='tp') + {PLANTS}",
    "S": "s(log(conc), Plant, k=5, bs='fs', m=2)",
    "I": f"s(log(conc), by=Plant, k=5, bs='tp', m=2) + {PLANTS}",
    "by": f"{GLOBAL} + s(log(conc), by=Plant, k=5) + Plant",
    "sz": f"{GLOBAL} + s(log(conc), Plant, k=5, bs='sz', id=1)",
}


def mgcv(formula):
    """The data, with mgcv's fit, its first smooth with the standard error, and the edf."""
    script = (
        "d <- transform(as.data.frame(CO2), Plant = factor(Plant, ordered = FALSE));"
        f"m <- mgcv::gam({formula}, data = d, method = 'REML');"
        "p <- predict(m, type = 'terms', se.fit = TRUE, terms = m$smooth[[1]]$label);"
        "write.csv(cbind(d, fit = fitted(m), curve = p$fit[, 1], se = p$se.fit[, 1],"
        "edf = sum(m$edf)))"
    )
    return pd.read_csv(io.BytesIO(subprocess.check_output(["Rscript", "-e", script])))


if __name__ == "__main__":
    warnings.simplefilter("ignore", gm.GAMWarning)
    rows = {}
    for name, terms in MODELS.items():
        data = mgcv(formula := f"log(uptake) ~ {terms}")
        fit = gm.GAM(formula).fit(data, progressbar=False)
        rows[name] = {"edf": sum(fit.edf.values()), "mgcv's": data.edf[0]}
        rows[name]["rms"] = np.sqrt(np.mean((fit.predict(data) - data.fit) ** 2))
        if terms.startswith(GLOBAL):
            curve = fit.effect("s(log(conc))", data).iloc[0]
            rows[name] |= {"curve": curve["mean"], "sd": curve["sd"]}
            rows[name] |= {"mgcv's curve": data.curve[0], "se": data.se[0]}
        if name == "by" and sys.argv[1:]:
            fit.plot().savefig(sys.argv[1])
    print(pd.DataFrame(rows).T.round(3).to_string())

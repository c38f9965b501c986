"""Coverage and width of pointwise 95% bands for fixed truths, beside mgcv.

    python -m tests.studies.coverage [replicates]

It needs `Rscript` with mgcv. Each method uses its own default basis, except that mgcv is given
a large enough k for the high frequency.
"""

import logging
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np

import gampymc as gm
from tests.simulate import gu_wahba

# The truth, and the sd of the noise.
TRUTHS = {
    **{f"Gu-Wahba {i}": (lambda x, i=i: gu_wahba(np.tile(x, (4, 1)))[i], 2.0) for i in range(3)},
    "null (Gu-Wahba 3)": (np.zeros_like, 2.0),
    "line": (lambda x: 4 * x, 2.0),
    "sin 12πx": (lambda x: np.sin(12 * np.pi * x), 0.5),
}


def replicates(name, n, count):
    """x, the truth and y, each of shape (count, n)."""
    (function, noise), rng = TRUTHS[name], np.random.default_rng(n)
    x = rng.random((count, n))
    truth = np.array([function(row) for row in x])
    return x, truth, rng.normal(truth, noise)


def our_bands(x, y, inference):
    """Lower and upper ends, of shape (count, 2, n)."""
    model, bands = gm.GAM("y ~ s(x)"), []
    for seed, data in enumerate({"x": a, "y": b} for a, b in zip(x, y, strict=True)):
        with warnings.catch_warnings(action="ignore", category=gm.GAMWarning):
            fit = model.fit(data, inference=inference, random_seed=seed, progressbar=False)
        bands.append(fit.predict_interval(ci_prob=0.95)[["lower", "upper"]].to_numpy().T)
    return np.array(bands)


def mgcv_bands(x, y, k):
    """The same without and with `unconditional=TRUE`."""
    with tempfile.TemporaryDirectory() as folder:
        path, (count, n) = Path(folder) / "data", x.shape
        np.stack([x, y], axis=1).tofile(path)
        script = f"""
            suppressMessages(library(mgcv))
            d <- array(readBin("{path}", "double", {2 * x.size}), c({n}, 2, {count}))
            writeBin(c(apply(d, 3, function(one) {{
                x <- one[, 1]; y <- one[, 2]
                b <- gam(y ~ s(x, k = {k}), method = "REML")
                sapply(c(FALSE, TRUE), function(flag) with(
                    predict(b, se.fit = TRUE, unconditional = flag),
                    c(fit - 1.96 * se.fit, fit + 1.96 * se.fit)))
            }})), "{path}")
        """
        subprocess.run(["Rscript", "-"], input=script, text=True, check=True)
        return np.fromfile(path).reshape(count, 2, 2, n).swapaxes(0, 1)


def score(bands, truth):
    """Each replicate's share of covered points, and its mean width."""
    covered = (bands[:, 0] <= truth) & (truth <= bands[:, 1])
    return covered.mean(axis=1), (bands[:, 1] - bands[:, 0]).mean(axis=1)


if __name__ == "__main__":
    logging.getLogger("gampymc").setLevel(logging.WARNING)
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    print("| Truth | Rows | Default | `plugin` | mgcv | mgcv, unconditional | Largest s.e. |")
    print("|---|---|---|---|---|---|---|")
    for name in TRUTHS:
        for n in (30, 100, 400):
            x, truth, y = replicates(name, n, count)
            bands = [our_bands(x, y, "auto"), our_bands(x, y, "plugin")]
            bands.extend(mgcv_bands(x, y, min(40, n - 5) if "sin" in name else 10))
            scores = [score(each, truth) for each in bands]
            cells = " | ".join(f"{100 * c.mean():.1f} ({w.mean():.2f})" for c, w in scores)
            error = max(100 * c.std() / np.sqrt(count) for c, _ in scores)
            print(f"| {name} | {n} | {cells} | {error:.1f} |", flush=True)

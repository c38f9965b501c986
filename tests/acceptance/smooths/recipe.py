"""Store mgcv's REML fits of the data in `tests/fields.py`. It needs R.

python -m tests.acceptance.smooths.recipe
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from tests.fields import curve, globe, lagged, space_time

STORE = Path(__file__).parent
TEST_FUNCTIONS = ("blocks", "bumps", "heavisine", "doppler")


def lag_data():
    """With `share`, whose rows sum to one."""
    data = lagged(400, 12)
    share = np.exp(data["X"])
    share /= share.sum(axis=1, keepdims=True)
    mix = (share * 5 * np.sin(data["lag"] / 3)).sum(axis=1) + data["y"] / 4
    return data | {"share": share, "mix": mix}


def flat(data):
    """A frame with a column for each entry, named as R names those of a matrix."""
    wide = {k: v for k, v in data.items() if v.ndim == 2}
    entries = {f"{k}.{j}": own for k, v in wide.items() for j, own in enumerate(v.T)}
    return pd.DataFrame({k: v for k, v in data.items() if k not in wide} | entries)


if __name__ == "__main__":
    frames = {"lags": flat(lag_data()), "globe": globe(400), "space_time": space_time(600)}
    frames |= {name: curve(name, 512, 100) for name in TEST_FUNCTIONS}
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in frames.items():
            frame.to_csv(Path(folder, f"{name}.csv"), index=False)
        subprocess.run(["Rscript", STORE / "recipe.R", folder, STORE], check=True)

"""Two fits on real data: one passes the certificate, and one escalates to NUTS by itself.

The data and their sources are in `data/`. The figure is saved in the current directory.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import gampymc as gm

DATA = Path(__file__).parent / "data"

crash = gm.GAM("accel ~ s(times)").fit(pd.read_csv(DATA / "mcycle.csv"))
print(crash.certificate, crash.summary(), sep="\n\n", end="\n\n")

# These effects are close to straight lines, which gives their sds long tails towards zero.
air = pd.read_csv(DATA / "airquality.csv").dropna()
ozone = gm.GAM("log(Ozone) ~ s(Wind) + s(Temp) + s(Solar.R) + re(Month)").fit(air)
print(ozone.certificate, ozone.summary(), sep="\n\n", end="\n\n")

figure, axes = plt.subplot_mosaic("AAB;CDE", figsize=(12, 7), layout="constrained")
crash.plot("s(times)", ax=axes["A"])
for label, panel in zip(ozone.labels[1:], "BCDE", strict=True):
    ozone.plot(label, ax=axes[panel])
figure.savefig("quickstart.png", dpi=110)
print("Saved quickstart.png")

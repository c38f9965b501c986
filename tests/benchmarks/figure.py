"""The figure of docs/speed.md: each contender's time, for each size and family."""

from matplotlib.figure import Figure

from tests.benchmarks.comparisons import FAMILIES, MGCV, OTHERS, OURS

STYLES = dict(zip(FAMILIES, [("o", "#0072B2"), ("s", "#D55E00"), ("^", "#009E73")], strict=True))
TICKS = {0.01: "10 ms", 0.1: "0.1 s", 1: "1 s", 10: "10 s"}


def draw(records, path):
    """A panel for each number of rows. A contender with no time has the reason in its place."""
    names, sizes = [*OURS, *MGCV, *OTHERS], sorted({record.rows for record in records})
    figure = Figure(figsize=(9, 4), layout="constrained")
    panels = figure.subplots(1, len(sizes), sharex=True, sharey=True, squeeze=False)[0]
    for panel, rows in zip(panels, sizes, strict=True):
        panel.set(xscale="log", xmargin=0.1, title=f"{rows:,} rows")
        panel.axhspan(-0.5, len(OURS) - 0.5, color="0.93")
        for i, name in enumerate(names):
            own = [r for r in records if (r.rows, r.contender) == (rows, name)]
            edge = panel.get_yaxis_transform()
            panel.axhline(i + 0.5, color="0.85", linewidth=0.6)
            if not own:
                panel.text(
                    0.5, i, "not run", transform=edge, color="0.45", ha="center", va="center"
                )
            for record in own:
                marker, color = STYLES[record.case]
                height = i + 0.27 * (FAMILIES.index(record.case) - 1)
                if record.failure:
                    style = {"color": color, "size": 7, "ha": "right", "va": "center"}
                    panel.text(0.99, height, record.failure, transform=edge, **style)
                else:
                    panel.plot(record.seconds, height, marker, color=color, markersize=5)
        panel.grid(axis="x", color="0.85", linewidth=0.6)
        panel.tick_params(which="both", length=0)
        panel.spines[:].set_color("0.7")
    labels = [f"gampymc {name.strip('`')}" if name in OURS else name for name in names]
    panels[0].set_yticks(range(len(names)), labels)
    panels[0].set_xticks(list(TICKS), TICKS.values())
    panels[0].set_ylim(len(names) - 0.5, -0.5)
    for family, (marker, color) in STYLES.items():
        panels[0].plot([], [], marker, color=color, label=family)
    figure.legend(loc="outside upper right", ncols=len(STYLES), frameon=False)
    figure.supxlabel("Time to fit, on a log scale: further left is faster", size="medium")
    figure.savefig(path, dpi=150)

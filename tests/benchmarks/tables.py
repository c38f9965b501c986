"""Records as the Markdown of docs/speed.md."""

import re
from collections import Counter

from tests.benchmarks.targets import growth, rate, targets

ROUTES = {"nuts": "NUTS over ρ", "joint_nuts": "joint NUTS"}


def table(header, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def seconds(value):
    return f"{1000 * value:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def number(value):
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.2g}"


def megabytes(record):
    return f"{record.megabytes:,.0f} MB" if record.megabytes >= 1 else "&lt;1 MB"


def summary(record):
    """Time, memory and error in one cell."""
    if record.failure:
        return f"**{record.failure}**"
    return f"{seconds(record.seconds)} · {megabytes(record)} · {record.rmse:#.3g}"


def _by(records, field):
    """The records that share each value of a field, in the order in which they were made."""
    values = dict.fromkeys(getattr(record, field) for record in records)
    return {value: [r for r in records if getattr(r, field) == value] for value in values}


def goals(records):
    def cells(target):
        goal = f"{number(target.goal)}×"
        if target.ratio is None:
            return target.call, target.peer, "", goal, "**not measured**"
        verdict = "met" if target.ratio >= target.goal else "**missed**"
        ratio = f"{target.ratio:.2f}" if target.ratio < 20 else number(target.ratio)
        return target.call, target.peer, f"{ratio}×", goal, verdict

    return table(["Call", "Against", "Ratio", "Goal", "Verdict"], map(cells, targets(records)))


def side_by_side(records):
    """For each number of rows, a table of contenders by cases."""
    return "\n\n".join(
        table(
            [f"{rows:,} rows", *_by(alike, "case")],
            [[name, *map(summary, own)] for name, own in _by(alike, "contender").items()],
        )
        for rows, alike in _by(records, "rows").items()
    )


def pairs(records):
    rows = [[f"{r.case}, {r.rows:,} rows", r.contender, summary(r)] for r in records]
    return table(["Problem", "Call", "Time · memory · RMSE"], rows)


def samplers(records):
    def cells(record):
        route = f" ({ROUTES.get(record.route, record.route)})" * (record.contender == "`fit`")
        first = f"{record.case}, {record.rows:,} rows", record.contender + route, summary(record)
        if record.failure:
            return *first, "", "", ""
        sampling = number(record.ess / record.sampling) if record.sampling else ""
        return *first, number(record.ess), number(rate(record)), sampling

    header = ["Problem", "Sampler", "Time · memory · RMSE", "ESS", "ESS/s", "Without compiling"]
    return table(header, map(cells, records))


def processes(records):
    rows = [[r.contender, seconds(r.seconds), megabytes(r)] for r in records]
    return table(["A new process", "Time", "Its whole peak memory"], rows)


def by_size(records):
    """Calls by sizes, then whether any call's time grows faster than its rows."""
    sizes, ratios = list(_by(records, "rows")), growth(records)

    def cells(name, own):
        times = {r.rows: seconds(r.seconds) for r in own}
        for record in own:
            if record.route in ROUTES and "inference=" not in name:
                times[record.rows] += f" ({ROUTES[record.route]})"
        return name, *(times.get(rows, "not run") for rows in sizes), megabytes(own[-1])

    header = ["Call", *(f"{rows:,} rows" for rows in sizes), "Memory at the largest"]
    rows = [cells(name, own) for name, own in _by(records, "case").items()]
    worst = max(ratios, key=ratios.get)
    over = [f"{name} ({ratio:.1f})" for name, ratio in ratios.items() if ratio > 10]
    verdict = f"**missed** by {'; '.join(over)}" if over else "met"
    return (
        f"{table(header, rows)}\n\nTen times the rows costs at worst {ratios[worst]:.1f} times the "
        f"time, for {worst}.\nThe goal of at most ten is {verdict}."
    )


def route_counts(records):
    names = {"importance": "Importance", "nuts": "NUTS over ρ", "joint_nuts": "Joint NUTS"}
    taken = Counter((record.case, record.route) for record in records)
    rows = [[case, *(str(taken[case, route]) for route in names)] for case in _by(records, "case")]
    return table(["Family", *names.values()], rows)


def replace_block(page, name, text):
    """The page with `text` between the comments `<!-- name -->` and `<!-- /name -->`."""
    before, _, after = re.split(f"<!-- /?{name} -->", page)
    return f"{before}<!-- {name} -->\n\n{text}\n\n<!-- /{name} -->{after}"

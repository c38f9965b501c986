"""Records as Markdown tables."""

from collections import Counter

from tests.benchmarks.ratios import beside_the_best, growth, rate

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


def ratios(records):
    rows = [
        [f"{ours.case}, {ours.rows:,} rows", ours.contender, peer.contender, f"{ratio:.3g}×"]
        for ours, peer, ratio in beside_the_best(records)
    ]
    return table(["Problem", "Call", "Best peer", "Speed over it"], rows) if rows else ""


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
            return *first, "", "", "", ""
        sampling = number(record.ess / record.sampling) if record.sampling else ""
        health = f"{record.r_hat:.3f}, {record.divergent:.1%}" if record.r_hat else ""
        return *first, number(record.ess), number(rate(record)), sampling, health

    header = ["Problem", "Sampler", "Time · memory · RMSE", "ESS", "ESS/s", "Without compiling"]
    return table([*header, "R-hat, divergent"], map(cells, records))


def processes(records):
    rows = [[r.contender, seconds(r.seconds), megabytes(r)] for r in records]
    return table(["A new process", "Time", "Its whole peak memory"], rows)


def by_size(records):
    """Calls by sizes, then whether any call's time grows faster than its rows."""
    sizes, factors = list(_by(records, "rows")), growth(records)

    def cells(name, own):
        times = {r.rows: seconds(r.seconds) for r in own}
        for record in own:
            if record.route in ROUTES and "inference=" not in name:
                times[record.rows] += f" ({ROUTES[record.route]})"
        return name, *(times.get(rows, "not run") for rows in sizes), megabytes(own[-1])

    header = ["Call", *(f"{rows:,} rows" for rows in sizes), "Memory at the largest"]
    rows = [cells(name, own) for name, own in _by(records, "case").items()]
    over = [f"{name} ({factor:.1f})" for name, factor in factors.items() if factor > 10]
    return (
        f"{table(header, rows)}\n\n"
        f"Ten times the rows costs over ten times the time for: {'; '.join(over) or 'none'}."
    )


def route_counts(records):
    names = {"importance": "Importance", "nuts": "NUTS over ρ", "joint_nuts": "Joint NUTS"}
    taken = Counter((record.case, record.route) for record in records)
    rows = [[case, *(str(taken[case, route]) for route in names)] for case in _by(records, "case")]
    return table(["Family", *names.values()], rows)

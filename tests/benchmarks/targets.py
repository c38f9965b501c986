"""Each goal, and how far the records are from it."""

from dataclasses import dataclass

from tests.benchmarks.comparisons import DISCRETE, FAMILIES, IMPORT, MCYCLE, MGCV

MEGABYTES_ALLOWED = 1000


@dataclass(frozen=True)
class Target:
    """`ratio` is how many times better gampymc is, or None if either side has no figure."""

    call: str
    peer: str
    goal: float
    ratio: float | None


def rate(record):
    """Effective draws a second."""
    return record.ess / record.seconds


def _finished(records, case, rows, contenders):
    return [
        record
        for record in records
        if (record.case, record.rows) == (case, rows)
        and record.contender in contenders
        and not record.failure
    ]


def _against(records, call, case, rows, ours, peers, goal):
    """Our record beside the fastest peer's: in draws a second, if that peer is a sampler."""
    mine, theirs = (_finished(records, case, rows, names) for names in ([ours], peers))
    if not (mine and theirs):
        return Target(call, " or ".join(peers), goal, None)
    best = min(theirs, key=lambda record: record.seconds)
    ratio = rate(mine[0]) / rate(best) if best.ess else best.seconds / mine[0].seconds
    return Target(call, best.contender, goal, ratio)


def targets(records):
    """The goals for time, then the one for memory."""
    for ours, rows, peers, goal in [
        ("`laplace`", 400, MGCV, 2),
        ("`laplace`", 10_000, MGCV, 2),
        ("`laplace`", 1_000_000, DISCRETE, 10),
        ("`fit`", 1_000_000, DISCRETE, 2),
    ]:
        for family in FAMILIES:
            call = f"{ours}, {family}, {rows:,} rows"
            yield _against(records, call, family, rows, ours, peers, goal)
    for ours, case, rows, peer, goal in [
        ("`fit`, importance forced", "gaussian, no null term", 400, "joint NUTS", 100),
        ("`fit`, NUTS forced", "gaussian", 400, "joint NUTS", 20),
        ("`fit`", "gaussian", 10_000, "joint NUTS", 100),
        ("`predict_interval`", "gaussian", 100_000, "predict(se.fit)", 2),
    ]:
        yield _against(records, f"{ours}, {rows:,} rows", case, rows, ours, [peer], goal)
    yield _against(
        records, "A new process fits `mcycle`", "startup", 133, MCYCLE, [IMPORT], 1 / 1.5
    )

    large = [r for f in FAMILIES for r in _finished(records, f, 1_000_000, ["`laplace`"])]
    room = MEGABYTES_ALLOWED / max(1, *(r.megabytes for r in large)) if large else None
    yield Target("Memory of `laplace`, 1,000,000 rows", "1 GB beyond the data", 1, room)


def growth(records):
    """For each call that ran on some rows and on ten times as many: the ratio of the two times."""
    times = {(r.case, r.contender, r.rows): r.seconds for r in records if r.seconds}
    return {
        case: times[case, contender, 10 * rows] / seconds
        for (case, contender, rows), seconds in times.items()
        if (case, contender, 10 * rows) in times
    }

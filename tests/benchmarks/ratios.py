"""How gampymc stands beside the best peer on each problem, and how time grows with the rows."""


def rate(record):
    """Effective draws a second."""
    return record.ess / record.seconds


def beside_the_best(records):
    """Each of our records, the best peer's on its problem, and how many times as fast ours is.

    Samplers are compared in effective draws a second, and only runs that converged count.
    """
    finished = [record for record in records if not record.failure and record.converged]
    for ours in (record for record in finished if record.contender.startswith("`")):
        peers = [
            record
            for record in finished
            if (record.case, record.rows) == (ours.case, ours.rows)
            and not record.contender.startswith("`")
        ]
        ratios = [rate(ours) / rate(r) if r.ess else r.seconds / ours.seconds for r in peers]
        if peers:
            yield ours, peers[ratios.index(min(ratios))], min(ratios)


def growth(records):
    """For each call that ran on some rows and on ten times as many: the ratio of the two times."""
    times = {(r.case, r.contender, r.rows): r.seconds for r in records if r.seconds}
    return {
        case: times[case, contender, 10 * rows] / seconds
        for (case, contender, rows), seconds in times.items()
        if (case, contender, 10 * rows) in times
    }

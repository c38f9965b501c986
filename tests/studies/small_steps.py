"""What exact Bayesian averaging over lines and staircases covers, and what it costs. It needs R.

    python -m tests.studies.small_steps [--seeds 100]

The model has every advantage: it knows the noise's sd, that the curve is a line or a staircase, and
the staircase's mean number and size of jumps. For each prior log odds of a staircase, it prints the
coverage of 95% bands on the four small steps of `shapes`, and on a line, the RMSE over scam's and
the bands' width over that of least squares.
"""

import argparse

import numpy as np
from scipy.special import expit
from scipy.stats import expon, norm

from tests.studies.shapes import FIRST_SEED, NOISE, scam, simulate

LEVELS, STEP = np.linspace(-0.5, 1.5, 200, retstep=True)
JUMPS, HEIGHT = 4, 0.25
FIRST = norm.pdf(LEVELS, 0, 0.25) * STEP  # The line starts likewise, and rises as much.
ODDS = -3, 0, 3, 6


def staircase(y):
    """The log evidence, and each row's posterior over the levels, by forward-backward."""
    rises, rate = np.triu(expon.pdf(LEVELS - LEVELS[:, None], scale=HEIGHT), 1), JUMPS / len(y)
    moves = (1 - rate) * np.eye(len(LEVELS)) + rate * STEP * rises
    likelihoods = norm.pdf(y[:, None], LEVELS, NOISE)
    chances, totals, ahead = np.empty_like(likelihoods), np.empty(len(y)), FIRST
    for row, own in enumerate(likelihoods):
        totals[row] = ahead @ own
        chances[row] = ahead * own / totals[row]
        ahead = chances[row] @ moves
    behind = np.ones(len(LEVELS))
    for row in reversed(range(len(y))):
        chances[row] *= behind
        behind = moves @ (behind * likelihoods[row]) / totals[row]
    return np.log(totals).sum(), chances


def line(x, y):
    """The same for a line."""
    mean, sds = np.array([0, JUMPS * HEIGHT]), np.array([0.25, HEIGHT * np.sqrt(2 * JUMPS)])
    columns = np.column_stack([np.ones(len(x)), x])
    covariance = np.linalg.inv(np.diag(sds**-2) + columns.T @ columns / NOISE**2)
    best = covariance @ (mean / sds**2 + columns.T @ y / NOISE**2)
    joint = norm.logpdf(y, columns @ best, NOISE).sum() + norm.logpdf(best, mean, sds).sum()
    spread = np.sqrt(np.vecdot(columns @ covariance, columns))
    chances = norm.pdf(LEVELS, (columns @ best)[:, None], spread[:, None]) * STEP
    return joint + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2, chances


def band(chances):
    return [np.interp([0.025, 0.975], row, LEVELS + STEP / 2) for row in chances.cumsum(axis=1)]


def scores(data, name):
    data = data.sort_values(name)
    x, y, truth = data[[name, "y", "truth"]].to_numpy().T
    (stairs, stepped), (straight, sloped) = staircase(y), line(x, y)
    narrowest = np.diff(band(sloped)).mean()
    for share in expit(stairs - straight + np.array(ODDS)):
        chances = share * stepped + (1 - share) * sloped
        lower, upper = np.transpose(band(chances))
        error = np.sqrt(np.mean((chances @ LEVELS - truth) ** 2))
        yield error, np.mean((lower < truth) & (truth < upper)), np.mean(upper - lower) / narrowest


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().seeds)
    for n in 150, 600:
        sets = {name: [simulate([name], n, seed) for seed in seeds] for name in ("four", "line")}
        four, lines = (np.mean([list(scores(d, k)) for d in sets[k]], axis=0) for k in sets)
        peer = scam(["line"], sets["line"])[0]
        for odds, steps, own in zip(ODDS, four, lines, strict=True):
            print(
                f"{n} rows, log odds {odds:2}: coverage of steps {steps[1]:.2f};  on a line,"
                f" RMSE ratio {own[0] / peer:.2f}, width ratio {own[2]:.2f}"
            )

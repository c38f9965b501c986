"""Simulated data for distributed lags, space and time, the sphere, and adaptive curves."""

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter


def lag_curve(lag):
    return 0.06 * lag * np.exp(-lag / 4)


def lag_surface(exposure, lag):
    return 0.05 * np.maximum(exposure, 0) ** 2 * np.exp(-lag / 3) - 0.01 * exposure


def lagged(rows, lags=30, seed=0):
    """An autocorrelated exposure's history X, with `y` linear in it, and counts that are not."""
    rng = np.random.default_rng(seed)
    series = lfilter([0.8], [1, -0.6], rng.normal(size=rows + lags - 1)).round(3)
    history, lag = sliding_window_view(series, lags)[:, ::-1], np.tile(np.arange(lags), (rows, 1))
    y = 1 + (history * lag_curve(lag)).sum(axis=1) + rng.normal(0, 0.5, rows)
    count = rng.poisson(np.exp(2 + lag_surface(history, lag).sum(axis=1)))
    return {"X": history, "lag": lag, "y": y.round(3), "count": count}


def on_globe(lat, lon):
    """A hill on the date line, and a slope that crosses the poles."""
    north, east = np.radians(lat), np.radians(lon)
    return 2 * np.exp(-3 * (1 + np.cos(north) * np.cos(east))) + np.cos(north) * np.sin(east)


def globe(rows, seed=0):
    rng = np.random.default_rng(seed)
    lat, lon = np.degrees(np.arcsin(rng.uniform(-1, 1, rows))), rng.uniform(-180, 180, rows)
    y = on_globe(lat, lon) + rng.normal(0, 0.3, rows)
    return pd.DataFrame({"lat": lat, "lon": lon, "y": y}).round(3)


def drifting_hill(a, b, t):
    return 2 * np.exp(-((a - 0.3 - 0.004 * t) ** 2 + (b - 0.5) ** 2) / 0.12)


def space_time(rows, seed=0):
    rng = np.random.default_rng(seed)
    a, b, t = rng.random((3, rows)) * [[1], [1], [100]]
    y = drifting_hill(a, b, t) + rng.normal(0, 0.3, rows)
    return pd.DataFrame({"a": a, "b": b, "t": t, "y": y}).round(3)


_AT = np.array([0.1, 0.13, 0.15, 0.23, 0.25, 0.4, 0.44, 0.65, 0.76, 0.78, 0.81])
_STEPS = np.array([4, -5, 3, -4, 5, -4.2, 2.1, 4.3, -3.1, 2.1, -4.2])
_HEIGHTS = np.array([4, 5, 3, 4, 5, 4.2, 2.1, 4.3, 3.1, 5.1, 4.2])
_WIDTHS = np.array([5, 5, 6, 10, 10, 30, 10, 10, 5, 8, 5]) / 1000

CURVES = {
    "blocks": lambda x: (x[:, None] > _AT) @ _STEPS,
    "bumps": lambda x: (1 + np.abs(x[:, None] - _AT) / _WIDTHS) ** -4 @ _HEIGHTS,
    "heavisine": lambda x: 4 * np.sin(4 * np.pi * x) - np.sign(x - 0.3) - np.sign(0.72 - x),
    "doppler": lambda x: np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05)),
    "sine": lambda x: np.sin(2 * np.pi * x),
    "line": lambda x: x,
}
"""Donoho and Johnstone's (1994) four test functions, and two plain curves."""


def curve(name, rows, seed=0, signal=7):
    """The `truth` has the sd `signal`, and the noise the sd 1."""
    x = (np.arange(rows) + 0.5) / rows
    truth = CURVES[name](x) * signal / CURVES[name](x).std()
    noise = np.random.default_rng([seed, list(CURVES).index(name)]).normal(size=rows)
    return pd.DataFrame({"x": x, "truth": truth, "y": (truth + noise).round(3)})

"""Seeded random models, with data as untidy as people's own."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, gamma, ndtr

import gampymc as gm
from gampymc.families import get_family
from tests.families.simulated import RESPONSES

FURTHER = 1_000_000
"""Seeds from here on have the families of zeros, categories and skew, and no known true mean."""

CENSORED = 2_000_000
"""Seeds from here on have a censored response."""
CENSORED_FAMILIES = ["cox", "weibull", "cox", "lognormal", "gaussian", "gamma", "poisson"]
LIFETIMES = ("cox", "weibull", "lognormal")

FAMILIES = {
    ("gaussian", "identity"): 49,
    ("gaussian", "log"): 1,
    ("t", "identity"): 5,
    ("poisson", "log"): 11,
    ("poisson", "identity"): 1,
    ("negativebinomial", "log"): 6,
    ("bernoulli", "logit"): 8,
    ("bernoulli", "probit"): 1,
    ("bernoulli", "cloglog"): 1,
    ("binomial", "logit"): 5,
    ("binomial", "probit"): 1,
    ("gamma", "log"): 6,
    ("gamma", "identity"): 1,
    ("beta", "logit"): 4,
}
DISPERSIONS = {
    "gaussian": "sigma",
    "t": "sigma",
    "negativebinomial": "alpha",
    "gamma": "alpha",
    "beta": "kappa",
    "tweedie": "sigma",
    "hurdle_gamma": "psi",
    "zero_inflated_poisson": "psi",
    "gev": "sigma",
    "shash": "sigma",
}
CURVES = [
    lambda u: 0 * u,
    lambda u: 2 * u - 1,
    lambda u: np.sin(2 * np.pi * u),
    lambda u: np.sin(np.pi * u),
    lambda u: np.exp(3 * u) / 8,
    lambda u: 2 * np.exp(-(((u - 0.4) / 0.1) ** 2)),
    lambda u: np.tanh(20 * (u - 0.5)),
    lambda u: np.sin(7 * np.pi * u) / 2,
]
# In a term, {a} and {b} are numbers, {g} has a few levels and {h} many, and {span} is a's range.
STRING_TERMS = {
    "s({a})": 36,
    "s({a}, k=8)": 5,
    "s({a}, period={span})": 4,
    "s({a}, by={g})": 5,
    "s({a}, by={b})": 2,
    "s({a}, {b})": 3,
    "te({a}, {b})": 3,
    "s({a}) + s({b}) + ti({a}, {b}, k=4)": 1,
    "gp({a})": 3,
    "gp({a}, kernel='matern52')": 1,
    "gp({a}, corrlen={length})": 3,
    "gp({a}, kernel='ou', corrlen={length})": 1,
    "gp({a}, kernel='periodic', period={span})": 1,
    "gp({a}, {b})": 0.5,
    "re({h})": 8,
    "re({h}) + re({h}, {a})": 1,
    "fs({a}, {g}, k=6)": 1.5,
    "{a}": 10,
    "{g}": 8,
    "{a}*{g}": 2,
    "{a}:{b}": 1,
}
ALGEBRA_TERMS = [
    lambda grid, length: gm.BSpline1d(grid[::3]),
    lambda grid, length: gm.ExpSquared1d(grid, corrlen=length, sigma=1),
    lambda grid, length: gm.Matern1d(grid, corrlen=length, sigma=1, nu=1.5),
    lambda grid, length: gm.OrnsteinUhlenbeck1d(grid, corrlen=length, sigma=1),
    lambda grid, length: gm.RationalQuadratic1d(grid, corrlen=length, sigma=1, alpha=2),
    lambda grid, length: gm.Polynomial([1]),
    lambda grid, length: gm.ReLU(grid[::10]),
]


@dataclass(frozen=True)
class Case:
    """A model, its data, the true mean of each row, and what is odd about them."""

    formula: object
    family: str
    link: str
    data: pd.DataFrame
    y: str | None
    weights: str | None
    truth: np.ndarray
    quirks: list[str]

    @property
    def model(self):
        return gm.GAM(self.formula, self.family, link=self.link)


def pick(rng, odds):
    chances = np.array(list(odds.values()), dtype=float)
    return list(odds)[rng.choice(len(odds), p=chances / chances.sum())]


class Columns:
    """Makes covariates, and the part of the truth that each one carries."""

    def __init__(self, rng, n):
        self.rng, self.n, self.data, self.quirks = rng, n, {}, []

    def number(self):
        """A new column's name, and its rows' places in [0, 1]."""
        rng, name = self.rng, f"x{len(self.data)}"
        spacing = pick(rng, {"plain": 12, "grid": 2, "ties": 3, "skewed": 2, "outlier": 1})
        u = np.linspace(0, 1, self.n) if spacing == "grid" else rng.uniform(size=self.n)
        if spacing == "grid" and self.data:
            u = rng.permutation(u)
        if spacing == "ties":
            steps = rng.integers(3, 20)
            u = np.round(u * steps) / steps
        values = np.exp(6 * u) if spacing == "skewed" else u.copy()
        if spacing == "outlier":
            values[u.argmax()] = 10 ** rng.uniform(0.5, 3)
        if rng.random() < 0.4:
            values = (values + rng.choice([0, -0.5, 2000])) * 10.0 ** rng.integers(-6, 7)
        self.data[name] = values
        self.quirks += [spacing] * (spacing not in ("plain", "grid"))
        return name, u

    def factor(self, most):
        """A new column's name, and an effect for each row."""
        rng, name = self.rng, f"g{len(self.data)}"
        levels = rng.integers(2, max(3, min(most, self.n // 3)))
        codes = rng.choice(levels, self.n, p=rng.dirichlet(np.full(levels, 3)))
        self.data[name] = np.array([f"level {code}" for code in codes], dtype=object)
        return name, rng.normal(0, rng.choice([0, 0.3, 0.7]), levels)[codes]

    def curve(self, u):
        return CURVES[self.rng.integers(len(CURVES))](u)

    def string_term(self):
        template, names, signal = pick(self.rng, STRING_TERMS), {}, np.zeros(self.n)
        if "{a}" in template:
            names["a"], u = self.number()
            span = float(np.ptp(self.data[names["a"]])) or 1.0
            names |= {"span": 1.05 * span, "length": span / 6}
            signal = self.curve(u) if template.startswith(("s", "te", "gp", "fs")) else u - 0.5
        if "{b}" in template:
            names["b"], v = self.number()
            signal = signal * (0.5 + v)
        for key, most in (("g", 6), ("h", 80)):
            if f"{{{key}}}" in template:
                names[key], effect = self.factor(most)
                signal = signal + effect
        return template.format(**names), signal

    def algebra_term(self):
        name, u = self.number()
        low, span = self.data[name].min(), np.ptp(self.data[name]) or 1.0
        make = ALGEBRA_TERMS[self.rng.integers(len(ALGEBRA_TERMS))]
        return make(low + np.linspace(0, span, 31), span / 6)(gm.x[name]), self.curve(u)


def respond(rng, family, link, signal, noise, trials):
    """The response and its mean. `noise` is each row's, beside a signal of about one."""
    if family in RESPONSES:
        return RESPONSES[family](rng, signal).astype(float), np.full(len(signal), np.nan)
    if family in LIFETIMES:
        mean, spread = np.exp(signal), 0.2 + noise
        if family == "lognormal":
            return rng.lognormal(signal - spread**2 / 2, spread), mean
        life = mean * rng.weibull(1 / spread) / gamma(1 + spread)
        return life, mean * (np.nan if family == "cox" else 1)
    if family in ("gaussian", "t"):
        mean = np.exp(1 + signal / 2) if link == "log" else signal
        errors = rng.standard_t(4, len(mean)) if family == "t" else rng.normal(size=len(mean))
        return mean + noise * errors, mean
    if family in ("bernoulli", "binomial", "beta"):
        inverse = {"logit": expit, "probit": ndtr, "cloglog": lambda e: -np.expm1(-np.exp(e))}
        mean = inverse[link](signal + rng.choice([0, 0, 0.7, -1.5]))
        if family != "beta":
            return rng.binomial(trials, mean).astype(float), mean
        kappa = 2 + 5 / noise**2
        return rng.beta(kappa * mean, kappa * (1 - mean)).clip(1e-6, 1 - 1e-6), mean
    mean, shape = rng.choice([0.7, 3, 10, 200]) * np.exp(signal), 0.5 + 1 / noise**2
    rate = mean if family == "poisson" else rng.gamma(shape, mean / shape)
    return (rate if family == "gamma" else rng.poisson(rate).astype(float)), mean


def censor(rng, family, y):
    """A left side, and its columns, which hide up to two thirds of the values of y."""
    limit = np.quantile(
        y, rng.uniform(rng.uniform(0, 0.8), 1, len(y)) ** rng.choice([0.3, 1]), method="lower"
    )
    seen = {"y": np.minimum(y, limit), "event": y <= limit}
    form = rng.integers(2 if family == "cox" else 4)
    if form == 0:
        return "Surv(y, event)", seen
    if form == 1:  # Rows that end before they would enter are never seen.
        entry = rng.permutation(y).clip(max=np.median(y)) * rng.integers(2, size=len(y))
        entry = np.where(entry == 0, min(0, y.min()) - (family not in LIFETIMES), entry)
        return "Surv(entry, y, event)", seen | {"entry": np.where(entry < seen["y"], entry, np.nan)}
    if form == 2:
        least = np.quantile(y, rng.uniform(0, 0.5), method="lower")
        return "censored(y, side)", {
            "y": y.clip(least),
            "side": np.where(y <= least, "left", "none"),
        }
    edges = np.unique([-np.inf, *np.quantile(y, rng.uniform(size=6), method="lower"), np.inf])
    place = np.searchsorted(edges, y)
    return "interval(low, y)", {"low": edges[place - 1] + (family == "poisson"), "y": edges[place]}


def random_case(seed):
    rng = np.random.default_rng(seed)
    family, link = pick(rng, FAMILIES)
    if seed >= FURTHER:
        names = CENSORED_FAMILIES if seed >= CENSORED else list(RESPONSES)
        family = names[seed % len(names)]
        link = get_family(family).links[0]
    low, high = pick(rng, {(4, 20): 5, (20, 100): 30, (100, 600): 55, (600, 4000): 10})
    n = int(np.exp(rng.uniform(np.log(low), np.log(high))))
    columns, algebra = Columns(rng, n), rng.random() < 0.15 and seed < CENSORED
    count = min(pick(rng, {1: 45, 2: 33, 3: 15, 4: 5, 6: 2}), 1 + n // 25)
    make = columns.algebra_term if algebra else columns.string_term
    terms, signals = zip(*(make() for _ in range(count)), strict=True)
    terms, data, quirks = list(terms), columns.data, columns.quirks

    def happens(quirk, chance):
        quirks.extend([quirk] * (rng.random() < chance))
        return quirk in quirks

    signal = (sum(signals) - np.mean(sum(signals))) * (not happens("null", 0.06))
    noise = np.full(n, 10 ** rng.uniform(-1.3, 0.2))
    if family in ("gaussian", "t") and happens("noise-free", 0.03):
        noise *= 0
    if not algebra and link == "log" and family != "gaussian" and happens("offset", 0.25):
        data["time"] = rng.lognormal(0, 0.7, n)
        signal, terms = signal + np.log(data["time"]), [*terms, "offset(log(time))"]
    if family not in ("bernoulli", "binomial") and happens("weights", 0.12):
        data["w"] = rng.choice([0, 0.5, 1, 2, 4], n, p=[0.04, 0.2, 0.46, 0.2, 0.1])
        noise /= np.sqrt(np.maximum(data["w"], 0.5))
    spread = []
    if not algebra and family in DISPERSIONS and n > 80 and happens("modelled spread", 0.04):
        name, u = columns.number()
        noise *= np.exp(u - 0.5)
        spread = [f"{DISPERSIONS[family]} ~ " + (f"s({name})" if rng.random() < 0.5 else name)]
    trials = 1
    if family == "binomial":
        trials = data["trials"] = rng.integers(1, rng.choice([5, 30, 500]), n)

    y, truth = respond(rng, family, link, signal, noise, trials)
    measured = family in ("gaussian", "t", "gamma", "tweedie", "wald", "gev", "shash", *LIFETIMES)
    if measured and happens("wild response", 0.06):
        y[rng.integers(n)] += 10 * y.std()
    if measured and happens("units", 0.4):
        unit = 10.0 ** rng.integers(-6, 7)
        shift = rng.choice([0, 1e4]) * (family != "gamma" and link == "identity")
        y, truth = (y + shift) * unit, (truth + shift) * unit
    left, observed = "p(y, trials)" if family == "binomial" else "y", {"y": y}
    if seed >= CENSORED:
        left, observed = censor(rng, family, y)
    frame = pd.DataFrame(data | observed)
    if happens("missing", 0.15):
        frame = frame.mask(rng.random(frame.shape) < 0.03)

    if algebra:
        formula = sum(terms, gm.Scalar())
    else:
        formula = f"{left} ~ {' + '.join(terms)}"
        formula = [formula, *spread] if spread else formula
    if algebra and family == "binomial":
        frame["y"], frame["w"] = frame["y"] / frame["trials"], frame["trials"]
    weights = "w" if "w" in frame else None
    return Case(formula, family, link, frame, "y" if algebra else None, weights, truth, quirks)

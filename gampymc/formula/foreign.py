"""Names from mgcv, brms, lme4, nlme and others that are lacking here, and what to write instead."""


def _table(advice: dict[str, str]) -> dict[str, str]:
    return {name: text for names, text in advice.items() for name in names.split()}


FUNCTIONS_INSTEAD = _table(
    {
        "hsgp": "Use gp(x) for a Gaussian process.",
        "bs ns cr cs cc lo rcs pb pspline splines.bs": "Use s(x) for a spline.",
        "polym": "Write poly(a, 2) * poly(b, 2), or te(a, b).",
        "center standardize": "Use scale(x), or scale(x, scale=FALSE) to centre alone.",
        "cut ifelse np.where lag diff rank mean sd median min max round is.na as.Date": (
            "Compute that column beforehand."
        ),
        "logit qlogis": "Write log(x / (1 - x)).",
        "plogis inv_logit expit": "Write I(1 / (1 + exp(-x))).",
        "as.character": "Write C(x) for a factor.",
        "sos": "Write s(lat, lon, bs='sos').",
        "strata": "For a baseline hazard in each level, add s(time, by=g) to a cox model.",
        "tt": "For an effect that varies with time, write s(time, by=x) in a cox model.",
        "cens": "Write censored(y, status) on the left.",
        "trials": "Write p(successes, trials) on the left.",
        "weights": "Pass weights= to fit.",
        "se": "For known standard errors, pass weights=1 / se**2 to fit, with priors={'sigma': 1}.",
        "trunc fcor": "That needs a PyMC model of your own: see Additive.",
        "cse": "For an effect on each category, use family='categorical'.",
        "relevel Treatment": "Put the reference level first in a categorical column.",
        "interaction": "Write a:b.",
        "mo": "Write C(x), or give s(x) a shape=.",
        "me mi": "Measurement error and imputation need a PyMC model of your own: see Additive.",
        "gr": "Write (1|g), or re(g, by=h) for one sd for each level of h.",
        "mm mmc": "Multiple membership needs a PyMC model of your own: see Additive.",
        "dummy": "Write I(g == 'a') for one level's indicator.",
        "random ranef frailty cluster Error pdIdent": "Write (1|g) for a random intercept.",
        "us rr pdSymm pdLogChol pdNatural unstr corSymm": "Write (1 + x|g) for correlated effects.",
        "diag pdDiag pdBlocked": "Write (1 + x||g) for independent effects.",
        "cosy corCompSymm pdCompSymm": "Write (1|g): a random intercept is compound symmetry.",
        "ar1 ou acor corAR1 corCAR1": "Write ar(t), or ar(t, by=g) for several series.",
        "ma arma corARMA toep": "Only first-order autocorrelation is built in: ar(t, by=g).",
        "corExp corGaus corSpher corRatio corLin Matern": "Write gp(a, b) with a kernel=.",
        "car sar icar": "Write mrf(region, graph=W), with W in constants=.",
        "varIdent varPower varExp varFixed varConstPower varConstProp varComb": (
            "Give the noise a formula, as in ['y ~ s(x)', 'sigma ~ g'], or pass weights= to fit."
        ),
        "bf lf": "Give a list of formulas, as in ['y ~ s(x)', 'sigma ~ s(x)'].",
        "nlf SSlogis SSasymp": "Nonlinear parameters need a PyMC model of your own: see Additive.",
        "mvbind": "Fit one model for each response.",
    }
)

OPTIONS_INSTEAD = _table(
    {
        "sp": "Pin the term's sd instead, as in priors={'s(x)': 0.5}, or write fx=TRUE for sp=0",
        "d": "Write te(a, b, t, d=(2, 1)) for a margin of several inputs",
        "df": "Write k=df + 1 with fx=TRUE for so many degrees of freedom",
        "mc": "ti() centres every margin. For fewer constraints, write te() and drop main effects",
        "np": "The penalties do not depend on how a margin is parameterised, so leave it out",
        "ord": "Write s(a) + s(b) for the main effects, and ti(a, b) for the interaction",
        "cov": "Write kernel=",
        "iso": "The inputs share one length scale, so scale() each, or write te(a, b)",
        "k m c gr": "Leave it out: this term sizes its own basis",
    }
)

BASES_INSTEAD = _table(
    {
        "so sf sw": "There is no soap film. Write s(a, b), with by= for parts that are cut off",
        "mrf": "Write mrf(region, graph=W, mix=1), with W in constants=, or leave out mix for BYM2",
        "mpi": "Write s(x, shape='increasing')",
        "mpd": "Write s(x, shape='decreasing')",
        "cx": "Write s(x, shape='convex')",
        "cv": "Write s(x, shape='concave')",
        "micx": "Write s(x, shape=('increasing', 'convex'))",
        "micv": "Write s(x, shape=('increasing', 'concave'))",
        "mdcx": "Write s(x, shape=('decreasing', 'convex'))",
        "mdcv": "Write s(x, shape=('decreasing', 'concave'))",
    }
)

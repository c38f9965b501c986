"""Names from mgcv, brms, lme4, nlme and others that are lacking here, and what to write instead."""

import re
from collections.abc import Callable


def _table(advice: dict[str, str]) -> Callable[[str], str | None]:
    """A look-up, in which each key lists regular expressions, and the first that matches counts."""
    patterns = {re.compile("|".join(names.split())): text for names, text in advice.items()}
    return lambda name: next((text for p, text in patterns.items() if p.fullmatch(name)), None)


instead_of_function = _table(
    {
        "hsgp": "Use gp(x) for a Gaussian process.",
        "bs ns cr cc lo rcs pb [lp]spline splines.bs": "Use s(x) for a spline.",
        "cs": "Use s(x) for a spline, (1|g) for compound symmetry, or family='categorical'.",
        "polym": "Write poly(a, 2) * poly(b, 2), or te(a, b).",
        "center standardize": "Use scale(x), or scale(x, scale=FALSE) to centre alone.",
        "cut ifelse np.where lag diff rank mean sd median min max round is.na as.Date": (
            "Compute that column beforehand."
        ),
        "seq rep nrow length range quantile": "Compute it beforehand, and pass it in constants=.",
        "as.logical": "Write I(x != 0).",
        "droplevels": "Leave it out: unused levels are dropped.",
        "logit qlogis": "Write log(x / (1 - x)).",
        "plogis inv_logit expit": "Write I(1 / (1 + exp(-x))).",
        "as.character": "Write C(x) for a factor.",
        "sos": "Write s(lat, lon, bs='sos').",
        "strata": "For a baseline hazard in each level, add s(time, by=g) to a cox model.",
        "tt": "For an effect that varies with time, write s(time, by=x) in a cox model.",
        "(resp_)?cens": "Write censored(y, status) on the left.",
        "(resp_)?trials": "Write p(successes, trials) on the left.",
        "(resp_)?weights": "Pass weights= to fit.",
        "(resp_)?se": "Pass weights=1 / se**2 to fit, with priors={'sigma': 1}.",
        "(resp_)?rate": "Add offset(log(exposure)) on the right.",
        "(resp_)?(thres|cat)": "Leave it out: the response's levels decide the categories.",
        "(resp_)?subset": "Fit those rows alone.",
        "(resp_)?trunc": "Write floor(x) to round down. For a truncated response, see Additive.",
        "(resp_)?(vint|vreal|dec|index) fcor": "That needs a PyMC model of your own: see Additive.",
        "cse": "For an effect on each category, use family='categorical'.",
        "relevel Treatment": "Put the reference level first in a categorical column.",
        "interaction": "Write a:b.",
        "mo": "Write C(x), or give s(x) a shape=.",
        "me mi": "Measurement error and imputation need a PyMC model of your own: see Additive.",
        "gr": "Write (1|g), or re(g, by=h) for one sd for each level of h.",
        "mm mmc": "Multiple membership needs a PyMC model of your own: see Additive.",
        "dummy": "Write I(g == 'a') for one level's indicator.",
        "random ranef frailty cluster Error pdIdent": "Write (1|g) for a random intercept.",
        "us rr pd(Mat|Symm|LogChol|Natural) unstr corSymm": "Write (1 + x|g), which is correlated.",
        "(hom)?diag pdDiag pdBlocked": "Write (1 + x||g) for independent effects.",
        "cosy homcs (cor|pd)CompSymm": "Write (1|g): a random intercept is compound symmetry.",
        "ar1 ou acor corAR1 corCAR1": "Write ar(t), or ar(t, by=g) for several series.",
        "ma arma corARMA toep": "Only first-order autocorrelation is built in: ar(t, by=g).",
        "cor(Exp|Gaus|Spher|Ratio|Lin|Spatial) Matern": "Write gp(a, b) with a kernel=.",
        "car sar icar": "Write mrf(region, graph=W), with W in constants=.",
        "var[A-Z].+": "Give the noise a formula, as in ['y ~ s(x)', 'sigma ~ g'], or weights=.",
        "bf lf": "Give a list of formulas, as in ['y ~ s(x)', 'sigma ~ s(x)'].",
        "nlf SS.+": "Give s(x) a shape=, or put nonlinear parameters in PyMC: see Additive.",
        "mvbind": "Fit one model for each response.",
    }
)

instead_of_option = _table(  # by function:option
    {
        ".+:sp": "Pin the term's sd instead, as in priors={'s(x)': 0.5}, or write fx=TRUE for sp=0",
        ".+:d": "Write te(a, b, t, d=(2, 1)) for a margin of several inputs",
        ".+:df": "Write k=df + 1 with fx=TRUE for so many degrees of freedom",
        ".+:mc": "ti() centres every margin. Otherwise write te(), and drop the main effects",
        ".+:np": "The penalties do not depend on how a margin is parameterised, so leave it out",
        ".+:ord": "Write s(a) + s(b) for the main effects, and ti(a, b) for the interaction",
        "gp:cov": "Write kernel=",
        "gp:iso": "The inputs share one length scale, so scale() each, or write te(a, b)",
        "gp:(k|m|c|gr|scale|cmc)": "Leave it out: this term sizes and scales its own basis",
        "ar:(time|gr|p|cov)": "Write ar(t, by=g). Only the first order is built in",
        ".+:constraints? t.:shape": "Write s(x, shape=). Only a curve can have a shape",
    }
)

instead_of_basis = _table(
    {
        "so sf sw": "There is no soap film. Write s(a, b), with by= for parts that are cut off",
        "mrf": "Write mrf(region, graph=W, mix=1), with W in constants=, or leave out mix for BYM2",
        "mpi(By)?": "Write s(x, shape='increasing')",
        "mpd(By)?": "Write s(x, shape='decreasing')",
        "cx(By)?": "Write s(x, shape='convex')",
        "cv(By)?": "Write s(x, shape='concave')",
        "micx(By)?": "Write s(x, shape=('increasing', 'convex'))",
        "micv(By)?": "Write s(x, shape=('increasing', 'concave'))",
        "mdcx(By)?": "Write s(x, shape=('decreasing', 'convex'))",
        "mdcv(By)?": "Write s(x, shape=('decreasing', 'concave'))",
        "mi[sf]o": "Write s(x, shape='increasing'), with pc= at the point where it is zero",
        "[di]?po cpop": "For a positive curve, give the family link='log'",
        "lmpi lipl te[dsc].+ tism[id]": "Only a whole curve can have a shape: s(x, shape=)",
    }
)

"""What R's and other libraries' names for families mean here. The nearest spelling can mislead."""

import re

_BOTH = 'with a formula for each parameter, as in ["y ~ s(x)", "~ s(x)"]'
_NO_QUASI = "A posterior needs a likelihood, and a quasi family has none."
_ADVICE = {
    "normal no": "Use family='gaussian'.",
    "gaulss": f"Use family='gaussian', {_BOTH}.",
    "scat student studentt tf": "Use family='t'.",
    "logistic logit": "Use family='bernoulli'.",
    "probit": "Use family='bernoulli' with link='probit'.",
    "nb negbin negbinomial nbinom nbinom2 nbi glmnb": "Use family='negativebinomial'.",
    "gamma": "Use family='gamma', whose default link is the log.",
    "gammals": f"Use family='gamma', {_BOTH}.",
    "exponential": "Use family='gamma' with priors={'alpha': 1}.",
    "betar betafamily betareg be": "Use family='beta', or 'ordered_beta' with exact 0s or 1s.",
    "ordbeta ordbetareg zeroinflatedbeta zerooneinflatedbeta zoib beinf": (
        "Use family='ordered_beta'."
    ),
    "inversegaussian invgauss ig": "Use family='wald'.",
    "tw compoundpoisson": "Use family='tweedie'. To fix its power, add priors={'power': 1.5}.",
    "twlss": f"Use family='tweedie', {_BOTH}.",
    "ocat ordinal ordered polr clm orderedlogit orderedlogistic": "Use family='cumulative'.",
    "orderedprobit": "Use family='cumulative' with link='probit'.",
    "multinom multinomial softmax": "Use family='categorical', with one row an observation.",
    "zip ziplss": (
        f"Use family='hurdle_poisson', {_BOTH}: that is the model of mgcv's ziP and ziplss. For a "
        "mixture in which the counts have zeros too, use family='zero_inflated_poisson'."
    ),
    "zinb zinbi zeroinflatednegbinomial": "Use family='zero_inflated_negativebinomial'.",
    "zap": "Use family='hurdle_poisson'.",
    "zigamma zaga": "Use family='hurdle_gamma'.",
    "gevlss genextreme genextremevalue": f"Use family='gev', {_BOTH}.",
    "gumbls gumbel": "Use family='gev' with priors={'xi': 0}.",
    "sinharcsinh shasho shasho2 skewnormal bccg bct bcpe lms": (
        f"For skewed data and centile charts, use family='shash', {_BOTH}."
    ),
    "coxph": "Use family='cox', with Surv(time, event) as the response.",
    "cnorm tobit": "Use family='gaussian', with censored(y, status) as the response.",
    "quasipoisson nbinom1": (
        f"{_NO_QUASI} For overdispersed counts use family='negativebinomial', and for amounts "
        "that are not whole, family='tweedie'."
    ),
    "quasibinomial betabinomial": (
        "For overdispersed successes, use family='binomial' and add re(row), with a column that "
        "numbers the rows. For a proportion without trials, use family='beta' or 'ordered_beta'."
    ),
    "quasi": f"{_NO_QUASI} For a variance that is a power of the mean, use family='tweedie'.",
}


def advice_for(name: str) -> str | None:
    """The family to use for another library's `name`, which may be written as a call."""
    key = re.sub(r"[\W_]", "", name.partition("(")[0].rpartition("::")[2]).casefold()
    return next((advice for names, advice in _ADVICE.items() if key in names.split()), None)

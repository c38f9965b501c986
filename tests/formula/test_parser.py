import builtins
import math
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gampymc.data.expression import ArrayMapper, x
from gampymc.data.observations import Outcome
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.formula.parsing.parser import parse
from gampymc.formula.terms.factor_smooths import FactorSmooth
from gampymc.formula.terms.groups import RandomEffect
from gampymc.formula.terms.processes import GaussianProcess
from gampymc.formula.terms.smooths import Smooth, Surface, Tensor
from gampymc.formula.terms.varying import By

A, B, G, H = x["a"], x["b"], x["g"], x["h"]
DATA = {
    "a": np.array([0.5, 1.5, 2.5, 4.0]),
    "b": np.array([1.1, 0.2, 3.0, 0.7]),
    "g": list("uvuv"),
    "h": list("ppqq"),
    "day": np.arange("2020-01-01", "2020-01-05", dtype="datetime64[D]"),
}
TABLE = Table.read(DATA)


def tensor(label, k=(None, None), period=(None, None)):
    margins = (Smooth(label, *each) for each in zip((A, B), k, (None, None), period, strict=True))
    return Tensor(label, tuple(margins), interaction_only=label.startswith("ti"))


def terms(right):
    return parse(f"y ~ {right}")[1].resolve(TABLE)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("s( a,k = 12 )", Smooth("s(a)", A, k=12)),
        ("s(log(a), bs='cr')", Smooth("s(log(a))", np.log(A))),
        ("s(a, knots=c(-1, 1/2, 3))", Smooth("s(a)", A, knots=(-1, 0.5, 3))),
        ('s(a, bs="cc", period=2*pi)', Smooth("s(a)", A, period=2 * math.pi)),
        ("s(a, b, k=30, bs='tp')", Surface("s(a, b)", (A, B), k=30)),
        ("te(a, b, k=5)", tensor("te(a, b)", (5, 5))),
        ("ti(a, b, k=[4, 6])", tensor("ti(a, b)", (4, 6))),
        ("te(a, b, period=(None, 24))", tensor("te(a, b)", period=(None, 24))),
        ("te(a, b, bs=c('cc', 'cr'), period=7)", tensor("te(a, b)", period=(7, None))),
        ("t2(a, b, k=c(5, -1), full=TRUE)", tensor("t2(a, b)", (5, None))),
        ("s(a, k=-1, fx=F, by=NA, m=NA)", Smooth("s(a)", A)),
        ("s(a, k=7L)", Smooth("s(a)", A, k=7)),
        ("s(a, fx=T)", Smooth("s(a)", A, k=10, fixed=True)),
        ("s(a, m=1, bs='cs')", Smooth("s(a)", A, order=1, shrink=True)),
        ("s(a, bs='bs', m=c(3, 1))", Smooth("s(a)", A, order=1)),
        ("s(a, bs='bs', m=3)", Smooth("s(a)", A)),
        ("s(a, bs='cp', m=c(2, 3), period=4)", Smooth("s(a)", A, period=4, order=3)),
        ("s(a, b, bs='ds', m=c(1, .5))", Surface("s(a, b)", (A, B), order=1)),
        ("s(a, b, pc=list(b=2, a=1))", Surface("s(a, b)", (A, B), point=(1, 2))),
        ("s(a, bs='gp', k=9)", GaussianProcess("s(a)", (A,), "matern32", k=9)),
        ("s(a, bs='gp', m=c(2, 3))", GaussianProcess("s(a)", (A,), "ou", 3)),
        ("s(g, bs='re', k=2)", RandomEffect("re(g)", G)),
        ("s(g, bs='re', by=h)", RandomEffect("re(g, by=h)", G, by=H)),
        ("s(g, bs='re', by=a)", RandomEffect("re(g, a)", G, A)),
        (
            "s(a, g, bs='fs', xt=list(bs='cc'), period=4)",
            FactorSmooth("fs(a, g)", Smooth("fs(a, g)", A, period=4), (G,)),
        ),
        (
            "t2(g, a, bs=c('re', 'tp'), k=c(2, 4), m=1)",
            FactorSmooth("t2(g, a)", Smooth("t2(g, a)", A, k=4, order=1), (G,)),
        ),
        ("s(g, a, bs='sz')", FactorSmooth("s(g, a)", Smooth("s(g, a)", A), (G,), True)),
        ("ti(a, k=6)", Smooth("ti(a)", A, k=6)),
        ("gp(a, b)", GaussianProcess("gp(a, b)", (A, B))),
        (
            "gp(a, kernel='periodic', corrlen=.5, period=7, energy=0.9)",
            GaussianProcess("gp(a)", (A,), "periodic", 0.5, 7, 0.9),
        ),
        ("re(g)", RandomEffect("re(g)", G)),
        ("(1|g)", RandomEffect("re(g)", G)),
        ("s(g, bs='re')", RandomEffect("re(g)", G)),
        ("re(g, a)", RandomEffect("re(g, a)", G, A)),
        ("(0 + a | g)", RandomEffect("re(g, a)", G, A)),
        ("s(a, g, bs='re')", RandomEffect("re(g, a)", G, A)),
        ("s(g, h, bs='re')", RandomEffect("re(g:h)", ArrayMapper("cross", (G, H)))),
        ("(1|g/h)", RandomEffect("re(g:h)", ArrayMapper("cross", (G, H)))),
        ("fs(a, g, k=5)", FactorSmooth("fs(a, g)", Smooth("fs(a, g)", A, k=5), (G,))),
        ("s(a, g, bs='fs')", FactorSmooth("fs(a, g)", Smooth("fs(a, g)", A), (G,))),
        ("s(a, by=b, k=5)", By("s(a, by=b)", Smooth("s(a, by=b)", A, k=5), B, False)),
        ("gp(a, by=g)", By("gp(a, by=g)", GaussianProcess("gp(a, by=g)", (A,)), G, True)),
    ],
)
def test_penalised_terms(text, expected):
    assert terms(text)[-1] == expected


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("1", "Intercept"),
        ("a*b", "Intercept a b a:b"),
        ("0 + a", "a"),
        ("a - 1", "a"),
        ("-1 + a + a", "a"),
        ("a*b - b", "Intercept a a:b"),
        ("g/a", "Intercept g g:a"),
        ("(a + b + g)^2 - b:a", "Intercept a b g a:g b:g"),
        ("s(a) + g + C(g) + I(a^2)", "Intercept g I(a^2) s(a)"),
        ("a +\n  (1|g/h)", "Intercept a re(g) re(g:h)"),
    ],
)
def test_the_algebra_of_terms(text, labels):
    assert [term.label for term in terms(text)] == labels.split()


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("(a||g)", "re(g); re(g, a)"),
        ("(1 + a + h || g)", "re(g); re(g, a); re(g, h)"),
        ("(a*b - 1||g)", "re(g, a); re(g, b); re(g, a:b)"),
        ("(a||g/h)", "re(g); re(g, a); re(g:h); re(g:h, a)"),
        ("(I(a > 1 | b > 1)||g)", "re(g); re(g, I(a > 1 | b > 1))"),
        ("(I(a > 1 || b > 1)|g)", "re(g, 1 + I(a > 1 || b > 1))"),
        ("(a|g)", "re(g, 1 + a)"),
        ("(1+a|g)", "re(g, 1 + a)"),
        ("re(g, 1 + a)", "re(g, 1 + a)"),
        ("(0 + a + log(b)|g)", "re(g, 0 + a + log(b))"),
        ("(0 + h|g)", "re(g, 0 + h)"),
        ("(a|g/h)", "re(g, 1 + a); re(g:h, 1 + a)"),
        ("re(g, a, by=h)", "re(g, a, by=h)"),
        ("s(b, by=g) + (a|g)", "s(b, by=g); re(g, 1 + a)"),
        ("s(b, by=g) + re(g, by=h)", "s(b, by=g); re(g, by=h)"),
        ("s(b, by=g) + (0 + a||g)", "g; s(b, by=g); re(g, a)"),
    ],
)
def test_group_terms(text, labels):
    assert [term.label for term in terms(text)] == ["Intercept", *labels.split("; ")]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("(a|g)", {"Intercept": np.ones(4), "a": DATA["a"]}),
        ("(0 + a + b|g)", {"a": DATA["a"], "b": DATA["b"]}),
        ("(0 + h|g)", {"h[p]": [1, 1, 0, 0], "h[q]": [0, 0, 1, 1]}),
        (
            "(h*a|g)",
            {"Intercept": np.ones(4), "h[q]": [0, 0, 1, 1], "a": DATA["a"]}
            | {"h:a[q]": [0, 0, 2.5, 4]},
        ),
    ],
)
def test_correlated_effects_are_laid_out_level_by_level(text, columns):
    basis, effects = terms(text)[-1].basis(TABLE), np.column_stack(list(columns.values()))
    in_u = np.array([[1], [0], [1], [0]])
    assert_allclose(basis.rows(TABLE).dense(), np.hstack([in_u * effects, (1 - in_u) * effects]))
    assert basis.names == tuple(f"{level}:{name}" for level in "uv" for name in columns)
    assert not basis.rows(Table.read(DATA | {"g": ["new"] * 4})).dense().any()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I(2*a^2 - -b/4)", 2 * DATA["a"] ** 2 + DATA["b"] / 4),
        ("I(-a^2)", -(DATA["a"] ** 2)),
        ("np.log(a + 1e-1)", np.log(DATA["a"] + 0.1)),
        ("sin(2*pi*a/7)", np.sin(2 * np.pi * DATA["a"] / 7)),
        ("pmax(a %% 2, b)", [1.1, 1.5, 3, 0.7]),
        ("I(a > 1 & b < 1)", [0, 1, 0, 1]),
        ("I((a > 1) + (b > 0.5))", [1, 1, 2, 2]),
        ("I(g == 'u' | !(h != 'q'))", [1, 0, 1, 1]),
        ("I(day >= '2020-01-03')", [0, 0, 1, 1]),
    ],
)
def test_transforms(text, expected):
    term = terms(text)[-1]
    assert term.label == text
    assert_allclose(TABLE.numbers(*term.inputs), expected)


def test_a_column_named_pi_wins_over_the_constant():
    (mapper,) = parse("y ~ I(a * pi)")[1].inputs
    assert_allclose(mapper({"a": [2], "pi": [5]}), [10])


@pytest.mark.parametrize(
    "name",
    ["Solar.R", "lambda", "température", "s", "C", "µg", "आयु", "None", "`flow rate (m/s)`", "`~`"],
)
def test_any_column_name(name):
    bare = name.strip("`")
    outcome, predictor = parse(f"{name} ~ {name} + s({name})")
    assert outcome.value == x[bare]
    assert predictor.inputs == (x[bare], x[bare])
    assert predictor.requests[-1].resolve(TABLE)[0].label == f"s({bare})"


@pytest.mark.parametrize(
    ("left", "outcome"),
    [
        ("", None),
        ("log(a)", Outcome("log(a)", np.log(A))),
        ("p(a, b)", Outcome("a", A, trials=B)),
        ("cbind(a, b)", Outcome("a", A, trials=A + B)),
        ("g['the case']", Outcome("g", G, event="the case")),
        ("g[2]", Outcome("g", G, event=2)),
    ],
)
def test_responses(left, outcome):
    assert parse(f"{left} ~ 1")[0] == outcome


@pytest.mark.parametrize(
    ("addition", "advice"), [("cens", "censored"), ("rate", "offset"), ("resp_se", "se\\*\\*2")]
)
def test_each_addition_of_brms_has_its_own_answer(addition, advice):
    with pytest.raises(GAMError, match=advice):
        parse(f"y | {addition}(b) ~ a")


def test_a_package_before_a_function_is_left_out():
    assert parse("survival::Surv(a, b) ~ 1")[0] == parse("Surv(a, b) ~ 1")[0]
    assert [term.label for term in terms("b:stats::poly(a, 2)")][-1].endswith("poly(a, 2)")


def test_offsets():
    predictor = parse("y ~ offset(log(a)) + offset(b)")[1]
    assert predictor.offsets == predictor.inputs == (np.log(A), B)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s(a, bs='pz')", "'pz'.*'ps'"),
        ("s(a, bs='mpi')", "'mpi'.*shape='increasing'"),
        ("s(a, bs='micv')", "'increasing', 'concave'"),
        ("s(a, bs='mdcx')", "'decreasing', 'convex'"),
        ("s(a, m=c(2, 1))", "no counterpart"),
        ("s(a, b, xt=list(bnd=B), bs='so')", "no soap film"),
        ("s(a, b, m=3)", "no counterpart"),
        ("s(a, bs='gp', m=1)", "kernel that is lacking"),
        ("s(a, xt=list(max.knots=5))", "Leave it out"),
        ("s(a, fx='yes')", "TRUE or FALSE"),
        ("ti(a, b, pc=c(0, 0))", "each margin is centred"),
        ("s(a, b, bs='sz')", "takes a factor"),
        ("s(a, g, bs='fs', pc=0)", "pc= is not supported"),
        ("corAR1(a)", r"ar\(t\)"),
        ("varIdent(g)", "sigma ~ g"),
        ("corAR1(form=~1|g)", r"ar\(t\)"),
        ("nlme::varPower(form=~a)", "sigma ~ g"),
        ("SSmicmen(a, b, g)", "nonlinear parameters"),
        ("ar(a, gr=g)", r"ar\(t, by=g\)"),
        ("s(a, by=g, bs='mpdBy')", "shape='decreasing'"),
        ("te(a, b, bs='tedmi')", "a whole curve"),
        ("te(a, b, shape='convex')", "Only a curve"),
        ("a %in% g", "a:b for nesting"),
        ("log(a, 2)", "log2"),
        ("s(a, perod=2)", "'perod'.*Did you mean 'period'"),
        ("s(a, sp=2)", "'sp'"),
        ("gp(a, kernel='matern')", "Did you mean 'matern"),
        ("lgo(a)", "Did you mean 'log'"),
        ("s(a, bs='cc')", "needs period"),
        ("te(a, b, period=24)", "one entry a variable"),
        ("te(a, b, k=(4, 5, 6))", "each of the 2"),
        ("s(a, b, period=2)", "period= is not supported"),
        ("s(g, bs='re', m=3)", "m= is not supported"),
        ("s(a, b, bs='re')", "neither variable is a factor"),
        ("s(a, k=2.5)", "whole number"),
        ("s(a, k=n)", "'n'.*no Python variables"),
        ("s(a, k=9**9**9)", "not a finite number"),
        ("s(a, k=5, k=6)", "given twice"),
        ("s(a, 10)", "10 uses no column"),
        ("s()", "number of variables"),
        ("s(C(a))", "is a factor"),
        ("a + 1|g", "in brackets"),
        ("a + 1||g", "in brackets"),
        ("(0|g)", "nothing to vary by group"),
        ("(2*a||g)", "The number 2 is not a term"),
        ("re(g, 1 + a, by=h)", "take no options"),
        ("re(g, by=g)", "another factor"),
        ("re(g, by=I(a))", "another factor"),
        ("s(a):g", "by=g"),
        ("s(a) - s(a)", "subtracted"),
        ("log(s(a))", "inside a transform"),
        ("a^2", r"I\(a\^2\)"),
        ("2*a", r"I\(2 \* x\)"),
        ("a > 1", r"I\(a > 1\)"),
        ("s(poly(a, 2))", "inside a transform"),
        ("poly(a, 11)", r"s\(x\)"),
        ("poly(a, 2, coefs=1)", "degree and raw"),
        ("scale(a, center=3)", "only scale=FALSE"),
        ("C(g, Treatment)", "reference level"),
        ("s(.)", "List the terms"),
        ("0", "no term"),
        ("", "no terms"),
        ("a ~ b", "several '~'"),
        ("flow rate", "backticks"),
        ("s(a", "brackets"),
        ("s(`a)", "Close the quote"),
        ("__import__('os')", "Unknown function '__import__'"),
        ("a.__class__", "attribute"),
        ("I(a.mean())", "Unknown function 'a.mean'"),
        ("log(a).real", "cannot be read"),
        ("I(a[0])", "not allowed"),
        ("I([a for a in b])", "cannot be read"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(GAMError, match=message):
        terms(text)


def test_nothing_is_evaluated(monkeypatch):
    terms("g*a")  # Imports are done by now.
    with monkeypatch.context() as patch:
        for name in ("eval", "exec"):
            patch.delattr(builtins, name)
        found = terms("0 + h*g*log(b) + s(a, k=2*5)")
    assert len(found) == 8


def joined(operator, count):
    return operator.join(f"a{i}" for i in range(count))


@pytest.mark.parametrize(
    "text",
    [
        "a" * 30_000,
        "(" * 5000 + "a" + ")" * 5000,
        "-" * 15_000 + "a",
        "log(" * 150 + "a" + ")" * 150,
        "+".join("a" * 9000),
        joined("*", 40),
        joined(":", 7),
        f"I({joined('+', 2000)})",
        f"I({joined('&', 2000)})",
        f"{joined('+', 1500)} ~ a",
        f"({joined('+', 100)})**2",
        f"({joined('+', 100)})**6",
        "(a + b)**99999999999",
    ],
    ids=lambda text: text[:12],
)
def test_a_formula_past_the_limits_is_refused_at_once(text):
    start = time.process_time()
    with pytest.raises(GAMError):
        parse(text)
    assert time.process_time() - start < 2


def test_too_many_interactions_of_factors_are_refused_before_they_are_coded():
    table = Table.read({f"a{i}": ["u", "v"] for i in range(200)})
    text = " + ".join(f"{joined(':', 5)}:a{i}" for i in range(5, 200))
    with pytest.raises(GAMError, match="margins"):
        parse(text)[1].resolve(table)


def test_a_long_formula_within_the_limits():
    assert len(parse(f"y ~ {joined(' + ', 900)}")[1].interactions) == 901


LEAVES = st.sampled_from(
    [
        "a",
        "b",
        "g",
        "h",
        "day",
        "0",
        "1",
        "2",
        "5",
        ".5",
        "1e999",
        "'cc'",
        "'re'",
        "'u'",
        "None",
        "pi",
        "`a`",
        "()",
    ]
)
KEYWORDS = st.sampled_from(["", "", "k=", "by=", "bs=", "knots=", "period=", "kernel=", "*"])
FUNCTIONS = st.sampled_from(
    ["", *["s", "te", "ti", "gp", "re", "fs", "offset", "C", "I", "log", "c", "p"]]
)
OPERATORS = st.sampled_from([*"+++-*/:^|&>~", "==", "**", "+-"])
PHRASES = st.recursive(
    LEAVES,
    lambda inner: (
        st.tuples(inner, OPERATORS, inner).map("".join)
        | st.builds("{}[{}]".format, inner, inner)
        | st.builds(
            lambda name, first, rest: f"{name}({', '.join([first, *map(''.join, rest)])})",
            FUNCTIONS,
            inner,
            st.lists(st.tuples(KEYWORDS, inner), max_size=3),
        )
    ),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(PHRASES | st.text() | st.text("ab01s()[],+-*/:^|~=!'`. "))
def test_any_string_parses_or_is_refused(text):
    try:
        resolved = parse(text)[1].resolve(TABLE)
    except GAMError:
        return
    assert resolved
    assert all(term.label for term in resolved)

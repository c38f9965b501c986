"""mgcv's spellings of a smooth, mapped to the curve, surface, tensor and process that are here."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from gampymc.bases.shapes import SHAPES, signs_of
from gampymc.data.table import Table
from gampymc.errors import unknown, warn
from gampymc.formula import options
from gampymc.formula.parsing.call import Call
from gampymc.formula.parsing.variables import Variable
from gampymc.formula.predictor import TermRequest
from gampymc.formula.terms.adaptive import AdaptiveSmooth
from gampymc.formula.terms.factor_smooths import FactorSmooth
from gampymc.formula.terms.processes import GaussianProcess
from gampymc.formula.terms.shaped import ShapedSmooth
from gampymc.formula.terms.smooths import Smooth, Smoother, Surface, Tensor
from gampymc.formula.terms.sphere import Sphere
from gampymc.formula.terms.summation import require_plain

_SPLINES = ("ps", "cr", "tp", "cc", "cp", "bs", "ds", "ts", "cs", "sos")
_CYCLIC, _SHRINKING, _ISOTROPIC = ("cc", "cp"), ("ts", "cs"), ("tp", "ts", "ds", "sos")
_OF_MARGIN = ("bs", "period", "k", "knots", "m", "fx")
_BY_GROUP = ("k", "knots", "period", "bs", "m", "xt", "id", "full", "d")

# With fx=TRUE, k is the model itself, so it has mgcv's defaults: for s() by its inputs, and te().
_FIXED_SIZES, _FIXED_MARGIN = {1: 10, 2: 30, 3: 110}, 5

# By the first entry of mgcv's m for bs="gp", and any power: the kernel, and its length / range.
_KERNELS = {
    (2, 1): ("ou", 1.0),
    (2, 2): ("expsquared", math.sqrt(0.5)),
    (3, 1): ("matern32", math.sqrt(3)),
    (4, 1): ("matern52", math.sqrt(5)),
}


def smoother(call: Call) -> Smoother:
    """The term of s, te, ti or t2, before any ``by``."""
    label, basis = call.label(call.function), call.options.get("bs")
    if "xt" in call.options:
        raise call.error("xt= only names the basis of bs='fs' or 'sz'. Leave it out")
    if call.function == "s":
        call.count(1, 3, "s(x), s(a, b) or s(a, b, c); te() takes more")
    else:
        call.count(1, 8, f"{call.function}(a, b), with at most 8 variables")
    if call.function == "s" and basis == "gp":
        return _process(call, label)
    if call.function == "s" and basis == "ad":
        term = _adaptive(call, label)
    elif call.function == "s" or len(call.margin_variables()) == 1:  # ti(x) is a plain smooth.
        m = call.options.get("m")
        bends_only = basis in (None, "tp", "ts") and isinstance(m, tuple) and m[1:] == (0,)
        term = _isotropic(call, label, call.variables, basis, m[0] if bends_only else m)  # type: ignore[index]
        term = replace(term, bends_only=bends_only)
    else:
        term = _tensor(call, label)
    point = _point(call)
    if point and call.function == "ti" and isinstance(term, Tensor):
        raise call.error("pc= is not supported, since each margin is centred. Write te()")
    shrink = any(each in _SHRINKING for each in (basis if isinstance(basis, tuple) else [basis]))
    term = replace(term, point=point, shrink=shrink)
    return _with_shapes(call, term) if "shape" in call.options else term


def _with_shapes(call: Call, term: Smoother) -> Smooth:
    """The penalty is on the derivative above the highest that is constrained."""
    call.allow("shape", "k", "knots", "by", "bs", "pc", "id", context="with shape=")
    if not isinstance(term, Smooth):
        raise call.error("shape= is for a curve in one variable. Give each its own s()")
    if term.shrink:
        raise call.error("a curve with a shape can vanish as it is. Leave out bs")
    given = call.options["shape"]
    shapes = given if isinstance(given, tuple) else (given,)
    for shape in shapes:
        if not isinstance(shape, str) or shape not in SHAPES:
            raise unknown("shape", shape, SHAPES)
    if not shapes or len(signs := signs_of(shapes)) < len(shapes):
        raise call.error("give one shape, or a direction and a bend, as ('increasing', 'concave')")
    return ShapedSmooth(**vars(replace(term, order=max(signs) + 1)), shapes=shapes)


def has_group_margin(call: Call) -> bool:
    """Whether it is a tensor product with a margin that is ``bs="re"``."""
    return call.function in ("te", "ti", "t2") and "re" in call.margins("bs")


def factor_smooth(call: Call) -> TermRequest:
    """``fs(x, g)``, or ``s(x, g, bs="fs")``. The group is the last factor, or the last variable."""
    call.allow(*_BY_GROUP, context="for a curve in each group")
    variables = call.count(2, 4, "fs(x, g), or fs(a, b, g) for surfaces")
    likely = next((v for v in variables if v.role == "factor"), variables[-1])
    request = TermRequest.of(_curves(call, likely), likely.input)
    check = partial(_check_last_is_group, call) if call.function == "s" else None
    return replace(request, resolve=partial(_curves_of_factor, call, likely), check=check)


def _check_last_is_group(call: Call, table: Table) -> None:
    """mgcv finds the factor in any place. Where there is none, another may be meant as it."""
    *others, last = variables = call.variables
    require_plain([v.input for v in variables], table)
    if any(v.is_factor(table, group=True) for v in variables):
        return
    whole = [v for v in others if table.kind(v.input) in ("integer", "boolean")]
    unfit = table.kind(last.input) in ("number", "date")
    rivals = whole if unfit else [v for v in whole if _more_like_ids(v, last, table)]
    if not rivals:
        return
    spelled = (
        f"fs({', '.join(v.label for v in variables if v != group)}, {group.label}) for a curve in "
        f"each {group.label}"
        for group in (rivals[0], last)
    )
    fault = f"no variable is a factor, and {rivals[0].label} looks like the group"
    fix = f"Write {', or '.join(spelled)}"
    if unfit:
        raise call.error(f"{fault}, though it is not the last. {fix}")
    warn(f"In {call.text}, {fault}, but the last, {last.label}, is taken for it. {fix}.")


def _more_like_ids(a: Variable, b: Variable, table: Table) -> bool:
    """Whether only a's rows come in blocks, or a has more values, with gaps, that recur along b."""
    own, other = table.numbers(a.input), table.numbers(b.input)
    values, count = np.unique(own), len(np.unique(other))
    if np.count_nonzero(np.diff(other)) < count:
        return False
    blocks = np.count_nonzero(np.diff(own)) < len(values) < len(own)
    gaps = len(np.unique(np.diff(values))) > 1
    return bool(blocks or (gaps and count < len(values) <= 2 * len(own) / count))


def _curves_of_factor(call: Call, likely: Variable, table: Table) -> list[FactorSmooth]:
    factors = (v for v in reversed(call.variables) if v.is_factor(table, group=True))
    return [_curves(call, next(factors, likely))]


def _curves(call: Call, group: Variable) -> FactorSmooth:
    along = [v for v in call.variables if v != group]
    label = f"fs({', '.join(v.label for v in (*along, group))})"
    term = _isotropic(call, label, along, _inner_basis(call), *call.get("m"))
    return FactorSmooth(label, term, (group.input,))


def group_tensor(call: Call) -> TermRequest:
    """A tensor product with a random factor as one margin."""
    call.allow(*set(_BY_GROUP) - {"xt"}, context="with a margin that is bs='re'")
    margins = zip(call.margin_variables(), call.margins("bs"), strict=True)
    groups = [v for variables, bs in margins if bs == "re" for v in variables]
    if len(groups) != 1 or len(call.variables) == 1:
        raise call.error("one margin can be bs='re', beside others. Write a:b for two factors")
    term = _tensor(call, call.label(call.function))
    if len(term.margins) == 1 and not term.interaction_only:
        term = replace(term.margins[0], id=term.id)
    return TermRequest.of(FactorSmooth(term.label, term, (groups[0].input,)), groups[0].input)


def sum_to_zero(call: Call) -> TermRequest:
    """``s(x, g, bs="sz")``, whose variables may come in any order."""
    call.allow(*_BY_GROUP, context="with bs='sz'")
    return TermRequest(tuple(call.count(2, 6, "s(x, g, bs='sz')")), partial(_sum_to_zero, call))


def _sum_to_zero(call: Call, table: Table) -> list[FactorSmooth]:
    groups = [v for v in call.variables if v.is_factor(table)]
    along = [v for v in call.variables if v not in groups]
    if not groups or not 1 <= len(along) <= 3:
        raise call.error(
            "bs='sz' takes a factor and 1 to 3 numbers. Write C(g) for numbered groups"
        )
    term = _isotropic(call, call.label("s"), along, _inner_basis(call), *call.get("m"))
    return [FactorSmooth(term.label, term, tuple(v.input for v in groups), sum_to_zero=True)]


def _inner_basis(call: Call) -> Any:
    """The basis that ``xt`` names: as text, or as ``list(bs=)``."""
    named = call.options.get("xt")
    if isinstance(named, Mapping) and set(named) == {"bs"}:
        return named["bs"]
    if not isinstance(named, str | None):
        raise call.error("xt= only names the basis, as in xt='cc' or xt=list(bs='cc')")
    return named


def _isotropic(call: Call, label: str, variables: list[Variable], basis: Any, m: Any) -> Smoother:
    given = call.options | {"bs": basis, "m": m}
    term = _spline(call, label, variables, given, _FIXED_SIZES[len(variables)])
    return replace(term, id=call.options.get("id"))


def _spline(
    call: Call, label: str, variables: list[Variable], given: dict[str, Any], fixed_size: int
) -> Smooth | Surface:
    """A curve or a surface with the `given` options, which stands alone or is a margin."""
    basis, period, k, knots, m, fx = map(given.get, _OF_MARGIN)
    inputs, fixed = call.numeric(*variables), options.flag(label, "fx", fx)
    _check_basis(call, basis, period)
    if len(inputs) > 1 and basis not in (None, *_ISOTROPIC):
        advice = "Give one bs a margin" if "d" in call.options else "Use te() for others"
        raise call.error(f"bs={basis!r} is not supported: a surface is 'tp'. {advice}")
    if basis == "sos" and (len(inputs) != 2 or m not in (None, -1, 0, 2)):
        raise call.error("bs='sos' takes a latitude and a longitude, and no m")
    order = 2 if basis == "sos" else _order(call, basis, m, len(inputs))
    k = _size(k, fixed_size if fixed and knots is None else None)
    if len(inputs) == 1:
        return Smooth(label, inputs[0], k, knots, period, order, fixed)
    for name, value in (("knots", knots), ("period", period)):
        if value is not None:
            raise call.error(f"{name}= is not supported for a surface, only for a curve. Remove it")
    return (Sphere if basis == "sos" else Surface)(label, inputs, k, order, fixed)


def _adaptive(call: Call, label: str) -> Smoother:
    """As in mgcv, ``m`` is the number of sds."""
    call.allow("bs", "k", "knots", "m", "by", "id", "pc", context="with bs='ad'")
    (input,) = call.numeric(*call.count(1, 1, "s(x, bs='ad'): only a curve can be adaptive"))
    k, knots, m, id = call.get("k", "knots", "m", "id")
    return AdaptiveSmooth(label, input, _size(k, None), knots, sds=m, id=id)


def _tensor(call: Call, label: str) -> Any:
    """The product of the margins that are not random factors."""
    options.flag(label, "full", call.options.get("full"))
    each = {name: call.margins(name) for name in _OF_MARGIN}
    if isinstance(shared := call.options.get("period"), int | float):
        if not any(basis in _CYCLIC for basis in each["bs"]):
            raise call.error("period needs one entry a variable, as in period=(None, 24)")
        each["period"] = tuple(shared if basis in _CYCLIC else None for basis in each["bs"])
    margins = []
    for i, variables in enumerate(call.margin_variables()):
        given = {name: values[i] for name, values in each.items()}
        if given["bs"] != "re":
            margins.append(_spline(call, label, variables, given, _FIXED_MARGIN ** len(variables)))
        elif (given["period"], given["knots"]) != (None, None):
            raise call.error("the margin that is bs='re' takes None for its period and knots")
    return Tensor(label, tuple(margins), call.function == "ti", id=call.options.get("id"))


def _check_basis(call: Call, basis: Any, period: Any) -> None:
    if basis in ("ad", "gp"):
        raise call.error(f"bs={basis!r} is only for s(), alone or with by=. Here, leave it out")
    if basis in ("fs", "sz"):
        raise call.error(f"bs={basis!r} is only for s(). A margin that is a factor takes bs='re'")
    if basis is not None and basis not in _SPLINES:
        whole = call.function == "s" and basis == call.options.get("bs")
        others = ("gp", "re", "fs", "sz", "ad") if whole else ()
        raise unknown(f"{call.function}() basis", basis, (*_SPLINES, *others))
    if basis in _CYCLIC and period is None:
        raise call.error(
            f"bs={basis!r} needs period=, since a period is never guessed from the data"
        )


def _size(k: Any, default: int | None) -> Any:
    """mgcv's k=-1 asks for the default."""
    return default if k is None or k == -1 else k


def _order(call: Call, basis: Any, m: Any, dimensions: int) -> int:
    """The order of the penalised derivative, from an ``m`` whose meaning depends on the basis."""
    given = [each for each in (m if isinstance(m, tuple) else [m]) if each is not None]
    if not given:
        return 2
    match basis, options.numbers(call.text, "m", given, 1).tolist():
        case "bs", [degree]:
            order = degree - 1 if degree > 1 else 0
        case "bs", [degree, order] if degree > 1:
            pass
        case "ps" | "cp", [pieces, order] if pieces > 0:
            pass
        case "ds", [order, shift] if shift == (dimensions - 1) / 2 * (order == 1):
            pass
        case _, [order]:
            pass
        case _:
            order = 0
    if order not in (1, 2, 3)[: 3 if dimensions == 1 else 2]:
        raise call.error(
            f"m={m} has no counterpart. A curve is cubic, with a penalty on derivative 1, 2 or 3, "
            "and a surface has one on derivative 1 or 2. Leave out bs, and give that number as m"
        )
    return int(order)


def _point(call: Call) -> tuple[Any, ...] | None:
    """``pc``: a number, or a date as text, for each variable, in order or by name."""
    given, labels = call.options.get("pc"), [v.label for v in call.variables]
    if given is None:
        return None
    if isinstance(given, Mapping):
        given = tuple(map(given.get, labels)) if len(given) == len(labels) else ()
    values = given if isinstance(given, tuple) else (given,)
    plain = (isinstance(v, str) or (isinstance(v, Real) and math.isfinite(v)) for v in values)
    if len(values) != len(labels) or not all(plain):
        raise call.error("pc needs one number for each variable, or a date such as '2020-03-01'")
    return tuple(v if isinstance(v, str) else float(v) for v in values)


def _process(call: Call, label: str) -> Smoother:
    """mgcv's ``m`` is the kernel, its range and its power. With no range, that is learned."""
    call.allow("bs", "k", "m", "by", "period", context="with bs='gp'")
    k, m, period = call.get("k", "m", "period")
    given = options.numbers(label, "m", m if isinstance(m, tuple) else [m or 3], 1).tolist()
    kind, reach, power = [*given, *(3, -1, 1)[len(given) :]][:3]
    if (abs(kind), power) not in _KERNELS or len(given) > 3:
        raise call.error(f"m={m} is a kernel that is lacking. Write gp(x, kernel=, corrlen=)")
    kernel, factor = _KERNELS[abs(kind), power]
    corrlen = factor * reach if reach > 0 else None
    inputs = call.numeric(*call.variables)
    return GaussianProcess(label, inputs, kernel, corrlen, period, k=_size(k, None))

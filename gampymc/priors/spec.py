"""A PyMC distribution as plain data: its public name, and the arguments of its `dist`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gampymc.arrays import Floats
from gampymc.errors import GAMError

# The keywords of each `dist`, in the order of its Op's parameters. "1/" marks a parameter that is
# the keyword's reciprocal, and "" one that is no keyword.
KEYWORDS = {
    "AsymmetricLaplace": ("b", "kappa", "mu"),
    "Beta": ("alpha", "beta"),
    "Cauchy": ("alpha", "beta"),
    "ExGaussian": ("mu", "sigma", "nu"),
    "Exponential": ("1/lam",),
    "Gamma": ("alpha", "1/beta"),
    "Gumbel": ("mu", "beta"),
    "HalfCauchy": ("beta",),
    "HalfNormal": ("", "sigma"),
    "HalfStudentT": ("nu", "sigma"),
    "Interpolated": ("x_points", "pdf_points", ""),
    "InverseGamma": ("alpha", "beta"),
    "Kumaraswamy": ("a", "b"),
    "Laplace": ("mu", "b"),
    "Logistic": ("mu", "s"),
    "LogNormal": ("mu", "sigma"),
    "Mixture": ("w", "comp_dists"),
    "Moyal": ("mu", "sigma"),
    "Normal": ("mu", "sigma"),
    "Pareto": ("alpha", "m"),
    "Rice": ("b", "sigma"),
    "SkewNormal": ("mu", "sigma", "alpha"),
    "SkewStudentT": ("a", "b", "mu", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
    "Triangular": ("lower", "c", "upper"),
    "Truncated": ("dist", "lower", "upper"),
    "TruncatedNormal": ("mu", "sigma", "lower", "upper"),
    "Uniform": ("lower", "upper"),
    "VonMises": ("mu", "kappa"),
    "Wald": ("mu", "lam", "alpha"),
    "Weibull": ("alpha", "beta"),
}


@dataclass(frozen=True, eq=False)
class DistributionSpec:
    """``pm.<name>.dist(**arguments, shape=shape)``, for one of the distributions in `KEYWORDS`.

    An argument is an array, a `DistributionSpec`, or a tuple of those.
    """

    name: str
    arguments: dict[str, Any]
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        if self.name not in KEYWORDS or list(self.arguments) != _keywords(self.name):
            raise GAMError(f"{self.name}({', '.join(self.arguments)}) is no known distribution.")

    @classmethod
    def of(cls, variable: Any) -> "DistributionSpec | None":
        """The distribution as data, or None if some part of it is not in `KEYWORDS`."""
        name = name_of(variable)
        if name is None:
            return None
        numbers = map(evaluate, parameters(variable))
        parts = tuple(map(cls.of, components(variable)))
        if None in parts:
            return None
        arguments: dict[str, Any] = {}
        for keyword in KEYWORDS[name]:
            if keyword in ("dist", "comp_dists"):
                arguments[keyword] = parts[0] if len(parts) == 1 else parts
            elif keyword.startswith("1/"):
                arguments[keyword[2:]] = np.asarray(1 / next(numbers))
            else:
                arguments[keyword] = next(numbers)
        arguments.pop("", None)
        return cls(name, arguments, shape_of(variable))

    def build(self) -> Any:
        """The unnamed PyMC distribution."""
        import pymc as pm

        def built(argument: Any) -> Any:
            if isinstance(argument, tuple):
                return list(map(built, argument))
            return argument.build() if isinstance(argument, DistributionSpec) else argument

        arguments = {keyword: built(argument) for keyword, argument in self.arguments.items()}
        return getattr(pm, self.name).dist(**arguments, shape=self.shape or None)

    def __str__(self) -> str:
        return spell(self.name, self.arguments)


def spell(name: str, arguments: dict[str, Any]) -> str:
    """A distribution as users write it, to three digits. Infinite bounds are left out."""

    def show(value: Any) -> str:
        if isinstance(value, tuple):
            return f"[{', '.join(map(str, value))}]"
        if isinstance(value, DistributionSpec):
            return str(value)
        array = np.squeeze(value)
        return np.array2string(
            array, 10**6, separator=", ", formatter={"all": "{:.3g}".format}, threshold=12
        )

    shown = {keyword: show(value) for keyword, value in arguments.items()}
    return f"{name}({', '.join(f'{k}={v}' for k, v in shown.items() if v not in ('inf', '-inf'))})"


def name_of(variable: Any) -> str | None:
    """The distribution's name in `KEYWORDS`, if it has one."""
    import pymc as pm

    kind = type(variable.owner.op)
    return next((name for name in KEYWORDS if kind is getattr(pm, name).rv_type), None)


def components(variable: Any) -> list[Any]:
    """The distributions that a mixture mixes, or the one that is truncated."""
    node = variable.owner
    match name_of(variable):
        case "Mixture":
            return node.inputs[2:]
        case "Truncated":
            return [node.op.base_rv_op.make_node(*node.inputs[:-2]).default_output()]
    return []


def parameters(variable: Any) -> list[Any]:
    """The tensors that the distribution takes, other than its components."""
    from pytensor.tensor import TensorVariable

    node = variable.owner
    match name_of(variable):
        case "Mixture":
            return node.inputs[1:2]
        case "Truncated":
            return node.inputs[-2:]
        case None:
            return [each for each in node.inputs if isinstance(each, TensorVariable)]
    return list(node.op.dist_params(node))


def shape_of(variable: Any) -> tuple[int, ...]:
    known = variable.type.shape  # Evaluating a mixture's shape would compile its sampler.
    return tuple(map(int, evaluate(variable.shape) if None in known else known))


def evaluate(tensor: Any) -> Floats:
    """The value of a tensor that depends on constants alone, without compiling anything."""
    return np.array(tensor.eval(mode="FAST_COMPILE"), dtype=float)


def _keywords(name: str) -> list[str]:
    return [keyword.removeprefix("1/") for keyword in KEYWORDS[name] if keyword]

"""Which of a family's parameters each formula is for."""

from dataclasses import replace

from gampymc.errors import GAMError, unknown
from gampymc.families import Family
from gampymc.formula.specification import UNNAMED, Specification


def for_family(specification: Specification, family: Family) -> Specification:
    """The specification with a parameter's name for every predictor.

    Formulas that name none take the remaining parameters in order, as in mgcv.
    """
    names, given = [parameter.name for parameter in family.parameters], specification.predictors
    left, predictors = [name for name in names if name not in given], {}
    for key, predictor in given.items():
        if key.startswith(UNNAMED) and not left:
            raise GAMError(
                f"There are {len(given)} formulas, but the {family.name} family takes at most "
                f"{1 + len(names)}: for {', '.join(['mu', *names])}."
            )
        name = left.pop(0) if key.startswith(UNNAMED) else key
        if name not in ("mu", *names):
            raise unknown(f"parameter of the {family.name} family", name, names)
        predictors[name] = predictor
    for parameter in family.parameters:
        if parameter.like_mean:
            predictors.setdefault(parameter.name, given["mu"])
    return replace(specification, predictors=predictors)

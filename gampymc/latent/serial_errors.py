"""Which model has autocorrelated errors."""

from collections.abc import Collection

from gampymc.data.parts import Parts
from gampymc.data.table import Table
from gampymc.errors import GAMError
from gampymc.families import Family
from gampymc.formula.autoregression import Autoregressive
from gampymc.formula.specification import Specification
from gampymc.latent.serial import Series


def series_of(
    specification: Specification, family: Family, stated: Collection[str], rows: Parts[Table]
) -> Series | None:
    """The errors' series, if the mean of a Gaussian model has ``ar()``.

    `stated` are the labels of the user's priors.
    """
    specs = specification.resolve(rows.sample)["mu"] if family.name == "gaussian" else ()
    asked = [spec for spec in specs if isinstance(spec, Autoregressive)]
    if not asked:
        return None
    first = asked[0]
    process = f"gp({first.time}, kernel='ou')"
    if len(asked) > 1:
        raise GAMError(f"The errors can have only one ar(). For a further process, add {process}.")
    if not family.exact or len(specification.predictors) > 1:
        raise GAMError(
            f"{first.label} on Gaussian errors needs the identity link and a constant sigma. "
            f"Transform the response, give known variances as weights, or use {process} instead."
        )
    if len(specs) == 1:
        raise GAMError(f"{first.label} leaves no term to fit. Keep the intercept.")
    errors, timeline = first.place(rows)
    return Series(errors.as_stated(stated, timeline.gaps), timeline)

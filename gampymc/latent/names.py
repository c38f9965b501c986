"""Terms' labels as users type them, and the names of a model's variables."""

from collections.abc import Iterable

from gampymc.errors import unknown
from gampymc.families import Family

ROW = "row"  # the dimension of the observations


def bare(label: str) -> str:
    """The label without spaces and backticks, which tell no two terms apart."""
    return str(label).translate(str.maketrans("", "", " `"))


def match(label: str, known: Iterable[str], kind: str) -> str:
    """The known label that is `label` but for spaces and backticks."""
    known = list(known)
    if label in known:
        return label
    for candidate in known:
        if bare(candidate) == bare(label):
            return candidate
    raise unknown(kind, label, known)


def variable_names(
    response: str, labels: Iterable[str], family: Family
) -> tuple[str, dict[str, str]]:
    """Distinct names for the response and each term, which xarray, netCDF and PyMC all accept."""
    parameters = [parameter.name for parameter in family.parameters]
    taken = {"chain", "draw", "sample", "rho", "rho_dim", "weights", "trials", ROW, *parameters}
    suffixes: tuple[str, ...] = (
        "",
        "_sd",
        "_sd_dim",
        "_corrlen",
        "_z",
        "_z_dim",
        "_dim",
        "_basis",
        "_columns",
    )
    suffixes += (
        "_step_corr",
        "_corr",
        "_mix",
        "_partial",
        "_partial_dim",
        "_sd_dim_2",
        "_centred_sd",
        "_centred_sd_dim",
    )
    for prefix in ("", *(f"{name}_" for name in parameters)):
        taken |= {f"{prefix}linear{suffix}" for suffix in suffixes}

    def claim(wanted: str, instead: str) -> str:
        name = wanted.replace("/", "∕").replace("::", "∷")
        while any(name + suffix in taken for suffix in suffixes):
            name += instead
        taken.update(name + suffix for suffix in suffixes)
        return name

    names = {label: claim(label, "_coef") for label in labels}
    return claim(response, "_observed"), names

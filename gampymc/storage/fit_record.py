"""A whole fit as one record: its model, its draws, its rows, and what the user must supply.

In `fit.json`:

    model           the formula and the family; each term with its basis and prior; the
                    hyperparameters with theirs
    draws           the method, the certificate, the posterior mean and edf, and a CRC-32 of each
                    variable that is read from `posterior`: `rho`, the `_z`, and grouped terms.
                    Where the posterior is exactly Gaussian, also its precision, as a sparse matrix
    rows, response  the training rows, a sample of them, or made-up ones: see `total_rows` and
                    `has_data`. `Fitted` explains these, and what stands for the other rows
    functions       how many functions the user must supply
    fingerprints    their values at 16 of those rows
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gampymc.errors import GAMError
from gampymc.latent.predictors import for_family
from gampymc.results.fitted import Fitted
from gampymc.storage import draws, user_code
from gampymc.storage.archive import Record
from gampymc.storage.records import Reader, Writer
from gampymc.storage.schema import stored

_ROWS = stored(  # Older formats end sooner.
    Fitted,
    "rows=observations response total_rows effect_rms=rms has_data size_draws=sizes "
    "deviance_explained=explained typical_row",
)


def to_record(fit: Fitted, posterior_group: Mapping[str, Any]) -> Record:
    """All of the fit that ArviZ's `posterior_group` does not hold."""
    writer = Writer()
    writer.write(fit.structure.specification)  # First, so that its functions are in its order.
    supplied = len(writer.functions)
    fields = {
        "model": fit.structure,
        "draws": draws.split(fit.structure, fit.posterior, posterior_group),
        **_ROWS.split(fit),
        "functions": supplied,
        "fingerprints": user_code.fingerprints(fit),
    }
    record = Record("fit", {name: writer.write(field) for name, field in fields.items()})
    for stray in writer.functions[supplied:]:
        raise GAMError(f"The fit cannot be saved, since it holds {stray!r:.200}.")
    return record


def from_record[F: Fitted](
    kind: type[F], record: Record, posterior_group: Mapping[str, Any], formula: Any, family: Any
) -> tuple[F, user_code.Fingerprints]:
    """The fit, and the values that the user's code gave when it was saved."""
    reader = Reader(user_code.require(record.fields["functions"], formula), family)
    saved = {name: reader.read(field) for name, field in record.fields.items()}
    model = saved["model"]
    model = replace(model, specification=for_family(model.specification, model.family))
    rows = {attribute: saved[name] for name, attribute in _ROWS.fields.items() if name in saved}
    posterior = draws.join(model, saved["draws"], posterior_group)
    return kind(structure=model, posterior=posterior, **rows), saved["fingerprints"]

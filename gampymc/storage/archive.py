"""A whole fit as a zip archive, which `np.load` opens: `fit.json`, and `<name>.npy` for each array.

`fit.json` holds one record (see `records`) of the type "fit":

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

import io
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np

from gampymc.errors import GAMError
from gampymc.latent.predictors import for_family
from gampymc.results.fitted import Fitted
from gampymc.storage import draws, user_code
from gampymc.storage.records import Reader, Writer, functions_of
from gampymc.storage.schema import stored

_ROWS = stored(  # Older formats end sooner.
    Fitted,
    "rows=observations response total_rows effect_rms=rms has_data size_draws=sizes "
    "deviance_explained=explained typical_row",
)


def pack(fit: Fitted, posterior_group: Mapping[str, Any]) -> bytes:
    """All of the fit that ArviZ's `posterior_group` does not hold."""
    writer, supplied = Writer(), len(functions_of(fit.structure.specification))
    fields = {
        "model": fit.structure,  # First, so that the functions are in its formula's order.
        "draws": draws.split(fit.structure, fit.posterior, posterior_group),
        **_ROWS.split(fit),
        "functions": supplied,
        "fingerprints": user_code.fingerprints(fit),
    }
    text = json.dumps({"fit": writer.write(fields)["map"]}, separators=(",", ":"))
    for stray in writer.functions[supplied:]:
        raise GAMError(f"The fit cannot be saved, since it holds {stray!r:.200}.")
    with ZipFile(content := io.BytesIO(), "w") as archive:
        for name, array in writer.arrays.items():
            _write_array(archive, name, array)
        archive.writestr(ZipInfo("fit.json"), text, ZIP_DEFLATED)
    return content.getvalue()


def unpack(content: bytes, formula: Any, family: Any) -> dict[str, Any]:
    """The fields of the fit, as objects. Zip checks each file's CRC as it is read."""

    def array(name: str) -> np.ndarray:
        return np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)

    with ZipFile(io.BytesIO(content)) as archive:
        fields = json.loads(archive.read("fit.json"))["fit"]
        reader = Reader(user_code.require(fields["functions"], formula), family)
        return reader.read({"map": fields}, array)


def to_fit[F: Fitted](
    kind: type[F], saved: dict[str, Any], posterior_group: Mapping[str, Any]
) -> F:
    """The fit that has these `saved` fields."""
    model = saved["model"]
    model = replace(model, specification=for_family(model.specification, model.family))
    rows = {attribute: saved[name] for name, attribute in _ROWS.fields.items() if name in saved}
    return kind(model, posterior=draws.join(model, saved["draws"], posterior_group), **rows)


def _write_array(archive: ZipFile, name: str, array: np.ndarray) -> None:
    """Only an array that is mostly zeros repays the time that compression takes."""
    # The layout is kept because BLAS rounds differently for a transpose.
    np.save(file := io.BytesIO(), array.copy("K"), allow_pickle=False)
    content = file.getvalue()
    sparse = 2 * np.count_nonzero(np.frombuffer(content, np.uint8)) < len(content)
    method = ZIP_DEFLATED if sparse else ZIP_STORED
    archive.writestr(ZipInfo(f"{name}.npy"), content, method, compresslevel=1)

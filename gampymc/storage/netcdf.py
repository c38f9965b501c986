"""The file: an ordinary InferenceData, and one more group from which the fit is rebuilt.

That group has two variables of bytes, `records` (JSON) and `arrays`, with a checksum of both.
"""

import json
import os
import shutil
import uuid
import zlib
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gampymc.errors import GAMError
from gampymc.results.fitted import Fitted
from gampymc.storage import own, schema
from gampymc.storage.records import Writer, read

if TYPE_CHECKING:
    from xarray import Dataset, DataTree

GROUP = "gampymc"

# What HDF5, xarray and the records' constructors raise for content that makes no sense.
_UNREADABLE = (OSError, RuntimeError, LookupError, TypeError, ValueError, AttributeError)


def save(fit: Fitted, idata: "DataTree", path: str | os.PathLike[str]) -> None:
    """Write beside `path`, and take its place only once everything is on disk."""
    from xarray import DataTree

    target = _path(path).resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise GAMError(f"Cannot save to {str(path)!r}. Name a file in a directory that exists.")
    tree = idata.copy()
    tree[GROUP] = DataTree(_pack(fit))
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as handle:
            if target.exists():
                shutil.copymode(target, draft)
            tree.to_netcdf(draft, engine="h5netcdf")
            os.fsync(handle.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load[F: Fitted](kind: type[F], source: Any, formula: Any, family: Any) -> F:
    """The fit in a file, or in the InferenceData that was read from one."""
    from xarray import DataTree

    name = "The InferenceData" if isinstance(source, DataTree) else f"The file {str(source)!r}"
    try:
        group = _group(source) if isinstance(source, DataTree) else _read_group(_path(source))
        version = int(group.attrs["format_version"])
        if version > schema.VERSION:
            raise GAMError(
                f"{name} has format {version}, but this release of gampymc reads formats up to "
                f"{schema.VERSION}. Upgrade gampymc."
            )
        text, data = group["records"].to_numpy(), group["arrays"].to_numpy()
        if _checksum(text, data) != group.attrs["checksum"]:
            raise ValueError("its checksum is wrong")
        records = json.loads(text.tobytes())
        for upgrade in schema.UPGRADES[version - 1 :]:
            records = upgrade(records)
        saved = read(records, data, own.require(records, formula, family), family)
        fingerprints = saved.pop("fingerprints")
        fit = kind(**saved)
    except GAMError:
        raise
    except _UNREADABLE as error:
        raise GAMError(
            f"{name} is damaged, or is not a saved fit ({error}). Restore it from a copy, or fit "
            "and save again."
        ) from error
    own.verify(fit, fingerprints)
    return fit


def _pack(fit: Fitted) -> "Dataset":
    from xarray import Dataset

    writer = Writer()
    writer.write(fit.structure.specification)  # First, so that its functions are in its order.
    supplied = len(writer.own)
    saved = {field.name: getattr(fit, field.name) for field in fields(Fitted)}
    writer.write(saved | {"fingerprints": own.fingerprints(fit)})
    for stray in writer.own[supplied:]:
        raise GAMError(f"The fit cannot be saved, since it holds {stray!r:.200}.")
    text = np.frombuffer(json.dumps(writer.records, separators=(",", ":")).encode(), np.uint8)
    data = writer.bytes()
    return Dataset(
        {"records": ("records_byte", text), "arrays": ("arrays_byte", data)},
        attrs={"format_version": schema.VERSION, "checksum": _checksum(text, data)},
    )


def _checksum(text: NDArray[np.uint8], data: NDArray[np.uint8]) -> str:
    return f"{zlib.crc32(data.data, zlib.crc32(text.data)):08x}"


def _path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise GAMError(f"A saved fit is named by a path such as 'fit.nc', not by {path!r:.80}.")
    return Path(path).expanduser()


def _group(idata: "DataTree") -> "Dataset":
    if GROUP not in idata.children:
        raise GAMError(
            "This InferenceData holds no model, only draws and data. Call fit.save(path), and "
            "load that path, or az.from_netcdf(path)."
        )
    return idata[GROUP].to_dataset()


def _read_group(path: Path) -> "Dataset":
    """Read the one group, whatever the number of variables in the others."""
    import h5netcdf
    from xarray import Dataset

    if not path.is_file():
        raise GAMError(f"There is no file {str(path)!r}. Give a path that fit.save wrote.")
    with path.open("rb") as handle, h5netcdf.File(handle, "r") as file:
        if GROUP not in file.groups:
            raise GAMError(
                f"The file {str(path)!r} was not written by fit.save, so it holds no model. If it "
                "holds draws, open it with az.from_netcdf."
            )
        group = file[GROUP]
        variables = {name: (each.dimensions, each[:]) for name, each in group.variables.items()}
        return Dataset(variables, attrs=dict(group.attrs))

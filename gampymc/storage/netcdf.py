"""The file: an ordinary InferenceData, and one more group from which the fit is rebuilt.

That group has two variables of bytes, `records` (JSON) and `arrays`, with a checksum of both.
HDF5 can crash after a failed write, and loop for ever on a damaged file. So it works only on bytes
in memory, and a seal after its last byte holds a checksum of them all.
"""

import io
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
_UNREADABLE = (
    OSError,
    RuntimeError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    OverflowError,
)


def save(fit: Fitted, idata: "DataTree", path: str | os.PathLike[str]) -> None:
    """Write beside `path`, and take its place only once everything is on disk."""
    from xarray import DataTree

    target = _path(path).resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise GAMError(f"Cannot save to {str(path)!r}. Name a file in a directory that exists.")
    tree = idata.map_over_datasets(_escaped)
    tree[GROUP] = DataTree(_pack(fit))
    content = tree.to_netcdf(engine="h5netcdf")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as handle:
            if target.exists():
                shutil.copymode(target, draft)
            handle.writelines([content, _seal(content)])
            handle.flush()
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


def _escaped(group: "Dataset") -> "Dataset":
    """One of ArviZ's groups, with escapes for the text that HDF5 cannot hold."""
    from xarray import Dataset

    def text(value: str) -> str:
        return value.replace("\0", r"\x00").encode(errors="backslashreplace").decode()

    def name(value: Any) -> str:
        return {".": r"\x2e", "": "''"}.get(value, text(value))

    def variable(array: Any) -> tuple[Any, ...]:
        values = array.to_numpy()
        if values.dtype.kind == "U":
            labels, codes = np.unique(values, return_inverse=True)
            values = np.array(list(map(text, labels.tolist())))[codes]
        return list(map(name, array.dims)), values

    attrs = {key: text(v) if isinstance(v, str) else v for key, v in group.attrs.items()}
    return Dataset({name(key): variable(v) for key, v in group.variables.items()}, attrs=attrs)


def _pack(fit: Fitted) -> "Dataset":
    writer = Writer()
    writer.write(fit.structure.specification)  # First, so that its functions are in its order.
    supplied = len(writer.own)
    saved = {field.name: getattr(fit, field.name) for field in fields(Fitted)}
    writer.write(saved | {"fingerprints": own.fingerprints(fit)})
    for stray in writer.own[supplied:]:
        raise GAMError(f"The fit cannot be saved, since it holds {stray!r:.200}.")
    text = np.frombuffer(json.dumps(writer.records, separators=(",", ":")).encode(), np.uint8)
    data = writer.bytes()
    return _dataset(text, data, schema.VERSION, _checksum(text, data))


def _dataset(
    text: NDArray[np.uint8], data: NDArray[np.uint8], version: int, checksum: str
) -> "Dataset":
    from xarray import Dataset

    return Dataset(
        {"records": ("records_byte", text), "arrays": ("arrays_byte", data)},
        attrs={"format_version": version, "checksum": checksum},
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


def _seal(content: memoryview) -> bytes:
    return f"gampymc crc32 {zlib.crc32(content):08x}".encode()


def _check_seal(content: bytes) -> None:
    """Refuse what does not match its seal. Formats 1 and 2 have none, nor has a copy by ArviZ."""
    if not content.startswith(b"\x89HDF"):
        raise ValueError("it does not start as netCDF-4 does")
    at = 40 if content[8] < 2 else 28  # where each version of the superblock has the file's length
    end = int.from_bytes(content[at : at + 8], "little")
    if end > len(content) or content[end:] not in (b"", _seal(memoryview(content)[:end])):
        raise ValueError("its checksum or its length is wrong")


def _read_group(path: Path) -> "Dataset":
    """Read the one group, but no text: that is in the global heap, where damage makes HDF5 loop."""
    import h5py

    if not path.is_file():
        raise GAMError(f"There is no file {str(path)!r}. Give a path that fit.save wrote.")
    content = path.read_bytes()
    _check_seal(content)
    with h5py.File(io.BytesIO(content), "r") as file:
        if GROUP not in file:
            raise GAMError(
                f"The file {str(path)!r} was not written by fit.save, so it holds no model. If it "
                "holds draws, open it with az.from_netcdf."
            )
        group = file[GROUP]
        text, data = group["records"][:], group["arrays"][:]
        version = np.asarray(group.attrs["format_version"]).item()
    checksum = _checksum(text, data)  # The attribute is text, so it is looked for among the bytes.
    return _dataset(text, data, version, checksum if checksum.encode() in content else "")

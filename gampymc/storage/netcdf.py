"""The file: an ordinary InferenceData, and one more group from which the fit is rebuilt.

That group has one variable, the bytes of an `archive`.

HDF5 can crash after a failed write, and loop for ever on a damaged file. So it works only on bytes
in memory, and a seal after its last byte holds a checksum of them all.
"""

import io
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gampymc.errors import GAMError
from gampymc.results.fitted import Fitted
from gampymc.storage import archive, migration, schema, user_code
from gampymc.storage.escapes import legal_group
from gampymc.storage.fit_record import from_record, to_record

if TYPE_CHECKING:
    from xarray import DataTree

GROUP = "gampymc"

# The groups by name, and a test of the checksum that formats 1 and 2 state as text.
type _Opened = Iterator[tuple[Any, Callable[[str], bool]]]

# What HDF5, xarray, zip and the records' constructors raise for content that makes no sense.
_UNREADABLE = (
    OSError,
    RuntimeError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    OverflowError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
)


def save(fit: Fitted, idata: "DataTree", path: str | os.PathLike[str]) -> None:
    """Write beside `path`, and take its place only once everything is on disk."""
    from xarray import Dataset, DataTree

    target = _path(path).resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise GAMError(f"Cannot save to {str(path)!r}. Name a file in a directory that exists.")
    tree = idata.map_over_datasets(legal_group)
    posterior: Any = tree["posterior"]
    packed = np.frombuffer(archive.pack(to_record(fit, posterior)), np.uint8)
    group = Dataset({"archive": ("byte", packed)}, attrs={"format_version": schema.VERSION})
    tree[GROUP] = DataTree(group)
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
        opened = _open_tree(source) if isinstance(source, DataTree) else _open_file(_path(source))
        with opened as (groups, is_checksum):
            version = np.asarray(groups[GROUP].attrs["format_version"]).item()
            if version > schema.VERSION:
                raise GAMError(
                    f"{name} has format {version}, but this release of gampymc reads formats up "
                    f"to {schema.VERSION}. Upgrade gampymc."
                )
            if version in migration.FORMATS:
                record, posterior = migration.read(groups[GROUP], is_checksum), {}
            else:
                record = archive.unpack(np.asarray(groups[GROUP]["archive"]).tobytes())
                posterior = groups["posterior"]
            fit, fingerprints = from_record(kind, record, posterior, formula, family)
    except GAMError:
        raise
    except _UNREADABLE as error:
        raise GAMError(
            f"{name} is damaged, or is not a saved fit ({error}). Restore it from a copy, or fit "
            "and save again."
        ) from error
    user_code.verify(fit, fingerprints)
    return fit


def _path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise GAMError(f"A saved fit is named by a path such as 'fit.nc', not by {path!r:.80}.")
    return Path(path).expanduser()


@contextmanager
def _open_tree(idata: "DataTree") -> _Opened:
    if GROUP not in idata.children:
        raise GAMError(
            "This InferenceData holds no model, only draws and data. Call fit.save(path), and "
            "load that path, or az.from_netcdf(path)."
        )
    yield idata, lambda checksum: checksum == idata[GROUP].attrs["checksum"]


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


@contextmanager
def _open_file(path: Path) -> _Opened:
    """Open it to read numbers only. Text is in the global heap, where damage makes HDF5 loop."""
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
        yield file, lambda checksum: checksum.encode() in content

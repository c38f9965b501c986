"""The file: an ordinary InferenceData, and one more group from which the fit is rebuilt.

That group has one variable, the bytes of an `archive`.

HDF5 can crash after a failed write, and loop for ever on a damaged file. So it writes only to
memory, and a seal after its last byte holds a checksum of them all. For the largest variables it
only sets room aside, which is then filled on disk.

The seal is the text "gampymc crc32 " and the CRC-32 in hexadecimal. `load` checks it before HDF5
reads anything, and `az.from_netcdf` does not. Formats 1 and 2 have none, nor has a file that
another program has rewritten. Of those, `load` checks all that it reads.
"""

import io
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from gampymc.errors import GAMError
from gampymc.parallel import slices
from gampymc.results.fitted import Fitted
from gampymc.results.idata import SAMPLE, base_groups, route, tree
from gampymc.storage import archive, draws, migration, schema, user_code
from gampymc.storage.escapes import legal_group, legal_name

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


def save(fit: Fitted, path: str | os.PathLike[str]) -> None:
    """Write beside `path`, and take its place only once everything is on disk."""
    target = _path(path).resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise GAMError(f"Cannot save to {str(path)!r}. Name a file in a directory that exists.")
    image, offsets = _image(fit)
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x+b") as handle:
            if target.exists():
                shutil.copymode(target, draft)
            handle.write(image.getbuffer())
            for name, offset in offsets.items():
                handle.seek(offset)
                for run in draws.runs(fit.posterior.latent.shape):
                    own = draws.coefficients(fit.structure, fit.posterior, name, run)
                    handle.write(np.ascontiguousarray(own, "<f8").data)
            handle.write(_seal(handle))
            handle.flush()
            os.fsync(handle.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _image(fit: Fitted) -> tuple[io.BytesIO, dict[str, int]]:
    """The file but for the draws of the terms `without_z`, and the place of each of those."""
    import h5netcdf
    import h5py

    terms, dims = draws.without_z(fit.structure), fit.structure.vectors
    names = sorted(terms, key=lambda name: terms[name].term.basis.size)  # the last takes no memory
    groups = base_groups(fit, [*names, *(f"{name}_z" for name in names)])
    posterior = groups["posterior"].drop_vars(names)
    # PyMC would draw an absent z from its prior. Beside an empty one it uses the coefficients.
    groups["posterior"] = posterior.isel({dims[f"{name}_z"].dim: slice(0) for name in names})
    idata = tree(groups, route(fit)).map_over_datasets(legal_group)
    variables: Any = idata["posterior"].variables
    idata.to_netcdf(image := io.BytesIO(), engine="h5netcdf")
    with h5netcdf.File(image, "a") as file:
        packed = np.frombuffer(archive.pack(fit, variables), np.uint8)
        group = file.create_group(GROUP)  # not through xarray, which would copy it
        group.attrs["format_version"], group.dimensions["byte"] = schema.VERSION, len(packed)
        group.create_variable("archive", ("byte",), data=packed)
        for name in names:
            own = (*SAMPLE, legal_name(dims[name].dim))
            file["posterior"].create_variable(legal_name(name), own, "<f8")
    with h5py.File(image, "r+") as file:
        variables = {name: file["posterior"][legal_name(name)] for name in names}
        for variable in variables.values():
            variable[0, 0, 0] = 0.0  # which gives it its place
        return image, {name: variable.id.get_offset() for name, variable in variables.items()}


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
                saved, posterior = migration.read(groups[GROUP], is_checksum, formula, family), {}
            else:
                content = np.asarray(groups[GROUP]["archive"]).tobytes()
                saved, posterior = archive.unpack(content, formula, family), groups["posterior"]
            fit, fingerprints = archive.to_fit(kind, saved, posterior), saved["fingerprints"]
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


def _seal(handle: BinaryIO) -> bytes:
    """The seal of HDF5's bytes, at the end of which the handle is left."""
    handle.seek(0)
    if not (start := handle.read(48)).startswith(b"\x89HDF"):
        raise ValueError("it does not start as netCDF-4 does")
    at = 40 if start[8] < 2 else 28  # where each version of the superblock has the file's length
    end, checksum = int.from_bytes(start[at : at + 8], "little"), 0
    if end > handle.seek(0, os.SEEK_END):
        raise ValueError("its length is wrong")
    handle.seek(0)
    for span in slices(end, 2**24):
        checksum = zlib.crc32(handle.read(span.stop - span.start), checksum)
    return f"gampymc crc32 {checksum:08x}".encode()


@contextmanager
def _open_file(path: Path) -> _Opened:
    """Open it to read numbers only. Text is in the global heap, where damage makes HDF5 loop."""
    import h5py

    if not path.is_file():
        raise GAMError(f"There is no file {str(path)!r}. Give a path that fit.save wrote.")
    with path.open("rb") as handle, ExitStack() as stack:
        seal = _seal(handle)
        if handle.read(64) not in (b"", seal):  # formats 1 and 2 have none, nor has a copy by ArviZ
            raise ValueError("its checksum is wrong")
        file = stack.enter_context(h5py.File(handle, "r"))
        if GROUP not in file:
            raise GAMError(
                f"The file {str(path)!r} was not written by fit.save, so it holds no model. If it "
                "holds draws, open it with az.from_netcdf."
            )
        yield file, lambda checksum: checksum.encode() in path.read_bytes()

"""Escapes for the text that HDF5 cannot hold."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from xarray import Dataset


def legal_text(text: str) -> str:
    return text.replace("\0", r"\x00").encode(errors="backslashreplace").decode()


def legal_name(name: Any) -> str:
    """The name in the file of a variable or a dimension."""
    return {".": r"\x2e", "": "''"}.get(name, legal_text(name))


def legal_group(group: "Dataset") -> "Dataset":
    """One of ArviZ's groups, with its names, labels and attributes escaped."""
    from xarray import Dataset

    def variable(array: Any) -> tuple[Any, ...]:
        values = array.to_numpy()
        if values.dtype.kind == "U":
            labels, codes = np.unique(values, return_inverse=True)
            values = np.array(list(map(legal_text, labels.tolist())))[codes]
        return list(map(legal_name, array.dims)), values

    attrs = {key: legal_text(v) if isinstance(v, str) else v for key, v in group.attrs.items()}
    return Dataset({legal_name(k): variable(v) for k, v in group.variables.items()}, attrs=attrs)

"""Formats 1 and 2, read by the types of the current format. Nothing else knows them.

They hold a JSON list of `[tag, fields]`, where ``{"record": i}`` refers to an earlier entry, and
the bytes of all the arrays in one run. A tag or a field that is not named here is unchanged.
"""

import json
import math
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from gampymc.storage import user_code
from gampymc.storage.records import NUMERIC, Reader

FORMATS = (1, 2)

_TYPES = {
    "dict": "map",
    "own": "function",
    "structure": "model",
    "specification": "formula",
    "hyper": "hyperparameter",
    "shrinkage": "prior.diagonal",
    "prior.stated": "prior.user",
    "prior.recipe": "distribution",
    "posterior": "map",
}

# By tag: the new name of each field that has one, or None for a field that is dropped.
_RENAMED: dict[str, dict[str, str | None]] = {
    "structure": {
        "specification": "formula",
        "hypers": "hyperparameters",
        "stated": "user_priors",
        "names": "variables",
        "tail": None,
    },
    "specification": {"formula": "source"},
    "term": {"shrinkage": "prior"},
    "part": {"shrinkage": "prior"},
    "prior.stated": {"recipe": "distribution"},
    "posterior": {"exact": "precision", "problem": "warning"},
}

_FIT = {"structure": "model", "posterior": "draws", "observations": "rows", "rms": "effect_rms"}

# By tag: the fields that came later, with the value that every older fit had.
_ADDED: dict[str, dict[str, Any]] = {
    "family": {"settings": {}},
    "hyper": {"limits": (0.0, math.inf), "unit": 0.0},
    "column": {"zone": None},
    "shrinkage": {"effects": 0},
    "basis.spline": {"trend": None},
    "basis.eigen": {"automatic": False},
}


def read(
    group: Mapping[str, Any], is_checksum: Callable[[str], bool], formula: Any, family: Any
) -> dict[str, Any]:
    """`archive.unpack` for a file's `gampymc` group. `is_checksum` compares with its stated one."""
    text, data = (np.asarray(group[name]).tobytes() for name in ("records", "arrays"))
    if not is_checksum(f"{zlib.crc32(data, zlib.crc32(text)):08x}"):
        raise ValueError("its checksum is wrong")
    entries, built = json.loads(text), list[Any]()
    reader = Reader(user_code.require(sum(tag == "own" for tag, _ in entries), formula), family)

    def value(field: Any) -> Any:
        if isinstance(field, list):
            return tuple(map(value, field))
        return built[field["record"]] if isinstance(field, dict) else field

    for tag, parts in entries:
        fields = {name: value(part) for name, part in parts.items()}
        if tag == "array":
            built.append(_array(data, **fields))
        elif tag == "precision":
            built.append(_precision(**fields))
        else:
            names = _RENAMED.get(tag, {})
            kept = {new: v for old, v in fields.items() if (new := names.get(old, old)) is not None}
            built.append(reader.join(_TYPES.get(tag, tag), kept | _ADDED.get(tag, {})))
    return {_FIT.get(name, name): field for name, field in built[-1].items()}


def _array(data: bytes, dtype: str, shape: tuple[int, ...], order: Any, start: int) -> np.ndarray:
    kind = np.dtype(dtype)
    if kind.kind not in NUMERIC:
        raise TypeError(f"An array has the type {dtype}.")
    flat = np.frombuffer(data, kind, math.prod(shape), start)
    return flat.reshape(shape, order=order).astype(kind.newbyteorder("="))


def _precision(lower: np.ndarray, ratio: np.ndarray, tail: np.ndarray) -> sparse.csr_array:
    """A matrix with a diagonal last block, from the Cholesky factor of its Schur complement."""
    cross = ratio * tail[:, None]
    blocks = [[lower @ lower.T + ratio.T @ cross, cross.T], [cross, sparse.diags_array(tail)]]
    return sparse.block_array(blocks, format="csr")

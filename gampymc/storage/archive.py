"""A tree of records as a zip archive, which `np.load` opens: `fit.json`, and one file an array.

In the JSON a list is a tuple, and an object has one key, which says what it is:

    {"array": name}         the file `<name>.npy`, which is named after its place in the tree
    {"same": name}          the record that was first written at that place
    {type: {fields}}        a record
"""

import io
import json
import zipfile
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import numpy as np

NUMERIC = "fiub"
"""The kinds of array that a file holds."""


@dataclass(eq=False)
class Record:
    """Each field is a JSON scalar, an array of numbers, a record, or a tuple of those."""

    type: str
    fields: dict[str, Any]


def pack(tree: Record) -> bytes:
    """The archive. A record or an array that the tree holds in several places is written once."""
    written: dict[int, dict[str, str]] = {}

    def node(value: Any, name: str) -> Any:
        if isinstance(value, tuple):
            return [node(each, f"{name}/{i}") for i, each in enumerate(value)]
        if id(value) in written:
            return written[id(value)]
        if isinstance(value, Record):
            written[id(value)] = {"same": name}
            return {value.type: {k: node(v, _below(name, k)) for k, v in value.fields.items()}}
        if isinstance(value, np.ndarray):
            _write_array(archive, name, value)
            return written.setdefault(id(value), {"array": name})
        return value

    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        text = json.dumps(node(tree, "fit"), separators=(",", ":"))
        archive.writestr(zipfile.ZipInfo("fit.json"), text, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def unpack(content: bytes) -> Record:
    """The tree. Zip checks each file's CRC as it is read."""
    read: dict[str, Any] = {}

    def value(node: Any, name: str) -> Any:
        if isinstance(node, list):
            return tuple(value(each, f"{name}/{i}") for i, each in enumerate(node))
        if not isinstance(node, dict):
            return node
        [(kind, body)] = node.items()
        if kind == "array" and body not in read:
            read[body] = np.load(io.BytesIO(archive.read(f"{body}.npy")), allow_pickle=False)
        if kind in ("array", "same"):
            return read[body]
        read[name] = Record(kind, {k: value(v, _below(name, k)) for k, v in body.items()})
        return read[name]

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return value(json.loads(archive.read("fit.json")), "fit")


def _below(name: str, field: str) -> str:
    return f"{name}/{quote(field, safe='(),=', errors='surrogatepass')}"


def _write_array(archive: zipfile.ZipFile, name: str, array: np.ndarray) -> None:
    """Only an array that is mostly zeros repays the time that compression takes."""
    # The layout is kept because BLAS rounds differently for a transpose.
    np.save(file := io.BytesIO(), array.copy("K"), allow_pickle=False)
    content = file.getvalue()
    sparse = 2 * np.count_nonzero(np.frombuffer(content, np.uint8)) < len(content)
    method = zipfile.ZIP_DEFLATED if sparse else zipfile.ZIP_STORED
    archive.writestr(zipfile.ZipInfo(f"{name}.npy"), content, method, compresslevel=1)

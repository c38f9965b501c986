"""Files of every format open, and the current format changes only on purpose."""

import contextlib
import importlib
import json
import pkgutil
import zipfile
from dataclasses import is_dataclass

import numpy as np
import pytest

import gampymc as gm
from gampymc import bases
from gampymc.storage import schema
from tests.storage import write_fixtures as fixtures


def archive(version):
    return zipfile.ZipFile(fixtures.SAVED / f"format_{version}.zip")


@pytest.mark.parametrize("version", range(1, schema.VERSION + 1))
def test_saved_fits_still_predict_what_they_did(version, tmp_path):
    with archive(version) as saved:
        saved.extractall(tmp_path)
    paths = sorted(tmp_path.glob("*.nc"))
    assert paths
    for path in paths:
        fit = gm.load(path, fixtures.algebra() if path.stem == "algebra" else None)
        found = fixtures.expectations(fit)
        for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
            np.testing.assert_allclose(found[name], expected, 1e-6, 1e-9, err_msg=path.stem)
        assert all(label in str(fit.summary()) for label in fit.labels)
        assert np.isfinite(fit.predict_interval(fixtures.new_rows()).to_numpy()).all()


@pytest.mark.parametrize("version", [1, 2])
def test_a_damaged_file_with_no_seal_is_refused_or_gives_the_same_fit(version, tmp_path):
    with archive(version) as saved:
        whole, expected = saved.read("binary.nc"), json.loads(saved.read("binary.json"))["mean"]
    for start in range(0, len(whole), 512):
        (tmp_path / "fit.nc").write_bytes(whole[:start] + bytes(512) + whole[start + 512 :])
        with contextlib.suppress(gm.GAMError):
            found = gm.load(tmp_path / "fit.nc").predict(fixtures.new_rows()[:2])
            np.testing.assert_allclose(found, expected, 1e-6)


def test_stored_fields_change_only_with_the_format():
    with archive(schema.VERSION) as saved:
        assert fixtures.stored_fields() == json.loads(saved.read("fields")), (
            "Saved files would no longer open. Add a function to schema.UPGRADES, and run "
            "tests/storage/write_fixtures.py for the new format."
        )


def test_every_basis_can_be_stored():
    for module in pkgutil.iter_modules(bases.__path__, "gampymc.bases."):
        for kind in vars(importlib.import_module(module.name)).values():
            if is_dataclass(kind) and callable(getattr(kind, "rows", None)):
                assert kind in schema.DATACLASSES.values()

"""Files of every format open, and the current format changes only on purpose."""

import contextlib
import importlib
import json
import pkgutil
import zipfile
from dataclasses import fields, is_dataclass

import numpy as np
import pytest

import gampymc as gm
from gampymc import bases
from gampymc.storage import schema
from tests.storage import write_fixtures as fixtures


def archive(version):
    return zipfile.ZipFile(fixtures.SAVED / f"format_{version}.zip")


@pytest.mark.parametrize("version", [*range(1, schema.VERSION + 1), "2_further"])
def test_saved_fits_still_predict_what_they_did(version, tmp_path):
    with archive(version) as saved:
        # These hold a mean under `ar` that took the correlation as independent. Their draws count.
        assert_as_expected(saved, tmp_path, [("errors", "mean")] * (version in (4, 5)))


def test_the_fits_of_the_next_fixture_are_saved_whole(tmp_path):
    fixtures.write(tmp_path / "next.zip")
    with zipfile.ZipFile(tmp_path / "next.zip") as saved:
        assert_as_expected(saved, tmp_path)
    grown, zoned, no_rows = (gm.load(tmp_path / f"{n}.nc") for n in ("grown", "zoned", "no_rows"))
    assert grown.structure.term("s(a)").basis.trend is not None
    assert zoned.observations.table.columns["time"].zone == "Europe/Helsinki"
    assert not no_rows.has_data


def assert_as_expected(saved, folder, wrong=()):
    saved.extractall(folder)
    paths = sorted(folder.glob("*.nc"))
    assert paths
    for path in paths:
        fit = fixtures.load(path)
        found = fixtures.expectations(fit)
        for name, expected in json.loads(path.with_suffix(".json").read_text()).items():
            if (path.stem, name) not in wrong:
                np.testing.assert_allclose(found[name], expected, 1e-6, 1e-9, err_msg=path.stem)
        assert all(label in str(fit.summary()) for label in fit.labels)
        assert np.isfinite(fit.predict_interval(fixtures.new_rows()).to_numpy()).all()
        fit.save(path)
        assert fixtures.expectations(fixtures.load(path)) == found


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
        assert fixtures.stored_fields().items() >= json.loads(saved.read("fields")).items(), (
            "Saved files would no longer open. Raise schema.VERSION, add a migration, and run "
            "tests/storage/write_fixtures.py for the new format."
        )


def test_no_attribute_of_a_stored_class_is_left_out():
    for name, entry in schema.TYPES.items():
        if is_dataclass(entry.cls) and entry.build is entry.cls:
            assert set(entry.fields.values()) == {f.name for f in fields(entry.cls) if f.init}, name


def test_every_basis_can_be_stored():
    for module in pkgutil.iter_modules(bases.__path__, "gampymc.bases."):
        for kind in vars(importlib.import_module(module.name)).values():
            if is_dataclass(kind) and callable(getattr(kind, "rows", None)):
                assert kind in [entry.cls for entry in schema.TYPES.values()]

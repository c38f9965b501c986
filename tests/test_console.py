"""What the library says can be written in the encodings of Windows."""

import io
import sys

import numpy as np
import pytest

import gampymc as gm


def data(name):
    rng = np.random.default_rng(0)
    at = rng.random(100)
    return {name: at, "y": np.sin(6 * at) + rng.normal(0, 0.2, 100)}


def test_reports_logs_and_warnings_fit_cp1252(caplog):
    with pytest.warns(gm.GAMWarning) as warned:
        fit = gm.GAM("y ~ s(x / 2, k=3) + s(x)").fit(data("x"), inference="plugin", draws=100)
    said = [fit, fit.summary(), fit.check(), fit.certificate, *caplog.messages]
    text = " ".join(map(str, [*said, *(each.message for each in warned)]))
    assert b"k-hat" in text.encode("cp1252")
    assert "at rho-hat" in caplog.text


@pytest.mark.parametrize(("encoding", "shown"), [("utf-8", "s(ρ)"), ("cp1252", r"s(\u03c1)")])
def test_the_users_own_text_is_escaped_only_where_it_must_be(monkeypatch, encoding, shown):
    summary = gm.GAM("y ~ s(ρ)").fit(data("ρ"), draws=100).summary()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    print(summary, flush=True)
    assert shown in sys.stdout.buffer.getvalue().decode(encoding)

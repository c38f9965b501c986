"""The progress bar, as a terminal and a notebook see it."""

import io
import sys
import threading
import time
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import gampymc as gm
from gampymc import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def on_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    return terminal


def slow_fit(monkeypatch, **options):
    """A fit whose Laplace step outlasts the bar's patience."""

    def slowly(x):
        time.sleep(0.2)
        return x

    monkeypatch.setattr(progress, "PATIENCE", 0.01)
    x = np.linspace(0, 1, 20)
    return gm.GAM(gm.Function(slowly)(gm.x)).fit(x, np.sin(x), **options)


@pytest.mark.parametrize("progressbar", [True, False])
def test_a_long_laplace_step_shows_a_bar(monkeypatch, progressbar):
    terminal, threads = on_terminal(monkeypatch), threading.active_count()
    slow_fit(monkeypatch, progressbar=progressbar)
    assert ("The Laplace step" in terminal.getvalue()) == progressbar
    assert sys.stderr is terminal and threading.active_count() == threads


def test_short_work_shows_nothing(monkeypatch):
    terminal = on_terminal(monkeypatch)
    with progress.showing_progress(True):
        assert list(progress.track("abc", 3, "Letters")) == list("abc")
    assert not terminal.getvalue()


def test_a_notebook_needs_no_widgets(monkeypatch):
    shown = []

    def show(line, **_):
        shown.append(line)
        return SimpleNamespace(update=show)

    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=show))
    with warnings.catch_warnings(action="error", category=UserWarning):
        slow_fit(monkeypatch)
    assert "The Laplace step" in shown[1]._repr_mimebundle_(None, None)["text/html"]
    assert shown[-1] == {"text/plain": ""}

"""The README, the manual and the example scripts run as written. CI executes the notebooks."""

import json
import logging
import re
import runpy
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import gampymc as gm

pytestmark = pytest.mark.filterwarnings("error::gampymc.errors.GAMWarning")

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# Each chick's residuals are a series, and some of the bases that are compared are wrong on purpose.
SERIES = "The residuals are autocorrelated"
EXPECTED = {"formulas": SERIES, "results": SERIES, "choosing_a_basis": f"{SERIES}|.* is an outlier"}


def expect_warnings(path):
    if path.stem in EXPECTED:
        warnings.filterwarnings("ignore", EXPECTED[path.stem])


def read(path):
    return path.read_text(encoding="utf-8")


def each(name, paths):
    return pytest.mark.parametrize(name, sorted(paths), ids=lambda path: path.stem)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working directory that sees the examples' data, as the repository's root does."""
    (tmp_path / "examples").mkdir()
    (tmp_path / "examples/data").symlink_to(ROOT / "examples/data")
    monkeypatch.chdir(tmp_path)
    logger = logging.getLogger("gampymc")
    level = logger.level
    yield tmp_path
    logger.setLevel(level)
    plt.close("all")


@each("page", (page for page in PAGES if BLOCK.search(read(page))))
def test_a_page_runs_from_top_to_bottom(page, folder):
    expect_warnings(page)
    text, names = read(page), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        above = "\n" * text.count("\n", 0, block.start(1))  # so that errors give the page's line
        exec(compile(above + block[1], page, "exec"), names)


@each("script", ROOT.glob("examples/**/*.py"))
def test_a_script_runs_and_saves_its_figure(script, folder):
    expect_warnings(script)
    runpy.run_path(script, run_name="__main__")
    assert (folder / f"{script.stem}.png").exists()


@each("notebook", ROOT.glob("examples/*.ipynb"))
def test_a_notebook_is_stored_with_its_figures_and_no_paths(notebook):
    cells = [cell for cell in json.loads(read(notebook))["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    figures = [output.get("data", {}).pop("image/png", None) for output in outputs]
    assert any(figures)
    assert all(output["output_type"] != "error" for output in outputs)
    assert not re.findall(r"(?:/[\w.-]+){3,}", json.dumps(outputs))


def test_the_reference_has_every_public_name():
    listed = set(re.findall(r"^::: gampymc\.(\S+)", read(ROOT / "docs/api.md"), re.MULTILINE))
    public = {*gm.__all__, *(f"plot.{name}" for name in gm.plot.__all__)}
    assert public - listed == {"plot", "kron", "x"}  # a module, an alias and an instance

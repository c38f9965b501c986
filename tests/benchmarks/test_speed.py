"""The benchmark's verdicts follow from its records, and a section replaces only its own results."""

import shutil

import pytest

from tests.benchmarks import speed, tables
from tests.benchmarks.harness import Record
from tests.benchmarks.processes import ROOT
from tests.benchmarks.targets import targets


def test_a_goal_is_judged_against_the_fastest_peer_that_finished():
    records = [
        Record("poisson", 400, "`laplace`", 0.04),
        Record("poisson", 400, "gam REML", 0.4),
        Record("poisson", 400, "bam", 0.02),
        Record("poisson", 400, "bam discrete", failure="failed"),
    ]
    text = tables.goals(records)
    assert "| `laplace`, poisson, 400 rows | bam | 0.50× | 2× | **missed** |" in text
    assert "| met |" not in text


def test_samplers_are_compared_by_effective_draws_a_second():
    records = [
        Record("gaussian", 10_000, "`fit`", 0.5, ess=2000),
        Record("gaussian", 10_000, "joint NUTS", 20, ess=100),
    ]
    assert [each.ratio for each in targets(records) if each.ratio] == [pytest.approx(800)]


def test_a_call_that_grows_faster_than_its_rows_is_named():
    times = {("a", 100): 1, ("a", 1000): 3, ("b", 100): 1, ("b", 1000): 12}
    records = [Record(case, rows, "", time, 1) for (case, rows), time in times.items()]
    assert tables.by_size(records).endswith("**missed** by b (12.0).")


def test_a_section_keeps_the_others_and_the_prose(tmp_path):
    page = tmp_path / "speed.md"
    shutil.copy(ROOT / "docs/speed.md", page)
    before = page.read_text(encoding="utf-8")
    for section, record in [
        ("startup", Record("startup", 133, "older", 1, 1)),
        ("routes", Record("kept", 400, "seed 0", route="nuts")),
        ("startup", Record("startup", 133, "newer", 2, 1)),
    ]:
        stored = speed.save(tmp_path, section, [record])
        speed.publish(tmp_path, stored)
    after = page.read_text(encoding="utf-8")

    def emptied(text):
        return tables.replace_block(tables.replace_block(text, "startup", ""), "routes", "")

    assert [r.contender for r in stored["routes"] + stored["startup"]] == ["seed 0", "newer"]
    assert "| kept | 0 | 1 | 0 |" in after and "| newer | 2 s |" in after
    assert "| older |" not in after
    assert emptied(after) == emptied(before)
    for name in (*speed.SECTIONS, "goals", "figure", "machine"):
        assert before.count(f"<!-- {name} -->") == before.count(f"<!-- /{name} -->") == 1

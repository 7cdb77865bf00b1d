"""The manual's examples and commands run, in order. A page's blocks share one namespace."""

import re
import runpy
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot

import qreverb as qr
from qreverb.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    tune, budget = qr.tune, {"trials": 2, "realizations": 1, "test_realizations": 2}
    monkeypatch.setattr(qr, "tune", lambda *given, **options: tune(*given, **options | budget))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    shutil.copytree(ROOT / "examples", "examples")
    text = page.read_text(encoding="utf-8")
    for kind, block in re.findall(r"^```(python|console)\n(.*?)^```", text, re.S | re.M):
        if kind == "python":
            exec(compile(block, page.name, "exec"), namespace)
        for line in re.findall(r"^\$ qreverb (.*)", block.replace("\\\n", ""), re.M):
            quick = " --realizations 1" * line.startswith(("recall", "run", "reproduce"))
            if "--scheduler" not in line:  # It needs a cluster, and has a test of its own.
                assert main((line + quick).split()) == 0
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_tuning_example_runs(capsys):
    runpy.run_path(str(ROOT / "examples" / "tune_cascade.py"), run_name="__main__")
    assert capsys.readouterr().out.count("RMSE over range") == 2

"""The manual's examples and commands run, in order. A page's blocks share one namespace."""

import re
import runpy
import shutil
from pathlib import Path

import pytest

import qreverb as qr
from docs import run_pages
from qreverb.cli import main

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FILES_FROM = {DOCS / "lab.md": DOCS / "tutorials" / "lab-record.md"}  # from its first block


def name(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    parts = run_pages.PARTS.finditer(page.read_text(encoding="utf-8"))
    return [(part["kind"], part["body"]) for part in parts if part["kind"] in ("python", "console")]


def shortened(function, **limits):
    def call(*given, **options):
        lower = {key: min(options.get(key) or most, most) for key, most in limits.items()}
        return function(*given, **options | lower)

    return call


def short_command(words):
    if "--scheduler" in words:  # It needs a cluster, and has a test of its own.
        return 0
    if words[0] == "reproduce" and words[1].startswith("--"):  # So has the run of all figures.
        words = [*words, "oscillators-2"]
    return main(words + ["--realizations", "1"] * (words[0] in ("recall", "run", "reproduce")))


@pytest.fixture
def short_runs(monkeypatch):
    for function in ("sweep", "evaluate", "compare"):
        monkeypatch.setattr(
            qr, function, shortened(getattr(qr, function), realizations=2, workers=1)
        )
    search = shortened(qr.tune, trials=2, realizations=1, test_realizations=2, workers=1)
    monkeypatch.setattr(qr, "tune", search)
    monkeypatch.setattr(run_pages, "main", short_command)


@pytest.mark.usefixtures("short_runs")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    if page in FILES_FROM:
        run_pages.run(*blocks(FILES_FROM[page])[0], {})
    namespace = {"__name__": "__main__"}
    for kind, body in blocks(page):
        run_pages.run(kind, body, namespace)


@pytest.mark.usefixtures("short_runs")
def test_the_tuning_example_runs(capsys):
    runpy.run_path(str(ROOT / "examples" / "tune_cascade.py"), run_name="__main__")
    assert capsys.readouterr().out.count("RMSE over range") == 2


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((name(page), path, anchor))
    assert broken == []


def test_the_reference_lists_every_public_name():
    text = "".join(page.read_text(encoding="utf-8") for page in (DOCS / "api").glob("*.md"))
    entries = re.findall(r"^\.\. entries::(.*?)^```", text, re.S | re.M)
    assert set(qr.__all__) - set(re.findall(r"\w+", " ".join(entries))) == set()

"""Both papers in full: time and memory. With --docs, also refresh the manual's figures and claims.

python -m benchmarks.papers [--docs]
"""

import contextlib
import csv
import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import qreverb as qr

DOCS = Path(__file__).parents[1] / "docs"
OWN = "smoother", "across-time", "spins", "protocols"
MARKER = "<!-- The rest is written by: python -m benchmarks.papers --docs -->\n"


def measure(*arguments):
    """Return the seconds of a command, and the peak megabytes of all its processes together."""
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "qreverb", *arguments], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"qreverb {' '.join(map(str, arguments))} failed")
    return time.perf_counter() - began, peak / 1e6


def refresh_docs(out):
    page = (DOCS / "papers.md").read_text(encoding="utf-8").partition(MARKER)[0] + MARKER
    with (out / "claims.csv").open(encoding="utf-8-sig") as file:
        for name, rows in itertools.groupby(list(csv.reader(file))[1:], lambda row: row[0]):
            shutil.copy(out / f"{name}.png", DOCS / "figures")
            title, _, caption = qr.papers.FIGURES[name].__doc__.partition("\n\n")
            page += f"\n## {title}\n\n![{title}](figures/{name}.png)\n\n{caption}\n"
            page += "| Claim | Criterion | Measured | Holds |\n|---|---|---|---|\n"
            for _, *texts, holds in rows:
                page += f"| {' | '.join(texts)} | {'yes' if holds == 'True' else '**no**'} |\n"
    (DOCS / "papers.md").write_text(page, encoding="utf-8")


def main():
    with tempfile.TemporaryDirectory() as folder:
        papers = [name for name in qr.papers.FIGURES if name not in OWN]
        for title, figures in (("Both papers", papers), *((name, [name]) for name in OWN)):
            out = Path(folder) / title
            print(
                "{}: {:.0f} s, {:.0f} MB".format(
                    title, *measure("reproduce", *figures, "--out", out)
                )
            )
        if "--docs" in sys.argv:
            refresh_docs(Path(folder) / "Both papers")
            for name in OWN:
                shutil.copy(Path(folder) / name / f"{name}.png", DOCS / "figures")


if __name__ == "__main__":
    main()

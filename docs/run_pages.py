"""Run pages of the manual, and put what they print and draw back into them.

    python docs/run_pages.py docs/index.md docs/tutorials/*.md

A ``text`` block gets what the code before it printed. A picture gets the figure that the code
before it drew, or the file of the same name that it wrote. The prose is left for you to check.
"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

from matplotlib import pyplot

from qreverb.cli import main

PARTS = re.compile(
    r"^```(?P<kind>python|console|text)\n(?P<body>.*?)^```|^!\[[^]]*\]\((?P<picture>[^)]+\.png)\)",
    re.S | re.M,
)
STYLE = {"figure.figsize": (7, 3.4), "savefig.dpi": 120}


def refresh(page):
    namespace, printed = {"__name__": "__main__"}, ""

    def follow(part):
        nonlocal printed
        if part["kind"] == "text":
            lines = (line.rstrip() for line in printed.strip("\n").splitlines())
            return "\n".join(["```text", *lines, "```"])
        if part["picture"]:
            save(page.parent / part["picture"])
        else:
            with contextlib.redirect_stdout(io.StringIO()) as output:
                run(part["kind"], part["body"], namespace)
            printed = output.getvalue()
        return part[0]

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = PARTS.sub(follow, page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")


def run(kind, body, namespace):
    if kind == "python":
        exec(body, namespace)
    for line in re.findall(r"^\$ qreverb (.*)", body.replace("\\\n", ""), re.M):
        if main(line.split()):
            raise RuntimeError(f"qreverb {line} failed")


def save(picture):
    if Path(picture.name).exists():
        shutil.copy(picture.name, picture)
    elif pyplot.get_fignums():
        pyplot.savefig(picture)
    else:
        raise RuntimeError(f"the page does not draw {picture.name}")
    pyplot.close("all")


if __name__ == "__main__":
    pyplot.switch_backend("agg")
    pyplot.rcParams.update(STYLE)
    for name in sys.argv[1:]:
        refresh(Path(name).resolve())

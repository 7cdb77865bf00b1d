"""Computing the figures, and writing them with their data and the report."""

import base64
import csv
import html
import io
import os
import time
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from matplotlib.figure import Figure

import qreverb
from qreverb.core import InputError, checks
from qreverb.papers import (
    across_time,
    hybrid_baselines,
    hybrid_link,
    hybrid_optics,
    hybrid_shots,
    hybrid_sizes,
    oscillator_coupling,
    oscillator_loss,
    oscillator_response,
    smoother_gain,
    spin_memory,
    spin_protocols,
)
from qreverb.papers.recipe import Claim, Recipe, Results

FIGURES: dict[str, Recipe] = {
    "hybrid-2": hybrid_shots,
    "hybrid-3": hybrid_sizes,
    "hybrid-4": hybrid_baselines,
    "hybrid-5": hybrid_optics,
    "hybrid-6": hybrid_link,
    "oscillators-2": oscillator_response,
    "oscillators-3": oscillator_loss,
    "oscillators-4": oscillator_coupling,
    "smoother": smoother_gain,
    "across-time": across_time,
    "spins": spin_memory,
    "protocols": spin_protocols,
}


class _Section(NamedTuple):
    name: str
    image: bytes
    claims: list[Claim]
    failures: int


def reproduce(
    folder: str | os.PathLike[str],
    figures: Iterable[str] = tuple(FIGURES),
    *,
    realizations: int = 100,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = False,
    **options: Any,
) -> dict[str, list[Claim]]:
    """Write each figure (PNG), its data (NetCDF), ``claims.csv`` and ``report.html``.

    Args:
        folder: Where to write. It is made if need be.
        figures: A name in ``FIGURES``, or several. By default all.
        realizations: The random draws that each point averages over.
        seed: The root of every random draw.
        overwrite: Whether to replace the files of an earlier run.
        progress: Whether to show how far each figure has come.
        options: Those of ``sweep``, such as ``workers`` and ``executor``.

    Returns:
        For each figure its claims, each with a ``statement``, our ``criterion``, what was
        ``measured``, and whether it ``holds``.

    >>> claim = qr.papers.reproduce("papers", "oscillators-2")["oscillators-2"][0]
    >>> claim.statement, claim.holds
    ('Each basis state responds nonlinearly to the drive.', True)
    """
    given = figures if isinstance(figures, Iterable) and not isinstance(figures, str) else [figures]
    names = list(dict.fromkeys(checks.choice("a figure", name, FIGURES) for name in given))
    options["realizations"] = checks.integer("realizations", realizations, 1)
    options["seed"] = checks.integer("seed", seed)
    out = _prepare(checks.path("folder", folder), names, overwrite)
    began, sections = time.perf_counter(), []
    for name in names:
        results = FIGURES[name].compute(progress=progress and name, **options)
        sections.append(_write_figure(out, name, results))
    run = (
        f"{realizations} realizations, seed {seed}, qreverb {qreverb.__version__}, "
        f"{time.perf_counter() - began:.0f} s"
    )
    _write_claims(out / "claims.csv", sections)
    (out / "report.html").write_text(_page(sections, run), encoding="utf-8")
    return {section.name: section.claims for section in sections}


def _prepare(out: Path, names: list[str], overwrite: bool) -> Path:
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise InputError(f"cannot write to the folder {out}")
    patterns = ["report.html", "claims.csv", *(f"{name}[.-]*" for name in names)]
    taken = [path for pattern in patterns for path in out.glob(pattern)]
    if taken and not overwrite:
        raise InputError(
            f"{taken[0]} exists. Choose another folder, or replace it with --force "
            "(in Python, overwrite=True)"
        )
    return out


def _write_figure(out: Path, name: str, results: Results) -> _Section:
    for key, result in results.items():
        result.to_netcdf(out / f"{name}-{key}.nc", engine="h5netcdf")
    figure, image = Figure(layout="constrained"), io.BytesIO()
    FIGURES[name].draw(results, figure)
    figure.savefig(image, format="png", dpi=130)
    (out / f"{name}.png").write_bytes(image.getvalue())
    claims = [claim._replace(holds=bool(claim.holds)) for claim in FIGURES[name].claims(results)]
    failed = (result["failure"] != "" for result in results.values() if "failure" in result)
    return _Section(name, image.getvalue(), claims, sum(int(each.sum()) for each in failed))


def _write_claims(path: Path, sections: list[_Section]) -> None:
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        rows = [(section.name, *claim) for section in sections for claim in section.claims]
        csv.writer(file).writerows([("figure", *Claim._fields), *rows])


def _page(sections: list[_Section], run: str) -> str:
    verdicts = [claim.holds for section in sections for claim in section.claims]
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return Template(template).substitute(
        run=run,
        holding=sum(verdicts),
        total=len(verdicts),
        links=" ".join(f'<a href="#{each.name}">{each.name}</a>' for each in sections),
        sections="\n".join(map(_section, sections)),
    )


def _section(section: _Section) -> str:
    title, _, caption = html.escape(FIGURES[section.name].__doc__ or "").partition("\n\n")
    if section.failures:
        caption += (
            f" <b>{section.failures} realizations failed.</b> The figure marks where, and no "
            "claim rests on those points."
        )
    rows = "\n".join(
        "<tr>"
        + "".join(f"<td>{html.escape(text)}</td>" for text in claim[:3])
        + ('<td class="yes">holds</td>' if claim.holds else '<td class="no">does not hold</td>')
        + "</tr>"
        for claim in section.claims
    )
    return f"""<section id="{section.name}">
<h2>{title}</h2>
<img alt="{title}" src="data:image/png;base64,{base64.b64encode(section.image).decode()}">
<p>{caption}</p>
<table>
<tr><th>Claim</th><th>Criterion</th><th>Measured</th><th>Verdict</th></tr>
{rows}
</table>
</section>"""

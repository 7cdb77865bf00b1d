import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import qreverb


def python(code, encoding="utf-8", **environment):
    command = [sys.executable, "-c", code]
    options = {"capture_output": True, "encoding": encoding, "check": True}
    return subprocess.run(command, env=os.environ | environment, **options)


def test_import_and_help_load_nothing_heavy():
    code = "import sys, qreverb.cli; qreverb.cli.main(['--help']); print(sorted(sys.modules))"
    loaded = python(code).stdout.splitlines()[-1]
    assert [name for name in ("numpy", "numba", "xarray") if f"'{name}'" in loaded] == []


def test_compilation_is_announced_once_and_cached(tmp_path):
    code = "import qreverb as qr; qr.states.log_negativity(qr.states.vacuum(2))"
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr.count("compiling") == 1
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr == ""


def test_a_change_to_a_kernel_reaches_its_callers_in_other_files(tmp_path):
    package = shutil.copytree(
        Path(qreverb.__file__).parent, tmp_path / "qreverb", ignore=lambda *_: ["__pycache__"]
    )
    code = (
        "import numpy as np; from qreverb.core.noise import fill_normal\n"
        "fill_normal(0, 0, row := np.empty(1), np.empty(1)); print(row)"
    )
    before = python(code, PYTHONPATH=str(tmp_path)).stdout
    with (package / "core" / "elementary.py").open("a", encoding="utf-8") as file:
        file.write("\nsine = inline(lambda x: 0.0)\n")
    assert python(code, PYTHONPATH=str(tmp_path)).stdout != before


EVERY_ENGINE = """
import json, numpy as np, qreverb as qr
task = qr.tasks.Recall("entanglement", 1, washout=10, train=200, test=10)
optical = [each(task, n_modes=2, n_units=4) for each in (qr.presets.hybrid, qr.presets.smoother)]
found = [qr.trial(model, task, seed=0).scores["error"] for model in optical]
mode = qr.CoupledOscillators(frequencies=0.1, decay=1, drive=0.1, hold=1, samples=2)
series = qr.tasks.Narma(5).draw(60, seed=0)[1]
model = qr.ReservoirComputer(qr.EchoStateNetwork(n_units=120, seed=0), readout=qr.Ridge(1e-3))
found += qr.CoupledQubits(frequencies=0, decay=1, drive=1, hold=1).transform([1] * 70)[-1].tolist()
parts = [each.transform([1, 0.5]) for each in (mode, mode.replace(kerr=-0.5, dephasing=0.1))]
watched = mode.replace(frequencies=(0, 1), kerr=-1, drive=0.3, shots=1, seed=0)
records = [watched.replace(monitor=each) for each in (qr.Homodyne(), qr.PhotonCounting())]
for each in *records, qr.IsingSpins(n_spins=2, monitor=qr.Weak(1), shots=2, seed=0):
    found += each.transform([1, 0.5]).ravel().tolist()
for each in "mean_field", "cumulants", None:
    found += mode.replace(kerr=1e-4, drive=12, approximation=each).transform([0.1])[0].tolist()
print(json.dumps([*found, *np.ravel(parts), *model.fit(series[:-1], series[1:]).forecast(3)]))
"""


def test_every_engine_runs_without_the_compiler():
    compiled, plain = (python(EVERY_ENGINE, NUMBA_DISABLE_JIT=flag) for flag in "01")
    assert json.loads(plain.stdout) == pytest.approx(json.loads(compiled.stdout), rel=1e-5)
    assert plain.stderr == ""


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_the_commands_print_in_any_encoding(encoding, tmp_path):
    (tmp_path / "κ.toml").write_text(
        'realizations = 2\ntask = {type = "Recall", quantity = "trace", train = 99}\n'
        'model.type = "hybrid"\ngrid.model.shots = [100, inf]\n'
        'grid.model.readout = [{type = "Ridge", label = "λ"}]',
        encoding="utf-8",
    )
    arguments = ["run", str(tmp_path / "κ.toml"), "--out", str(tmp_path / "κ.nc")]
    code = f"import sys, qreverb.cli; sys.exit(qreverb.cli.main({arguments!a}))"
    printed = python(code, encoding, PYTHONIOENCODING=encoding).stdout
    assert "inf" in printed
    assert "u03bb" in printed

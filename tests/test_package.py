import os
import subprocess
import sys


def python(code, **environment):
    command = [sys.executable, "-c", code]
    options = {"capture_output": True, "text": True, "check": True}
    return subprocess.run(command, env=os.environ | environment, **options)


def test_import_and_help_load_nothing_heavy():
    code = "import sys, qreverb.cli; qreverb.cli.main(['--help']); print(sorted(sys.modules))"
    loaded = python(code).stdout.splitlines()[-1]
    assert [name for name in ("numpy", "numba", "xarray") if f"'{name}'" in loaded] == []


def test_compilation_is_announced_once_and_cached(tmp_path):
    code = "import qreverb as qr; qr.states.log_negativity(qr.states.vacuum(2))"
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr.count("compiling") == 1
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr == ""

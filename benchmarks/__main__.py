"""Run every benchmark, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

for file in sorted(Path(__file__).parent.glob("[a-z]*.py")):
    if "\ndef main(" in file.read_text():
        print(f"\n== {file.stem} ==", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{file.stem}"], check=True)

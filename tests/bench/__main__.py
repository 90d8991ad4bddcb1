"""Runs every benchmark in turn, or those named: python -m tests.bench [NAME...]"""

import subprocess
import sys
from pathlib import Path

failed = []
for name in sys.argv[1:] or sorted(path.stem for path in Path(__file__).parent.glob("[!_]*.py")):
    print(f"== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"tests.bench.{name}"], check=False).returncode:
        failed.append(name)
sys.exit(f"These did not finish: {', '.join(failed)}" if failed else 0)

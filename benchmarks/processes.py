"""Running the seqtag command and the peers (the libraries that it is compared with) in subprocesses."""

import json
import os
import subprocess
import sys
from pathlib import Path

BENCHMARKS_DIRECTORY = Path(__file__).parent
SEQTAG_COMMAND = [sys.executable, "-m", "seqtag"]
PEER_ENVIRONMENT = {**os.environ, "PYTHONPATH": str(BENCHMARKS_DIRECTORY.parent / "src")}

# A child process inherits its parent's peak memory, so the command is started from a small intermediate process.
_MEASUREMENT_SCRIPT = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:], stdout=open(sys.argv[1], "a")).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1e6)
sys.exit(status != 0)
"""


def run_peer(python, *arguments, **environment):
    """Run a job of `peers.py` under the interpreter `python`, and return its result."""
    command = [python, BENCHMARKS_DIRECTORY / "peers.py", *map(str, arguments)]
    result = subprocess.run(command, env=PEER_ENVIRONMENT | environment, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(result.stdout.splitlines()[-1])


def measure_command(command, output_path=os.devnull):
    """Run `command` and return its wall time in seconds and its peak memory in gigabytes."""
    arguments = [sys.executable, "-c", _MEASUREMENT_SCRIPT, output_path, *map(str, command)]
    return tuple(map(float, subprocess.run(arguments, stdout=subprocess.PIPE, text=True, check=True).stdout.split()))


def run_training(run_directory, *overrides):
    """Train in a subprocess and return the run's metrics, with `wall_seconds` and `peak_gigabytes` added."""
    seconds, gigabytes = measure_command([*SEQTAG_COMMAND, f"run_dir={run_directory}", *overrides])
    return json.loads((run_directory / "metrics.json").read_text()) | {
        "wall_seconds": seconds,
        "peak_gigabytes": gigabytes,
    }

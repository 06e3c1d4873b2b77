"""The training rate while another process occupies a core: default threads against one thread.

With no overrides, this is the run of `make demo`.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from timing import print_header, print_row

ROUND_COUNT = 3


def measure_rate(overrides, environment):
    with tempfile.TemporaryDirectory() as run_directory:
        command = [sys.executable, "-m", "seqtag", *overrides, f"run_dir={run_directory}"]
        subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
        return json.loads(Path(run_directory, "metrics.json").read_text())["train_tokens_per_second"]


def main():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_process:
        try:
            rounds = [
                [measure_rate(sys.argv[1:], environment) for environment in ({}, {"OMP_NUM_THREADS": "1"})]
                for _ in range(ROUND_COUNT)
            ]
        finally:
            busy_process.kill()
    default_rate, one_thread_rate = map(median, zip(*rounds, strict=True))
    print_header("Default, tokens/s", "One thread", "Ratio")
    print_row(f"{default_rate:,.0f}", f"{one_thread_rate:,.0f}", f"{default_rate / one_thread_rate:.2f}")


if __name__ == "__main__":
    main()

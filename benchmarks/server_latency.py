"""The throughput of 32 HTTP clients, and the latency of small requests while one of 1.9 MB is being tagged.

python benchmarks/server_latency.py MODEL $SEQTAG_DATA/news/ag-news.txt
"""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from load import measure_request_rate, start_server
from processes import SEQTAG_COMMAND


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text", type=Path, help="running text, which is repeated up to --characters")
    parser.add_argument("--characters", type=int, default=1_900_000)
    parser.add_argument("--requests", type=int, default=4000, help="the number of requests for the throughput")
    arguments = parser.parse_args()
    words = arguments.text.read_text(encoding="utf-8").split()
    text = " ".join(words)
    large_text = (text * (arguments.characters // len(text) + 1))[: arguments.characters]
    starts = (15 * index % len(words) for index in range(arguments.requests))
    batches = [[" ".join(words[start : start + 15])] for start in starts]
    with start_server([*SEQTAG_COMMAND, "serve", arguments.model, "--port"]) as (_, port):
        print(f"32 clients: {measure_request_rate(port, batches, 32):,.0f} requests/s")
        latencies = []
        with ThreadPoolExecutor(1) as pool:
            large_rate = pool.submit(measure_request_rate, port, [[large_text]], 1)
            while not large_rate.done():
                latencies.append(1 / measure_request_rate(port, [batches[len(latencies) % len(batches)]], 1))
                time.sleep(0.02)
        print(
            f"The large request took {1 / large_rate.result():.1f} s. {len(latencies)} small ones behind it: "
            f"median {statistics.median(latencies):.3f} s, maximum {max(latencies):.3f} s"
        )


if __name__ == "__main__":
    main()

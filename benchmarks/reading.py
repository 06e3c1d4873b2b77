"""Reading CoNLL-2003 and building its vocabulary, compared with Flair; and the same for 10 and 100 copies of train."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from conll import read_split
from processes import BENCHMARKS_DIRECTORY, measure_command, run_peer
from timing import print_header, print_row

from seqtag.core.records import flatten_sentences
from seqtag.data.corpus import list_labels
from seqtag.features.word_features import Vocabulary


def read_and_index(directory, *names):
    start = time.perf_counter()
    train, *_ = [read_split(Path(directory), name) for name in names]
    list_labels(train)
    Vocabulary.from_tokens(token for sentence in flatten_sentences(train) for token in sentence.tokens)
    print(time.perf_counter() - start)


def measure_in_subprocess(temporary_directory, *arguments):
    output = Path(temporary_directory, "seconds")
    script = f"import sys; sys.path.append({str(BENCHMARKS_DIRECTORY)!r}); import reading"
    script += "; reading.read_and_index(*sys.argv[1:])"
    _, gigabytes = measure_command([sys.executable, "-c", script, *arguments], output)
    return float(output.read_text().split()[-1]), gigabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the CoNLL-2003 directory")
    parser.add_argument(
        "--peers", required=True, help="the Python interpreter of the environment with requirements.txt installed"
    )
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary_directory:
        seqtag_seconds, _ = measure_in_subprocess(
            temporary_directory, arguments.data, "eng.train", "eng.testa", "eng.testb"
        )
        flair_seconds = run_peer(arguments.peers, "flair_reading", arguments.data)["seconds"]
        print(
            f"All splits: {seqtag_seconds:.2f} s. Flair: {flair_seconds:.2f} s, {flair_seconds / seqtag_seconds:.1f}x."
        )
        print_header("Copies of train", "Seconds", "Peak memory")
        for copy_count in (1, 10, 100):
            Path(temporary_directory, "train").write_bytes(
                copy_count * ((arguments.data / "eng.train").read_bytes() + b"\n")
            )
            seconds, gigabytes = measure_in_subprocess(temporary_directory, temporary_directory, "train")
            print_row(copy_count, f"{seconds:.2f}", f"{gigabytes:.2f} GB")


if __name__ == "__main__":
    main()

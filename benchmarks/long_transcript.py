"""Punctuating one line of a hundred thousand words, and one of a million, through the command."""

import argparse
import tempfile
from itertools import islice
from pathlib import Path

from processes import SEQTAG_COMMAND, measure_command
from timing import print_header, print_row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a run of task=punct")
    parser.add_argument("words", type=Path, help="a column file of a million words or more")
    arguments = parser.parse_args()

    print_header("Words", "Seconds", "Peak memory")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for word_count in (10, 100_000, 1_000_000):
            with arguments.words.open() as rows:
                Path(temporary_directory, "text").write_text(
                    " ".join(row.split()[0] for row in islice(rows, word_count))
                )
            seconds, gigabytes = measure_command(
                [*SEQTAG_COMMAND, "predict", arguments.model, Path(temporary_directory, "text")]
            )
            print_row(f"{word_count:,}", f"{seconds:.1f}", f"{gigabytes:.2f} GB")


if __name__ == "__main__":
    main()

"""The punctuation F1 and the speed of a live stream that arrives one word at a time, by lookahead."""

import argparse
import time
from pathlib import Path

from timing import print_header, print_row

import seqtag
from seqtag.metrics.scores import compute_rates
from seqtag.text.marks import classify_gap, find_gaps, find_words


def find_marks(text, labels):
    """Return the index and the label of each word that a mark follows."""
    marks = map(classify_gap, find_gaps(text, list(find_words(text))))
    return {(index, labels[mark]) for index, mark in enumerate(marks) if mark in labels}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a run of task=punct")
    parser.add_argument("prose", type=Path, help="held-out punctuated text")
    parser.add_argument("--characters", type=int, default=100_000)
    arguments = parser.parse_args()

    tagger = seqtag.load(arguments.model)
    tagger.warm_up()
    labels = dict(tagger.task.mark_labels)
    text = arguments.prose.read_text()[: arguments.characters]
    words = [text[start:end].lower() + " " for start, end in find_words(text)]
    expected = find_marks(text, labels)
    print_header("Lookahead", "F1", "Words/s")
    for lookahead in (4, 8, 16, 32, len(words)):
        start = time.perf_counter()
        restored = "".join(tagger.punctuate(iter(words), lookahead))
        rate = len(words) / (time.perf_counter() - start)
        predicted = find_marks(restored, labels)
        f1 = compute_rates(len(predicted & expected), len(predicted), len(expected))["f1"]
        print_row(f"{lookahead:,}", f"{100 * f1:.1f}", f"{rate:,.0f}")


if __name__ == "__main__":
    main()

"""The F1 from 150 sentences plus those of `seqtag suggest`, against a random choice of as many tokens.

Finished runs in the output directory are reused.
"""

import argparse
import io
import json
import statistics
from bisect import bisect_left
from contextlib import redirect_stdout
from itertools import accumulate
from pathlib import Path

from samples import CORPORA, build_records, sample_sentences
from timing import print_header, print_row

import seqtag
from seqtag import commands

INITIAL_COUNT = 150


def train_model(directory, train, test, settings):
    """Return the test F1 in percent of a model of the sentences `train`, whose run is in `directory`."""
    if not (directory / "metrics.json").is_file():
        seqtag.train(f"run_dir={directory}", *settings, train=build_records(train), test=build_records(test))
    return 100 * json.loads((directory / "metrics.json").read_text())["test"]["f1"]


def suggest_sentences(run_directory, pool, count):
    """Return the sentences of `pool` that the command selects from their tokens."""
    path = run_directory.parent / "pool.jsonl"
    records = ({"id": index, "tokens": sentence.tokens} for index, sentence in enumerate(pool))
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    with redirect_stdout(io.StringIO()) as output:
        assert commands.main(["suggest", str(run_directory), str(path), "--count", str(count)]) == 0
    return [pool[json.loads(line)["id"]] for line in output.getvalue().splitlines()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the parent directory of the corpus directories")
    parser.add_argument("output", type=Path, help="a directory for the runs")
    parser.add_argument("settings", nargs="*", help="Hydra overrides")
    parser.add_argument("--corpora", default=",".join(CORPORA))
    parser.add_argument("--seeds", default="1,2,3")
    parser.add_argument("--count", type=int, default=100, help="of sentences to suggest")
    parser.add_argument("--pool", type=int, default=3000, help="the number of sentences to select from")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--test-count", type=int, default=10_000, help="the maximum number of scored sentences")
    arguments = parser.parse_intermixed_args()

    print_header("Corpus", "Seed", "Added tokens", "Initial F1", "Random", "Suggested", "Gain over random")
    for corpus in arguments.corpora.split(","):
        test = sample_sentences(arguments.data, corpus, arguments.split, arguments.test_count, 0)
        rows = []
        for seed in map(int, arguments.seeds.split(",")):
            directory = arguments.output / f"{corpus}-{seed}"
            settings = [f"seed={seed}", "trainer.enable_progress_bar=false", *arguments.settings]
            sentences = sample_sentences(arguments.data, corpus, "train", INITIAL_COUNT + arguments.pool, seed)
            initial = sentences[:INITIAL_COUNT]
            pool = sentences[INITIAL_COUNT:]
            scores = [train_model(directory / "initial", initial, test, settings)]
            suggested = suggest_sentences(directory / "initial", pool, arguments.count)
            token_count = sum(len(sentence.tokens) for sentence in suggested)
            random_count = bisect_left(list(accumulate(len(sentence.tokens) for sentence in pool)), token_count) + 1
            for name, added in (("random", pool[:random_count]), ("suggested", suggested)):
                scores.append(train_model(directory / name, initial + added, test, settings))
            rows.append([*scores, scores[2] - scores[1]])
            print_row(corpus, seed, token_count, *(f"{score:.1f}" for score in rows[-1]))
        print_row(corpus, "mean", "", *(f"{statistics.mean(column):.1f}" for column in zip(*rows, strict=True)))


if __name__ == "__main__":
    main()

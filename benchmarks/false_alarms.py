"""How often `seqtag compare` calls a difference significant between models that differ only in their seed.

The models are trained on a sample of CoNLL-2003, and compared on random subsets of its test documents. `swapped`
exchanges the two models' results in half of the documents, so that neither is better by construction.
"""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np
from conll import read_split
from samples import CORPORA, build_records, sample_sentences
from timing import print_header, print_row

import seqtag
from seqtag.inference.evaluation import evaluate_documents
from seqtag.reports.model_comparison import MAX_BLOCKS, compare_counts
from seqtag.reports.statistics import iterate_outcomes


def count_by_document(run_directory, documents):
    """Return the gold, predicted and correct counts of each document, shape (document_count, 3)."""
    evaluation = evaluate_documents(seqtag.load(run_directory), documents)
    indices = {id(sentence): index for index, sentence in enumerate(evaluation.sentences)}
    counts = np.zeros((3, len(indices)))
    for _, sentence, _, role in iterate_outcomes(evaluation):
        counts[role, indices[id(sentence)]] += 1
    return np.add.reduceat(counts, evaluation.document_starts, axis=1).T


def is_significant(pairs):
    """Return the command's verdict on the documents whose counts under the two models are `pairs`."""
    sides = [np.stack(side, axis=1) for side in zip(*pairs, strict=True)]
    starts = np.unique(np.arange(len(pairs)) * MAX_BLOCKS // len(pairs), return_index=True)[1]
    [row] = compare_counts(*(np.add.reduceat(side, starts, axis=1)[:, None] for side in sides))
    return row["verdict"] != "inconclusive"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the parent directory of the corpus directories")
    parser.add_argument("output", type=Path, help="a directory for the runs; finished ones are reused")
    parser.add_argument("settings", nargs="*", help="Hydra overrides")
    parser.add_argument("--sentences", type=int, default=1000, help="of training data")
    parser.add_argument("--seed-count", type=int, default=6)
    parser.add_argument("--trials", type=int, default=40, help="for each pair of seeds")
    arguments = parser.parse_intermixed_args()

    train = build_records(sample_sentences(arguments.data, "conll", "train", arguments.sentences, 0))
    documents = read_split(arguments.data, CORPORA["conll"]["test"])
    counts = []
    for seed in range(1, arguments.seed_count + 1):
        directory = arguments.output / str(seed)
        if not (directory / "metrics.json").is_file():
            seqtag.train(f"run_dir={directory}", f"seed={seed}", *arguments.settings, train=train)
        counts.append(count_by_document(directory, documents))
        gold, predicted, correct = counts[-1].sum(0)
        print(f"seed={seed}: test F1 {200 * correct / (gold + predicted):.2f}", flush=True)

    generator = np.random.default_rng(0)
    print_header("Test documents", "Swapped", "Comparisons", "Significant")
    for divisor, is_swapped in ((2, True), (10, True), (1, False), (2, False), (10, False)):
        verdicts = []
        for old, new in combinations(counts, 2):
            for _ in range(1 if divisor == 1 else arguments.trials):
                indices = np.sort(generator.permutation(len(documents))[: len(documents) // divisor])
                pairs = [(old[index], new[index]) for index in indices]
                verdicts.append(
                    is_significant([pair[::-1] if is_swapped and generator.random() < 0.5 else pair for pair in pairs])
                )
        print_row(len(documents) // divisor, "yes" if is_swapped else "no", len(verdicts), f"{np.mean(verdicts):.1%}")


if __name__ == "__main__":
    main()

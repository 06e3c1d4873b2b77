"""The defaults on a few hundred sentences, against `spacy train` and CRFsuite. All use the same splits."""

import argparse
import json
import random
from pathlib import Path
from statistics import mean

from conll import NER
from processes import run_peer, run_training
from timing import print_header, print_row

from seqtag.core.records import Document, flatten_sentences
from seqtag.core.schemes import BIO
from seqtag.data.annotations import read_annotations
from seqtag.data.conversion import convert_annotations
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.holdout import hold_out_documents

CORPORA = {
    "conll": ("conll2003/eng.train", "conll2003/eng.testb"),
    "restaurant": ("mit-restaurant/restauranttrain.bio", "mit-restaurant/restauranttest.bio"),
}


def build_splits(data_directory, name, seed):
    """Return (train, dev, test). Dev is a tenth of the sample. For the Prodigy export, 200 records are the test set."""
    if name == "prodigy":
        records = random.Random(seed).sample(
            read_annotations(data_directory / "exports/prodigy.jsonl", ReadRequest(NER)).documents, 500
        )
        return *hold_out_documents(records[200:], 0.1), records[:200]
    corpus, size = name.split("-")
    train, test = (
        [
            Document((sentence,))
            for sentence in flatten_sentences(read_annotations(data_directory / path, ReadRequest(NER)).documents)
        ]
        for path in CORPORA[corpus]
    )
    return *hold_out_documents(random.Random(seed).sample(train, int(size)), 0.1), test


def write_splits(directory, name, splits):
    """Write the splits as files for seqtag, and as `splits.json` for the peers."""
    tagged = {}
    for split, documents in zip(("train", "dev", "test"), splits, strict=True):
        target = "prodigy" if name == "prodigy" else "conll"
        convert_annotations(Annotations(name, "", "BIO", documents), str(directory / f"data/{split}"), target, BIO, "?")
        tagged[split] = [
            (sentence.tokens, BIO.encode_mentions(sentence.mentions, len(sentence.tokens)))
            for sentence in flatten_sentences(documents)
        ]
    (directory / "splits.json").write_text(json.dumps(tagged))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the parent directory of the corpus directories")
    parser.add_argument("output", type=Path, help="a new directory for the runs")
    parser.add_argument("overrides", nargs="*", help="such as recipe=accurate")
    parser.add_argument("--peers", help="the Python interpreter of the environment with requirements.txt installed")
    parser.add_argument("--sets", default="conll-200,conll-1000,restaurant-1000,prodigy")
    parser.add_argument("--samples", type=int, default=3, help="the number of random samples; the peers get the first")
    arguments = parser.parse_args()

    print_header("Data", "Mean F1", "Each sample", "Seconds", "spaCy", "spaCy's seconds", "CRFsuite")
    for name in arguments.sets.split(","):
        runs = []
        for seed in range(arguments.samples):
            directory = arguments.output / f"{name}-{seed}"
            write_splits(directory, name, build_splits(arguments.data, name, seed))
            runs.append(run_training(directory / "run", f"data.dir={directory / 'data'}", *arguments.overrides))
        scores = [100 * run["test"]["f1"] for run in runs]
        cells = [f"{mean(scores):.1f}", ", ".join(f"{score:.1f}" for score in scores), f"{runs[0]['wall_seconds']:.0f}"]
        if arguments.peers:
            splits_path = arguments.output / f"{name}-0/splits.json"
            spacy = run_peer(arguments.peers, "spacy_training", splits_path)
            crfsuite = run_peer(arguments.peers, "crfsuite_training", splits_path)
            cells += [f"{100 * spacy['f1']:.1f}", f"{spacy['seconds']:.0f}", f"{100 * crfsuite['f1']:.1f}"]
        print_row(name, *cells)


if __name__ == "__main__":
    main()

"""Test F1 of each model and decoder on CoNLL-2003, with the calibration of its confidences."""

import argparse
from pathlib import Path

from conll import read_split
from processes import run_training
from timing import print_header, print_row

import seqtag
from seqtag.inference.evaluation import evaluate_documents
from seqtag.models.config import DECODERS_BY_HEAD
from seqtag.reports.statistics import compute_reliability


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the CoNLL-2003 directory")
    parser.add_argument("output", type=Path, help="the directory of the runs; existing runs are reused")
    parser.add_argument("overrides", nargs="*", help="such as embedder=vectors embedder.path=FILE")
    parser.add_argument("--models", nargs="+", default=["blstm_cnn_crf", "span_standard", "gss", "fsemicrf", "semicrf"])
    arguments = parser.parse_intermixed_args()

    dev, test = (read_split(arguments.data, name) for name in ("eng.testa", "eng.testb"))
    print_header("Model", "Decoder", "Dev F1", "Test F1", "Test calibration error")
    for name in arguments.models:
        directory = arguments.output / name
        if not directory.exists():
            run_training(directory, f"model={name}", f"data.dir={arguments.data}", *arguments.overrides)
        for decoder in DECODERS_BY_HEAD[seqtag.load(directory).model_config.model.head]:
            tagger = seqtag.load(directory, decoder=decoder)
            results = evaluate_documents(tagger, dev), evaluate_documents(tagger, test)
            scores = (f"{100 * result.counts.compute_split_scores()['f1']:.2f}" for result in results)
            print_row(f"`{name}`", f"`{decoder}`", *scores, f"{compute_reliability(results[1])[1]:.3f}")


if __name__ == "__main__":
    main()

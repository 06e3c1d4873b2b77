"""F1 on CoNLL-2003 from raw text, compared with F1 from split words."""

import argparse
from pathlib import Path

from conll import detokenize_sentences, read_split
from timing import print_header, print_row

import seqtag
from seqtag.core.records import Document, flatten_sentences
from seqtag.inference.evaluation import evaluate_documents
from seqtag.metrics.scores import compute_rates


def score_raw_text(tagger, examples):
    predictions = tagger.predict([text for text, _ in examples])
    return compute_span_f1(
        [{(span.start_char, span.end_char, span.label) for span in prediction.spans} for prediction in predictions],
        examples,
    )


def compute_span_f1(spans, examples):
    correct_count = 0
    predicted_count = 0
    gold_count = 0
    for predicted, (_, entities) in zip(spans, examples, strict=True):
        correct_count += len(predicted & entities)
        predicted_count += len(predicted)
        gold_count += len(entities)
    return compute_rates(correct_count, predicted_count, gold_count)["f1"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the CoNLL-2003 directory")
    parser.add_argument("models", nargs="+", help="run directories")
    parser.add_argument("--split", default="eng.testb")
    arguments = parser.parse_args()

    documents = read_split(arguments.data, arguments.split)
    sentences = flatten_sentences(documents)
    single_sentences = [Document((sentence,)) for sentence in sentences]
    input_variants = {
        "raw sentences": [detokenize_sentences([sentence]) for sentence in sentences],
        "raw documents, one sentence per line": [
            detokenize_sentences(document.sentences, "\n") for document in documents
        ],
        "raw documents on one line": [detokenize_sentences(document.sentences) for document in documents],
    }
    print_header("Model", "F1: split sentences", "split documents", *input_variants)
    for model in arguments.models:
        tagger = seqtag.load(model)
        scores = [
            evaluate_documents(tagger, split).counts.compute_split_scores()["f1"]
            for split in (single_sentences, documents)
        ]
        scores += [score_raw_text(tagger, examples) for examples in input_variants.values()]
        print_row(model, *(f"{100 * score:.2f}" for score in scores))


if __name__ == "__main__":
    main()

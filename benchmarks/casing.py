"""F1 on the CoNLL-2003 dev set with its original casing, and in lower, upper and title case."""

import argparse
from dataclasses import replace
from pathlib import Path

from conll import read_split
from timing import print_header, print_row

import seqtag
from seqtag.core.records import Document
from seqtag.inference.evaluation import evaluate_documents

CASINGS = {"As written": str, "Lower case": str.lower, "Capitals": str.upper, "Title Case": str.capitalize}


def recase_document(document, transform):
    return Document(
        tuple(replace(sentence, tokens=tuple(map(transform, sentence.tokens))) for sentence in document.sentences)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the CoNLL-2003 directory")
    parser.add_argument("models", nargs="+", help="run directories")
    arguments = parser.parse_args()

    documents = read_split(arguments.data, "eng.testa")
    variants = [[recase_document(document, transform) for document in documents] for transform in CASINGS.values()]
    print_header("Model", *CASINGS)
    for model in arguments.models:
        tagger = seqtag.load(model)
        print_row(
            model,
            *(
                f"{100 * evaluate_documents(tagger, variant).counts.compute_split_scores()['f1']:.2f}"
                for variant in variants
            ),
        )


if __name__ == "__main__":
    main()

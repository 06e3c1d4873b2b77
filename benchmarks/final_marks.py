"""Slot F1 on raw test text, unchanged and with a final punctuation mark appended."""

import argparse

from raw_text import score_raw_text
from timing import print_header, print_row

import seqtag
from seqtag.core.records import flatten_sentences
from seqtag.data.annotations import read_annotations
from seqtag.data.formats.protocol import ReadRequest
from seqtag.tasks.task import get_task
from seqtag.text.alignment import join_sentences

FINAL_MARKS = ("", "?", ".", "!")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--run", nargs=2, action="append", required=True, metavar=("MODEL", "TEST"), help="a model and its test data"
    )
    arguments = parser.parse_args()

    print_header("Model", *(f"F1 with `{mark}`" if mark else "F1" for mark in FINAL_MARKS))
    for model, test_path in arguments.run:
        tagger = seqtag.load(model)
        documents = read_annotations(test_path, ReadRequest(get_task(tagger.model_config.task))).documents
        texts = [join_sentences([sentence], "?") for sentence in flatten_sentences(documents)]
        scores = [
            score_raw_text(
                tagger, [(annotated.text + mark, {span[:3] for span in annotated.spans}) for annotated in texts]
            )
            for mark in FINAL_MARKS
        ]
        print_row(model, *(f"{100 * score:.2f}" for score in scores))


if __name__ == "__main__":
    main()

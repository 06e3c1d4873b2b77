"""Sentence-boundary F1 on the raw text of UD English EWT, compared with spaCy's sentencizer and pySBD.

A boundary is the start of any sentence but a document's first. The peers run in their own environment.
"""

import argparse
import json
import subprocess
import sys
from itertools import accumulate
from pathlib import Path

from timing import print_header, print_row

LAYOUTS = {"paragraphs": "\n\n", "one line": " "}


def read_documents(path):
    """Return each document as a list of (sentence text, whether it starts a paragraph)."""
    documents = []
    starts_paragraph = False
    for line in path.read_text(encoding="utf-8").split("\n"):
        if line.startswith("# newdoc"):
            documents.append([])
        elif line.startswith("# newpar"):
            starts_paragraph = True
        elif line.startswith("# text = "):
            documents[-1].append((line.removeprefix("# text = ").strip(), starts_paragraph))
            starts_paragraph = False
    return documents


def build_text(document, paragraph_separator):
    """Return the raw text of `document` and the offsets of its gold boundaries."""
    text = document[0][0]
    boundaries = set()
    for sentence, starts_paragraph in document[1:]:
        text += paragraph_separator if starts_paragraph else " "
        boundaries.add(len(text))
        text += sentence
    return text, boundaries


def split_with_peers(texts):
    """Return each peer's sentence starts for each of `texts`."""
    import pysbd
    import spacy

    pipeline = spacy.blank("en")
    pipeline.add_pipe("sentencizer")
    segmenter = pysbd.Segmenter(language="en", clean=False, char_span=True)
    return {
        "spaCy sentencizer": [[span.start_char for span in document.sents] for document in pipeline.pipe(texts)],
        "pySBD": [[span.start for span in segmenter.segment(text)] for text in texts],
    }


def split_with_model(model, texts):
    """Return the sentence starts that the model in the directory `model` uses for each of `texts`."""
    from seqtag.inference.inputs import read_input
    from seqtag.inference.model_directory import read_model_config

    model_config = read_model_config(model)[1]
    inputs = [read_input(text, model_config) for text in texts]
    return [
        [text.offsets[index][0] for index in accumulate(map(len, text.sentences[:-1]), initial=0)] for text in inputs
    ]


def compute_scores(examples, predicted_starts):
    """Return precision, recall and F1. A predicted start in whitespace counts as the next visible character."""
    correct_count = 0
    predicted_count = 0
    gold_count = 0
    for (text, gold), starts in zip(examples, predicted_starts, strict=True):
        predicted = {len(text) - len(text[start:].lstrip()) for start in starts} - {0, len(text)}
        correct_count += len(predicted & gold)
        predicted_count += len(predicted)
        gold_count += len(gold)
    f1 = 2 * correct_count / (predicted_count + gold_count)
    return correct_count / predicted_count, correct_count / gold_count, f1


def main():
    if sys.argv[1:] == ["--as-peer"]:
        json.dump(split_with_peers(json.load(sys.stdin)), sys.stdout)
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="UD English EWT's directory")
    parser.add_argument("models", nargs="+", help="run directories")
    parser.add_argument("--python", required=True, help="the interpreter of an environment with spacy and pysbd")
    parser.add_argument("--split", default="test", choices=["train", "dev", "test"])
    arguments = parser.parse_args()

    documents = read_documents(arguments.data / f"en_ewt-ud-{arguments.split}.conllu")
    print_header("Layout", "System", "Precision", "Recall", "F1")
    for layout, separator in LAYOUTS.items():
        examples = [build_text(document, separator) for document in documents]
        texts = [text for text, _ in examples]
        command = [arguments.python, __file__, "--as-peer"]
        systems = json.loads(subprocess.check_output(command, input=json.dumps(texts), text=True))
        systems |= {model: split_with_model(model, texts) for model in arguments.models}
        for system, starts in systems.items():
            print_row(layout, system, *(f"{100 * score:.2f}" for score in compute_scores(examples, starts)))


if __name__ == "__main__":
    main()

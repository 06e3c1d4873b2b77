"""CoNLL-2003 with half of the training entities and other tokens hidden: marked unknown, and read as O."""

import argparse
import random
from dataclasses import replace
from pathlib import Path

from conll import read_split
from processes import run_training
from timing import print_header, print_row

from seqtag.core.records import Document
from seqtag.core.schemes import BIO
from seqtag.data.conversion import convert_annotations
from seqtag.data.formats.protocol import Annotations


def hide_half_of_annotations(sentence, generator):
    kept = tuple(mention for mention in sentence.mentions if generator.random() < 0.5)
    original_tags, kept_tags = (
        BIO.encode_mentions(mentions, len(sentence.tokens)) for mentions in (sentence.mentions, kept)
    )
    unknown = (
        index
        for index, tag in enumerate(original_tags)
        if kept_tags[index] != tag or (tag == "O" and generator.random() < 0.5)
    )
    return replace(sentence, mentions=kept, unknown_indices=tuple(unknown))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the CoNLL-2003 directory")
    parser.add_argument("output", type=Path, help="a new directory for the runs")
    parser.add_argument("overrides", nargs="*", help="additional config overrides")
    arguments = parser.parse_args()

    generator = random.Random(0)
    train = read_split(arguments.data, "eng.train")
    hidden = [
        Document(tuple(hide_half_of_annotations(sentence, generator) for sentence in document.sentences))
        for document in train
    ]
    print_header("Hidden tokens", "Dev F1", "Test F1")
    for name, tag in {"unknown": "?", "outside": "O"}.items():
        convert_annotations(
            Annotations(name, "", "BIO", hidden), str(path := arguments.output / f"{name}.txt"), "conll", BIO, tag
        )
        run = run_training(
            arguments.output / name, f"data.dir={arguments.data}", f"data.train={path}", *arguments.overrides
        )
        print_row(name, *(f"{100 * run[split]['f1']:.2f}" for split in ("dev", "test")))


if __name__ == "__main__":
    main()

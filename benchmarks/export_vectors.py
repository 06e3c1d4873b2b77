"""Write a spaCy model's word vectors as a binary word2vec file. Runs in the peer environment (requirements.txt)."""

import argparse
from pathlib import Path

import spacy


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a spaCy model's name or directory, such as en_core_web_lg")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()

    vocab = spacy.load(arguments.model).vocab
    rows = {vocab.strings[key]: row for key, row in vocab.vectors.key2row.items()}
    # The format ends a key at its first space.
    rows = {word: row for word, row in rows.items() if word.split() == [word]}
    with arguments.output.open("wb") as file:
        file.write(f"{len(rows)} {vocab.vectors.shape[1]}\n".encode())
        for word, row in rows.items():
            file.write(word.encode() + b" " + vocab.vectors.data[row].astype("<f4").tobytes() + b"\n")


if __name__ == "__main__":
    main()

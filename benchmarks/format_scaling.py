"""CPU time and peak memory of reading each format, at one size and at ten times that size."""

import argparse
import re
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import openpyxl
from timing import print_header, print_row

from seqtag.core.records import AnnotatedText, Document, TextSpan
from seqtag.core.schemes import BIO
from seqtag.data.annotations import read_annotations
from seqtag.data.conversion import convert_annotations
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.writers import WRITERS
from seqtag.text.alignment import fit_tokenizer_to_spans, split_annotated_text

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from span_samples import FORMATTERS


def make_texts(sentence_count, is_one_text):
    """Return (text, spans) pairs: one for each sentence, or one with all of them."""
    sentences = [f"Ines Berg left Arden on day {index:07} ." for index in range(sentence_count)]
    spans = [(0, 9, "PER"), (15, 20, "LOC")]
    if not is_one_text:
        return [(sentence, spans) for sentence in sentences]
    text = " ".join(sentences)
    offsets = range(0, len(text), len(sentences[0]) + 1)
    return [(text, [(start + offset, end + offset, label) for offset in offsets for start, end, label in spans])]


def write_sample(name, texts, path):
    path.write_text(FORMATTERS[name](texts), encoding="utf-8")


def write_conversion(target, texts, path):
    annotated_texts = [AnnotatedText(text, tuple(TextSpan(*span) for span in spans)) for text, spans in texts]
    word_tokenizer = fit_tokenizer_to_spans(annotated_texts[:1])
    documents = [
        Document(tuple(split_annotated_text(text, word_tokenizer, None, cut=True))) for text in annotated_texts
    ]
    convert_annotations(Annotations("", "", BIO.name, documents), str(path), target, BIO, "?")


def tag_words(texts):
    """Yield each text's (word, start offset, tag) rows. The words are separated by single spaces."""
    for text, spans in texts:
        tags = {start: f"B-{label}" for start, _, label in spans} | {start + 5: "I-PER" for start, _, _ in spans[::2]}
        yield [(word[0], word.start(), tags.get(word.start(), "O")) for word in re.finditer(r"\S+", text)]


def write_words(template, separator, texts, path):
    sentences = (separator.join(template.format(*row) for row in rows) + separator for rows in tag_words(texts))
    path.write_text("\n".join(sentences), encoding="utf-8")


def write_inline_tags(texts, path):
    lines = (
        text.replace("Ines Berg", "<PER>Ines Berg</PER>").replace("Arden", "<LOC>Arden</LOC>") for text, _ in texts
    )
    path.write_text("\n".join(lines), encoding="utf-8")


def write_webanno(texts, path):
    lines = ["#FORMAT=WebAnno TSV 3.3", "#T_SP=custom.Entity|value"]
    offset = 0
    for number, rows in enumerate(tag_words(texts), 1):
        for index, (word, _, tag) in enumerate(rows, 1):
            lines.append(f"{number}-{index}\t{offset}-{offset + len(word)}\t{word}\t{tag[2:] or '_'}")
            offset += len(word) + 1
    path.write_text("\n".join(lines), encoding="utf-8")


def write_workbook(texts, path):
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    sheet.append(["sentence", "token", "tag"])
    for number, rows in enumerate(tag_words(texts), 1):
        for word, _, tag in rows:
            sheet.append([number, word, tag])
    workbook.save(path)


def write_doc_bin(texts, path):
    from spacy.tokens import Doc, DocBin
    from spacy.vocab import Vocab

    vocabulary = Vocab()
    docs = [Doc(vocabulary, text.split(), [True] * len(text.split())) for text, _ in texts]
    for doc, (_, spans) in zip(docs, texts, strict=True):
        doc.ents = [doc.char_span(*span) for span in spans]
    DocBin(docs=docs).to_disk(path)


def measure_reading(path, *, with_memory):
    """Return the CPU seconds of the faster of two reads, and the peak bytes of a third."""
    durations = []
    for _ in range(2):
        start = time.process_time()
        read_annotations(path, ReadRequest())
        durations.append(time.process_time() - start)
    if not with_memory:
        return min(durations), None
    tracemalloc.start()
    read_annotations(path, ReadRequest())
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(durations), peak_bytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=1000, help="the smaller size")
    parser.add_argument("--one-text", action="store_true", help="put all sentences in one text")
    parser.add_argument("--memory", action="store_true", help="also measure peak memory, which is slow")
    arguments = parser.parse_args()

    writers = {name: partial(write_conversion, name) for name in (*WRITERS, "dataset")}
    writers |= {name: partial(write_sample, name) for name in FORMATTERS}
    writers |= {
        "columns with offsets and layers": partial(write_words, "{1} {0} {2} O", "\n"),
        "word-tag": partial(write_words, "{0}|{2}", " "),
        "inline-tags": write_inline_tags,
        "webanno": write_webanno,
        "xlsx": write_workbook,
    }
    if find_spec("spacy"):
        writers["spacy"] = write_doc_bin
    print_header("Format", f"{arguments.sentences:,} sentences", "Ten times that", "Time ratio", "Memory ratio")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name, write_texts in writers.items():
            results = []
            for factor in (1, 10):
                path = Path(temporary_directory, f"{factor}.{name.replace(' ', '_')}")
                write_texts(make_texts(factor * arguments.sentences, arguments.one_text), path)
                results.append(measure_reading(path, with_memory=arguments.memory))
            (small_seconds, small_bytes), (large_seconds, large_bytes) = results
            memory_ratio = f"{large_bytes / small_bytes:.1f}" if arguments.memory else ""
            ratio = large_seconds / small_seconds
            print_row(name, f"{small_seconds:.3f} s", f"{large_seconds:.3f} s", f"{ratio:.1f}", memory_ratio)


if __name__ == "__main__":
    main()

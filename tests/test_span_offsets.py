"""What the offsets of JSON spans count, and under which keys spans are found."""

import random

import pytest
from format_samples import NER, format_jsonl, read_sentences
from span_samples import FORMATTERS, make_token_spans

from seqtag.core.errors import SeqtagError
from seqtag.core.records import AnnotatedText, Document, TextSpan, flatten_sentences
from seqtag.core.schemes import BIO
from seqtag.data.annotations import InMemoryRecords, read_annotations
from seqtag.data.config import ColumnConfig
from seqtag.data.conversion import convert_annotations
from seqtag.data.formats.lossy_conversion import RAW_TEXT_FORMATS
from seqtag.data.formats.protocol import Annotations, ReadRequest

TEXT = "Ines Berg left New Arden today"
WORDS = TEXT.split()
TAGS = ["B-PER", "I-PER", "O", "B-LOC", "I-LOC", "O"]
ENTITIES = [("PER", "InesBerg"), ("LOC", "NewArden")]


def list_entities(sentences):
    return [(label, "".join(item.tokens[start:end])) for item in sentences for start, end, label in item.mentions]


def read_entities(records, **column_config):
    return list_entities(read_sentences(InMemoryRecords("train", records), **column_config))


def make_random_texts(generator):
    """Return (text, spans) pairs whose spans are whole words, and do not overlap."""
    vocabulary = ["a", "Ines", "Berg", "of", "né", "杭州", "🙂", "no", "12", "#", ",", "O", "null", "-", "x:y", "\\"]
    texts = []
    for index in range(generator.randint(1, 6)):
        words = generator.choices(vocabulary, k=generator.randint(4, 12))
        boundaries = sorted(generator.sample(range(len(words) + 1), generator.choice([2, 4] if index == 0 else [0, 2])))
        spans = [
            [len(" ".join([*words[:start], ""])), len(" ".join(words[:end])), generator.choice(["PER", "x_y"])]
            for start, end in zip(boundaries[::2], boundaries[1::2], strict=True)
        ]
        texts.append((" ".join(words), spans))
    return texts


def list_expected_entities(texts):
    return [(label, text[start:end].replace(" ", "")) for text, spans in texts for start, end, label in spans]


@pytest.mark.parametrize("name", FORMATTERS)
def test_random_texts_are_read_back_from_each_format(write, name):
    generator = random.Random(name)
    format_name = name.split()[0]
    for _ in range(25):
        texts = make_random_texts(generator)
        column_config = ColumnConfig(format=generator.choice([None, None, format_name.replace("doccano", "json")]))
        annotations = read_annotations(write(FORMATTERS[name](texts), "data"), ReadRequest(NER, column_config))
        assert list_entities(flatten_sentences(annotations.documents)) == list_expected_entities(texts)
        assert (annotations.format, len(annotations.documents)) == (format_name, len(texts))


@pytest.mark.parametrize("target", RAW_TEXT_FORMATS)
def test_random_character_spans_survive_a_round_trip(target):
    generator = random.Random(target)
    fragments = ["Ines", "ab", "7", " ", " ", " ", "\n", "\r\n", "\t", "🙂", "杭州", "e\u0301", '"', "\\", "-", ". "]
    refusal_count = 0
    for trial in range(60):
        texts = []
        for _ in range(generator.randint(1, 3)):
            text = "a" + "".join(generator.choices(fragments, k=12)) + "z"
            offsets = [index for index, character in enumerate(text) if not character.isspace()]
            ranges = {tuple(sorted(generator.choices(offsets, k=2))) for _ in range(generator.randint(0, 3))}
            spans = sorted(
                (TextSpan(start, last + 1, "X") for start, last in ranges), key=lambda span: (span.start, -span.end)
            )
            texts.append(AnnotatedText(text, tuple(spans)))
        annotations = Annotations("", "", "", [Document((), "", text) for text in texts])
        try:
            convert_annotations(annotations, f"out{trial}", target, BIO, "?")
            documents = read_annotations(f"out{trial}", ReadRequest()).documents
        except SeqtagError:
            refusal_count += 1
            continue
        assert [(item.original_text.text, item.original_text.spans) for item in documents] == [
            (item.text, item.spans) for item in texts
        ]
    assert refusal_count <= (6 if target in ("doccano", "prodigy") else 0)


@pytest.mark.parametrize("evidence", ["quote", "tags", "none"])
@pytest.mark.parametrize("unit", ["characters", "tokens"])
def test_random_offsets_are_read_back_or_refused(unit, evidence):
    generator = random.Random(unit + evidence)
    refusal_count = 0
    for _ in range(100):
        texts = make_random_texts(generator)
        # Without quotes or tags, inclusive ends can be valid exclusive ones, which the format defines them to be.
        is_inclusive = evidence != "none" and generator.random() < 0.5
        key = generator.choice(["spans", "entities", "mentions"])
        start_key, end_key = generator.choice([("start", "end"), ("begin", "end"), ("startIndex", "endIndex")])
        records = []
        for text, spans in texts:
            token_spans = [(first, last + 1, label) for first, last, label in make_token_spans(text, spans)]
            items = [
                {start_key: start, end_key: end - is_inclusive, "type": label}
                | ({"word": text[span[0] : span[1]]} if evidence == "quote" else {})
                for (start, end, label), span in zip(token_spans if unit == "tokens" else spans, spans, strict=True)
            ]
            tags = {"tags": BIO.encode_mentions(token_spans, len(text.split()))} if evidence == "tags" else {}
            records.append({"text": text, "tokens": text.split(), key: items} | tags)
        try:
            assert read_entities(records) == list_expected_entities(texts)
        except SeqtagError:
            refusal_count += 1
    assert refusal_count <= (15 if evidence == "none" else 2)


@pytest.mark.parametrize(
    "record",
    [
        {"text": TEXT, "label": [["PER", 0, 9], ["LOC", 15, 24]]},
        {"text": TEXT, "label": [[0, 4, "B-PER"], [5, 9, "I-PER"], [10, 14, "O"], [15, 24, "B-LOC"]]},
        {"text": TEXT, "label": [[0, 9, "PER"]], "entities": [[15, 24, "LOC"]]},
        {"text": TEXT, "label": "news", "found": [[0, 9, "PER"], [15, 24, "LOC"]]},
        {"text": TEXT, "spans": {"start": [0, 15], "end": [9, 24], "label": ["PER", "LOC"]}},
        {"sentence": TEXT, "entities": [{"pos": [0, 9], "type": "PER"}, {"pos": [15, 24], "type": "LOC"}]},
        {"tokens": WORDS, "spans": [[0, 1, "B-PER"], [1, 2, "I-PER"], [2, 3, "O"], [3, 5, "B-LOC"]]},
        {"tokens": WORDS, "tags": TAGS, "entities": []},
        {"tokens": WORDS, "tags": TAGS, "entities": [{"text": "Ines Berg", "type": "PER"}]},
        {"text": TEXT, "tokens": WORDS, "tags": TAGS, "spans": []},
        {"text": TEXT, "tokens": WORDS, "tags": TAGS, "_input_hash": 1, "answer": "accept"},
        {"text": TEXT, "label": [[0, 9, "PER"], [15, 24, "LOC"]], "annotation_id": 1},
        {"examples": [{"tokens": WORDS, "tags": TAGS}], "version": 1},
    ],
)
def test_each_layout_gives_the_same_entities(record):
    assert read_entities([record]) == ENTITIES


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"tokens": WORDS, "ner": [[0, 1, "X"], [5, 5, "X"]]}, [("X", "InesBerg"), ("X", "today")]),
        ({"text": TEXT, "spans": [{"start": 3, "end": 5, "label": "X", "text": "New Arden"}]}, [("X", "NewArden")]),
        (
            {"text": TEXT, "label": [[0, 3, "X"], [5, 8, "X"], [15, 17, "x"]]},
            [("X", word) for word in ("Ines", "Berg", "New")],
        ),
        (
            {"tokens": WORDS, "spans": [[0, 1, "X"], [1, 2, "X"], [3, 4, "x"]]},
            [("X", word) for word in ("Ines", "Berg", "New")],
        ),
        ({"text": "the B cell", "label": [[4, 10, "B-cell"]]}, [("B-cell", "Bcell")]),
        ({"text": TEXT, "annotations": [{"start_offset": 0, "end_offset": 4, "label": 7}]}, [("7", "Ines")]),
    ],
)
def test_offsets_and_labels_follow_the_evidence(record, expected):
    assert read_entities([record]) == expected


def test_spans_that_omit_one_suffix_keep_exclusive_ends():
    records = [("Oslos and Bergens mayors", [(0, 4, "LOC"), (10, 16, "LOC")])]
    [document] = read_annotations(InMemoryRecords("train", records), ReadRequest(NER)).documents
    assert [span[:2] for span in document.original_text.spans] == [(0, 4), (10, 16)]


def test_token_column_selects_the_unit_of_ambiguous_offsets():
    records = [{"text": "Al is a cat", "tokens": ["Al", "is", "a", "cat"], "spans": [[0, 2, "X"]]}]
    with pytest.raises(SeqtagError, match="fit both characters and tokens"):
        read_entities(records)
    assert read_entities(records, token_column="text") == [("X", "Al")]
    assert read_entities(records, token_column="tokens") == [("X", "Alis")]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"text": TEXT, "label": [[0, 4, "X"]]}, {"text": TEXT, "label": [], "old": [[0, 4, "X"]]}], "under 'old'"),
        ([{"text": TEXT, "label": [], "meta": {"ner": [[0, 4, "X"]]}}], "under 'meta'"),
        ([{"text": TEXT, "answer": "accept", "meta": {"ner": [[0, 4, "X"]]}}], "under 'meta'"),
        ([{"text": TEXT, "first": [[0, 4, "X"]], "second": [[0, 9, "X"]]}], "spans under first and second"),
        ([{"tokens": WORDS, "tags": TAGS, "spans": [[2, 3, "X"]]}], "mark different entities"),
        ([{"text": TEXT, "label": [[0, 2, "PER"], [3, 5, "LOC"]]}], "fit as word indices"),
        ([{"text": TEXT, "entities": [{"text": "Ines", "type": "PER"}]}], "has no start or no end"),
        ([*[{"tokens": WORDS, "spans": [[0, 2, "X"]]}] * 20, {"tokens": WORDS, "spans": [[1, 1, "X"]]}], r"\[20\]"),
        ([{"text": TEXT, "answer": "accept", "spans": [{"token_start": 0, "token_end": 1, "label": "X"}]}], "offset"),
        ([{"text": TEXT, "label": [[0, 8, "PER"], [15, 23, "LOC"]]}], "too few to show"),
        ([{"train": [{"tokens": WORDS}], "test": [{"tokens": WORDS}]}], "records under train and test"),
    ],
)
def test_ambiguous_records_are_refused(records, message):
    with pytest.raises(SeqtagError, match=message):
        read_entities(records)


def test_tag_column_selects_one_of_several_span_keys(write):
    path = write(format_jsonl([{"text": TEXT, "first": [[0, 4, "X"]], "second": [[0, 9, "X"]]}]))
    assert list_entities(read_sentences(path, tag_column="second")) == [("X", "InesBerg")]

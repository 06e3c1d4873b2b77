"""pandas DataFrames as annotations."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from seqtag.core.errors import SeqtagError
from seqtag.core.records import flatten_sentences
from seqtag.data.annotations import InMemoryRecords, read_annotations
from seqtag.data.config import ColumnConfig, DataConfig, TaskReadOptions
from seqtag.data.corpus import load_corpus
from seqtag.data.formats.protocol import ReadRequest

NER = TaskReadOptions("ner", per_token=False)
POS = TaskReadOptions("pos", per_token=True)
PUNCT = TaskReadOptions("punct", per_token=True, mark_labels=(("COMMA", "COMMA"), ("PERIOD", "PERIOD")))
CUMSUM = TaskReadOptions("cumsum", per_token=True, is_numeric=True)
TOKENS = [["Ada", "left", "NA"], ["null", "Oslo"]]
TAGS = [["B-PER", "O", "B-LOC"], ["O", "B-LOC"]]
EXPECTED = [(("Ada", "left", "NA"), ((0, 1, "PER"), (2, 3, "LOC"))), (("null", "Oslo"), ((1, 2, "LOC"),))]
SENTENCE_ROWS = pd.DataFrame({"tokens": TOKENS, "tags": TAGS})
TOKEN_ROWS = SENTENCE_ROWS.explode(["tokens", "tags"]).reset_index(names="sentence_id")
CHARACTER_SPANS = [[(0, 3, "PER"), (9, 11, "LOC")], [(5, 9, "LOC")]]
TEXT_ROWS = pd.DataFrame({"text": map(" ".join, TOKENS), "spans": CHARACTER_SPANS})
LAYOUTS = {
    "lists": SENTENCE_ROWS,
    "arrays": SENTENCE_ROWS.map(np.array),
    "strings": SENTENCE_ROWS.map(" ".join),
    "printed lists": pd.read_csv(io.StringIO(SENTENCE_ROWS.to_csv())),
    "character spans": TEXT_ROWS,
    "arrays of spans": TEXT_ROWS.assign(
        spans=[np.array([{"start": s, "end": e, "label": label} for s, e, label in row]) for row in CHARACTER_SPANS]
    ),
    "token rows": TOKEN_ROWS,
    "categories": TOKEN_ROWS.astype("category"),
    "nullable dtypes": TOKEN_ROWS.convert_dtypes(),
    "forward-filled ids": pd.DataFrame(
        {"Sentence #": ["S1", None, np.nan, "S2", None], "Word": TOKEN_ROWS.tokens, "Tag": TOKEN_ROWS.tags}
    ),
    "ids in the index": TOKEN_ROWS.set_index("sentence_id"),
    "ids in a MultiIndex": TOKEN_ROWS.set_index("sentence_id", append=True),
    "duplicate index": TOKEN_ROWS.set_axis([7] * 5),
    "string index": SENTENCE_ROWS.set_axis(["b", "a"]),
    "empty separator row": TOKEN_ROWS[["tokens", "tags"]].reindex([0, 1, 2, -1, 3, 4]),
}


def read_sentences(dataframe, task=NER, **options):
    request = ReadRequest(task, ColumnConfig(**options))
    return flatten_sentences(read_annotations(InMemoryRecords("train", dataframe), request).documents)


def read_pairs(dataframe, task=NER, **options):
    return [(sentence.tokens, sentence.mentions) for sentence in read_sentences(dataframe, task, **options)]


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_same_sentences_and_is_not_modified(name):
    original = LAYOUTS[name].copy()
    assert read_pairs(LAYOUTS[name]) == EXPECTED
    assert LAYOUTS[name].equals(original)


@pytest.mark.parametrize("dataframe", [SENTENCE_ROWS, TOKEN_ROWS])
def test_column_options_select_columns_by_name(dataframe):
    renamed = dataframe.rename(columns={"tokens": "mot", "tags": "classe"}).assign(casing=dataframe.tokens)
    sentences = read_sentences(renamed, token_column="mot", tag_column="classe", feature_columns=("casing",))
    assert [(sentence.tokens, sentence.mentions) for sentence in sentences] == EXPECTED
    assert sentences[0].tokens[2].features == ("NA",)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_missing_span_tag_is_unknown_and_integer_tags_keep_their_names(missing):
    tags = [1, missing, 0]
    token_rows = pd.DataFrame({"sentence_id": 0, "token": TOKENS[0], "tag": tags})
    for dataframe in (token_rows, pd.DataFrame({"tokens": TOKENS[:1], "tags": [tags]})):
        [sentence] = read_sentences(dataframe, tag_names=("O", "B-PER"))
        assert (sentence.mentions, sentence.unknown_indices) == (((0, 1, "PER"),), (1,))


def test_integer_tags_are_labels_for_a_per_token_task():
    dataframe = pd.DataFrame({"sentence_id": 0, "token": [1984, "ends"], "tag": [0, 7]})
    assert read_pairs(dataframe, POS) == [(("1984", "ends"), ((0, 1, "0"), (1, 2, "7")))]


def test_document_column_groups_sentences():
    dataframe = pd.concat([TOKEN_ROWS.assign(doc_id="a"), TOKEN_ROWS.assign(doc_id="b")])
    documents = read_annotations(InMemoryRecords("train", dataframe), ReadRequest(NER)).documents
    assert [len(document.sentences) for document in documents] == [2, 2]


@pytest.mark.parametrize(
    "columns",
    [
        {"text": ["Well, yes.", "No."], "label": ["positive", "negative"]},
        {"word": ["Well", "yes", "No"], "mark": ["COMMA", "PERIOD", "PERIOD"]},
        {"tokens": [["Well", "yes"], ["No"]], "tags": [["COMMA", "PERIOD"], ["PERIOD"]]},
    ],
)
def test_punctuation_task_reads_texts_and_marks(columns):
    expected_marks = ((0, 1, "COMMA"), (1, 2, "PERIOD"), (2, 3, "PERIOD"))
    assert read_pairs(pd.DataFrame(columns), PUNCT) == [(("well", "yes", "no"), expected_marks)]


def test_numeric_task_does_not_read_sentence_ids_as_inputs():
    token_rows = pd.DataFrame({"sentence_id": [4, 4], "values": [0.5, 0.25], "tag": [0, 1]})
    sentence_rows = pd.DataFrame({"values": [np.array([0.5, 0.25])], "tags": [np.array([0, 1])]})
    for dataframe in (token_rows, sentence_rows):
        assert read_pairs(dataframe, CUMSUM) == [(("0.5", "0.25"), ((0, 1, "0"), (1, 2, "1")))]


@pytest.mark.parametrize(
    ("dataframe", "task", "message"),
    [
        (TOKEN_ROWS.replace("NA", np.nan), NER, "row 2: column 'tokens' is missing.*keep_default_na"),
        (TOKEN_ROWS.replace("O", None).set_axis([*"abcde"]), POS, r"row 1 \(index 'b'\): column 'tags' is missing"),
        (SENTENCE_ROWS.assign(tags=[TAGS[0], np.nan]), NER, "row 1: column 'tags' is missing"),
        (SENTENCE_ROWS.assign(tokens=[None, TOKENS[1]]), NER, "row 0: column 'tokens' is missing"),
        (SENTENCE_ROWS.assign(tokens=[TOKENS[0], ["a", np.nan]]), NER, "row 1: item 1 of tokens is empty"),
        (SENTENCE_ROWS.assign(tags=[TAGS[0], ["O"]]), NER, r"row 1: the record has 2 token\(s\) but 1"),
        (TEXT_ROWS.assign(spans=[CHARACTER_SPANS[0], None]), NER, "row 1: column 'spans' is missing"),
        (pd.DataFrame({"text": ["Yes.", None]}), PUNCT, "row 1: column 'text' is missing"),
        (TOKEN_ROWS.drop(columns="sentence_id"), NER, "Add one named sentence_id"),
        (TOKEN_ROWS.drop(columns="tokens"), NER, "no column of tokens"),
        (pd.DataFrame({"a": [1], "b": [2]}), NER, "Its columns are: a, b"),
        (SENTENCE_ROWS[:0], NER, "has no rows"),
    ],
)
def test_invalid_dataframe_raises_an_error_with_its_location(dataframe, task, message):
    with pytest.raises(SeqtagError, match=message):
        read_sentences(dataframe, task)


def test_corpus_loads_each_split_from_a_dataframe():
    corpus = load_corpus(NER, DataConfig(), {"train": TOKEN_ROWS, "dev": SENTENCE_ROWS, "test": TEXT_ROWS})
    for documents in (corpus.train, corpus.held_out["dev"], corpus.held_out["test"]):
        assert [(sentence.tokens, sentence.mentions) for sentence in flatten_sentences(documents)] == EXPECTED


def test_reading_records_does_not_import_pandas():
    program = (
        "import sys; from seqtag.data.annotations import InMemoryRecords, ReadRequest, read_annotations; "
        "read_annotations(InMemoryRecords('train', [(['Oslo'], ['B-LOC'])]), ReadRequest()); "
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)

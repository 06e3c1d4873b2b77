"""The file, line and record that the report gives for an error."""

import json
from pathlib import Path

import pytest

from seqtag.core.records import flatten_sentences
from seqtag.data.annotations import read_annotations
from seqtag.data.config import TaskConfig
from seqtag.data.formats.protocol import ReadRequest
from seqtag.data.holdout import hold_out_stream
from seqtag.inference.evaluation import Evaluation
from seqtag.reports.error_analysis import find_prediction_errors
from seqtag.tasks.task import get_task

NER = get_task(TaskConfig("ner", False, None))
PUNCT = get_task(TaskConfig("punct", True, None, "marks"))
TEXT = {"text": "We left. We saw Oslo.", "label": [[16, 20, "LOC"]]}
REGION = {"from_name": "label", "to_name": "text", "type": "labels", "value": {"start": 0, "end": 4, "labels": ["LOC"]}}
TASK = {"id": 17, "data": {"text": "Oslo"}, "annotations": [{"result": [REGION]}]}


def find_missed_spans(documents, task):
    """Return the errors of a model that predicts no span."""
    sentences = flatten_sentences(documents)
    sources = [document.source for document in documents for _ in document.sentences]
    return find_prediction_errors(Evaluation(task, sentences, [[] for _ in sentences], sources))


@pytest.mark.parametrize(
    ("task", "name", "content", "expected"),
    [
        (NER, "a.txt", "He O\nleft O\n\nWe O\nsaw O\nNew B-LOC\nYork I-LOC\n", ["a.txt:6"]),
        (NER, "a.csv", "sentence,token,tag\n1,We,O\n1,saw,O\n1,Oslo,B-LOC\n2,Ada,B-PER\n", ["a.csv:4", "a.csv:5"]),
        (PUNCT, "a.tsv", "well\tCOMMA\nwe\tO\nleft\tPERIOD\n", ["a.tsv:1", "a.tsv:3"]),
        (PUNCT, "a.txt", "Well, we\nthen left. It\n\nrained\nall day.\n", [f"a.txt:{line}" for line in (1, 2, 2, 5)]),
        (PUNCT, "a.txt", "so we left\n.PERIOD it\nrained a lot .PERIOD and so on\n", ["a.txt:1", "a.txt:3"]),
        (NER, "a.jsonl", f"{json.dumps(TEXT)}\n{json.dumps(TEXT | {'id': 7})}", ["a.jsonl:1", "a.jsonl:2, id 7"]),
        (NER, "a.json", json.dumps([TEXT, TEXT | {"id": "x"}]), ["a.json:1, record 1", "a.json:1, record 2, id x"]),
        (NER, "a.json", json.dumps([{"id": 5, "tokens": ["Oslo"], "tags": ["B-LOC"]}]), ["a.json:1, record 1, id 5"]),
        (NER, "a.json", json.dumps([TASK]), ["a.json:1, record 1, task 17"]),
    ],
)
def test_error_location_is_line_of_first_token(write, task, name, content, expected):
    write(content, name)
    documents = read_annotations(Path(name), ReadRequest(task)).documents
    assert [error.location for error in find_missed_spans(documents, task)] == expected


def test_brat_error_location_is_line_in_text_file(write):
    write("We left.\r\n\r\nThen we all saw\r\nOslo.", "brat/a.txt")
    write("T1\tLOC 29 33\tOslo\n", "brat/a.ann")
    [error] = find_missed_spans(read_annotations(Path("brat"), ReadRequest(NER)).documents, NER)
    assert error.location == f"{Path('brat/a.txt')}:4"


def test_held_out_stream_keeps_line_numbers(write):
    path = write("".join(f"Then we went to gate {line}.\n" for line in range(1, 301)))
    [document] = read_annotations(path, ReadRequest(PUNCT)).documents
    errors = find_missed_spans(hold_out_stream(document, 0.3)[1], PUNCT)
    assert errors
    assert [str(error.line) for error in errors] == [error.get_context(error.gold)[1] for error in errors]

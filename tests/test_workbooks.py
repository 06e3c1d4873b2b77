"""Excel workbooks."""

import datetime
import json
import zipfile

import openpyxl
import pytest
from format_samples import EXPECTED, NER, PAIRS, ROWS, read_pairs

from seqtag import SeqtagError
from seqtag.core import limits
from seqtag.data.config import DataConfig, TaskConfig
from seqtag.data.corpus import load_corpus
from seqtag.tasks.task import get_task

PUNCT = get_task(TaskConfig("punct", True, None, "marks"))
TOKEN_ROWS = [("Sentence #", "n", "Word", "Tag"), *ROWS]


def write_workbook(path="book.xlsx", **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize(
    "rows",
    [
        TOKEN_ROWS,
        [["My corpus"], [], *([None, *row] for row in TOKEN_ROWS)],
        [row[2:] if row else [] for row in (*ROWS[:3], None, ROWS[3])],
        [("tokens", "tags"), *((" ".join(words), " ".join(tags)) for words, tags in PAIRS)],
    ],
    ids=["tokens", "title and offset", "no header", "sentences"],
)
def test_sheet_with_annotations_is_read_like_csv(rows):
    assert read_pairs(write_workbook(notes=[["Checked in May"]], data=rows)) == EXPECTED


@pytest.mark.parametrize(
    "rows", [[("Word", "Mark"), ("well", ","), ("it", None), ("is", ".")], [["text"], ["Well, it is."]]]
)
def test_punctuation_is_read_from_marks_or_prose(rows):
    assert read_pairs(write_workbook(data=rows), PUNCT) == [(("well", "it", "is"), ((0, 1, "COMMA"), (2, 3, "PERIOD")))]


def test_cells_are_read_as_they_were_typed_or_reported(caplog):
    tokens = [12, 0.1 + 0.2, 0.5, '"', "a,b", datetime.date(2024, 1, 2)]
    workbook = openpyxl.load_workbook(write_workbook(data=[("token", "tag"), *((token, "O") for token in tokens)]))
    workbook["data"]["A4"].number_format = "0%"
    workbook.save("book.xlsx")
    assert read_pairs("book.xlsx")[0][0] == ("12", "0.3", "50%", '"', "a,b", "2024-01-02")
    assert "1 cell(s) hold a date, a truth value or an error, first A7" in caplog.text


def test_several_annotated_sheets_need_a_sheet_name():
    path = write_workbook(train=TOKEN_ROWS, test=[*TOKEN_ROWS[:2], (1, 2, "x", "B-")])
    with pytest.raises(SeqtagError, match=r"several sheets: train, test.*'book.xlsx#train'"):
        read_pairs(path)
    assert read_pairs(f"{path}#train") == EXPECTED
    with pytest.raises(SeqtagError, match=r"book.xlsx#test:3: 'B-'"):
        read_pairs(f"{path}#test")
    with pytest.raises(SeqtagError, match=r"no sheet 'tran'. Did you mean train"):
        read_pairs(f"{path}#tran")


def test_predict_tags_the_text_column_and_keeps_the_others(command, ner_run):
    path = write_workbook(notes=[["Checked in May"]], data=[("id", "text"), (7, 'Ada said "go",\nand left.')])
    record = json.loads(command("predict", ner_run.run_dir, path).out)
    assert (record["id"], record["text"]) == ("7", 'Ada said "go",\nand left.')


def test_sheets_of_one_workbook_are_splits_and_unlabelled_text():
    path = write_workbook(train=TOKEN_ROWS, dev=TOKEN_ROWS[:3], texts=[["text"], ["Bo sang"]])
    corpus = load_corpus(NER, DataConfig(train=f"{path}#train", dev=f"{path}#dev", unlabelled=f"{path}#texts"))
    splits = corpus.train, corpus.held_out["dev"], corpus.unlabelled
    assert [split[-1].sentences[-1].tokens for split in splits] == [("Oslo",), ("Ada", "Lovelace"), ("Bo", "sang")]


@pytest.mark.parametrize("name", ["book.xlsx", "book.xls"])
def test_file_that_is_not_a_zip_archive_is_rejected(write, name):
    with pytest.raises(SeqtagError, match=r"not a readable \.xlsx workbook"):
        read_pairs(write(b"\xd0\xcf\x11\xe0", name))


def test_zip_bomb_is_rejected_before_it_is_parsed():
    with zipfile.ZipFile("book.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b" " * (limits.MAX_WORKBOOK_BYTES_AT_ANY_RATIO + 1))
    with pytest.raises(SeqtagError, match="The limit is 100 times"):
        read_pairs("book.xlsx")


@pytest.mark.parametrize(("limit", "message"), [("MAX_WORKBOOK_BYTES", "10 bytes"), ("MAX_WORKBOOK_CELLS", "10 cells")])
def test_workbook_over_a_limit_is_rejected(monkeypatch, limit, message):
    monkeypatch.setattr(limits, limit, 10)
    with pytest.raises(SeqtagError, match=f"over the limit of {message}"):
        read_pairs(write_workbook(data=TOKEN_ROWS))


def test_distant_cell_is_rejected_without_filling_the_grid():
    workbook = openpyxl.load_workbook(write_workbook(data=TOKEN_ROWS))
    workbook["data"]["XFD5000"] = "x"
    workbook.save("book.xlsx")
    with pytest.raises(SeqtagError, match="over the limit"):
        read_pairs("book.xlsx")

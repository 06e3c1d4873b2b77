"""The input formats of `seqtag predict`, and the alignment of its output with its input."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from seqtag.commands.input_file import InputFile
from seqtag.data.formats.subtitles import CueText, strip_markup

TEXT = "Ada flew to Oslo."
TOKENS = [["Ada", "flew", "to", "Oslo"], ["It", "rained"]]
TAGS = [["B-PER", "O", "O", "B-LOC"], ["O", "O"]]


@pytest.fixture
def predict(command, ner_run, write):
    def run_predict(content, name, *options, status=0):
        return command("predict", ner_run.run_dir, write(content, name), *options, status=status)

    return run_predict


def parse_records(output):
    return [json.loads(line) for line in output.out.splitlines()]


def format_rows(pattern, separator="\n"):
    return separator.join(
        "".join(
            pattern.format(sentence=sentence, index=index, token=token, tag=tag) + "\n"
            for index, (token, tag) in enumerate(zip(tokens, tags, strict=True), 1)
        )
        for sentence, (tokens, tags) in enumerate(zip(TOKENS, TAGS, strict=True), 1)
    )


COLUMN_FILES = {
    "plain.conll": format_rows("{token} {tag}"),
    "plain.txt": "-DOCSTART- -X- O\n\n" + format_rows("{token} NN {tag}"),
    "ids.conll": format_rows("{index}\t{token}\t{tag}"),
    "ids.txt": format_rows("{index}\t{token}\t{tag}"),
    "ids_without_tags.conll": format_rows("{index}\t{token}"),
    "tag_first.bio": format_rows("{tag}\t{token}"),
    "one_column.conll": format_rows("{token}"),
    "header.conll": "word tag\n" + format_rows("{token} {tag}"),
    "header_without_tags.conll": "id\ttoken\n" + format_rows("{index}\t{token}"),
    "no_header.tsv": format_rows("{token}\t{tag}"),
    "header.tsv": "tag\ttoken\n" + format_rows("{tag}\t{token}"),
    "empty_tags.csv": "sentence_id,word,tag\n" + format_rows("{sentence},{token},", ""),
    "treebank.conllu": "# sent_id = 1\n1-2" + "\t_" * 9 + "\n" + format_rows("{index}\t{token}" + "\t_" * 8),
    "lists.csv": "id,tokens\n" + "".join(f'1,"{tokens}"\n' for tokens in TOKENS),
    "words.jsonl": "".join(json.dumps({"words": tokens}) + "\n" for tokens in TOKENS),
    "lists.json": json.dumps(TOKENS),
}


@pytest.mark.parametrize("name", COLUMN_FILES)
def test_predict_reads_the_tokens_of_column_files(predict, name):
    options = [[], ["--input-format=conll"]] if name.endswith((".conll", ".txt")) else [[]]
    for option in options:
        records = parse_records(predict(COLUMN_FILES[name], name, "--output-format=jsonl", *option))
        assert [record["tokens"] for record in records] == TOKENS


def test_token_column_option_overrides_detection(predict):
    output = predict(format_rows("x{index} {token} y"), "a.conll", "--token-column=1", "--output-format=jsonl")
    assert [record["tokens"] for record in parse_records(output)] == TOKENS


@pytest.mark.parametrize(
    ("name", "content", "options", "expected_fields"),
    [
        ("a.csv", f'id,review,stars\n007,"{TEXT}",[5]\n', ["--text-field=review"], {"id": "007", "stars": "[5]"}),
        ("a.csv", f"Export;\r\nId;Text\r\n7;{TEXT}\r\n", [], {"Id": "7"}),
        ("a.csv", f"text,label\n{TEXT},travel\n", [], {"label": "travel"}),
        ("a.csv", f"Details,,Values\nid,text,stars\n7,{TEXT},5\n", [], {"id": "7", "stars": "5"}),
        ("a.txt", f"id,review\n7,{TEXT}\n", ["--text-field=review"], {"id": "7"}),
        ("a.tsv", f'note\ttext\n"a" b\t{TEXT}\n', [], {"note": '"a" b'}),
        ("a.json", json.dumps([{"id": 7, "text": TEXT}], indent=2), [], {"id": 7}),
        ("a.json", json.dumps([TEXT]), [], {}),
        ("a.txt", json.dumps({"id": 7, "text": TEXT}), [], {"id": 7}),
        ("a.jsonl", json.dumps([{"id": 7, "text": TEXT}]), [], {"id": 7}),
        ("a.jsonl", json.dumps({"id": 7, "data": TEXT}), [], {"id": 7}),
        (
            "a.json",
            json.dumps([{"id": 7, "data": {"text": TEXT, "url": "x"}}]),
            [],
            {"data": {"text": TEXT, "url": "x"}},
        ),
        ("a.jsonl", json.dumps({"data": {"body": TEXT, "url": "x"}}), ["--text-field=body"], {}),
    ],
)
def test_predict_reads_records_and_keeps_their_fields(predict, name, content, options, expected_fields):
    [record] = parse_records(predict(content, name, *options))
    assert record["text"] == TEXT
    assert [span["text"] for span in record["spans"]] == ["Ada", "Oslo"]
    assert {key: record[key] for key in expected_fields} == expected_fields


@pytest.mark.parametrize(
    "content", ["text, she said\nAda flew\n", "Plan B\nVitamin E\nType O\n", "[music] Ada\n", "1\n2\n"]
)
def test_plain_text_is_detected_as_text(predict, content):
    records = parse_records(predict(content, "a.txt", "--output-format=jsonl"))
    assert [record["text"] for record in records] == content.splitlines()


def test_predict_rejects_csv_without_text_column(predict):
    output = predict(f"id,review\n1,{TEXT}\n", "a.csv", status=2)
    assert "'id,review'" in output.err and "--text-field" in output.err and not output.out


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", f"{TEXT}\ncaf\xe9\n{TEXT}\n".encode("latin-1")),
        ("a.jsonl", f'{{"text": "{TEXT}"}}\n{{oops\n{{"text": "Ada flew\\nto Oslo."}}\n'),
        ("a.csv", f'id,text\n1,{TEXT}\n2,a b,c\n3,"Ada flew\nto Oslo."\n'),
        ("a.json", json.dumps([TEXT, {"id": 2}, TEXT])),
        ("a.conll", "Ada O\nflew O\n\nto O\nOslo\n\nAda O\nflew O\n"),
    ],
)
def test_output_lines_align_with_input_records(predict, name, content):
    lines = predict(content, name, "--output-format=text", status=2).out.splitlines()
    assert ["Ada" in line for line in lines] == [True, False, True] and lines[1] == ""
    records = parse_records(predict(content, name, "--output-format=jsonl", status=2))
    assert ["error" in record for record in records] == [False, True, False]


def test_error_in_a_json_array_names_the_record(predict):
    assert "a.json:1, record 2: the record has no 'text'" in predict(json.dumps([TEXT, {}]), "a.json", status=2).err


def test_conll_output_separates_the_sentences_of_one_text(command, ner_run):
    output = command("predict", ner_run.run_dir, "--text", f"{TEXT} It rained.", "--output-format=conll").out
    sentences = [[row.split("\t")[0] for row in block.splitlines()] for block in output.split("\n\n")]
    assert sentences == [["Ada", "flew", "to", "Oslo", "."], ["It", "rained", "."], []]


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        (["texts.txt", "--text-field=review"], "--text-field"),
        (["texts.txt", "--token-column=1"], "--token-column"),
        (["texts.txt", "--input-format=conll", "--text-field=review"], "--text-field"),
        (["--text", TEXT, "--input-format=jsonl"], "--input-format"),
        (["--text", TEXT, "--encoding=latin-1"], "--encoding"),
    ],
)
def test_predict_rejects_option_with_no_effect(command, ner_run, write, arguments, option):
    write(TEXT, "texts.txt")
    assert f"{option} has no effect" in command("predict", ner_run.run_dir, *arguments, status=2).err


@pytest.mark.parametrize(
    ("content", "input_format", "expected"),
    [
        (f"{TEXT}\n", None, "text"),
        ('{"text": "Oslo"}\n', None, "json"),
        ("1\tAda\tB-PER\n2\tflew\tO\n\n", None, "conll"),
        ("Ada\nflew\n\n", "conll", "conll"),
    ],
)
def test_format_of_an_open_pipe_is_detected_from_its_first_record(content, input_format, expected):
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, content.encode())
    with ThreadPoolExecutor() as executor:
        future = executor.submit(InputFile.from_path, f"/dev/fd/{read_descriptor}", None, input_format, None)
        try:
            assert future.result(timeout=60).format == expected
        finally:
            os.close(write_descriptor)
    os.close(read_descriptor)


def test_subtitle_markup_is_restored_around_inserted_marks():
    line = "{\\an8}<i>well</i> tom &amp; <b>jo</b> left"
    assert strip_markup(line) == "well tom & jo left"
    assert CueText.from_line(line, speech_only=False).restore_markup("Well, tom & jo left.") == (
        "{\\an8}<i>Well,</i> tom &amp; <b>jo</b> left."
    )

"""Restoring punctuation, and finding sentences."""

import json
import random

import pytest
import regex

import seqtag
from seqtag.data.annotations import read_annotations
from seqtag.data.config import TaskConfig
from seqtag.data.corpus import SAMPLES_DIRECTORY
from seqtag.data.formats.protocol import ReadRequest
from seqtag.tasks.task import get_task
from seqtag.text.marks import find_words, insert_punctuation

PUNCT = get_task(TaskConfig("punct", True, None, "marks"))
MARKED_WORDS = "well/COMMA it 's dr. no/PERIOD is it/QUESTION yes/PERIOD"
SPOKEN = "hello how are you i am fine thank you"
WRITTEN = "Hello, how are you? I am fine, thank you."


def read_marked_words(path):
    [stream] = read_annotations(path, ReadRequest(PUNCT)).documents[0].sentences
    labels = {start: f"/{label}" for start, _, label in stream.mentions}
    return " ".join(token + labels.get(index, "") for index, token in enumerate(stream.tokens))


def train_model(directory, task):
    train = directory / "train.txt"
    train.write_text((SAMPLES_DIRECTORY / "prose/train.txt").read_text().replace("\n\n", f" {WRITTEN}\n\n"))
    test_override = f"data.test=[{SAMPLES_DIRECTORY}/prose/dev.txt,{SAMPLES_DIRECTORY}/prose/test.txt]"
    overrides = (
        "embedder=scratch",
        "model.hidden_size=48",
        "model.inner_size=48",
        "optimizer.lr=0.01",
        "trainer.max_epochs=25",
        "model.dropout=0",
        "model.word_dropout=0",
        "trainer.word_prediction=0",
        "trainer.word_noise=0",
    )
    return seqtag.train(
        f"task={task}",
        f"run_dir={directory}/run",
        f"data.train={train}",
        f"data.dev={train}",
        test_override,
        *overrides,
    )


@pytest.fixture(scope="module")
def punct_run(tmp_path_factory):
    return train_model(tmp_path_factory.mktemp("punct"), "punct")


@pytest.fixture(scope="module")
def punct_tagger(punct_run):
    return seqtag.load(punct_run.model_dir)


@pytest.mark.parametrize(
    "content",
    [
        "well\tCOMMA\nit\tO\n's\tO\ndr.\tO\nno\tPERIOD\nis\tO\nit\tQUESTION\nyes\tPERIOD\n",
        "word label\nWell ,\nit 0\n's 0\nDr. 0\nNo !\n\nis 0\nit ?\n\nyes .\n",
        "well ,COMMA it  's dr. no .PERIOD\nis it ?QUESTIONMARK yes !EXCLAMATIONMARK",
        "Well, it’s Dr. No. Is it? Yes!",
        '"Well -- it\'s\r\nDr. No..." (Is it?)\r\n\r\nYes\r\n',
    ],
    ids=["columns", "signs", "inline", "prose", "wrapped prose"],
)
def test_transcript_formats_yield_same_stream(write, content):
    assert read_marked_words(write(content)) == MARKED_WORDS


PAIRS = [(word, mark or "O") for word, _, mark in (item.partition("/") for item in MARKED_WORDS.split())]
TEXTS = ["Well, it's Dr. No.", "Is it? Yes!"]
SRT = "1\n00:00:01,000 --> 00:00:02,000\n{}\n\n2\n00:00:03,000 --> 00:00:04,500\n<i>{}</i>\n{}\n"
WEBVTT = (
    "WEBVTT\nKind: captions\n\nNOTE by Jo\n\n"
    "intro\n00:01.000 --> 00:02.000 line:0\n<v Jo>{}\n\n00:03.000 --> 00:04.000\n{}\n{}\n"
)
TRANSCRIPT_FILES = {
    "marks.csv": "word,label\n" + "".join(f"{word},{mark}\n" for word, mark in PAIRS),
    "other_names.csv": "id;text;punctuation\n" + "".join(f"7;{word};{mark}\n" for word, mark in PAIRS),
    "no_header.csv": "".join(f"{word},{mark}\n" for word, mark in PAIRS),
    "texts.csv": "id,text,label\n" + "".join(f'1,"{text}",talk\n' for text in TEXTS),
    "texts.tsv": "text\tid\n" + "".join(f"{text}\t1\n" for text in TEXTS),
    "texts.jsonl": "".join(json.dumps({"id": 1, "text": text}) + "\n" for text in TEXTS),
    "texts.json": json.dumps(TEXTS),
    "tasks.json": json.dumps([{"data": {"text": text}} for text in TEXTS]),
    "marks.jsonl": json.dumps({"tokens": [word for word, _ in PAIRS], "tags": [mark for _, mark in PAIRS]}),
    "talk.srt": SRT.format("Well, it's", "Dr. No. Is", "it? Yes!"),
    "talk.vtt": WEBVTT.format("Well, it's", "Dr. No. Is", "it? Yes!"),
}


@pytest.mark.parametrize("name", TRANSCRIPT_FILES)
def test_spreadsheets_json_and_subtitles_yield_same_stream(write, name):
    assert read_marked_words(write(TRANSCRIPT_FILES[name], name)) == MARKED_WORDS
    assert read_marked_words(write(TRANSCRIPT_FILES[name], "no_suffix")) == MARKED_WORDS


@pytest.mark.parametrize("target", ["conll", "conllu", "csv", "tsv", "jsonl", "doccano", "label-studio"])
def test_converted_transcript_yields_same_stream(command, write, target):
    command("convert", write(" ".join(TEXTS)), "converted", "--task=punct", "--to", target)
    assert read_marked_words("converted") == MARKED_WORDS


@pytest.mark.parametrize("first_row", ["word\tCOMMA\n", "so\t0\ntext\t,\n"])
def test_word_that_is_a_column_name_is_not_a_header(write, first_row):
    marked_words = read_marked_words(write(first_row + "yes\tPERIOD\n" * 5, "a.tsv")).split()
    assert marked_words[-6] in ("word/COMMA", "text/COMMA")


@pytest.mark.parametrize("template", [SRT, WEBVTT], ids=["srt", "webvtt"])
def test_predict_punctuates_subtitles_across_cues(punct_run, command, write, template):
    path = write(template.format("hello how", "are you i am", "fine thank you"))
    expected = template.format("Hello, how", "are you? I am", "fine, thank you.")
    assert command("predict", punct_run.run_dir, path).out == expected
    output = command("predict", punct_run.run_dir, path, "--output-format=jsonl").out
    assert json.loads(output)["tokens"] == SPOKEN.split()
    assert "unreviewed predictions" in command("evaluate", punct_run.run_dir, write(output), status=2).err


def test_prose_reader_preserves_word_internal_punctuation(write):
    assert read_marked_words(write("See example.org, the U.S. and 4,250.75: $5 or 50%; 你好，世界。")) == (
        "see example.org/COMMA the u.s. and 4,250.75/COMMA $5 or 50%/PERIOD 你 好/COMMA 世 界/PERIOD"
    )


def test_transcript_reader_rejects_span_tags(write):
    with pytest.raises(seqtag.SeqtagError, match=r"data.txt:2: 'B-PER' is not a mark"):
        read_marked_words(write("to O\nAda B-PER\n" * 5))


@pytest.mark.parametrize(
    ("text", "predicted", "expected"),
    [
        ("see example.org on line 7.", "O O O O PERIOD", "See example.org on line 7."),
        ("example.org is up iPhone too", "O O PERIOD COMMA PERIOD", "example.org is up. iPhone, too."),
        ('he said "go" and i left the u.s.', "O O COMMA O O O O PERIOD", 'He said "go", and I left the u.s.'),
        ("ßa élan, ok", "PERIOD COMMA QUESTION", "ßa. Élan, ok?"),
        ("你好世界", "O COMMA O PERIOD", "你好，世界。"),
    ],
)
def test_insert_punctuation_adds_only_marks_and_capitals(text, predicted, expected):
    assert insert_punctuation(text, list(find_words(text)), predicted.split(), "en") == expected


def test_tagger_and_command_punctuate_transcript(punct_tagger, punct_run, command):
    prediction = punct_tagger(SPOKEN)
    assert (prediction.punctuated, str(prediction), prediction.text) == (WRITTEN, WRITTEN, SPOKEN)
    assert prediction.tags[:4] == ["COMMA", "O", "O", "QUESTION"]
    assert punct_tagger(SPOKEN.split()).punctuated == punct_tagger(WRITTEN).punctuated == WRITTEN
    assert [each.punctuated for each in punct_tagger.predict(["", " ?"])] == ["", " ?"]
    assert command("predict", punct_run.run_dir, "--text", SPOKEN).out == WRITTEN + "\n"
    output = command("predict", punct_run.run_dir, "--text", SPOKEN, "--output-format", "jsonl")
    assert json.loads(output.out)["punctuated"] == WRITTEN


def test_punctuation_preserves_words_of_random_text(punct_tagger):
    generator = random.Random(0)
    parts = [*SPOKEN.split(), "it's", "a.b", "7.", "(so)", "İz", "cafe\u0301", "🙂", "--", ",", "\n", "'s", "杭州", '"']
    for prediction in punct_tagger.predict([" ".join(generator.choices(parts, k=30)) + " you" for _ in range(100)]):
        input_words = prediction.text.split()
        output_words = prediction.punctuated.split()
        for word, restored in zip(input_words, output_words, strict=True):
            assert (
                regex.sub("[,.?]$|[，。？]", "", restored.lower()) == word.lower() or restored.lower() == word.lower()
            )
        assert output_words[-1][-1] in ".?" and not regex.search(r"[,.?]{2}", prediction.punctuated)
        assert all(prediction.text[span.start_char : span.end_char] == span.text for span in prediction.spans)


def test_punctuate_streams_long_transcript_in_chunks(punct_tagger, punct_run, command, write):
    spoken = " ".join(punct_tagger((SAMPLES_DIRECTORY / "prose/train.txt").read_text().lower()).tokens)
    chunks = list(punct_tagger.punctuate(spoken[start : start + 7] for start in range(0, len(spoken), 7)))
    assert len(chunks) > 2
    assert regex.sub("[,.?]", "", "".join(chunks)).lower() == spoken
    matches = [
        actual == expected
        for actual, expected in zip("".join(chunks).split(), punct_tagger(spoken).punctuated.split(), strict=True)
    ]
    assert sum(matches) > 0.98 * len(matches)
    wrapped = command(
        "predict", punct_run.run_dir, write("hello how\nare you i am\nfine thank you\n"), "--input-format=document"
    )
    assert wrapped.out == "Hello, how\nare you? I am\nfine, thank you.\n"


def test_each_test_split_reports_error_rates(punct_run, command):
    scores = punct_run.metrics["test"]
    rows = [line.split("\t") for line in (punct_run.run_dir / "test_predictions.conll").read_text().strip().split("\n")]
    error_count = sum(gold != predicted for _, gold, predicted in rows)
    assert scores["error_rate"] == error_count / len(rows) > 0
    assert scores["slot_error_rate"] == error_count / sum(gold != "O" for _, gold, _ in rows)
    assert "test_dev" in punct_run.metrics and "slot error rate" in punct_run.report
    assert (
        json.loads(command("evaluate", punct_run.run_dir, SAMPLES_DIRECTORY / "prose/test.txt", "--json").out) == scores
    )


def test_sentence_spans_have_token_and_character_offsets(tmp_path):
    tagger = seqtag.load(train_model(tmp_path, "sentence").model_dir)
    spoken = tagger(f" {SPOKEN} ")
    written = tagger('Dr. No said "go." (We went.) How are you i am fine')
    assert [(span.text, span.start, span.end, span.start_char) for span in spoken.spans] == [
        ("hello how are you", 0, 4, 1),
        ("i am fine thank you", 4, 9, 19),
    ]
    assert [span.text for span in written.spans] == ['Dr. No said "go."', "(We went.)", "How are you i am fine"]
    with pytest.raises(seqtag.SeqtagError, match="task=punct"):
        tagger.punctuate(SPOKEN)


def test_dev_split_is_held_out_from_single_transcript(quick_train, caplog):
    run = quick_train("task=punct", f"data.train={SAMPLES_DIRECTORY / 'prose/train.txt'}", "embedder=scratch")
    assert run.metrics["dev"]["tokens"] == 58 and "58 words are held out" in caplog.text


@pytest.mark.corpus
def test_inline_ted_file_equals_column_file(corpora):
    expected = read_marked_words(corpora / "ted/test_ref.tsv").replace(" /seg/PERIOD", "")
    assert read_marked_words(corpora / "odd/ted-ref-inline-marks.txt") == expected


def test_sentences_of_a_punctuation_model_end_at_its_marks(punct_tagger):
    prediction = punct_tagger("Really? Yes. No,")
    assert [sentence.text for sentence in prediction.sentences] == ["Really?", "Yes.", "No,"]
    with pytest.raises(seqtag.SeqtagError, match="no spans to redact"):
        prediction.redact_text()

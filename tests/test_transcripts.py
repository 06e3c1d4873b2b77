"""Readable transcripts: the set of marks, capitals, subtitles, Whisper's JSON and live streams."""

import http.client
import json
import random
import re
from contextlib import closing
from itertools import cycle, islice

import numpy as np
import pytest
import webvtt
from test_server import start_server

import seqtag
from seqtag.data.annotations import read_annotations
from seqtag.data.config import TaskConfig
from seqtag.data.formats.protocol import ReadRequest
from seqtag.data.formats.whisper import parse_timed_text
from seqtag.metrics.scores import MetricCounts
from seqtag.tasks.task import get_task
from seqtag.text.casing import CAPITALIZED, LOWER, UPPER, TrueCaser, select_casings
from seqtag.text.marks import MARKS, classify_gap, find_gaps, find_words, insert_punctuation

SENTENCES = [
    "We met Ada in Oslo, and she was late.",
    "Does NASA use an iPhone?",
    "What a day it is!",
    "Here is the plan: we go to McDonald's.",
]
WRITTEN = " ".join(SENTENCES)
SPOKEN = re.sub("[,.?!:]", "", WRITTEN).lower()


@pytest.fixture(scope="module")
def cased_run(tmp_path_factory):
    generator = random.Random(0)
    texts = [" ".join(generator.choices(SENTENCES, k=100)) for _ in range(2)]
    return seqtag.train(
        "task=punct",
        "task.marks=[COMMA,PERIOD,QUESTION,EXCLAMATION,COLON]",
        f"run_dir={tmp_path_factory.mktemp('cased')}",
        "embedder=scratch",
        "model.hidden_size=24",
        "model.layers=1",
        "model.attention=none",
        "optimizer.lr=0.02",
        "trainer.max_epochs=8",
        "trainer.batch_tokens=128",
        "trainer.word_prediction=0",
        train=texts[:1],
        dev=texts[1:],
        test=[WRITTEN],
    )


@pytest.fixture(scope="module")
def cased_tagger(cased_run):
    return seqtag.load(cased_run.model_dir)


def fill_template(template, text, word_counts):
    words = iter(text.split())
    return template.format(*(" ".join(islice(words, count)) for count in word_counts))


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        (MARKS, "COMMA COLON ENUMERATION SEMICOLON EXCLAMATION QUESTION PERIOD"),
        (MARKS[:3], "COMMA COMMA COMMA PERIOD PERIOD QUESTION PERIOD"),
        (("PERIOD", "COLON"), "O COLON O PERIOD PERIOD PERIOD PERIOD"),
    ],
)
@pytest.mark.parametrize("text", ["a, b: c、 d; e! f? g.", "一，二：三、四；五！六？七。"])
def test_marks_setting_selects_labels(text, marks, expected):
    labels = dict(get_task(TaskConfig("punct", True, None, "marks", marks=marks)).mark_labels)
    gaps = find_gaps(text, list(find_words(text)))
    assert [labels.get(classify_gap(gap), "O") for gap in gaps] == expected.split()


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [("a b c d ok go", "en", "A: b, c; d! Ok? Go."), ("一二三四iPhone六", "zh", "一：二、三；四！iPhone？六。")],
)
def test_optional_marks_are_inserted_in_width_of_script(text, language, expected):
    marks = ["COLON", "ENUMERATION", "SEMICOLON", "EXCLAMATION", "QUESTION", "PERIOD"]
    assert insert_punctuation(text, list(find_words(text)), marks, language) == expected


@pytest.mark.parametrize("override", ["task.marks=[COMMA]", "task.marks=[PERIOD,BANG]"])
def test_invalid_marks_are_refused(override):
    with pytest.raises(seqtag.SeqtagError, match=r"task\.marks must list PERIOD"):
        seqtag.train("task=punct", override)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("We met Ada; she's at NASA. It is McDonald's!", "- met Ada she 's at NASA - is McDonald 's"),
        ("Go on. THIS IS A LONG HEADING\n\nSo I left.", "- on - - - - - - I left"),
        ("So\tO\nAda\tCOMMA\nI\tO\nleft\t!\nYes\tPERIOD\n", "- Ada I left -"),
        ("we met ada, and I left. it is late.", ""),
        ("WE MET ADA. IT IS LATE.", ""),
    ],
)
def test_reader_keeps_forms_inside_sentences_of_cased_text(write, content, expected):
    request = ReadRequest(get_task(TaskConfig("punct", True, None, "marks")))
    [stream] = read_annotations(write(content), request).documents[0].sentences
    assert " ".join(form or "-" for form in stream.written_forms) == expected
    assert all(token == token.lower() for token in stream.tokens)


@pytest.mark.parametrize(
    ("token", "casing", "expected"),
    [
        ("oslo", CAPITALIZED, "Oslo"),
        ("u.s.", CAPITALIZED, "U.S."),
        ("mp3", UPPER, "MP3"),
        ("iphone", LOWER, "iPhone"),
        ("o’neill", CAPITALIZED, "O’Neill"),
        ("straße", UPPER, "straße"),
        ("example.org", CAPITALIZED, "example.org"),
        *((token, LOWER, token) for token in ["ebay", "ids", "pass4word", "jo@example.org"]),
    ],
)
def test_true_caser_keeps_only_frequent_mixed_words(token, casing, expected):
    forms = ["iPhone", "O'Neill", "IDs", "ids", "pasS4word", "Jo@Example.org"] * 3 + ["eBay"] * 2
    assert TrueCaser.from_forms(forms).recase_token(token, casing) == expected


def test_capital_needs_half_the_probability_of_lower_case():
    probabilities = [[0.6, 0.25, 0.15], [0.6, 0.35, 0.05], [0.6, 0.05, 0.35]]
    assert select_casings(np.log(probabilities)) == [LOWER, CAPITALIZED, UPPER]


def test_casing_scores_skip_first_words_and_need_exact_forms():
    counts = MetricCounts("per-token")
    counts.add_forms(
        ["", "Ada", "NASA", "iPhone", "is", "Oslo", "7"], ["We", "Ada", "Nasa", "iPhone", "is", "oslo", "7"]
    )
    scores = counts.compute_split_scores()
    assert (scores["casing_precision"], scores["casing_recall"], scores["casing_f1"]) == (2 / 3, 2 / 4, 4 / 7)


@pytest.mark.parametrize("text", [SPOKEN, SPOKEN.upper(), WRITTEN, WRITTEN.upper(), SPOKEN.split()])
def test_capitals_and_marks_are_restored(cased_tagger, text):
    assert cased_tagger(text).punctuated == WRITTEN


def test_capitals_of_input_are_kept(cased_tagger):
    assert cased_tagger("we met ADA in oslo and She was late").punctuated == "We met ADA in Oslo, and She was late."


def test_each_split_reports_casing_f1(cased_run, cased_tagger):
    assert cased_run.metrics["dev"]["casing_f1"] == 1 and "casing F1 100.00" in cased_run.report
    assert cased_run.metrics["test"]["casing_support"] == 5
    assert seqtag.evaluate_model(cased_tagger, [WRITTEN.replace("Ada", "ada")])["casing_precision"] == 4 / 5
    assert "casing_f1" not in seqtag.evaluate_model(cased_tagger, [WRITTEN.lower()])
    assert "iphone" not in (cased_run.model_dir / "model.json").read_text().lower()


def test_fine_tuning_on_lower_case_text_keeps_casing_and_marks(cased_run):
    texts = [WRITTEN.lower()]
    overrides = "trainer.max_epochs=1", "optimizer.lr=1e-5"
    run = seqtag.train(f"init_from={cased_run.run_dir}", *overrides, train=texts, dev=texts)
    assert seqtag.load(run.model_dir)(SPOKEN).punctuated == WRITTEN


SUBTITLE_TEMPLATES = {
    "talk.srt": (
        "7\n00:00:01,000 --> 00:00:02,000 X1:4 X2:5\n{{\\an8}}<i>{}</i>\n- {} [music]\n\n"
        "8\n0:00:03.5 --> 00:00:04,000\n(applause)\n[SPEAKER_00]: {}\n\n"
        "9\n00:00:05,000 -> 00:00:06,000\n>> JO LEE: {}\n"
    ),
    "talk.vtt": (
        "WEBVTT - talk\nKind: captions\n\nSTYLE\n::cue {{ color: red }}\n\nNOTE by jo\n\n"
        "intro\n00:01.000 --> 00:02.000 line:0 align:start\n<v ada lee>{}</v>\n<v.loud jo>{} <00:01.500><c>{}</c>\n\n"
        "00:03.000 --> 00:04.000\n&gt;&gt; Speaker 2: {}&nbsp;♪\n"
    ),
}


@pytest.mark.parametrize("name", SUBTITLE_TEMPLATES)
def test_only_speech_of_subtitles_changes(cased_run, cased_tagger, command, write, name):
    punctuated = cased_tagger(SPOKEN).punctuated
    content, expected = (fill_template(SUBTITLE_TEMPLATES[name], text, [2, 7, 4, 99]) for text in (SPOKEN, punctuated))
    assert content != expected
    assert command("predict", cased_run.run_dir, write(content, name)).out == expected
    assert cased_tagger.punctuate_subtitles("\ufeff" + content.replace("\n", "\r\n")) == expected


def test_onnx_export_serves_subtitles(cased_run, command):
    command("export", cased_run.run_dir, "exported")
    content, expected = (
        fill_template(SUBTITLE_TEMPLATES["talk.srt"], text, [2, 7, 4, 99]) for text in (SPOKEN, WRITTEN)
    )
    results = []
    with start_server("exported") as (_, port), closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for path, body in [("/subtitles", content.encode()), ("/subtitles", b"\xff"), ("/docs", None)]:
            connection.request("POST" if body else "GET", path, body)
            response = connection.getresponse()
            results.append((response.status, response.read().decode()))
    assert [status for status, _ in results] == [200, 422, 200]
    assert results[0][1] == expected and "POST /subtitles" in results[2][1]


def test_subtitle_library_reads_same_cues_from_output(cased_tagger):
    content = fill_template(SUBTITLE_TEMPLATES["talk.vtt"], SPOKEN, [2, 7, 4, 99])
    cues, punctuated_cues = (
        [(cue.identifier, cue.start, cue.end, cue.voice, re.findall(r"\w+", cue.text.lower())) for cue in captions]
        for captions in map(webvtt.from_string, [content, cased_tagger.punctuate_subtitles(content)])
    )
    assert len(cues) == 2 and punctuated_cues == cues


def test_rolling_captions_are_read_once():
    cue = "00:01.000 --> 00:02.000\n{}\n{}\n\n"
    template = "WEBVTT\n\n" + cue.format(" ", "{0}<00:01.500><c> {1}</c>") + cue.format("{0} {1}", "{2}")
    template += cue.format("{2}", " ")
    document = parse_timed_text(template.format("so", "we", "left"), "talk.vtt")
    assert document.texts == ["so we\nleft"]
    assert document.format_content(["So, we\nleft."]) == template.format("So,", "we", "left.")


def build_whisper_result(text, style):
    words = text.split()
    groups = [words[:2], words[2:13], words[13:]]
    if style == "whisper.cpp":
        return {"transcription": [{"timestamps": {"to": "00:00:01,000"}, "text": " " + " ".join(g)} for g in groups]}
    if style == "pipeline":
        return {"text": " " + text, "chunks": [{"timestamp": [0.0, None], "text": " " + word} for word in words]}
    space = " " if style == "whisper" else ""
    segments = [
        {
            "start": 0.1 * index,
            "speaker": "ada",
            "tokens": [50364, 7],
            "text": space + " ".join(group),
            "words": [{"word": space + word, "start": 1e-7, "end": 2} for word in group],
        }
        for index, group in enumerate(groups)
    ]
    if style == "whisper":
        return {"text": f" {text} [music]", "segments": [*segments, {"start": 9, "text": " [music]"}], "language": "en"}
    return {"segments": segments, "word_segments": [{"word": word, "start": 0.5} for word in words]}


@pytest.mark.parametrize("style", ["whisper", "whisperx", "whisper.cpp", "pipeline"])
@pytest.mark.parametrize("indent", [None, 2])
def test_each_copy_in_whisper_json_is_punctuated(cased_run, cased_tagger, command, write, style, indent):
    content = json.dumps(build_whisper_result(SPOKEN, style), indent=indent)
    expected = json.dumps(build_whisper_result(cased_tagger(SPOKEN).punctuated, style), indent=indent)
    assert command("predict", cased_run.run_dir, write(content, "talk.json")).out == expected + "\n"
    assert cased_tagger.punctuate_subtitles(content) == expected


def test_records_with_segments_are_still_records(cased_run, command, write):
    line = json.dumps(build_whisper_result(SPOKEN, "whisper")) + "\n"
    output = command("predict", cased_run.run_dir, write(line * 2, "talks.json")).out
    assert ["punctuated" in json.loads(record) for record in output.splitlines()] == [True, True]


@pytest.mark.parametrize(("content", "message"), [("talk.srt", "not SRT or WebVTT"), ('{"text": "a"}', "not Whisper")])
def test_content_without_timestamps_is_refused(cased_tagger, content, message):
    with pytest.raises(seqtag.SeqtagError, match=message):
        cased_tagger.punctuate_subtitles(content)


@pytest.mark.parametrize(("lookahead", "expected_lag"), [(None, 32), (1, 1), (9, 9)])
def test_open_stream_yields_each_word_within_lookahead(cased_tagger, lookahead, expected_lag):
    output_words = []
    lags = []

    def generate_words():
        for read_count, word in enumerate(cycle(SPOKEN.split())):
            lags.append(read_count - len(output_words))
            yield word + " "

    for piece in cased_tagger.punctuate(generate_words(), lookahead):
        output_words += piece.split()
        if len(output_words) > 100:
            break
    assert max(lags) == expected_lag
    if expected_lag > 1:
        assert output_words[:100] == cased_tagger(f"{SPOKEN} " * 5).punctuated.split()[:100]


def test_lookahead_is_validated(cased_run, cased_tagger, command, write):
    path = write(SPOKEN + "\n")
    output = command("predict", cased_run.run_dir, path, "--input-format=document", "--lookahead=9").out
    assert output == cased_tagger(SPOKEN).punctuated + "\n"
    assert "--lookahead needs" in command("predict", cased_run.run_dir, path, "--lookahead=9", status=2).err
    with pytest.raises(seqtag.SeqtagError, match="lookahead must be"):
        cased_tagger.punctuate(SPOKEN, 0)


def test_random_text_keeps_its_characters_and_marks(cased_tagger):
    generator = random.Random(0)
    parts = [
        *SPOKEN.split(),
        *SPOKEN.upper().split(),
        "ß",
        "İz",
        "ǆ",
        "ΟΔΟΣ",
        "ı",
        "a.b",
        "u.s.",
        "7",
        "'s",
        "杭州",
        "🙂",
    ]
    gaps = [" "] * 9 + ["", "\n", ", ", "! ", "; ", '" ', " (", " -- ", "... ", "。"]
    for _ in range(40):
        text = "".join(word + generator.choice(gaps) for word in generator.choices(parts, k=generator.randint(0, 30)))
        size = generator.randint(1, 20)
        chunks = (text[start : start + size] for start in range(0, len(text), size))
        for restored in (cased_tagger(text).punctuated, "".join(cased_tagger.punctuate(chunks, 6))):
            # At most one mark follows a character, and never a character that is a mark or whitespace.
            pattern = "".join(
                re.escape(character) + ("" if character in " \n,!;。" else "[,.?!:，。？！：]?") for character in text
            )
            assert re.fullmatch(pattern, restored, re.IGNORECASE), (text, restored)

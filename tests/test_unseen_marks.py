"""Tagging raw text with marks, markup or word spacing that are absent from the training data."""

import pytest

import seqtag
from seqtag.core.records import Document, Mention, Sentence
from seqtag.inference.evaluation import evaluate_documents
from seqtag.inference.unseen_marks import _filter_marks
from seqtag.text.conventions import extend_word_tokenizer, fit_word_tokenizer
from seqtag.text.mark_usage import fit_marks

CITIES = ["Paris", "Oslo", "New York", "Lima", "Cape Town"]
OPTIONS = ["embedder=scratch", "model.hidden_size=16", "trainer.max_epochs=6"]


def train_tagger(directory, task, sentences):
    path = directory / "train.txt"
    path.write_text("\n".join("".join(f"{word} {tag}\n" for word, tag in rows) for rows in sentences), "utf-8")
    run = seqtag.train(f"task={task}", f"data.train={path}", f"data.dev={path}", f"run_dir={directory}/run", *OPTIONS)
    return seqtag.load(run.model_dir)


def list_spans(prediction):
    return [(span.text, span.label) for span in prediction.spans]


@pytest.fixture(scope="module")
def slot_tagger(tmp_path_factory):
    sentences = [
        [*((word, "O") for word in start.split()), *zip(city.split(), ["B-city", "I-city"], strict=False)]
        for start in ("will it rain in", "weather for", "fly to")
        for city in CITIES
    ]
    return train_tagger(tmp_path_factory.mktemp("slots"), "slu", sentences * 20)


@pytest.mark.parametrize("template", ["{}?", "{}.", "{} ?!", "{}...", '"{}"', "({})", "{}。", "{} 🙂"])
def test_unseen_marks_do_not_change_prediction(slot_tagger, template):
    expected = slot_tagger("will it rain in Paris")
    actual = slot_tagger("¿will it rain, in " + template.format("Paris"))
    assert list_spans(actual) == list_spans(expected) == [("Paris", "city")]
    assert actual.spans[0].score == pytest.approx(expected.spans[0].score, abs=1e-5)
    assert [token for token, tag in zip(actual.tokens, actual.tags, strict=True) if tag != "O"] == ["Paris"]


def test_sentence_of_unseen_marks_is_tagged_outside(slot_tagger):
    marks, document = slot_tagger.predict(["?!", [["?"], ["fly", "to", "New", "-", "York", "!"]]])
    assert marks.tags == ["O", "O"]
    assert document.tags == ["O", "O", "O", "B-city", "I-city", "I-city", "O"]


def test_evaluation_filters_unseen_marks(slot_tagger):
    sentence = Sentence(("fly", "to", "Paris", "?"), (Mention(2, 3, "city"),))
    assert evaluate_documents(slot_tagger, [Document((sentence,))]).predicted == [[Mention(2, 3, "city")]]


@pytest.mark.parametrize("name", ["New&nbsp;York", "Pa-\nris", "Os\u200blo", "Cape\nTown", "P&#97;ris"])
def test_normalized_name_is_one_span_of_original_text(slot_tagger, name):
    text = f"will it rain in {name}?"
    [span] = slot_tagger(text).spans
    assert span.text == text[span.start_char : span.end_char] == name


def test_rare_marks_and_positions_count_as_unseen():
    sentences = [["st", ".", "louis"]] * 500 + [["why", "?"]] * 4 + [["a", ",", "b", "!"]] * 40
    assert fit_marks(sentences) == ({".", ","}, {"!"})


def test_unseen_separator_is_read_as_a_seen_one():
    tokens = ["“", "Oslo", ";", "Bergen", "”", "?", "!"]
    assert _filter_marks(tokens, frozenset(","), frozenset(".")) == (["Oslo", ",", "Bergen", "."], [1, 2, 3, 5])


def test_extend_word_tokenizer_adds_new_marks():
    word_tokenizer = extend_word_tokenizer(fit_word_tokenizer([["a", ",", "b"]]), [["why", "?"]])
    assert (word_tokenizer.inner_marks, word_tokenizer.final_marks) == ({","}, {"?"})


def test_word_segmented_chinese_model_tags_raw_text(tmp_path):
    sentences = [
        [(name, "B-PER"), (day, "O"), ("去", "O"), ("了", "O"), (city, "B-LOC"), ("。", "O")]
        for name in ("王小明", "李华", "张伟")
        for day in ("昨天", "今天")
        for city in ("北京", "上海", "杭州")
    ]
    prediction = train_tagger(tmp_path, "zh_ner", sentences * 15)("王小明昨天去了北京。")
    assert prediction.tokens == ["王小明", "昨天", "去", "了", "北京", "。"]
    assert list_spans(prediction) == [("王小明", "PER"), ("北京", "LOC")]


def test_per_token_model_without_punctuation_gives_marks_no_label(tmp_path):
    sentences = [[("dogs", "NOUN"), ("bark", "VERB")], [("cats", "NOUN"), ("sleep", "VERB")]]
    prediction = train_tagger(tmp_path, "pos", sentences * 100)("dogs bark!")
    assert prediction.tags == ["NOUN", "VERB", "O"]

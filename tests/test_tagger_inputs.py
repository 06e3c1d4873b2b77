"""The inputs that a tagger accepts and rejects."""

import numpy as np
import pytest

import seqtag
from seqtag.inference.inputs import read_input


class Table:
    """Like a data frame, it iterates over its column names."""

    columns = ("id", "text")

    def __iter__(self):
        return iter(self.columns)


@pytest.mark.parametrize(
    "texts",
    [
        ["I like Oslo.", "Ada left."],
        ["Ada left."],
        ["Ada left"],
        ["Hi", "Thanks", "Ada flew to Oslo."],
        ["Oslo", "Ada flew to Oslo"],
        ["play jazz", "stop music"],
        ["yes", "no", "ok", "book a table for two people"],
        ["Ada Lovelace Visits Oslo!", "Hello"],
        ["Ada left.\n", "\n"],
        ["我住在杭州。", "他呢？"],
        ["王小明昨天去了北京", "我住在杭州"],
        ["私は東京に住んでいます"],
        np.array(["I like Oslo.", "Ada left."]),
        [["I like Oslo.", "Ada left."], ["Bob stayed."]],
    ],
    ids=str,
)
def test_call_rejects_list_of_texts(tagger, texts):
    with pytest.raises(seqtag.SeqtagError, match=r"tagger\.predict\(texts\)"):
        tagger(texts)


@pytest.mark.parametrize(
    "tokens",
    [
        ["10 000"],
        ["New York"],
        ["New York", "10 000"],
        ["Ada", "paid", "1 000 000 000 000", "kr", "."],
        ["Ada", "saw", "United States of America"],
        ["Smith", "et al.", "sued", "Acme Corp.", "in", "EE. UU.", ". . ."],
        ["Tôi", "là", "sinh viên", "đại học"],
        ["He", "won", "in spite of", "it"],
        ["中华人民共和国", "成立", "了", "。"],
        ["中华人民共和国"],
        ["コンピューター", "を", "使う"],
        [" ", "\u3000", ""],
    ],
    ids=str,
)
def test_call_accepts_tokens_with_spaces(tagger, tokens):
    assert tagger(tokens).tokens == tokens


def test_explicit_tokens_skip_the_text_check(tagger):
    assert tagger([["sinh viên", "đại học"]]).tokens == ["sinh viên", "đại học"]
    assert read_input(["Ada left."], tagger.model_config, is_tokenized=True).tokens == ["Ada left."]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (Table(), "text column"),
        ({"text": "Ada left."}, "text field"),
        ({"Ada", "Oslo"}, "no order"),
        (b"Ada", "Decode"),
        (b"", "Decode"),
        (None, "not None"),
        (3, "not 3"),
    ],
)
def test_call_and_predict_reject_other_containers(tagger, value, message):
    for method in (tagger, tagger.predict, tagger.stream):
        with pytest.raises(seqtag.SeqtagError, match=message):
            method(value)


@pytest.mark.parametrize("missing", [float("nan"), None, b"Ada", {"text": "Ada"}])
def test_error_names_index_of_invalid_item(tagger, missing):
    column = np.array(["Ada", "left", missing, "Oslo"], dtype=object)
    for method in (tagger, tagger.predict):
        with pytest.raises(seqtag.SeqtagError, match="at index 2 "):
            method(column)


def test_string_arrays_yield_python_strings(tagger):
    texts = ["Ada flew to Oslo.", "Bob left."]
    predictions = tagger.predict(np.array(texts))
    assert list(map(str, predictions)) == list(map(str, tagger.predict(texts)))
    assert type(predictions[0].text) is str
    tokens = ["Ada", "left"]
    assert tagger(np.array(tokens)).tags == tagger([np.array(tokens)]).tags == tagger(tokens).tags
    assert type(tagger(np.array(tokens)).tokens[0]) is str

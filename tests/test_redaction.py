"""A prediction's sentences and its redacted text."""

import random
import re
import string

import pytest

import seqtag


def test_sentences_have_token_and_character_offsets(tagger):
    prediction = tagger("  Ada flew to Oslo.\n\nShe stayed. ")
    actual = [(span.text, span.start, span.end, span.start_char, span.end_char) for span in prediction.sentences]
    assert actual == [("Ada flew to Oslo.", 0, 5, 2, 19), ("She stayed.", 5, 8, 21, 32)]
    assert [span.text for span in tagger([["Ada", "flew"], [], ["Bob"]]).sentences] == ["Ada flew", "Bob"]
    assert tagger(" ").sentences == []


def test_redaction_selects_labels(tagger):
    prediction = tagger("Ada flew to Oslo.")
    assert prediction.redact_text() == "[PER] flew to [LOC]."
    assert prediction.redact_text(labels=["LOC"]) == prediction.redact_text("LOC") == "Ada flew to [LOC]."
    with pytest.raises(seqtag.SeqtagError, match="Did you mean PER"):
        prediction.redact_text(labels=["PERS"])


@pytest.mark.parametrize("labels", [None, ["X"]])
def test_redaction_keeps_exactly_the_characters_outside_selected_spans(labels):
    generator = random.Random(0)
    text = string.ascii_lowercase
    for _ in range(300):
        ranges = [sorted(generator.sample(range(len(text) + 1), 2)) for _ in range(generator.randrange(5))]
        spans = [seqtag.Span(generator.choice("XY"), text[start:end], 1, 0, 1, start, end) for start, end in ranges]
        hidden_text = "".join(span.text for span in spans if labels is None or span.label in labels)
        actual = re.sub(r"\[[XY]\]", "", seqtag.Prediction(text, [], [], spans).redact_text(labels))
        assert actual == "".join(character for character in text if character not in hidden_text)


def test_nested_spans_become_one_placeholder():
    spans = [seqtag.Span("LOC", "Oslo", 1, 0, 1, 0, 4), seqtag.Span("ORG", "Oslo Zoo", 1, 0, 2, 0, 8)]
    prediction = seqtag.Prediction("Oslo Zoo", [], [], spans)
    assert (prediction.redact_text(), prediction.redact_text("LOC")) == ("[ORG]", "[LOC] Zoo")


def test_command_writes_one_redacted_line_per_record(ner_run, command, write):
    path = write('{"text": "Ada flew\\nto Oslo.", "author": "Bob"}\n{"id": 1}\n{"text": "Ada flew."}\n', "texts.jsonl")
    arguments = ["predict", ner_run.run_dir, path, "--output-format", "redacted"]
    assert command(*arguments, status=2).out == "[PER] flew to [LOC].\n\n[PER] flew.\n"
    assert command(*arguments, "--redact-labels", "LOC", status=2).out == "Ada flew to [LOC].\n\nAda flew.\n"
    assert "Did you mean LOC" in command(*arguments, "--redact-labels", "LOCS", status=2).err
    assert "no effect" in command(*arguments[:3], "--redact-labels", "LOC", status=2).err

"""`seqtag suggest`, and its selection."""

import json
import weakref
from itertools import product
from string import ascii_lowercase

import pytest

from seqtag.core.prediction import Prediction, Span
from seqtag.inference.active_learning import select_texts

TEXTS = ["Ada flew to Oslo.", "Zorblat Quux met Vexmoor in Frobnia.", "It rained.", "The Glimmer Group hired Tuva."]


def build_prediction(text, score):
    """Return a prediction whose first word is a span with the confidence `score`."""
    tokens = text.split()
    return Prediction(text, tokens, ["O"] * len(tokens), [Span("PER", tokens[0], score, 0, 1, 0, len(tokens[0]))])


def select_from_scores(scores, count):
    return select_texts(((text, build_prediction(text, score)) for text, score in scores), count)


def test_uncertainty_per_token_determines_the_order():
    long_text = "Cy sang" + " la" * 40
    scores = [("Ada ran", 1.0), ("Bo sat", 0.5), (long_text, 0.5), ("Di ate", 0.8)]
    assert select_from_scores(scores, 4) == ["Bo sat", "Di ate", long_text, "Ada ran"]


def test_an_uncertain_intent_ranks_first():
    scores = {"hi": 1.0, "yo": 0.5}
    predictions = [
        (text, Prediction(text, [text], ["O"], [], intent="greet", intent_score=scores[text])) for text in scores
    ]
    assert select_texts(predictions, 2) == ["yo", "hi"]


def test_many_near_duplicates_do_not_displace_other_texts():
    copies = [(f"Bo sent order {number}", 0.5) for number in range(5000)]
    selected = select_from_scores([("Ada ran", 0.9), *copies, ("Di ate", 0.9)], 4)
    assert {"Bo sent order 0", "Ada ran", "Di ate"} < set(selected)


def test_memory_does_not_grow_with_the_input():
    class Record:
        pass

    live_records = weakref.WeakSet()
    live_counts = []

    def generate_predictions():
        for letters in product(ascii_lowercase[:22], repeat=3):
            live_records.add(record := Record())
            live_counts.append(len(live_records))
            yield record, build_prediction("".join(letters), 0.5)

    assert len(select_texts(generate_predictions(), 10)) == 10
    assert max(live_counts) == max(live_counts[: len(live_counts) // 4])


def test_records_keep_their_fields_and_have_the_default_predictions(ner_run, tagger, command, write):
    texts = [*TEXTS, "", TEXTS[0].upper()]
    path = write("".join(json.dumps({"id": index, "text": text}) + "\n" for index, text in enumerate(texts)), "a.jsonl")
    output = command("suggest", ner_run.run_dir, path, "--count", 10)
    records = [json.loads(line) for line in output.out.splitlines()]
    assert sorted((record["id"], record["text"]) for record in records) == list(enumerate(TEXTS))
    assert [record["tags"] for record in records] == [tagger(record["text"]).tags for record in records]
    assert "only 4 distinct" in output.err


def test_a_blank_line_is_never_selected(ner_run, command, write):
    path = write("Ada flew to Oslo\n\nZed met Qua\n", "texts.txt")
    assert len(command("suggest", ner_run.run_dir, path, "--output-format", "jsonl").out.splitlines()) == 2


def test_excluded_texts_are_not_selected(ner_run, command, write):
    path = write("\n".join(TEXTS), "texts.txt")
    first = command("suggest", ner_run.run_dir, path, "--count", 2, "--output-format", "doccano").out
    arguments = ("--exclude", write(first, "first.jsonl"), "--output-format", "label-studio")
    second = json.loads(command("suggest", ner_run.run_dir, path, *arguments).out)
    texts = [json.loads(line)["text"] for line in first.splitlines()] + [task["data"]["text"] for task in second]
    assert sorted(texts) == sorted(TEXTS)


def test_an_invalid_record_is_reported_after_the_selection(ner_run, command, write):
    output = command("suggest", ner_run.run_dir, write('{"text": "Ada ran."}\n{"text"\n', "a.jsonl"), status=2)
    assert json.loads(output.out)["text"] == "Ada ran." and "a.jsonl:2" in output.err


@pytest.mark.parametrize(
    ("option", "message"), [("--input-format=document", "one text per line"), ("--text-field=body", "no effect")]
)
def test_inapplicable_options_are_refused(ner_run, command, write, option, message):
    assert message in command("suggest", ner_run.run_dir, write(TEXTS[0]), option, status=2).err

"""The particulars of each annotation tool's format."""

import json
import random
import zlib
from contextlib import suppress

import pytest
from format_samples import NER, POS, format_jsonl, read_sentences
from span_samples import FORMATTERS, make_region, make_results
from test_span_offsets import ENTITIES, TEXT, WORDS, list_entities

from seqtag.core import limits
from seqtag.core.errors import SeqtagError
from seqtag.data.formats.writers import format_spreadsheet

PERSON = (0, 9, "PER")
LOCATION = (15, 24, "LOC")
PERSON_REGION = make_region(TEXT, *PERSON)
LOCATION_REGION = make_region(TEXT, *LOCATION)


@pytest.fixture
def read_json(write):
    return lambda records, *task, **options: read_sentences(write(format_jsonl(records)), *task, **options)


def make_task(*values, **data):
    return {"data": data or {"text": TEXT}, "annotations": [{"result": [{"value": value} for value in values]}]}


def make_answer(span, answer="accept", text=TEXT, view="ner"):
    spans = [dict(zip(("start", "end", "label"), span, strict=True))] if span else []
    return {"text": text, "spans": spans, "_input_hash": len(text), "_view_id": view, "answer": answer}


def test_label_studio_flat_export_gives_the_last_annotation_of_each_annotated_task(read_json, write):
    rows = [
        {"id": 1, "text": TEXT, "label": [make_region(TEXT, 0, 4, "OLD")], "annotation_id": 1},
        {"id": 2, "text": "Not annotated", "annotation_id": ""},
        {"id": 3, "text": "It rained", "annotation_id": 2},
        {"id": 1, "text": TEXT, "label": [PERSON_REGION], "places": [LOCATION_REGION], "annotation_id": 3},
    ]
    names = list(rows[-1])
    cells = [
        [json.dumps(row[name]) if isinstance(row.get(name), list) else row.get(name, "") for name in names]
        for row in rows
    ]
    for sentences in (read_json(rows), read_sentences(write(format_spreadsheet([names, *cells]), "export.csv"))):
        assert (list_entities(sentences), len(sentences)) == (ENTITIES, 2)
    assert list_entities(read_json(rows, tag_column="places")) == ENTITIES[1:]


def test_label_studio_taxonomy_labels_a_span_unless_it_has_a_label(read_json):
    taxonomy = {"taxonomy": [["Place", "City"]]}
    task = make_task({"start": 0, "end": 9} | taxonomy, PERSON_REGION, {"start": 15, "end": 24} | taxonomy, taxonomy)
    assert list_entities(read_json([task])) == [ENTITIES[0], ("Place/City", "NewArden")]


def test_label_studio_spans_are_read_in_the_field_that_they_quote(read_json):
    results = [
        {"from_name": "a", "to_name": "first", "value": make_region("Oslo news", 0, 4, "LOC")},
        {"from_name": "b", "to_name": "second", "value": PERSON_REGION},
    ]
    task = {"data": {"source": "web", "title": "Oslo news", "body": TEXT}, "annotations": [{"result": results}]}
    assert list_entities(read_json([task])) == [("LOC", "Oslo"), ENTITIES[0]]


def test_label_studio_region_without_a_label_is_unknown_and_an_intent_is_read(read_json):
    task = make_task(PERSON_REGION | {"labels": []})
    task["annotations"][0]["result"].append({"from_name": "intent", "value": {"choices": ["leave"]}})
    [sentence] = read_json([task], None)
    assert (sentence.mentions, sentence.unknown_indices, sentence.intent) == ((), (0, 1), "leave")


def test_prodigy_binary_answers_are_one_partial_annotation(read_json):
    answers = [
        make_answer(PERSON),
        make_answer((0, 4, "PER"), "reject", "Only rejected"),
        make_answer(None, text="No entity"),
        make_answer((10, 14, "LOC"), "reject"),
        make_answer(LOCATION),
    ]
    sentences = read_json(answers)
    assert list_entities(sentences) == ENTITIES
    assert [sentence.unknown_indices for sentence in sentences] == [(2, 5), ()]


def test_unknown_text_does_not_teach_the_tokenizer_abbreviations(read_json):
    sentences = read_json([make_answer((0, 4, "PER"), text="Ines left Arden. She came back.")])
    assert [sentence.tokens[-2:] for sentence in sentences] == [("Arden", "."), ("back", ".")]


def test_prodigy_manual_passes_over_one_text_are_merged(read_json):
    [sentence] = read_json([make_answer(span, view="ner_manual") for span in ((0, 4, "OLD"), PERSON, LOCATION)])
    assert (list_entities([sentence]), sentence.unknown_indices) == (ENTITIES, ())


def test_rasa_yaml_gives_each_entity_syntax_and_the_intent(write, command):
    path = write(
        'version: "3.1"\nnlu:\n- intent: no\n  examples: |\n    - not [NYC](city:New York). Ever.\n\n    # later\n'
        '    - [Oslo]{"entity": "city", "role": "to"} [sic]\n'
        '- intent: faq/ask\n  examples:\n  - text: |\n      [Ines][{"entity": "a"}, {"entity": "b"}] left\n'
        "- regex: zip\n  examples: |\n    - [0-9](x)\nresponses: {}\n",
        "nlu.yml",
    )
    sentences = read_sentences(path, None)
    assert list_entities(sentences) == [("city", "NYC"), ("city", "Oslo"), ("a", "Ines"), ("b", "Ines")]
    assert [(item.intent, item.line) for item in sentences] == [("no", 5), ("no", 8), ("faq/ask", 11)]
    assert {sentence.intent for sentence in read_sentences(path, NER)} == {None}
    output = command("convert", path, "-", "--to=doccano")
    assert json.loads(output.out.splitlines()[0]) == {
        "text": "not NYC. Ever.",
        "label": [[4, 7, "city"]],
        "intent": "no",
    }
    assert all(phrase in output.err for phrase in ("role is not read", "value", "the sections responses, regex"))


def test_pubtator_offsets_continue_into_the_abstract(write, command):
    path = write('7|t|Oslo\n7|a|A "rare" rash\n7\t7\t18\t rare  rash\tDisease\tD1\n7\tCID\tD2\tD1\n8|t|Next\n8|a|\n')
    assert list_entities(read_sentences(path)) == [("Disease", '"rare"rash')]
    assert "concept identifiers (1); relations (1)" in command("convert", path, "-", "--to=jsonl").err


@pytest.mark.parametrize("start", [5, 6])
def test_pubtator_offsets_may_count_a_trailing_space_or_not(write, start):
    path = write(f"7|t|News \n7|a|Oslo\n7\t{start}\t{start + 4}\tOslo\tLOC \n")
    assert list_entities(read_sentences(path)) == [("LOC", "Oslo")]


def test_dataturks_record_without_an_annotation_is_left_out(write):
    content = FORMATTERS["dataturks"]([(TEXT, [PERSON])]) + format_jsonl([{"content": "Oslo", "annotation": None}])
    assert len(read_sentences(write(content))) == 1


def test_brat_joins_fragments_across_a_line_break_and_reads_an_empty_ann_file(write, tmp_path):
    write("in New\nArden and Oslo", "brat/1.txt")
    write("T1\tLOC 3 6;7 12\tNew Arden\n", "brat/1.ann")
    write("It rained", "brat/2.txt")
    empty_path = write("", "brat/2.ann")
    assert list_entities(read_sentences(tmp_path / "brat")) == ENTITIES[1:]
    assert [(item.tokens, item.mentions) for item in read_sentences(empty_path)] == [(("It", "rained"), ())]


@pytest.mark.parametrize("spaces", [None, [True] * 6])
def test_doc_bin_gives_entities_missing_tokens_span_groups_and_tags(spaces):
    from spacy.tokens import Doc, DocBin, Span
    from spacy.vocab import Vocab

    doc = Doc(Vocab(), WORDS, spaces, pos=["PROPN", "PROPN", "VERB", "PROPN", "PROPN", "NOUN"])
    doc.set_ents([Span(doc, 0, 2, "PER"), Span(doc, 3, 5, "LOC")], missing=[doc[5:]])
    doc.spans["sc"] = [Span(doc, 3, 5, "A"), Span(doc, 4, 5, "B")]
    DocBin(docs=[doc]).to_disk("train.spacy")
    [sentence] = read_sentences("train.spacy")
    assert (list_entities([sentence]), sentence.unknown_indices) == (ENTITIES, (5,))
    assert list_entities(read_sentences("train.spacy", tag_column="sc")) == [("A", "NewArden"), ("B", "Arden")]
    assert list_entities(read_sentences("train.spacy", POS))[2] == ("VERB", "left")
    DocBin(docs=[Doc(Vocab(), WORDS, spaces)]).to_disk("raw.spacy")
    assert [item.unknown_indices for item in read_sentences("raw.spacy")] == [tuple(range(6))]


def test_doc_bin_over_the_size_limit_is_refused_before_it_is_parsed(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES_AT_ANY_RATIO", 1000)
    with pytest.raises(SeqtagError, match="The limit is 100 times a compressed file's size"):
        read_sentences(write(zlib.compress(bytes(1_000_000)), "train.spacy"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", json.dumps(make_task(PERSON_REGION, text="/data/upload/1/a.txt")), "path of an upload"),
        ("a.json", json.dumps(make_task({"start": 0, "end": 4, "choices": ["X"]})), "no labels and no taxonomy"),
        ("a.json", json.dumps(make_task(PERSON_REGION, a=TEXT, b=TEXT)), "cannot tell which field is the text"),
        ("a.json", json.dumps(make_task({"hypertextlabels": ["X"]})), "not spans of plain text"),
        ("a.json", json.dumps({"data": {}, "completions": [{"result": make_results(TEXT, [PERSON])}]}), "which field"),
        ("a.yml", "intents:\n- greet\n", "no list under 'nlu:'"),
        ("a.yml", "nlu:\n- intent: a\n  examples: |\n    - hi\n    hello\n", "a.yml:5: the example 'hello'"),
        ("a.yml", "nlu:\n- intent: a\n  examples: |\n    - [hi]{entity: x}\n", "a.yml:4: the entity attributes"),
        ("a.yml", "nlu:\n- &a {intent: a, examples: '- hi'}\n- *a\n", "an alias"),
        ("a.yml", "nlu: " + "[" * 5000, "this is not YAML"),
        ("a.txt", "1|t|Oslo\n1|a|\n2\t0\t4\tOslo\tLOC\n", "a.txt:3: expected a section"),
        ("a.spacy", "{}", "not a spaCy DocBin"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_file_is_refused_with_its_cause(write, name, content, message):
    with pytest.raises(SeqtagError, match=message):
        read_sentences(write(content, name))


@pytest.mark.parametrize("name", FORMATTERS)
def test_corrupted_file_gives_valid_sentences_or_a_seqtag_error(write, name):
    generator = random.Random(name)
    replacements = [None, [], {}, "", "x", -1, 1e300, True, [[]], [None], {"start": 0}, "\ud800"]

    def corrupt_value(value):
        if generator.random() < 0.03:
            return generator.choice(replacements)
        if isinstance(value, dict):
            return {key: corrupt_value(item) for key, item in value.items() if generator.random() > 0.02}
        return list(map(corrupt_value, value)) if isinstance(value, list) else value

    content = FORMATTERS[name]([(TEXT, [PERSON, LOCATION]), ("It rained", [])])
    success_count = 0
    for _ in range(100):
        if content.startswith("{"):
            corrupted = format_jsonl(corrupt_value(json.loads(line)) for line in content.splitlines())
        else:
            offset = generator.randrange(len(content))
            corrupted = content[:offset] + generator.choice('\t\n|:-[({"&*') + content[offset + 1 :]
        with suppress(SeqtagError):
            for sentence in read_sentences(write(corrupted), generator.choice([NER, NER, None, POS])):
                assert all(0 <= start < end <= len(sentence.tokens) for start, end, _ in sentence.mentions)
            success_count += 1
    assert 0 < success_count < 100

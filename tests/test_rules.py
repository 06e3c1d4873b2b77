"""Rules: matching, precedence over the model, scoring and saving."""

import json
import pickle
import random
import shutil
from pathlib import Path

import pytest

import seqtag
from seqtag.inference import rules as rules_module
from seqtag.inference.phrase_matcher import PhraseMatcher, build_phrase
from seqtag.inference.rules import RuleSet, merge_spans
from seqtag.tasks.tokenized_input import TokenizedInput

DISH = {"label": "DISH", "pattern": "pad thai"}
PRICE = {"label": "PRICE", "regex": r"\$\d+"}
TEXT = "Ada flew to Oslo. She had pad thai for $12."
EXPECTED = "[Ada PER] flew to [Oslo LOC]. She had [pad thai DISH] for [$12 PRICE]."


@pytest.fixture
def load_with_rules(tagger):
    return lambda *rules: seqtag.Tagger(tagger.span_predictor.backend, rules=rules)


@pytest.fixture
def rules_path(write):
    return write(f"\ufeff{json.dumps(DISH)}\r\n\r\n{json.dumps(PRICE)}", "rules.jsonl")


def build_span(start, end, label="X"):
    return seqtag.Span(label, "x" * (end - start), 1.0, start, end, start, end)


def test_phrase_matches_equal_those_of_spacy():
    spacy = pytest.importorskip("spacy")
    generator = random.Random(0)
    words = ["a", "A", "b", "B", "ab", ","]
    patterns = [
        [
            {"LOWER": word.lower()} if generator.random() < 0.5 else {"ORTH": word}
            for word in generator.choices(words, k=generator.randint(1, 3))
        ]
        for _ in range(40)
    ]
    vocabulary = spacy.blank("xx").vocab
    matcher = spacy.matcher.Matcher(vocabulary)
    matcher.add("X", patterns)
    rule_set = RuleSet([[{"label": "X", "pattern": pattern} for pattern in patterns]])
    document = spacy.tokens.Doc(vocabulary, generator.choices(words, k=300))
    offsets = [(token.idx, token.idx + len(token)) for token in document]
    actual = {
        (span.start, span.end) for span in rule_set.find_spans([TokenizedInput.from_offsets(document.text, offsets)])[0]
    }
    assert actual == {(start, end) for _, start, end in matcher(document)}


@pytest.mark.parametrize(
    ("phrase", "text", "expected"),
    [
        ("pad thai", "pad  thai, pad\nthai, Pad Thai, pad thais, padthai", ["pad  thai", "pad\nthai"]),
        ("Oslo", "Oslo-based, Oslo's, Osloen", ["Oslo", "Oslo"]),
        ("Don", "Don't, Don’t, Don", ["Don"]),
        ("5", "4.5, 5,000, é 5.", ["5"]),
        ("AT&T", "AT&amp;T and AT & T", ["AT&amp;T", "AT & T"]),
        ("l'hôtel", "l’ho\u0302tel", ["l’ho\u0302tel"]),
        ("Lovelace", "🙂 Love\xadlace, Love-\nlace", ["Love\xadlace", "Love-\nlace"]),
        ("राम", "रामायण, राम", ["राम"]),
        ("杭州", "我住在杭州市", ["杭州"]),
    ],
)
def test_phrase_matches_whole_words_in_any_spelling(phrase, text, expected):
    matcher = PhraseMatcher([build_phrase([(phrase, False)], 0)])
    assert [text[start:end] for start, end, _ in matcher.find_matches([text])[0]] == expected


def test_lowercase_match_keeps_offsets():
    matcher = PhraseMatcher([build_phrase([("izmir", True)], 0)])
    assert matcher.find_matches(["İİ İZMİR"]) == [[(3, 8, 0)]]


def test_rules_add_spans_tags_and_labels(ner_run, rules_path, command):
    tagger = pickle.loads(pickle.dumps(seqtag.load(ner_run.model_dir, rules=rules_path)))
    prediction = tagger(TEXT)
    assert str(prediction) == EXPECTED
    assert prediction.spans[2] == seqtag.Span("DISH", "pad thai", 1.0, 7, 9, 26, 34)
    assert prediction.tags[6:10] == ["O", "B-DISH", "I-DISH", "O"]
    assert tagger.labels[-2:] == ["DISH", "PRICE"]
    assert tagger("Ada flew.").redact_text(["PRICE"]) == "Ada flew."
    assert command("predict", ner_run.run_dir, "--text", TEXT, "--rules", rules_path).out == EXPECTED + "\n"


def test_phrase_does_not_cross_paragraphs_or_given_sentences(load_with_rules):
    tagger = load_with_rules(DISH, {"label": "DISH", "pattern": "Yum! Soup"})
    inputs = ["pad\n\nthai", [["pad"], ["thai"]], ["pad", "thai"], "We had Yum! Soup today."]
    assert ["B-DISH" in prediction.tags for prediction in tagger.predict(inputs)] == [False, False, True, True]


def test_longer_match_then_earlier_rule_has_precedence(load_with_rules):
    tagger = load_with_rules(
        {"label": "SHORT", "pattern": "to"},
        {"label": "FIRST", "regex": r"\sto Oslo"},
        {"label": "SECOND", "pattern": "to Oslo"},
    )
    assert str(tagger("Ada flew to Oslo.")) == "[Ada PER] flew [to Oslo FIRST]."


def test_rule_inside_a_model_span_does_not_shrink_redaction(load_with_rules):
    prediction = load_with_rules({"label": "CODE", "regex": "sl"}, {"label": "BRAND", "pattern": "Ada"})(TEXT[:17])
    assert str(prediction) == "[Ada BRAND] flew to O[sl CODE]o."
    assert prediction.redact_text() == "[BRAND] flew to [LOC]."
    assert prediction.redact_text(["PER"]) == prediction.text


def test_nested_decoder_keeps_model_spans_inside_and_around_a_match():
    outer, inner, same, crossing = (build_span(*bounds) for bounds in [(0, 9), (3, 4), (2, 6), (5, 8)])
    match = build_span(2, 6, "RULE")
    assert merge_spans([match], [outer, same, inner, crossing], 9, nested=True) == ([outer, match, inner], [crossing])


def test_runaway_regex_times_out(load_with_rules, monkeypatch):
    monkeypatch.setattr(rules_module, "_BASE_TIMEOUT_SECONDS", 0.05)
    with pytest.raises(seqtag.SeqtagError, match=r"rules\[1\]: the regex .* timed out"):
        load_with_rules(DISH, {"label": "X", "regex": "(a|aa)+$"})("a" * 80 + "b")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"label": "X", "pattern": [{"LEMMA": "be"}]}', "attribute LEMMA is not supported"),
        ('{"label": "X", "pattern": [{"lower": "a", "OP": "?"}]}', "attribute OP is not supported"),
        ('{"label": "X", "pattern": [{"TEXT": {"REGEX": "a"}}]}', "operator REGEX of TEXT"),
        ('{"label": "X", "pattern": [{}]}', "token {} is not supported"),
        ('{"label": "X", "pattern": " "}', "from 1 to 200 words"),
        ('{"label": "X", "patern": "a"}', "Did you mean pattern"),
        ('{"label": "X", "pattern": "a", "regex": "a"}', "exactly one"),
        ('{"pattern": "a"}', "missing required field `label`"),
        ('{"label": "O", "pattern": "a"}', "not a valid label"),
        ('{"label": "X", "regex": "("}', "is invalid"),
        ('{"label": "X", "regex": "\\bword"}', "backspace"),
        ('{"label": "X", "regex": "((a{999}){999}){999}"}', "over the limit"),
        ("pad thai", "not JSON"),
    ],
)
def test_invalid_rule_is_refused_with_its_line(write, line, message):
    with pytest.raises(seqtag.SeqtagError, match=f"rules.jsonl:2: .*{message}"):
        RuleSet([write(f"{json.dumps(DISH)}\n{line}\n", "rules.jsonl")])


def test_evaluation_matches_rules_on_the_raw_text(ner_run, rules_path, command, write):
    records = [
        {"text": TEXT, "label": [[0, 3, "PER"], [12, 16, "LOC"], [26, 34, "DISH"], [39, 42, "PRICE"]]},
        {"text": "It cost $4.50 there.", "label": [[8, 13, "PRICE"]]},
    ]
    path = write("\n".join(map(json.dumps, records)), "gold.jsonl")
    scores = json.loads(command("evaluate", ner_run.run_dir, path, "--rules", rules_path, "--json").out)["types"]
    assert (scores["DISH"]["f1"], scores["PRICE"]["precision"], scores["PRICE"]["recall"]) == (1, 0.5, 0.5)
    tokenized = [(["We", "had", "pad", "thai"], ["O", "O", "B-DISH", "I-DISH"])]
    assert seqtag.evaluate_model(ner_run.run_dir, tokenized, rules=[DISH])["types"]["DISH"]["f1"] == 1


def test_saved_rules_and_thresholds_survive_export(ner_run, rules_path, command):
    command("save", ner_run.run_dir, "saved", "--rules", rules_path, "--threshold", "PER=1")
    command("export", "saved", "onnx")
    expected = EXPECTED.replace("[Ada PER]", "Ada")
    assert str(seqtag.load("saved")(TEXT)) == str(seqtag.load("onnx")(TEXT)) == expected
    seqtag.load("onnx", rules=[{"label": "FOOD", "pattern": "pad thai"}], decoder="argmax").save_model("onnx")
    tagger = seqtag.load("onnx")
    assert (str(tagger(TEXT)), tagger.span_predictor.decoder_name) == (expected.replace("DISH", "FOOD"), "argmax")


def test_unlisted_rules_file_and_changed_source_are_refused(ner_run, rules_path):
    directory = shutil.copytree(ner_run.model_dir, Path("model"))
    tagger = seqtag.load(directory)
    with pytest.raises(seqtag.SeqtagError, match="not a file of a model directory"):
        tagger.save_model(".")
    shutil.copy(rules_path, directory)
    with pytest.raises(seqtag.SeqtagError, match="seqtag save"):
        seqtag.load(directory)
    (directory / "weights.safetensors").write_bytes(b"retrained")
    with pytest.raises(seqtag.SeqtagError, match="has changed since"):
        tagger.save_model("copy")


def test_a_phrase_never_spans_two_texts_of_a_batch():
    matcher = PhraseMatcher([build_phrase([("New York", False)], 7)])
    texts = ["in New", "York &amp; New York", "", "New York"]
    assert matcher.find_matches(texts) == [[], [(11, 19, 7)], [], [(0, 8, 7)]]

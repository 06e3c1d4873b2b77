"""`seqtag score`, against seqeval and published scores."""

import json
import random
import subprocess
import sys
from itertools import product

import pytest
from seqeval import metrics
from seqeval.scheme import IOB2

from seqtag.data.formats.writers import WRITERS


@pytest.fixture
def score(command, write):
    def score_tags(gold, predicted, *options):
        rows = [
            "".join(f"w {gold_tag} {predicted_tag}\n" for gold_tag, predicted_tag in zip(*pair, strict=True))
            for pair in zip(gold, predicted, strict=True)
        ]
        return json.loads(command("score", write("\n".join(rows)), "--json", *options).out)

    return score_tags


@pytest.mark.parametrize("strict", [False, True])
def test_scores_of_random_tags_equal_seqeval(score, strict):
    generator = random.Random(0)
    gold, predicted = (
        [generator.choices(["O", "B-X", "I-X", "B-Y", "I-Y"], [2, 3, 1, 3, 1], k=6) for _ in range(200)] for _ in "ab"
    )
    options = ["--strict"] if strict else []
    actual = score(gold, predicted, *options)
    mode = {"mode": "strict", "scheme": IOB2} if strict else {}
    for name in ("precision", "recall", "f1"):
        assert actual[name] == pytest.approx(getattr(metrics, f"{name}_score")(gold, predicted, **mode))
    assert actual["accuracy"] == pytest.approx(metrics.accuracy_score(gold, predicted))
    assert actual["types"]["X"]["f1"] == pytest.approx(metrics.f1_score(gold, predicted, average=None, **mode)[0])


def test_scores_include_scoring_mode(score):
    tags = [["B-LOC", "I-LOC"]], [["I-LOC", "I-LOC"]]
    lenient = score(*tags)
    strict = score(*tags, "--strict")
    assert (lenient["f1"], lenient["mode"], strict["f1"], strict["mode"]) == (1, "conlleval", 0, "strict")


def test_plain_labels_are_scored_per_token(score):
    scores = score([["COMMA", "COMMA", "O"]], [["COMMA", "O", "O"]])
    assert (scores["support"], scores["recall"], list(scores["types"])) == (2, 0.5, ["COMMA"])
    assert score([["O", "O", "O", "X"]], [["X", "X", "X", "X"]])["f1"] == pytest.approx(0.4)


def test_score_accepts_files_in_different_schemes(command, write):
    gold = write("a B-X\nb I-X\nc B-Y\n")
    predicted = write("a B-X\nb E-X\nc S-Y\n", "predicted.txt")
    scores = json.loads(command("score", gold, predicted, "--json").out)
    assert (scores["f1"], scores["accuracy"]) == (1, 1)


@pytest.mark.parametrize("content", ["a O\nc O\n", "a O\n\nb O\n", "a O\n"])
def test_score_rejects_misaligned_files(command, write, content):
    error = command("score", write("a O\nb O\n"), write(content, "predicted.txt"), status=2).err
    assert "data.txt:2" in error


def test_score_rejects_file_without_predictions(command, write):
    assert "needs a token, a gold tag and a predicted tag" in command("score", write("Ada B-PER\n"), status=2).err
    assert "'NNP' in column 1" in command("score", write("Ada NNP B-PER\n"), status=2).err


GOLD = "Ada B-PER\nLovelace I-PER\nleft O\nOslo-Vest B-LOC\n. O\n\nBob B-PER\nran O\n"
NONE_CORRECT = "Ada B-PER\nLovelace O\nleft O\nOslo-Vest B-ORG\n. O\n\nBob O\nran B-PER\n"
ONE_CORRECT = "Ada B-PER\nLovelace I-PER\nleft O\nOslo-Vest O\n. O\n\nBob O\nran O\n"


@pytest.mark.parametrize(("predicted", "expected_f1"), [(NONE_CORRECT, 0), (ONE_CORRECT, 0.5)], ids=["0", "0.5"])
def test_score_is_equal_for_every_pair_of_formats(command, write, predicted, expected_f1):
    for target in WRITERS:
        command("convert", write(GOLD), f"gold_{target}", "--to", target)
        command("convert", write(predicted), f"predicted_{target}", "--to", target)
    for gold_format, predicted_format in product(WRITERS, repeat=2):
        scores = json.loads(command("score", f"gold_{gold_format}", f"predicted_{predicted_format}", "--json").out)
        assert (scores["f1"], scores["support"], scores["tokens"]) == (expected_f1, 3, 7), gold_format


def test_integer_tags_need_names_or_a_task(command, write):
    paths = write("a 1\nb 2\nc 0\nd 0\n"), write("a 1\nb 0\nc 0\nd 0\n", "predicted.txt")
    assert "--tag-names" in command("score", *paths, status=2).err
    assert json.loads(command("score", *paths, "--tag-names=O,B-X,I-X", "--json").out)["f1"] == 0
    assert json.loads(command("score", *paths, "--task=pos", "--json").out)["accuracy"] == 0.75


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("B-X B-X\nB-X O\nB-X O\n", []),
        ("token,predicted,tag\na,B-X,B-X\nb,O,B-X\nc,O,B-X\n", []),
        ("a B-X B-X 0.9\nb O B-X 0.8\nc O B-X 0.7\n", ["--tag-column=2", "--predicted-column=1"]),
        ('{"tokens": ["a", "b", "c"], "tags": ["B-X", "B-X", "B-X"], "predicted": ["B-X", "O", "O"]}', []),
        ('{"tokens": ["a", "b"], "spans": [[0, 2, "X"], [0, 1, "X"], [1, 2, "X"]], "predicted": [[0, 2, "X"]]}', []),
        ("a COMMA COMMA\nb COMMA O\nc PERIOD 0\n", ["--task=punct"]),
    ],
)
def test_score_reads_gold_and_predicted_tags_from_one_file(command, write, content, options):
    scores = json.loads(command("score", write(content), *options, "--json").out)
    assert (scores["precision"], scores["f1"]) == (1, 0.5)


def test_score_rejects_single_file_with_one_tag_column(command, write):
    for target in WRITERS:
        command("convert", write(GOLD), target, "--to", target)
        assert "has one set of tags" in command("score", target, status=2).err
    assert "has one set of tags" in command("score", write("1 Ada B-PER\n2 ran O\n"), status=2).err
    assert "phrase chunks" in command("score", write("EU NNP B-NP B-ORG\n"), status=2).err
    assert "the same column" in command("score", write("a B-X O\n"), "--tag-column=-1", status=2).err


def test_predictions_need_no_tokens_and_unknown_gold_tokens_are_not_scored(command, write):
    scores = json.loads(command("score", write("a B-X\nb ?\n"), write("B-X\nB-Y\n", "predicted.txt"), "--json").out)
    assert (scores["f1"], scores["tokens"]) == (1, 1)


def test_raw_text_mismatch_error_names_both_lines(command, write):
    predicted = write('{"text": "a b", "label": []}\n{"text": "d", "label": []}', "predicted.jsonl")
    error = command("score", write("a B-X\nb O\n\nc O\n"), predicted, status=2).err
    assert "data.txt:4 ('c')" in error and "predicted.jsonl:2 ('d')" in error


@pytest.mark.parametrize("arguments", [["--help"], ["predict", "--help"], ["score", "data.txt"]])
def test_help_and_score_do_not_import_torch(write, arguments):
    write("a B-X B-X\n")
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "seqtag", *arguments], capture_output=True, text=True
    )
    assert process.returncode == 0
    assert "seqtag.commands" in process.stderr
    assert "torch" not in process.stderr


def test_output_is_utf8_in_any_locale(write):
    arguments = [sys.executable, "-m", "seqtag", "score", write("a B-地名 B-地名\n")]
    assert "地名".encode() in subprocess.run(arguments, capture_output=True, env={"PYTHONIOENCODING": "ascii"}).stdout


def test_conlleval_output_format_matches_hand_computed_report(command, write):
    path = write("a B-PER B-PER\nb I-PER I-PER\nc O B-PER\n\nd B-LOC O\ne B-PER B-PER\nf O B-地名\n")
    assert command("score", path, "--output-format", "conlleval").out == (
        "processed 6 tokens with 3 phrases; found: 4 phrases; correct: 2.\n"
        "accuracy:  50.00%; precision:  50.00%; recall:  66.67%; FB1:  57.14\n"
        "              LOC: precision:   0.00%; recall:   0.00%; FB1:   0.00  0\n"
        "              PER: precision:  66.67%; recall: 100.00%; FB1:  80.00  3\n"
        "           地名: precision:   0.00%; recall:   0.00%; FB1:   0.00  1\n"
    )
    assert "has no effect" in command("score", path, "--output-format=conlleval", "--json", status=2).err


@pytest.mark.corpus
def test_conlleval_output_format_equals_reference_output(command, corpora):
    output = command("score", corpora / "scoring/conlleval-output.txt", "--output-format", "conlleval")
    assert output.out == (corpora / "scoring/conlleval-result.txt").read_text()


@pytest.mark.corpus
def test_table_matches_conlleval_reference_scores(command, corpora):
    table = command("score", corpora / "scoring/conlleval-output.txt").out
    assert table.splitlines()[-2].split()[:5] == ["overall", "68.83", "80.83", "74.35", "459"]
    assert "accuracy 84.08 on 961 tokens" in table


@pytest.mark.corpus
@pytest.mark.parametrize(("system", "f1"), [("uh_ritual", 41.86), ("arcada", 39.98), ("drexel_cci", 26.30)])
def test_f1_matches_published_wnut_results(command, corpora, system, f1):
    output = command("score", corpora / "wnut17/emerging.test.annotated", corpora / "scoring/wnut17" / system, "--json")
    assert round(100 * json.loads(output.out)["f1"], 2) == f1

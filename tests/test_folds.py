"""Cross-validation folds, several training files, and training without a dev split."""

import csv
import json
import random
import statistics
from collections import Counter
from pathlib import Path

import pytest
from conftest import SAMPLE, SMALL
from test_holdout import NER, PUNCT, get_texts, make_documents, make_sentence

import seqtag
from seqtag.core.errors import SeqtagError
from seqtag.core.records import Document, Sentence, flatten_sentences
from seqtag.data.config import DataConfig
from seqtag.data.corpus import SAMPLES_DIRECTORY, load_corpus
from seqtag.data.folds import assign_folds, select_folds


def split_into_folds(documents, fold_count):
    fold_indices = assign_folds(documents, fold_count)
    return [select_folds(documents, fold_indices, [fold_index]) for fold_index in range(fold_count)]


def test_folds_partition_the_sentences_and_keep_copies_together():
    originals = make_documents(50)
    copies = [Document((Sentence(tuple(map(str.upper, document.sentences[0].tokens))),)) for document in originals[:20]]
    folds = split_into_folds(originals + copies, 5)
    assert [len(fold) for fold in folds] == [14] * 5
    assert Counter(document for fold in folds for document in fold) == Counter(originals + copies)
    assert sum(len(get_texts(fold)) for fold in folds) == 50


def test_folds_keep_documents_whole_and_do_not_depend_on_their_order():
    documents = make_documents(23, sentence_count=4)
    folds = split_into_folds(documents, 5)
    assert {document for fold in folds for document in fold} == set(documents)
    shuffled_folds = split_into_folds(random.Random(0).sample(documents, len(documents)), 5)
    assert list(map(set, shuffled_folds)) == list(map(set, folds))


def test_shared_header_is_in_one_fold_and_does_not_merge_documents():
    fold_indices = assign_folds(make_documents(20, sentence_count=6, header=[make_sentence("header")]), 4)
    assert len({indices[0] for indices in fold_indices}) == 1
    assert all(len(set(indices[1:])) == 1 for indices in fold_indices)
    assert {index for indices in fold_indices for index in indices} == {0, 1, 2, 3}


def test_too_few_documents_are_split_by_sentence_with_a_warning(caplog):
    folds = split_into_folds(make_documents(2, sentence_count=10), 5)
    assert [len(flatten_sentences(fold)) for fold in folds] == [4] * 5
    assert "the folds share documents" in caplog.text
    with pytest.raises(SeqtagError, match="3 distinct sentence"):
        assign_folds(make_documents(3) * 4, 5)


def count_words(documents):
    return Counter(token for sentence in flatten_sentences(documents) for token in sentence.tokens)


@pytest.mark.parametrize(
    ("task", "path"), [(NER, SAMPLE / "train.txt"), (PUNCT, SAMPLES_DIRECTORY / "prose/train.txt")]
)
def test_each_word_is_tested_in_one_fold_and_in_no_other_split(task, path):
    all_words = count_words(load_corpus(task, DataConfig(train=str(path), holdout=0)).train)
    corpora = [load_corpus(task, DataConfig(train=str(path), fold=fold, fold_count=3)) for fold in range(3)]
    assert sum((count_words(corpus.held_out["test"]) for corpus in corpora), Counter()) == all_words
    for corpus in corpora:
        assert count_words([*corpus.train, *corpus.held_out["dev"], *corpus.held_out["test"]]) == all_words


def test_fold_is_scored_beside_a_test_file():
    assert list(load_corpus(NER, DataConfig(dir=str(SAMPLE), fold=1)).held_out) == ["dev", "test_fold", "test"]


def test_sweep_over_folds_gives_one_row_per_setting(command):
    overrides = (
        *SMALL,
        "embedder=scratch",
        "trainer.max_epochs=3",
        "optimizer.lr=0.03",
        f"data.train={SAMPLE}/train.txt",
    )
    output = command("-m", *overrides, "data.fold=0,1", "decoder=viterbi,argmax", "run_dir=out").out
    assert output.split()[:3] == ["decoder", "seeds", "folds"]
    rows = list(csv.DictReader(Path("out/table.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["seeds"], row["folds"], bool(row["p"])) for row in rows] == [("1", "2", False), ("1", "2", True)]
    scores = [json.loads(Path("out", run, "metrics.json").read_text())["test"]["f1"] for run in rows[0]["runs"].split()]
    assert float(rows[0]["test_f1"]) == pytest.approx(statistics.mean(scores), abs=1e-6)
    assert float(rows[0]["test_f1_deviation"]) == pytest.approx(statistics.stdev(scores), abs=1e-6)
    assert "not below data.fold_count=5" in command("-m", *overrides, "data.fold=4,5", status=2).err
    assert "data.fold_count=3 has no effect" in command(*overrides, "data.fold_count=3", status=2).err


def test_holdout_zero_fits_on_everything_with_the_calibration_of_a_holdout_run(quick_train):
    rows = [block.splitlines() for block in (SAMPLE / "train.txt").read_text().strip().split("\n\n")]
    records = (([row.split()[0] for row in block], [row.split()[-1] for row in block]) for block in rows)
    overrides = ("embedder=scratch", "data.holdout=0", "trainer.max_epochs=3", "optimizer.lr=0.03")
    run = quick_train(*overrides, f"data.test={SAMPLE / 'test.txt'}", train=records)
    holdout_metrics = json.loads((run.run_dir / "holdout" / "metrics.json").read_text())
    assert "dev" not in run.metrics and run.metrics["holdout"] == holdout_metrics["holdout"]
    assert run.metrics["best_epoch"] == holdout_metrics["best_epoch"] == 3 and run.metrics["overlap"] == []
    final_config, holdout_config = (seqtag.load(path).model_config for path in (run.run_dir, run.run_dir / "holdout"))
    assert final_config.calibration == holdout_config.calibration and final_config.calibration.slope != 1
    final_spans, holdout_spans = (
        set(json.loads((path / "training_spans.json").read_text())) for path in (run.run_dir, run.run_dir / "holdout")
    )
    assert final_spans > holdout_spans
    with pytest.raises(SeqtagError, match="needs dev data"):
        seqtag.build_modules(*overrides, f"data.train={SAMPLE / 'train.txt'}")


def test_training_files_of_several_formats_share_labels_and_tokenization(write, command):
    paths = [
        write("Ada B-PER\nleft O\nthe O\nwell-known O\nold O\ntown O\n\nBob B-PER\nran O\n", "jan.conll"),
        write('{"text": "a well-fed Eve", "label": [[11, 14, "PER"]]}\n', "feb.jsonl"),
        write("token,tag\nOslo,B-LOC\nJon,b-per\n", "mar.csv"),
    ]
    corpus = load_corpus(NER, DataConfig(train=tuple(map(str, paths)), holdout=0))
    assert corpus.labels == ["LOC", "PER"]
    assert [document.source for document in corpus.train[-2:]] == list(map(str, paths[1:]))
    assert corpus.train[-2].sentences[0].tokens == ("a", "well-fed", "Eve")
    assert corpus.word_tokenizer.split_tokens("well-fed") == ["well-fed"]
    assert "- jan.conll\n  - feb.jsonl" in command("data.train=[jan.conll,feb.jsonl]", "--cfg", "job").out


def test_word_streams_of_several_files_are_all_used():
    paths = tuple(str(SAMPLES_DIRECTORY / "prose" / name) for name in ("train.txt", "dev.txt"))
    corpus = load_corpus(PUNCT, DataConfig(train=paths))
    expected = sum(
        (count_words(load_corpus(PUNCT, DataConfig(train=path, holdout=0)).train) for path in paths), Counter()
    )
    assert count_words([*corpus.train, *corpus.held_out["dev"]]) == expected

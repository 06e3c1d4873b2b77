"""The benchmark jobs of the peer libraries. Runs in the environment of requirements.txt, with PYTHONPATH=src.

`peers.py JOB ARGUMENT...` calls the function that `JOBS` maps JOB to, and prints its result as one line of JSON.
"""

import json
import logging
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from conll import read_split

from seqtag.core.records import Mention, flatten_sentences
from seqtag.core.schemes import BIO, read_mentions, split_tags
from seqtag.metrics.scores import MetricCounts
from seqtag.text.word_tokenizer import find_token_offsets


def time_flair_epoch(directory, hidden_size):
    """Time one epoch of Flair's BiLSTM-CRF with characters, at its default batch size, without scoring or saving."""
    import flair
    from flair.data import Dictionary
    from flair.datasets import ColumnCorpus
    from flair.embeddings import CharacterEmbeddings, OneHotEmbeddings, StackedEmbeddings
    from flair.models import SequenceTagger
    from flair.trainers import ModelTrainer

    flair.logger.setLevel(logging.ERROR)
    corpus = ColumnCorpus(directory, {0: "text", 3: "ner"}, "eng.train", "eng.testb", "eng.testa")
    corpus.filter_empty_sentences()
    characters = Dictionary()
    for character in sorted({character for sentence in corpus.train for token in sentence for character in token.text}):
        characters.add_item(character)
    words = OneHotEmbeddings.from_corpus(corpus, embedding_length=300).requires_grad_(False)
    tagger = SequenceTagger(
        embeddings=StackedEmbeddings([words, CharacterEmbeddings(characters)]),
        tag_dictionary=corpus.make_label_dictionary("ner", add_unk=False),
        tag_type="ner",
        hidden_size=int(hidden_size),
    )
    token_count = sum(len(sentence) for sentence in corpus.train)
    corpus._dev = corpus._test = None
    with tempfile.TemporaryDirectory() as temporary_directory:
        trainer = ModelTrainer(tagger, corpus)
        start = time.perf_counter()
        trainer.train(temporary_directory, max_epochs=1, save_final_model=False, train_with_dev=True)
        return {"count": token_count, "seconds": time.perf_counter() - start}


def time_flair_reading(directory):
    from flair.datasets import ColumnCorpus

    start = time.perf_counter()
    corpus = ColumnCorpus(directory, {0: "text", 3: "ner"}, "eng.train", "eng.testb", "eng.testa")
    corpus.make_label_dictionary("ner")
    corpus.make_vocab_dictionary()
    return {"seconds": time.perf_counter() - start}


def _measure_tagging(tag_all, texts):
    """Return the duration of the faster of two passes over `texts`, and the median latency of one text."""

    def time_tagging(batch):
        start = time.perf_counter()
        tag_all(batch)
        return time.perf_counter() - start

    time_tagging(["A first call."])
    latency = statistics.median(time_tagging([text]) for text in texts)
    return {"seconds": min(time_tagging(texts) for _ in range(2)), "latency": latency}


def time_spacy_tagging(texts, model):
    """Time spaCy with only its NER component enabled."""
    import spacy

    nlp = spacy.load(model, enable=["ner"])
    return _measure_tagging(lambda batch: [document.ents for document in nlp.pipe(batch)], _read_json(texts))


def serve_spacy(model, port):
    """Serve spaCy from a handler in the event loop, which is faster here than FastAPI's thread pool."""
    import fastapi
    import spacy
    import uvicorn

    nlp = spacy.load(model, enable=["ner"])
    app = fastapi.FastAPI()

    @app.post("/predict")
    async def predict_entities(body: dict[str, list[str]]):
        mentions = [
            [(entity.label_, entity.start_char, entity.end_char) for entity in document.ents]
            for document in nlp.pipe(body["texts"])
        ]
        return {"predictions": mentions}

    uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning", access_log=False)


def train_spacy(splits):
    """Run `spacy train` with the config of `spacy init config --pipeline ner`. Only that command is timed."""
    import spacy
    from spacy.tokens import Doc, DocBin

    splits = _read_json(splits)
    vocabulary = spacy.blank("en").vocab
    command = [sys.executable, "-m", "spacy"]
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in ("train", "dev"):
            documents = [Doc(vocabulary, words, ents=tags) for words, tags in splits[name]]
            DocBin(docs=documents).to_disk(f"{temporary_directory}/{name}.spacy")
        run = partial(subprocess.run, cwd=temporary_directory, check=True, stdout=subprocess.DEVNULL)
        run([*command, "init", "config", "ner.cfg", "--lang", "en", "--pipeline", "ner"])
        start = time.perf_counter()
        run([*command, "train", "ner.cfg", "-o", ".", "--paths.train", "train.spacy", "--paths.dev", "dev.spacy"])
        seconds = time.perf_counter() - start
        nlp = spacy.load(f"{temporary_directory}/model-best")
    documents = nlp.pipe(Doc(nlp.vocab, words) for words, _ in splits["test"])
    return {
        "seconds": seconds,
        "f1": _compute_f1(
            splits["test"],
            ([(entity.start, entity.end, entity.label_) for entity in document.ents] for document in documents),
        ),
    }


def _extract_crf_features(words):
    """Return the standard CRF features: each word, its suffixes and its shape, and those of its neighbors."""
    shapes = [[f"word={word.lower()}", f"upper={word.isupper()}", f"title={word.istitle()}"] for word in words]
    before = [["start"], *shapes]
    after = [*shapes[1:], ["end"]]
    return [
        [
            "bias",
            *current,
            f"end3={word[-3:]}",
            f"end2={word[-2:]}",
            f"digit={word.isdigit()}",
            *("-" + feature for feature in previous),
            *("+" + feature for feature in following),
        ]
        for word, current, previous, following in zip(words, shapes, before, after, strict=False)
    ]


def _train_crf_tagger(tagged):
    import pycrfsuite

    trainer = pycrfsuite.Trainer(verbose=False, params={"c1": 0.1, "c2": 0.1, "max_iterations": 100})
    for words, tags in tagged:
        trainer.append(_extract_crf_features(words), tags)
    with tempfile.TemporaryDirectory() as temporary_directory:
        trainer.train(f"{temporary_directory}/model")
        tagger = pycrfsuite.Tagger()
        tagger.open(f"{temporary_directory}/model")
    return lambda words: read_mentions(split_tags(tagger.tag(_extract_crf_features(words))))


def train_crfsuite(splits):
    """Train on the train and dev splits, since CRFsuite needs no dev data, and return the test F1."""
    splits = _read_json(splits)
    tag = _train_crf_tagger(splits["train"] + splits["dev"])
    return {"f1": _compute_f1(splits["test"], (tag(words) for words, _ in splits["test"]))}


def time_crfsuite_tagging(texts, directory):
    sentences = flatten_sentences(read_split(Path(directory), "eng.train"))
    tag = _train_crf_tagger(
        (sentence.tokens, BIO.encode_mentions(sentence.mentions, len(sentence.tokens))) for sentence in sentences
    )
    tokenize = re.compile(r"\w+(?:[-.,]\w+)*(?:(?<=\.\w)\.)?|'s\b|\S").findall
    texts = _read_json(texts)
    spans = []
    for text in texts:
        offsets = find_token_offsets(text, tokenize(text))
        spans.append([(offsets[start][0], offsets[end - 1][1], label) for start, end, label in tag(tokenize(text))])
    return _measure_tagging(lambda batch: [tag(tokenize(text)) for text in batch], texts) | {"spans": spans}


def _compute_f1(tagged, predicted):
    counts = MetricCounts("conlleval")
    for (_, tags), mentions in zip(tagged, predicted, strict=True):
        counts.add_mentions(read_mentions(split_tags(tags)), [Mention(*mention) for mention in mentions])
    return counts.compute_split_scores()["f1"]


def _read_json(path):
    return json.loads(Path(path).read_text())


JOBS = {
    "flair_epoch": time_flair_epoch,
    "flair_reading": time_flair_reading,
    "spacy_tagging": time_spacy_tagging,
    "spacy_server": serve_spacy,
    "spacy_training": train_spacy,
    "crfsuite_training": train_crfsuite,
    "crfsuite_tagging": time_crfsuite_tagging,
}

if __name__ == "__main__":
    print(json.dumps(JOBS[sys.argv[1]](*sys.argv[2:])))

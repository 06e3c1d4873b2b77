"""Random samples of annotated sentences from three corpora."""

import random

from conll import read_split

from seqtag.core.records import flatten_sentences
from seqtag.core.schemes import BIO

CORPORA = {
    "conll": {"train": "conll2003/eng.train", "dev": "conll2003/eng.testa", "test": "conll2003/eng.testb"},
    "restaurant": {
        "train": "mit-restaurant/restauranttrain.bio",
        "dev": "mit-restaurant/restaurantvalid.bio",
        "test": "mit-restaurant/restauranttest.bio",
    },
    "wnut": {
        "train": "wnut17/wnut17train.conll",
        "dev": "wnut17/emerging.dev.conll",
        "test": "wnut17/emerging.test.annotated",
    },
}


def sample_sentences(data_directory, corpus, split, count, seed):
    """Return at most `count` sentences of one split, in random order."""
    sentences = flatten_sentences(read_split(data_directory, CORPORA[corpus][split]))
    return random.Random(seed).sample(sentences, min(count, len(sentences)))


def build_records(sentences):
    """Return the sentences as dicts of tokens and BIO tags."""
    return [
        {"tokens": list(sentence.tokens), "tags": BIO.encode_mentions(sentence.mentions, len(sentence.tokens))}
        for sentence in sentences
    ]

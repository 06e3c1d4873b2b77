"""The route of an auxiliary head's output from a backend to each sentence."""

import numpy as np
import pytest
from msgspec.structs import replace

from seqtag.inference.unseen_marks import MarkFilteringPredictor
from seqtag.models.outputs import INTENT_SCORES


class LengthBackend:
    """Adds each token's character count, and the maximum of each sentence, to a backend's outputs."""

    def __init__(self, backend):
        self.backend = backend
        self.model_config = replace(backend.model_config, model=replace(backend.model_config.model, window=160))

    def __getattr__(self, name):
        return getattr(self.backend, name)

    def __call__(self, passages):
        sentences = [sentence for passage in passages for sentence in passage]
        return self.backend(passages) | {
            "character_counts": np.array([[len(token)] for sentence in sentences for token in sentence], float),
            INTENT_SCORES: np.array([[max(map(len, sentence))] for sentence in sentences], float),
        }


@pytest.fixture
def predictor(tagger):
    return MarkFilteringPredictor(LengthBackend(tagger.span_predictor.backend))


@pytest.mark.parametrize("chunk_tokens", [200, 100_000])
def test_each_sentence_receives_its_own_rows(predictor, chunk_tokens):
    predictor.chunk_tokens = chunk_tokens
    long_sentence = ["w" * (1 + index % 7) for index in range(700)]
    documents = [[["Ada", "flew"], ["to", "Bergen", "now"]], [long_sentence], [["a"]]]
    sentences = [sentence for document in documents for sentence in document]
    for sentence, prediction in zip(sentences, predictor.predict_sentences(documents), strict=True):
        assert prediction.outputs["character_counts"].tolist() == [[len(token)] for token in sentence]
        assert prediction.outputs[INTENT_SCORES].tolist() == [max(map(len, sentence))]


def test_a_filtered_mark_has_a_row_of_zeros(predictor):
    [prediction] = predictor.predict_sentences([[["🙂", "Ada", "flew", "."]]])
    assert prediction.outputs["character_counts"].tolist() == [[0], [3], [4], [1]]

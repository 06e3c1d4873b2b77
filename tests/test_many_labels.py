"""Large tag sets against plain torch, and long sentences decoded in chunks against the same decoded whole."""

import random

import numpy as np
import pytest
import torch
import torchcrf

from seqtag import CRF
from seqtag.decoders.chain import ChainDecoder
from seqtag.decoders.chunking import decode_in_chunks
from seqtag.decoders.spans import FilteredDecoder, SemiMarkovDecoder
from seqtag.inference import span_predictor
from seqtag.models.heads.chain import compute_summed_loss
from seqtag.structs.chain.trellis import join_scores


def build_sparse_crf(kind):
    torch.manual_seed(0)
    if kind in ("BI", "BIES"):
        tags = ["O", *(f"{prefix}-L{label}" for label in range(60 // len(kind)) for prefix in kind)]
        random.Random(0).shuffle(tags)
        return CRF.from_tags(tags)
    crf = CRF(70)
    density = torch.zeros(70) if kind == "no_block" else torch.rand(70) ** 4
    crf.allowed[:70, :70] = (torch.rand(70, 70) < density) | torch.eye(70, dtype=torch.bool).roll(1, 1)
    return crf


@pytest.mark.parametrize("scale", [1, 300])
@pytest.mark.parametrize("kind", ["BI", "BIES", "random", "no_block"])
def test_sparse_constraints_match_pytorch_crf(kind, scale):
    crf = build_sparse_crf(kind).double()
    for parameter in crf.parameters():
        torch.nn.init.normal_(parameter, std=scale)
    reference = torchcrf.CRF(crf.num_tags, batch_first=True)
    del reference.transitions, reference.start_transitions, reference.end_transitions
    reference.transitions = crf.transitions.masked_fill(~crf.allowed[:-1, :-1], -1e9)
    reference.start_transitions = crf.start.masked_fill(~crf.allowed[-1, :-1], -1e9)
    reference.end_transitions = crf.end.masked_fill(~crf.allowed[:-1, -1], -1e9)
    lengths = torch.tensor([140, 1, 7, 2, 9])
    mask = torch.arange(140) < lengths[:, None]
    emissions = (scale * torch.randn(5, 140, crf.num_tags, dtype=torch.float64)).requires_grad_()
    tags = crf.decode(torch.randn_like(emissions), lengths)
    inputs = [emissions, *crf.parameters()]

    expected = -reference(emissions, tags, mask, reduction="none")
    expected_gradients = torch.autograd.grad(expected.sum(), inputs)
    torch.testing.assert_close(crf.nll(emissions, tags, lengths), expected)
    for loss in (
        crf.nll(emissions, tags, lengths).sum(),
        compute_summed_loss(crf, emissions[mask], lengths, tags[mask]),
    ):
        torch.testing.assert_close(torch.autograd.grad(loss, inputs), expected_gradients, atol=1e-6, rtol=1e-6)
    expected_paths = reference.decode(emissions, mask)
    for paths in (crf.decode(emissions, lengths), crf.topk(emissions, lengths, 2).paths[:, 0]):
        assert [path[:length].tolist() for path, length in zip(paths, lengths, strict=True)] == expected_paths


def test_span_probability_under_sparse_constraints_is_a_ratio_of_partitions():
    crf = build_sparse_crf("BIES").double()
    torch.nn.init.normal_(crf.transitions)
    emissions = torch.randn(1, 6, crf.num_tags, dtype=torch.float64)
    forced = emissions.clone()
    for token, tag in enumerate(["B-L3", "I-L3", "E-L3"], 2):
        forced[0, token, torch.arange(crf.num_tags) != crf.tags.names.index(tag)] = -torch.inf
    expected = crf.log_partition(forced) - crf.log_partition(emissions)
    torch.testing.assert_close(crf.span_probabilities(emissions, [(0, 2, 5, "L3")]).log(), expected)


def build_chain_decoder(transitions):
    tags = CRF.from_tags(["O", "S-X", "B-X", "I-X", "E-X"]).tags
    return ChainDecoder(tags, join_scores(transitions, np.zeros(5), np.zeros(5), tags.allowed), "viterbi")


def decode_chunked(decoder, scores):
    """Return the selected and the probable spans, and the largest number of tokens that were decoded at once."""
    chunk_sizes = []

    def decode(chunk, lengths):
        chunk_sizes.append(len(chunk))
        return list(decoder(chunk, lengths, 0.2))

    return decode_in_chunks(decode, iter(np.array_split(scores, 17)), len(scores), 300), max(chunk_sizes)


def map_span_probabilities(decoded):
    return dict(zip(map(tuple, decoded.spans.tolist()), decoded.probabilities, strict=True))


@pytest.mark.parametrize("head", ["crf", "semicrf", "fsemicrf", "greedy", "nested"])
def test_chunked_decoding_equals_whole_decoding(head):
    generator = np.random.default_rng(0)
    scores = 2 * generator.normal(size=(2000, 4, 5))
    scores[..., 0] += 3
    transitions = generator.normal(size=(5, 5))
    if head == "crf":
        decoder = build_chain_decoder(transitions)
        scores = scores[:, 0].copy()
    elif head == "semicrf":
        decoder = SemiMarkovDecoder(transitions)
    else:
        decoder = FilteredDecoder("global" if head == "fsemicrf" else head, transitions[:2, :2].copy(), 1.0)
    results, max_chunk_size = decode_chunked(decoder, scores)
    assert max_chunk_size <= 300 + 128
    for actual, expected in zip(results, decoder(scores, np.array([2000]), 0.2), strict=True):
        assert len(actual.spans) == len(expected.spans) > 100
        assert map_span_probabilities(actual) == pytest.approx(map_span_probabilities(expected))


def test_span_longer_than_a_chunk_is_not_split():
    scores = np.zeros((2000, 5))
    scores[np.arange(2000), [0] * 100 + [2] + [3] * 998 + [4] + [0] * 900] = 20
    (selected, _), _ = decode_chunked(build_chain_decoder(np.zeros((5, 5))), scores)
    assert selected.spans.tolist() == [[0, 100, 1100, 0]]


def test_inconsistent_chunks_return_complete_non_overlapping_spans():
    """All positions tie, so each chunk aligns its seven-token spans to its own end."""
    scores = np.zeros((2002, 7, 2))
    scores[:, 6, 1] = 50
    (selected, _), max_chunk_size = decode_chunked(SemiMarkovDecoder(np.zeros((2, 2))), scores)
    assert max_chunk_size <= 300 + 128
    gaps = np.append(selected.spans[:, 1], 2002) - np.append(0, selected.spans[:, 2])
    assert 0 <= gaps.min() <= gaps.max() < 7
    assert set(selected.spans[:, 2] - selected.spans[:, 1]) == {7}


def test_tagger_bounds_the_scores_decoded_at_once(tagger, monkeypatch):
    sentence = ["Ada", "flew", "to", "Oslo", "with", "Ada", "."]
    texts = [sentence * 1000] + [sentence] * 600
    expected = tagger.predict(texts)
    row_counts = []
    decoder = tagger.span_predictor.decoder

    def record_row_count(scores, lengths):
        row_counts.append(len(scores))
        return decoder(scores, lengths)

    monkeypatch.setattr(span_predictor, "_MAX_SCORES", 1000)
    monkeypatch.setattr(tagger, "span_predictor", span_predictor.SpanPredictor(tagger.span_predictor.backend))
    tagger.span_predictor.decoder = record_row_count
    actual = tagger.predict(texts)
    assert max(row_counts) <= 2048 + 128
    assert [prediction.tags for prediction in actual] == [prediction.tags for prediction in expected]
    expected_scores = [span.score for span in expected[0].spans]
    assert expected_scores
    assert [span.score for span in actual[0].spans] == pytest.approx(expected_scores, abs=1e-4)

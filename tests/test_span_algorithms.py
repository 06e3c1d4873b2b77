"""The span algorithms and `select_spans`, against enumeration."""

import itertools
import math
import random
import statistics

import numpy as np
import pytest
import torch

from seqtag import SeqtagError, select_spans
from seqtag.decoders.spans import FilteredDecoder, SemiMarkovDecoder
from seqtag.structs.kernel_loss import KernelLoss
from seqtag.structs.span import semi_markov
from seqtag.structs.span.filtering import compute_global_loss


def has_overlap(first, second):
    return first[0] < second[1] and second[0] < first[1]


def has_crossing(first, second):
    return first[0] < second[0] < first[1] < second[1] or second[0] < first[0] < second[1] < first[1]


def enumerate_maximal_sets(spans):
    """Return each maximal set of non-overlapping spans, as indices in text order."""
    sets = [[]]
    for index in sorted(range(len(spans)), key=lambda index: spans[index][:2]):
        sets += [
            [*selected, index] for selected in sets if not any(has_overlap(spans[index], spans[i]) for i in selected)
        ]
    return [selected for selected in sets if all(any(has_overlap(span, spans[i]) for i in selected) for span in spans)]


def generate_candidates(count=300):
    """Yield candidate lists that include ties, negative scores, nesting, duplicate ranges and empty lists."""
    generator = random.Random(0)
    for _ in range(count):
        starts = [generator.randrange(10) for _ in range(generator.randint(0, 9))]
        score = generator.choice([lambda: generator.randint(-2, 2), lambda: generator.gauss(0, 2)])
        unit = generator.choice([1, 1000])
        yield [(unit * start, unit * (start + generator.randint(1, 5)), score()) for start in starts]


def compute_alternating_sum(scores):
    return sum(score * (-1) ** index for index, score in enumerate(scores))


@pytest.mark.parametrize(
    ("strategy", "value"),
    [("global", sum), ("global_mean", statistics.fmean), (compute_alternating_sum, compute_alternating_sum)],
)
def test_global_strategies_select_the_best_maximal_set(strategy, value):
    for spans in generate_candidates():
        selected = select_spans(spans, strategy)
        paths = enumerate_maximal_sets(spans)
        assert selected in paths
        if spans:
            best = max(value([spans[i][2] for i in path]) for path in paths)
            assert value([spans[i][2] for i in selected]) == pytest.approx(best)


@pytest.mark.parametrize(("strategy", "has_conflict"), [("greedy", has_overlap), ("nested", has_crossing)])
def test_greedy_strategies_match_reference_loop(strategy, has_conflict):
    for spans in generate_candidates():
        expected = []
        for index in sorted(range(len(spans)), key=lambda i: (-spans[i][2], spans[i][0], -spans[i][1])):
            if not any(has_conflict(spans[index], spans[other]) for other in expected):
                expected.append(index)
        assert select_spans(spans, strategy) == sorted(expected, key=lambda i: (spans[i][0], -spans[i][1], i))


def test_exhaustive_search_enforces_max_paths():
    for spans in filter(None, generate_candidates(50)):
        count = len(enumerate_maximal_sets(spans))
        calls = []
        select_spans(spans, lambda scores, calls=calls: calls.append(scores) or 0, max_paths=count)
        assert len(calls) == count
        with pytest.raises(SeqtagError, match=f"more than {count - 1} paths"):
            select_spans(spans, sum, max_paths=count - 1)
    with pytest.raises(SeqtagError, match="more than 100,000 paths"):
        select_spans([(start, start + 2, 1.0) for start in range(5000)], sum)


@pytest.mark.parametrize("strategy", ["greedy", "global", "global_mean"])
def test_select_spans_handles_large_offsets_and_widths(strategy):
    spans = [(10**12 + start, 10**12 + start + 30_000, float(start in (7, 40_000))) for start in range(60_000)]
    assert select_spans(spans, strategy) == [7, 40_000]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([(0, 2, 1.0)], "globl"), "Did you mean global?"),
        (([(0, 2, 1.0), (3, 3, 1.0)],), "Candidate 1 is"),
        (([(0, 2, math.nan)],), "finite score"),
        (([(0.5, 2, 1.0)],), "whole numbers"),
        (([(0, 2)],), r"shape \(1, 2\)"),
        (([(0, 2, "PER")],), "all numbers"),
    ],
)
def test_invalid_candidates_raise(arguments, message):
    with pytest.raises(SeqtagError, match=message):
        select_spans(*arguments)


LABEL_COUNT = 2
MAX_WIDTH = 3


def generate_batch(seed, outputs, size):
    """Return scores, transitions, lengths and gold spans. Some seeds give tied scores, no candidates or no gold
    spans.
    """
    torch.manual_seed(seed)
    generator = random.Random(seed)
    lengths = torch.tensor([4, 1, 5])
    scores = torch.randn(10, MAX_WIDTH, outputs, dtype=torch.float64) * (300 if seed % 7 == 3 else 2)
    scores = scores.round() if seed % 3 == 0 else scores
    if seed % 5 == 1:
        scores[..., 0] += 1e4
    gold = []
    for sentence, length in enumerate(lengths.tolist() if seed % 6 else []):
        start = generator.randrange(2)
        while (end := start + generator.randint(1, MAX_WIDTH)) <= length:
            gold.append((sentence, start, end, generator.randrange(LABEL_COUNT)))
            start = end + generator.randrange(2)
    transitions = torch.randn(size, size, dtype=torch.float64)
    return scores.requires_grad_(), transitions.requires_grad_(), lengths, gold


def filter_spans(scores):
    """Return {(start, end): label} for the spans of one sentence whose local argmax is not null."""
    ranges = [
        (start, end) for start, end in itertools.combinations(range(len(scores) + 1), 2) if end - start <= MAX_WIDTH
    ]
    best = {(start, end): int(scores[start, end - start - 1, : LABEL_COUNT + 1].argmax()) - 1 for start, end in ranges}
    return {bounds: label for bounds, label in best.items() if label >= 0}


def compute_path_score(scores, transitions, path, get_column):
    nodes = sum(
        (scores[a, b - a - 1, get_column(label)] for a, b, label in path), 0 * scores.sum() + 0 * transitions.sum()
    )
    return nodes + sum(transitions[a[2], b[2]] for a, b in itertools.pairwise(path))


def enumerate_graph_paths(nodes):
    spans = [(*bounds, label) for bounds, label in nodes.items()]
    return [[spans[index] for index in selected] for selected in enumerate_maximal_sets(spans)]


def enumerate_segmentations(length, start=0):
    """Return every segmentation as a list of (start, end, state), where state 0 is null."""
    if start == length:
        return [[]]
    ends = range(start + 1, min(start + MAX_WIDTH, length) + 1)
    first_segments = [(start, start + 1, 0), *((start, end, state + 1) for end in ends for state in range(LABEL_COUNT))]
    return [[first, *rest] for first in first_segments for rest in enumerate_segmentations(length, first[1])]


def assert_same_loss(kernel, scores, transitions, lengths, gold, expected):
    loss = KernelLoss.apply(kernel, scores, transitions, lengths, torch.tensor(gold, dtype=torch.long).reshape(-1, 4))
    assert loss >= 0
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(3 * value, [scores, transitions]) for value in (loss, expected)))


COLUMNS = {0: lambda label: 1 + label, 1: lambda _: 1 + LABEL_COUNT, LABEL_COUNT: lambda label: 1 + LABEL_COUNT + label}


@pytest.mark.parametrize("global_score_count", [1, LABEL_COUNT], ids=["gss", "fsemicrf"])
@pytest.mark.parametrize("seed", range(15))
def test_global_loss_and_gradients_match_enumeration(seed, global_score_count):
    scores, transitions, lengths, gold = generate_batch(seed, 1 + LABEL_COUNT + global_score_count, LABEL_COUNT)
    expected = 0
    for sentence, rows in enumerate(scores.split(lengths.tolist())):
        gold_spans = [span[1:] for span in gold if span[0] == sentence]
        nodes = {
            bounds: label
            for bounds, label in filter_spans(rows).items()
            if any(has_overlap(bounds, gold_span) for gold_span in gold_spans)
        }
        paths = enumerate_graph_paths(nodes | {(start, end): label for start, end, label in gold_spans})
        totals = torch.stack(
            [compute_path_score(rows, transitions, path, COLUMNS[global_score_count]) for path in paths]
        )
        expected += totals.logsumexp(0) - totals[paths.index(gold_spans)]
    assert_same_loss(compute_global_loss, scores, transitions, lengths, gold, expected)


@pytest.mark.parametrize("global_score_count", COLUMNS, ids=["span_standard", "gss", "fsemicrf"])
@pytest.mark.parametrize("seed", range(15))
def test_global_decoding_and_probabilities_match_enumeration(seed, global_score_count):
    scores, transitions, lengths, _ = generate_batch(seed, 1 + LABEL_COUNT + global_score_count, LABEL_COUNT)
    scores = scores.detach()
    transitions = transitions.detach()
    decoded, _ = FilteredDecoder("global", transitions.numpy(), 1.0)(scores.numpy(), lengths.numpy())
    for sentence, rows in enumerate(scores.split(lengths.tolist())):
        sentence_spans = decoded.select_rows(np.flatnonzero(decoded.spans[:, 0] == sentence))
        selected = [tuple(span[1:]) for span in sentence_spans.spans.tolist()]
        paths = enumerate_graph_paths(filter_spans(rows))
        totals = torch.stack(
            [compute_path_score(rows, transitions, path, COLUMNS[global_score_count]) for path in paths]
        )
        assert totals[paths.index(selected)] == pytest.approx(totals.max())
        for (start, end, label), probability in zip(selected, sentence_spans.probabilities, strict=True):
            in_graph = (
                totals.softmax(0)[[(start, end, label) in path for path in paths]].sum() if global_score_count else 1
            )
            assert probability == pytest.approx(
                in_graph * rows[start, end - start - 1, : LABEL_COUNT + 1].softmax(0)[label + 1]
            )


def test_span_probability_includes_filter_probability():
    scores = np.zeros((5, 2, 3))
    scores[..., 0] = 9
    scores[[0, 1, 4], [1, 1, 0], 0] = -math.log(3)
    decoded, _ = FilteredDecoder("global", np.zeros((1, 1)), 1.0)(scores, np.array([5]))
    assert decoded.probabilities == pytest.approx([0.75 / 2, 0.75])
    arguments = torch.tensor(scores), torch.zeros(1, 1), torch.tensor([5]), torch.tensor([[0, 0, 2, 0], [0, 4, 5, 0]])
    assert KernelLoss.apply(compute_global_loss, *arguments) == pytest.approx(math.log(2))


@pytest.mark.parametrize("seed", range(8))
def test_semi_markov_crf_matches_enumeration(seed):
    scores, transitions, lengths, gold = generate_batch(seed, 1 + LABEL_COUNT, 1 + LABEL_COUNT)
    decoded, likely = SemiMarkovDecoder(transitions.detach().numpy())(scores.detach().numpy(), lengths.numpy(), 0.05)
    expected = 0
    marginals = {}
    for sentence, rows in enumerate(scores.split(lengths.tolist())):
        paths = enumerate_segmentations(len(rows))
        mentions = [[(sentence, start, end, state - 1) for start, end, state in path if state] for path in paths]
        totals = torch.stack([compute_path_score(rows, transitions, path, lambda state: state) for path in paths])
        expected += totals.logsumexp(0) - totals[mentions.index([span for span in gold if span[0] == sentence])]
        selected = [tuple(span) for span in decoded.spans.tolist() if span[0] == sentence]
        assert totals[mentions.index(selected)].item() == pytest.approx(totals.max().item())
        for span_results, probability in zip(mentions, totals.softmax(0).tolist(), strict=True):
            for span in span_results:
                marginals[span] = marginals.get(span, 0) + probability
    assert decoded.probabilities == pytest.approx([marginals[tuple(span)] for span in decoded.spans.tolist()])
    span_results = dict(zip(map(tuple, likely.spans.tolist()), likely.probabilities, strict=True))
    assert span_results == pytest.approx({span: value for span, value in marginals.items() if value >= 0.05})
    assert_same_loss(semi_markov.compute_loss, scores, transitions, lengths, gold, expected)


def test_semi_markov_partition_counts_segmentations_in_any_batch():
    def compute_log_z(*lengths):
        scores = np.zeros((sum(lengths), 2, 2))
        token_counts = np.array(lengths)
        return semi_markov.compute_log_partitions(
            scores,
            token_counts.cumsum() - token_counts,
            token_counts,
            np.zeros((2, 2)),
            scores.copy(),
            np.zeros((2, 2)),
        )

    assert np.exp([*compute_log_z(3), *compute_log_z(1), *compute_log_z(3, 1)]) == pytest.approx([12, 2, 12, 2])

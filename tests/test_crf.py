"""The CRF layer against enumeration of all paths, gradcheck and pytorch-crf."""

import itertools
import math
import os
import subprocess
import sys
from contextlib import nullcontext

import pytest
import torch
import torchcrf
from seqeval.scheme import BILOU, IOB2, IOBES, Tokens

from seqtag import CRF, SeqtagError
from seqtag.models.heads.chain import compute_summed_loss
from seqtag.structs.chain.device_ops import uses_triton

BIO = ["O", "B-X", "I-X"]
TAG_SETS = {
    "BIO": ["I-Y", "O", "B-X", "I-X", "B-Y"],
    "BIOES": ["O", "S-X", "B-X", "I-X", "E-X", "S-Y"],
    "BILOU": ["O", "U-X", "B-X", "I-X", "L-X"],
    "BMES": ["B-X", "M-X", "E-X", "S-X", "O"],
}


@pytest.fixture(autouse=True)
def _test_device():
    with torch.device(os.environ["SEQTAG_TEST_DEVICE"]) if "SEQTAG_TEST_DEVICE" in os.environ else nullcontext():
        yield


def randomize_parameters(crf, seed=0, scale=1.0):
    torch.manual_seed(seed)
    for parameter in crf.double().parameters():
        torch.nn.init.normal_(parameter, std=scale)
    return crf


def extract_entities(tags, scheme):
    """Return the entities under seqeval's strict rules, or None if any tag is outside a well-formed entity."""
    if scheme == "BMES":
        tags = [tag.replace("M-", "I-") for tag in tags]
    entities = Tokens(list(tags), {"BIO": IOB2, "BILOU": BILOU}.get(scheme, IOBES)).entities
    if sum(entity.end - entity.start for entity in entities) != sum(tag != "O" for tag in tags):
        return None
    return {(entity.start, entity.end, entity.tag) for entity in entities}


def enumerate_paths(crf, emissions, scheme=None):
    paths = list(itertools.product(range(crf.num_tags), repeat=len(emissions)))
    if scheme:
        paths = [path for path in paths if extract_entities([TAG_SETS[scheme][i] for i in path], scheme) is not None]
    paths = torch.tensor(paths)
    scores = emissions[torch.arange(len(emissions)), paths].sum(1) + crf.start[paths[:, 0]] + crf.end[paths[:, -1]]
    return paths, scores + crf.transitions[paths[:, :-1], paths[:, 1:]].sum(1)


@pytest.mark.parametrize("scale", [1, 100, 1000])
@pytest.mark.parametrize("scheme", [None, *TAG_SETS])
@pytest.mark.any_kernel
def test_every_quantity_matches_enumeration(scheme, scale):
    crf = randomize_parameters(CRF.from_tags(TAG_SETS[scheme]) if scheme else CRF(5), scale=scale)
    lengths = torch.tensor([4, 1, 3, 2])
    emissions = (scale * torch.randn(4, 4, crf.num_tags, dtype=torch.float64)).requires_grad_()
    weights = torch.rand(4, dtype=torch.float64)
    gold = torch.zeros(4, 4, dtype=torch.long)
    expected_loss = 0
    best = crf.topk(emissions, lengths, 3)
    for row, length in enumerate(lengths.tolist()):
        paths, scores = enumerate_paths(crf, emissions[row, :length], scheme)
        log_z = scores.logsumexp(0)
        probabilities = scores.softmax(0).detach()
        gold[row, :length] = paths[len(paths) // 2]
        expected_loss += weights[row] * (log_z - scores[len(paths) // 2])
        torch.testing.assert_close(crf.log_partition(emissions, lengths)[row], log_z)
        assert crf.decode(emissions, lengths)[row, :length].tolist() == paths[scores.argmax()].tolist()
        marginals = (torch.nn.functional.one_hot(paths, crf.num_tags) * probabilities[:, None, None]).sum(0)
        torch.testing.assert_close(crf.marginals(emissions, lengths)[row, :length], marginals)
        top = scores.topk(min(3, len(scores)))
        assert best.paths[row, : len(top.indices), :length].tolist() == paths[top.indices].tolist()
        torch.testing.assert_close(best.log_probabilities[row, : len(top.indices)], top.values - log_z)
        if scheme:
            entities = [extract_entities([TAG_SETS[scheme][i] for i in path], scheme) for path in paths]
            ranges = itertools.combinations(range(length + 1), 2)
            spans = [(*bounds, label) for bounds in ranges for label in crf.tags.labels]
            expected = torch.stack([probabilities[[span in path for path in entities]].sum() for span in spans])
            actual = crf.span_probabilities(emissions, [(row, *span) for span in spans], lengths)
            torch.testing.assert_close(actual, expected)
    loss = crf.nll(emissions, gold, lengths) @ weights
    inputs = [emissions, *crf.parameters()]
    torch.testing.assert_close(loss, expected_loss)
    torch.testing.assert_close(torch.autograd.grad(loss, inputs), torch.autograd.grad(expected_loss, inputs))


@pytest.mark.any_kernel
def test_nll_passes_gradcheck():
    crf = randomize_parameters(CRF.from_tags(BIO))
    emissions = torch.randn(2, 4, 3, dtype=torch.float64, requires_grad=True)
    tags = torch.tensor([[1, 2, 0, 1], [0, 1, 0, 0]])
    lengths = torch.tensor([4, 2])

    def compute_loss(emissions, transitions, start, end):
        parameters = {"transitions": transitions, "start": start, "end": end}
        return torch.func.functional_call(crf, parameters, (emissions, tags, lengths))

    assert torch.autograd.gradcheck(compute_loss, (emissions, crf.transitions, crf.start, crf.end))


@pytest.mark.parametrize("scale", [1, 300])
@pytest.mark.parametrize(("tag_count", "time"), [(1, 3), (7, 300), (8, 20), (16, 20), (17, 2000), (138, 30)])
@pytest.mark.any_kernel
def test_loss_gradients_and_paths_match_pytorch_crf(tag_count, time, scale):
    crf = randomize_parameters(CRF(tag_count), scale=scale)
    reference = torchcrf.CRF(tag_count, batch_first=True)
    reference.transitions = crf.transitions
    reference.start_transitions = crf.start
    reference.end_transitions = crf.end
    emissions = (scale * torch.randn(3, time, tag_count, dtype=torch.float64)).requires_grad_()
    tags = torch.randint(tag_count, (3, time))
    lengths = torch.tensor([time, 1, time // 2])
    mask = torch.arange(time) < lengths[:, None]
    inputs = [emissions, *crf.parameters()]
    actual_loss = crf.nll(emissions, tags, lengths)
    expected_loss = -reference(emissions, tags, mask, reduction="none")
    torch.testing.assert_close(actual_loss, expected_loss)
    gradients = [torch.autograd.grad(loss.sum(), inputs) for loss in (actual_loss, expected_loss)]
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=1e-6)
    expected = reference.decode(emissions, mask)
    for dtype in (torch.float64, torch.float32):
        decoded = crf.decode(emissions.to(dtype), lengths)
        assert [row[:length].tolist() for row, length in zip(decoded, lengths, strict=True)] == expected


def test_multithreaded_batch_matches_single_sentences(two_threads):
    crf = randomize_parameters(CRF(138))
    lengths = torch.randint(301, (11,))
    emissions = torch.randn(11, 300, 138)
    tags = torch.randint(138, (11, 300))

    def compute_results(rows):
        row_emissions = emissions[rows]
        row_lengths = lengths[rows]
        return (
            crf.nll(row_emissions, tags[rows], row_lengths),
            crf.marginals(row_emissions, row_lengths),
            crf.decode(row_emissions, row_lengths),
        )

    expected = [torch.cat(parts) for parts in zip(*(compute_results([row]) for row in range(11)), strict=True)]
    torch.testing.assert_close(list(compute_results(slice(None))), expected, rtol=0, atol=0)


@pytest.mark.parametrize("fill_value", [math.nan, -math.inf, math.inf])
@pytest.mark.any_kernel
def test_padding_is_never_read(fill_value):
    crf = randomize_parameters(CRF(3))
    lengths = torch.tensor([2, 4, 0])
    clean = torch.randn(3, 4, 3)
    tags = torch.randint(3, (3, 4))
    padding = torch.arange(4) >= lengths[:, None]
    results = []
    for emissions, gold in (
        (clean, tags),
        (clean.masked_fill(padding[..., None], fill_value), tags.masked_fill(padding, -100)),
    ):
        loss = crf.nll(emissions.requires_grad_(), gold, lengths)
        gradients = torch.autograd.grad(loss.sum(), [emissions, *crf.parameters()])
        results.append([loss, *gradients, crf.decode(emissions, lengths), crf.marginals(emissions, lengths)])
    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert results[0][0][2] == 0


@pytest.mark.any_kernel
def test_decode_satisfies_constraints():
    assert CRF.from_tags(BIO).decode(torch.tensor([[[5.0, 0, 0], [0, 1, 2]]])).tolist() == [[0, 1]]


@pytest.mark.any_kernel
def test_large_scores_on_forbidden_transition_do_not_underflow():
    emissions = torch.tensor([[[1000.0, -1000, -1000], [-1000, -1000, 1000]]])
    # O O, O B-X and B-X I-X each score 0.
    assert CRF.from_tags(BIO).log_partition(emissions).item() == pytest.approx(math.log(3))


def test_zero_scores_give_uniform_path_probabilities():
    crf = CRF.from_tags(BIO)
    emissions = torch.zeros(1, 2, 3)
    assert crf.span_probabilities(emissions, [(0, 0, 1, "X"), (0, 0, 2, "X")]).tolist() == pytest.approx([0.4, 0.2])
    paths, log_probabilities = crf.topk(emissions, k=10)
    assert log_probabilities.exp()[0].tolist() == pytest.approx([0.2] * 5 + [0] * 5)
    assert sorted(paths[0, :5].tolist()) == [[0, 0], [0, 1], [1, 0], [1, 1], [1, 2]]


@pytest.mark.any_kernel
def test_log_partition_propagates_non_finite_emissions():
    crf = CRF.from_tags(BIO)
    emissions = torch.zeros(4, 2, 3)
    emissions[0, 1, :2] = -math.inf
    emissions[1, 0, :2] = -math.inf
    emissions[2, 1, 0] = math.nan
    log_z = crf.log_partition(emissions)
    torch.testing.assert_close(log_z, torch.tensor([0, -math.inf, math.nan, math.log(5)]), equal_nan=True)
    assert crf.decode(emissions[[0, 3]]).tolist() == [[1, 2], [0, 0]]


@pytest.mark.any_kernel
def test_half_precision_input_is_summed_in_full_precision():
    crf = randomize_parameters(CRF(9)).float()
    emissions = torch.randn(2, 400, 9).bfloat16().requires_grad_()
    tags = torch.randint(9, (2, 400))
    with torch.autocast(emissions.device.type, torch.bfloat16):
        loss = crf.nll(emissions, tags)
    loss.sum().backward()
    torch.testing.assert_close(loss, crf.nll(emissions.double(), tags).float())
    assert emissions.grad.dtype == torch.bfloat16


def call_every_method(crf, emissions, tags, lengths):
    return (
        crf.nll(emissions, tags, lengths),
        crf.log_partition(emissions, lengths),
        crf.marginals(emissions, lengths),
        crf.decode(emissions, lengths),
        *crf.topk(emissions, lengths, 2),
    )


@pytest.mark.any_kernel
def test_inference_mode_and_compile_give_the_eager_results():
    crf = randomize_parameters(CRF.from_tags(BIO)).float()
    emissions = torch.randn(5, 2, 3).transpose(0, 1).requires_grad_()
    arguments = crf, emissions, torch.zeros(2, 5, dtype=torch.long), torch.tensor([5, 3])
    expected = call_every_method(*arguments)
    with torch.inference_mode():
        torch.testing.assert_close(call_every_method(*arguments), expected)
    compiled = torch.compile(call_every_method, fullgraph=True, backend="aot_eager")(*arguments)
    torch.testing.assert_close(compiled, expected)
    inputs = [emissions, *crf.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(result[0].sum(), inputs) for result in (compiled, expected)))
    spans = torch.compile(lambda scores: crf.span_probabilities(scores, [(0, 1, 3, "X")]), backend="aot_eager")
    torch.testing.assert_close(spans(emissions), crf.span_probabilities(emissions, [(0, 1, 3, "X")]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda crf, emissions, tags: crf.nll(emissions[..., :2], tags), r"\(batch, time, 3\), not \(1, 2, 2\)"),
        (lambda crf, emissions, tags: crf.nll(emissions, tags[:, :1]), r"shape \(1, 2\)"),
        (lambda crf, emissions, tags: crf.nll(emissions, tags, torch.ones(1, 2, dtype=torch.bool)), "as mask="),
        (lambda crf, emissions, tags: crf.decode(emissions, [3]), "from 0 to 2"),
        (lambda crf, emissions, tags: crf.nll(emissions, tags + 3), r"tags\[0, 0\] = 3 is not from 0 to 2"),
        (
            lambda crf, emissions, tags: crf.nll(emissions, torch.tensor([[0, 2]])),
            r"tags\[0, 1\] = 2 violates the transition constraints",
        ),
        (lambda crf, emissions, tags: crf.span_probabilities(emissions, [(0, 1, 3, "X")]), r"no span \[1, 3\)"),
        (lambda crf, emissions, tags: crf.span_probabilities(emissions, [(0, 0, 1, "Z")]), "no label 'Z'"),
        (lambda crf, emissions, tags: CRF.from_tags(["O", "I-X"]), "'I-X' is duplicated or is not valid"),
        (lambda crf, emissions, tags: CRF.from_tags(["O", "NN"]), "'NN' is not a span tag"),
    ],
)
@pytest.mark.any_kernel
def test_invalid_argument_raises_descriptive_error(call, message):
    with pytest.raises(SeqtagError, match=message):
        call(CRF.from_tags(BIO), torch.zeros(1, 2, 3), torch.zeros(1, 2, dtype=torch.long))


def test_kernels_run_without_cache_directory_and_preserve_thread_count():
    program = """
import numba.core.caching, torch
numba.core.caching.CacheImpl._locator_classes = []
import seqtag
torch.set_num_threads(3)
print(seqtag.CRF(2).decode(torch.tensor([[[0.0, 1.0]]])).item(), torch.get_num_threads())
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "1 3\n"


@pytest.mark.any_kernel
def test_head_loss_marginalizes_unknown_tags():
    crf = randomize_parameters(CRF.from_tags(BIO)).float()
    lengths = torch.tensor([3, 1, 2])
    emissions = torch.randn(6, 3, requires_grad=True)
    tags = torch.tensor([1, -1, 0, 0, -1, 2])
    expected = 0
    for rows, gold_tags in zip(emissions.split(lengths.tolist()), tags.split(lengths.tolist()), strict=True):
        paths, scores = enumerate_paths(crf, rows)
        is_valid = (paths[:, 0] != 2) & ((paths[:, :-1] != 0) | (paths[:, 1:] != 2)).all(1)
        is_compatible = ((paths == gold_tags) | (gold_tags < 0)).all(1)
        expected += scores[is_valid].logsumexp(0) - scores[is_valid & is_compatible].logsumexp(0)
    loss = compute_summed_loss(crf, emissions, lengths, tags)
    inputs = [emissions, *crf.parameters()]
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(torch.autograd.grad(loss, inputs), torch.autograd.grad(expected, inputs))


@pytest.mark.any_kernel
def test_environment_variable_selects_the_kernel():
    assert uses_triton(torch.zeros(1, 1, 3)) == (os.environ.get("SEQTAG_CRF_KERNEL") == "triton")

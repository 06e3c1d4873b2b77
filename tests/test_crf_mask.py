"""`mask=` on every CRF method, against path enumeration and pytorch-crf."""

import itertools
import math

import pytest
import torch
import torchcrf
from torch.nn import functional

from seqtag import CRF, SeqtagError

BIO = ["O", "B-X", "I-X"]
TIME = 4
ALL_MASKS = torch.tensor(list(itertools.product([False, True], repeat=TIME)))
METHODS = {
    "call": lambda crf, emissions, **options: crf(emissions, [[0, 0, 0]], **options),
    "nll": lambda crf, emissions, **options: crf.nll(emissions, [[0, 0, 0]], **options),
    "log_partition": CRF.log_partition,
    "marginals": CRF.marginals,
    "decode": CRF.decode,
    "topk": CRF.topk,
    "span_probabilities": lambda crf, emissions, **options: crf.span_probabilities(
        emissions, [(0, 0, 1, "X")], **options
    ),
}


def randomize_parameters(crf):
    torch.manual_seed(0)
    for parameter in crf.double().parameters():
        torch.nn.init.normal_(parameter)
    return crf


def enumerate_bio_paths(crf, emissions):
    """Return every well-formed BIO path over `emissions` (time, 3), and the paths' scores."""
    candidates = itertools.product(range(3), repeat=len(emissions))
    paths = torch.tensor([path for path in candidates if (0, 2) not in itertools.pairwise((0, *path))])
    scores = emissions[torch.arange(len(emissions)), paths].sum(1) + crf.start[paths[:, 0]] + crf.end[paths[:, -1]]
    return paths, scores + crf.transitions[paths[:, :-1], paths[:, 1:]].sum(1)


def contains_span(path, start, end):
    return path[start:end] == [1] + [2] * (end - start - 1) and path[end : end + 1] != [2]


def call_every_method(crf, emissions, tags, mask):
    return (
        crf(emissions, tags, mask=mask),
        crf.log_partition(emissions, mask=mask),
        crf.marginals(emissions, mask=mask),
        crf.decode(emissions, mask=mask),
        *crf.topk(emissions, k=2, mask=mask),
    )


@pytest.mark.parametrize("fill_value", [math.nan, math.inf])
def test_every_mask_matches_enumeration_over_unmasked_positions(fill_value):
    crf = randomize_parameters(CRF.from_tags(BIO))
    emissions = torch.randn(len(ALL_MASKS), TIME, 3, dtype=torch.float64)
    emissions = emissions.masked_fill(~ALL_MASKS[..., None], fill_value).requires_grad_()
    tags = torch.full(ALL_MASKS.shape, -100)
    _, log_z, marginals, best, top_paths, top_log_probabilities = call_every_method(
        crf, emissions, torch.zeros_like(tags), ALL_MASKS
    )
    expected_losses = [torch.zeros((), dtype=torch.float64)]
    for row, mask in enumerate(ALL_MASKS[1:], start=1):
        paths, scores = enumerate_bio_paths(crf, emissions[row, mask])
        probabilities = scores.softmax(0).detach()
        tags[row, mask] = paths[-1]
        expected_losses.append(scores.logsumexp(0) - scores[-1])
        torch.testing.assert_close(log_z[row], scores.logsumexp(0))
        torch.testing.assert_close(
            marginals[row, mask], (functional.one_hot(paths, 3) * probabilities[:, None, None]).sum(0)
        )
        assert best[row, mask].tolist() == paths[scores.argmax()].tolist()
        assert top_paths[row][:, mask].tolist() == paths[scores.topk(2).indices].tolist()
        torch.testing.assert_close(top_log_probabilities[row], probabilities.topk(2).values.log())
        for start, end in itertools.combinations(range(TIME + 1), 2):
            if mask[start:end].any():
                is_match = [
                    contains_span(path, int(mask[:start].sum()), int(mask[:end].sum())) for path in paths.tolist()
                ]
                actual = crf.span_probabilities(emissions, [(row, start, end, "X")], mask=ALL_MASKS)
                torch.testing.assert_close(actual[0], probabilities[is_match].sum())
    assert log_z[0] == 0
    assert top_log_probabilities[0].tolist() == [0, -math.inf]
    for result in (marginals, best, top_paths.transpose(1, 2)):
        assert not result[~ALL_MASKS].any()

    losses = [crf.nll(emissions, tags, mask=tags != -100), torch.stack(expected_losses)]
    torch.testing.assert_close(*losses)
    weights = torch.rand(len(ALL_MASKS), dtype=torch.float64)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss @ weights, [emissions, *crf.parameters()]) for loss in losses)
    )


def test_masked_batch_matches_pytorch_crf_on_unmasked_tokens():
    crf = randomize_parameters(CRF(7))
    reference = torchcrf.CRF(7, batch_first=True)
    reference.transitions = crf.transitions
    reference.start_transitions = crf.start
    reference.end_transitions = crf.end
    emissions = torch.randn(5, 40, 7, dtype=torch.float64, requires_grad=True)
    tags = torch.randint(7, (5, 40))
    mask = torch.rand(5, 40) < 0.6
    sentences = [[tensor[row, mask[row]][None] for tensor in (emissions, tags, mask)] for row in range(5)]
    losses = [crf.nll(emissions, tags, mask=mask), torch.stack([-reference(*sentence) for sentence in sentences])]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss.sum(), [emissions, *crf.parameters()]) for loss in losses))
    expected_tags = [tag for scores, _, token_mask in sentences for tag in reference.decode(scores, token_mask)[0]]
    assert crf.decode(emissions, mask=mask)[mask].tolist() == expected_tags


@pytest.mark.parametrize(
    "convert",
    [torch.Tensor.long, torch.Tensor.byte, torch.Tensor.numpy, torch.Tensor.tolist, lambda mask: mask.long().tolist()],
    ids=["int64", "uint8", "numpy", "boolean_list", "integer_list"],
)
@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_prefix_mask_of_any_type_matches_lengths(method, convert):
    crf = randomize_parameters(CRF.from_tags(BIO))
    emissions = torch.randn(1, 3, 3)
    actual = method(crf, emissions, mask=convert(torch.tensor([[True, True, False]])))
    torch.testing.assert_close(actual, method(crf, emissions, lengths=[2]), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(0, 3), (2, 0)])
def test_empty_batch_matches_unmasked_result(shape):
    arguments = (CRF(3), torch.zeros(*shape, 3), torch.zeros(shape, dtype=torch.long))
    torch.testing.assert_close(
        call_every_method(*arguments, torch.ones(shape, dtype=torch.bool)), call_every_method(*arguments, None)
    )


def test_compiled_and_inference_mode_results_match_eager_results():
    crf = randomize_parameters(CRF.from_tags(BIO)).float()
    emissions = torch.randn(len(ALL_MASKS), TIME, 3, requires_grad=True)
    arguments = (crf, emissions, torch.where(ALL_MASKS, 1, -100), ALL_MASKS.long())
    expected = call_every_method(*arguments)
    with torch.inference_mode():
        torch.testing.assert_close(call_every_method(*arguments), expected)
    actual = torch.compile(call_every_method, fullgraph=True, backend="aot_eager")(*arguments)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(result[0].sum(), [emissions, *crf.parameters()]) for result in (actual, expected))
    )

    def compute_span_probabilities(scores):
        return crf.span_probabilities(scores, [(5, 1, 4, "X")], mask=ALL_MASKS)

    compiled = torch.compile(compute_span_probabilities, backend="aot_eager")
    torch.testing.assert_close(compiled(emissions), compute_span_probabilities(emissions))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": [[1, 1, 0]], "lengths": [2]}, "either lengths or mask, not both"),
        ({"mask": [1, 1, 0]}, r"of shape \(1, 3\), not torch.int64 of shape \(3,\)"),
        ({"mask": [[0.0, 0.0, -math.inf]]}, "not torch.float32"),
        ({"mask": [[1, -100, 0]]}, "only 0 and 1, but mask contains -100"),
        ({"lengths": [[True, True, False]]}, "as mask="),
    ],
)
@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_invalid_mask_raises(method, options, message):
    with pytest.raises(SeqtagError, match=message):
        method(CRF.from_tags(BIO), torch.zeros(1, 3, 3), **options)


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ([[0, 1, 2]], r"tags\[0, 2\] = 2 violates"),
        ([[0, 0, -100]], r"tags\[0, 2\] = -100 is not from 0 to 2. .* mask=tags != -100"),
    ],
)
def test_invalid_tag_error_names_the_original_position(tags, message):
    with pytest.raises(SeqtagError, match=message):
        CRF.from_tags(BIO).nll(torch.zeros(1, 3, 3), tags, mask=[[True, False, True]])


@pytest.mark.parametrize(
    ("span", "message"),
    [((0, 1, 2, "X"), r"span \[1, 2\) in sentence 0 is masked"), ((0, 2, 4, "X"), r"no span \[2, 4\)")],
)
def test_masked_or_out_of_range_span_raises(span, message):
    with pytest.raises(SeqtagError, match=message):
        CRF.from_tags(BIO).span_probabilities(torch.zeros(1, 3, 3), [span], mask=[[True, False, True]])

"""Non-finite scores, and the argument types that the CRF layer and `select_spans` accept or refuse."""

import math

import numpy as np
import pytest
import torch

from seqtag import CRF, SeqtagError, select_spans
from seqtag.models.heads.chain import compute_summed_loss
from seqtag.structs.kernel_loss import KernelLoss
from seqtag.structs.span import semi_markov
from seqtag.structs.span.filtering import compute_global_loss

BIO = ["O", "B-X", "I-X"]
QUERIES = {
    "decode": lambda crf, emissions: crf.decode(emissions),
    "topk": lambda crf, emissions: crf.topk(emissions),
    "marginals": lambda crf, emissions: crf.marginals(emissions),
    "span_probabilities": lambda crf, emissions: crf.span_probabilities(emissions, [(1, 0, 1, "X")]),
}


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_non_finite_loss_has_nan_gradients_and_scaler_skips_the_step(value):
    crf = CRF.from_tags(BIO)
    emissions = torch.zeros(2, 3, 3)
    emissions[1, 1, 0] = value
    emissions.requires_grad_()
    scaler = torch.amp.GradScaler("cpu")
    loss = crf.nll(emissions, torch.zeros(2, 3, dtype=torch.long))
    scaler.scale(loss.sum()).backward()
    scaler.step(torch.optim.SGD(crf.parameters(), lr=1))
    assert loss.isfinite().tolist() == [True, False]
    assert emissions.grad[0].isfinite().all()
    assert emissions.grad[1].isnan().all()
    assert all(parameter.grad.isnan().all() and not parameter.any() for parameter in crf.parameters())


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("head", ["crf", "semicrf", "fsemicrf"])
def test_non_finite_head_loss_has_nan_gradients(head, value):
    scores = torch.zeros(3, 2, 3)
    scores[2, 0, 2] = value
    scores.requires_grad_()
    lengths = torch.tensor([3])
    if head == "crf":
        loss = compute_summed_loss(CRF.from_tags(BIO), scores[:, 0], lengths, torch.tensor([0, 1, 2]))
    elif head == "semicrf":
        loss = KernelLoss.apply(
            semi_markov.compute_loss, scores, torch.zeros(3, 3), lengths, torch.tensor([[0, 2, 3, 1]])
        )
    else:
        loss = KernelLoss.apply(compute_global_loss, scores, torch.zeros(1, 1), lengths, torch.tensor([[0, 2, 3, 0]]))
    loss.backward()
    assert not loss.isfinite()
    assert scores.grad[:, 0].isnan().all()


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize(
    "rows",
    [
        [[0, -math.inf, -math.inf], [-math.inf, -math.inf, 0]],
        [[-math.inf, -math.inf, 0], [0, 0, 0]],
        [[0, 0, 0], [-math.inf] * 3],
        [[9, 0, math.nan], [9, 0, 0]],
        [[0, 0, 0], [0, math.inf, 0]],
    ],
    ids=["forbidden_transition", "forbidden_start", "no_tag", "nan_off_the_best_path", "infinity"],
)
def test_sentence_with_no_finite_path_raises(query, rows):
    emissions = torch.stack([torch.zeros(2, 3), torch.tensor(rows)])
    with pytest.raises(SeqtagError, match="Sentence 1 of the batch has no path"):
        QUERIES[query](CRF.from_tags(BIO), emissions)


@pytest.mark.parametrize("query", QUERIES)
def test_nan_transition_raises(query):
    crf = CRF.from_tags(BIO)
    crf.transitions.data[1, 2] = math.nan
    with pytest.raises(SeqtagError, match="has no path"):
        QUERIES[query](crf, torch.zeros(2, 2, 3))


@pytest.mark.parametrize(
    "tags",
    [
        {"B-X": 1, "O": 0, "I-X": 2},
        {"I-X": np.int64(2), "B-X": np.int64(1), "O": np.int64(0)},
        {2: "I-X", 0: "O", 1: "B-X"},
        {"2": "I-X", "0": "O", "1": "B-X"},
        np.array(BIO),
    ],
)
def test_from_tags_uses_the_ids(tags):
    crf = CRF.from_tags(tags)
    assert crf.tags.names == BIO
    assert crf.decode([[[5, 0, 0], [0, 1, 2]]]).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        (set(BIO), "A set does not define"),
        (frozenset(BIO), "A frozenset does not define"),
        ({"B-X": 1, "O": 0}.keys(), "A dict_keys does not define"),
        ("BIO", "A str does not define"),
        ({"O": 0, "B-X": 2}, "1 is missing"),
        ({"O": 0, "B-X": 0}, "1 is missing"),
        ([0, 1], "must be strings"),
        ([], "at least 1"),
    ],
)
def test_from_tags_refuses_undefined_ids(tags, message):
    with pytest.raises(SeqtagError, match=message):
        CRF.from_tags(tags)


@pytest.mark.parametrize(
    "convert",
    [
        torch.Tensor.tolist,
        torch.Tensor.numpy,
        lambda tensor: tensor.flip(0).numpy()[::-1],
        lambda tensor: tensor.to(torch.uint8),
    ],
    ids=["list", "numpy", "negative_strides", "uint8"],
)
def test_array_like_arguments_match_tensors(convert):
    crf = CRF.from_tags(BIO)
    emissions = torch.randint(5, (2, 3, 3), generator=torch.Generator().manual_seed(0)).float()
    arguments = (emissions, torch.tensor([[1, 2, 0], [0, 1, 0]]), torch.tensor([3, 2]))
    converted = [convert(argument) for argument in arguments]
    torch.testing.assert_close(crf.nll(*converted), crf.nll(*arguments))
    for query in QUERIES.values():
        torch.testing.assert_close(query(crf, converted[0]), query(crf, emissions))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda crf, emissions: crf.nll(emissions, [[0, 0], [0]]), "tags must be .* padded to equal lengths"),
        (lambda crf, emissions: crf.nll(emissions, [["O", "O"]] * 2), "tags must be a tensor"),
        (lambda crf, emissions: crf.nll(emissions, None), "tags must be a tensor"),
        (lambda crf, emissions: crf.decode(emissions.cfloat()), "real numbers"),
        (lambda crf, emissions: crf.decode(emissions, "2"), "lengths must be a tensor"),
        (lambda crf, emissions: crf.topk(emissions, k=1.5), "k must be an integer"),
        (lambda crf, emissions: crf.span_probabilities(emissions, [(0, 1, "X")]), "spans must be"),
        (lambda crf, emissions: crf.span_probabilities(emissions, [(0, 0.5, 1, "X")]), "spans must be"),
    ],
)
def test_invalid_argument_type_raises_descriptive_error(call, message):
    with pytest.raises(SeqtagError, match=message):
        call(CRF.from_tags(BIO), torch.zeros(2, 2, 3))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_select_spans_reads_tensors(dtype, requires_grad):
    table = torch.tensor([(0, 2, 1.5), (1, 3, 2.0), (3, 4, 0.5)], dtype=dtype, requires_grad=requires_grad)
    assert select_spans(table) == [1, 2]
    assert select_spans(list(table)) == [1, 2]
    assert select_spans(list(zip([1000, 1001, 1003], [1002, 1003, 1004], table[:, 2], strict=True))) == [1, 2]


def test_select_spans_refuses_rounded_offsets():
    with pytest.raises(SeqtagError, match="bfloat16, which rounds offsets above 256"):
        select_spans(torch.tensor([(301, 305, 1.0)], dtype=torch.bfloat16))

"""The span heads' losses on the Triton kernel, against the numba kernels, which are tested against enumeration.

tests/test_triton.py runs these in Triton's interpreter, and `make test-gpu` on a GPU.
"""

import math
import os
import random

import pytest
import torch

from seqtag.models.heads.span import FilteredSemiMarkovHead, GlobalSelectionHead, SemiMarkovHead

DEVICE = os.environ.get("SEQTAG_TEST_DEVICE", "cpu")
HEADS = {"gss": GlobalSelectionHead, "fsemicrf": FilteredSemiMarkovHead, "semicrf": SemiMarkovHead}

pytestmark = [
    pytest.mark.any_kernel,
    pytest.mark.skipif(os.environ.get("SEQTAG_CRF_KERNEL") != "triton", reason="needs SEQTAG_CRF_KERNEL=triton"),
]


def generate_case(head_name, seed, lengths, label_count, max_width, unknown_rate=0.0):
    """Return a head, scores and a batch. Some seeds give tied scores, huge scores, few candidates or no gold span."""
    torch.manual_seed(seed)
    generator = random.Random(seed)
    labels = list(map(str, range(label_count)))
    head = HEADS[head_name](4, labels, representation="endpoints", span_dim=4, max_width=max_width, null_weight=0.5)
    for parameter in head.parameters():
        torch.nn.init.normal_(parameter)
    scores = torch.randn(sum(lengths), max_width, head.output.out_features) * (300 if seed == 3 else 2)
    if seed == 2:
        scores = scores.round()
    if seed == 4:
        scores[..., 0] += 3
    gold = []
    outside_rows = set(range(sum(lengths)))
    for sentence, length in enumerate(lengths if seed else []):
        start = generator.randrange(2)
        while (end := start + generator.randint(1, max_width)) <= length:
            gold.append((sentence, start, end, generator.randrange(label_count)))
            outside_rows -= {sum(lengths[:sentence]) + index for index in range(start, end)}
            start = end + generator.choice([0, 1, 2 * max_width])
    unknown = [row for row in sorted(outside_rows) if generator.random() < unknown_rate]
    arrays = {"lengths": lengths, "gold": gold, "unknown": unknown}
    batch = {name: torch.tensor(values, dtype=torch.int64) for name, values in arrays.items()}
    return head, scores, batch | {"gold": batch["gold"].reshape(-1, 4)}


def compute_loss_and_gradients(head, scores, batch):
    inputs = [scores.to(DEVICE).requires_grad_()]
    if head.to(DEVICE).transitions.requires_grad:
        inputs.append(head.transitions)
    loss = head.compute_loss(inputs[0], batch)
    return [loss, *torch.autograd.grad(3 * loss, inputs)]


def assert_kernels_agree(case, monkeypatch):
    actual = compute_loss_and_gradients(*case)
    monkeypatch.setenv("SEQTAG_CRF_KERNEL", "numba")
    torch.testing.assert_close(actual, compute_loss_and_gradients(*case), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("head_name", HEADS)
def test_loss_and_gradients_match_numba(head_name, seed, monkeypatch):
    assert_kernels_agree(generate_case(head_name, seed, [4, 1, 14], 3, 3), monkeypatch)


@pytest.mark.parametrize("head_name", HEADS)
def test_partial_annotation_matches_numba(head_name, monkeypatch):
    case = generate_case(head_name, 5, [16, 3], 2, 3, unknown_rate=0.8)
    assert len(case[2]["unknown"]) > 2
    assert_kernels_agree(case, monkeypatch)


@pytest.mark.parametrize(("label_count", "max_width"), [(1, 1), (4, 8), (20, 5), (60, 12)])
@pytest.mark.parametrize("head_name", ["fsemicrf", "semicrf"])
def test_other_tile_sizes_match_numba(head_name, label_count, max_width, monkeypatch):
    lengths = [15] if DEVICE == "cpu" else [256, *range(1, 40)]  # The interpreter is slow.
    assert_kernels_agree(generate_case(head_name, 1, lengths, label_count, max_width), monkeypatch)


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("head_name", HEADS)
def test_non_finite_gold_score_gives_nan_gradients(head_name, value):
    head, scores, batch = generate_case(head_name, 1, [5], 1, 2)
    _, start, end, _ = batch["gold"][0]
    scores[start, end - start - 1, -1] = value
    loss, gradient, *_ = compute_loss_and_gradients(head, scores, batch)
    assert not loss.isfinite() and gradient[start, end - start - 1, -1].isnan()

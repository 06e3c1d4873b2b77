"""Layers and losses against simple reference implementations."""

import itertools
from functools import partial

import pytest
import torch
from torch.nn import functional

from seqtag.nn import attention
from seqtag.nn.additive_scores import compute_additive_scores
from seqtag.nn.blocks import pack_sequences
from seqtag.nn.recurrent import Recurrent
from seqtag.nn.span_representations import REPRESENTATIONS
from seqtag.structs.chain.loss import UNKNOWN_TAG_ID, compute_chain_loss
from seqtag.structs.chain.tags import ChainTags
from seqtag.structs.kernel_loss import KernelLoss
from seqtag.training.config.schema import OptimizerConfig
from seqtag.training.lightning.optimizers import compute_lr_factor

LENGTHS = torch.tensor([2, 290, 1, 40, *[3] * 30, 288])


@pytest.fixture(autouse=True)
def _fixed_seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("path", ["packed_block", "training_kernel", "inference_kernel"])
@pytest.mark.parametrize(
    ("hidden_size", "scale", "options"),
    [
        (5, 1, {}),
        (24, 1, {}),
        (48, 1, {}),
        (16, 100, {}),
        (16, 1, {"cell": "gru"}),
        (16, 1, {"separate": True}),
        (16, 1, {"bidirectional": False}),
    ],
)
def test_recurrent_layer_matches_torch_per_sentence(path, hidden_size, scale, options, two_threads, request):
    is_inference = path == "inference_kernel"
    if path == "packed_block":
        request.getfixturevalue("torch_lstm")
    layer = Recurrent(input_dim=4, hidden_size=hidden_size, **options)
    table = scale * torch.randn(20, 4)
    index = torch.randint(20, (int(LENGTHS.sum()),))
    expected = []
    for rows in table[index].split(LENGTHS.tolist()):
        forward_inputs, backward_inputs = (
            functional.pad(tensor, (0, 2)) for tensor in (rows.chunk(2, 1) if layer.separate else (rows, rows))
        )
        outputs = [layer.forward_rnn(forward_inputs)[0]]
        if layer.backward_rnn is not None:
            outputs.append(layer.backward_rnn(backward_inputs.flip(0))[0].flip(0))
        expected.append(torch.cat(outputs, 1))
    assert pack_sequences(LENGTHS, index).batch < len(LENGTHS)
    layer.prepare_inference()
    with torch.inference_mode(is_inference):
        states = layer(table, index, LENGTHS)
    # The training kernel rounds its inputs to int16, so its error is relative to their magnitude.
    torch.testing.assert_close(
        states, torch.cat(expected), atol=1e-4 * (scale if path == "training_kernel" else 1), rtol=0
    )
    if not is_inference and scale == 1:
        biases = layer.forward_rnn.bias_ih_l0
        actual, reference = (
            torch.autograd.grad(tensor.square().sum(), biases)[0] for tensor in (states, torch.cat(expected))
        )
        torch.testing.assert_close(actual, reference, atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_recurrent_layer_takes_float32_inputs_under_bf16_on_any_cpu(cell):
    torch.manual_seed(0)
    layer = Recurrent(input_dim=6, hidden_size=4, cell=cell)
    arguments = torch.randn(5, 6), torch.arange(5), torch.tensor([2, 3])
    with torch.autocast("cpu", torch.bfloat16):
        actual = layer(*arguments)
    torch.testing.assert_close(actual.float(), layer(*arguments), atol=0.02, rtol=0)


def test_packing_gives_similar_lengths_separate_columns():
    lengths = torch.tensor([190] * 13 + [150])
    assert pack_sequences(lengths, torch.zeros(int(lengths.sum())))[:2] == (192, 14)


@pytest.mark.parametrize(("dim", "scale"), [(5, 1), (32, 4)])
def test_additive_scores_and_gradients_match_torch(dim, scale, two_threads):
    inputs = [(scale * torch.randn(shape)).requires_grad_() for shape in ((3, 220, dim), (3, 220, dim), (dim,))]
    queries, keys, weights = inputs
    actual = compute_additive_scores(*inputs)
    reference = (queries[:, :, None] + keys[:, None]).tanh() @ weights
    torch.testing.assert_close(actual, reference, atol=1e-4, rtol=1e-4)
    output_gradient = torch.randn_like(actual)
    for actual_gradient, expected_gradient in zip(
        *(torch.autograd.grad(tensor, inputs, output_gradient) for tensor in (actual, reference)), strict=True
    ):
        torch.testing.assert_close(actual_gradient, expected_gradient, atol=2e-3, rtol=1e-3)


def test_self_attention_matches_torch_per_sentence():
    layer = attention.SelfAttention(input_dim=8, dim=8, heads=2)
    reference = torch.nn.MultiheadAttention(8, 2)
    reference.in_proj_weight = layer.inward.weight
    reference.in_proj_bias = layer.inward.bias
    reference.out_proj = layer.outward
    states = torch.randn(int(LENGTHS.sum()), 8)
    expected = [layer.norm(rows + reference(rows, rows, rows)[0]) for rows in states.split(LENGTHS.tolist())]
    torch.testing.assert_close(layer(states, LENGTHS), torch.cat(expected), atol=1e-4, rtol=0)
    torch.testing.assert_close(layer(states[: LENGTHS[0]], LENGTHS[:1]), expected[0], atol=1e-4, rtol=0)


def test_late_fusion_equals_a_loop_over_positions(torch_lstm):
    layer = attention.LateFusion(input_dim=6, dim=5, reader=Recurrent(input_dim=6, hidden_size=4, bidirectional=False))
    lengths = torch.tensor([3, 1, 7])
    states = torch.randn(11, 6)
    expected = []
    for rows in states.split(lengths.tolist()):
        keys, values = layer.context.keys_and_values(rows).split([5, 4], 1)
        previous = torch.zeros(4)
        for state in layer.reader.forward_rnn(functional.pad(rows, (0, 2)))[0]:
            context = ((layer.context.queries(previous) + keys).tanh() @ layer.context.weights).softmax(0) @ values
            expected.append(state + context * layer.gate(torch.cat([context, state])).sigmoid())
            previous = state
    torch.testing.assert_close(layer(states, lengths), torch.stack(expected), atol=1e-5, rtol=0)


@pytest.mark.parametrize("gold_tags", [[1, 2, 0, 1, 0], [-1, 2, -1, -1, 0], [-1] * 5], ids=["all", "some", "none"])
def test_chain_loss_marginalizes_unknown_tags(gold_tags):
    allowed = ChainTags.from_names(["O", "B-X", "I-X"]).allowed
    lengths = [3, 2]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in ((5, 3), (4, 4))]
    emissions, transitions = inputs
    expected = 0
    for rows, tags in zip(emissions.split(lengths), torch.tensor(gold_tags).split(lengths), strict=True):
        all_scores = []
        compatible_scores = []
        for path in itertools.product(range(3), repeat=len(rows)):
            tag_pairs = list(itertools.pairwise([3, *path, 3]))
            if all(allowed[pair] for pair in tag_pairs):
                all_scores.append(rows[range(len(rows)), path].sum() + sum(transitions[pair] for pair in tag_pairs))
                if all(tag in (UNKNOWN_TAG_ID, path_tag) for tag, path_tag in zip(tags, path, strict=True)):
                    compatible_scores.append(all_scores[-1])
        expected = expected + torch.stack(all_scores).logsumexp(0) - torch.stack(compatible_scores).logsumexp(0)
    loss = KernelLoss.apply(
        partial(compute_chain_loss, allowed), emissions, transitions, torch.tensor(lengths), torch.tensor(gold_tags)
    )
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(torch.autograd.grad(loss, inputs), torch.autograd.grad(expected, inputs))


@pytest.mark.parametrize("name", REPRESENTATIONS)
def test_span_representation_depends_only_on_span_tokens(name):
    states = torch.randn(7, 5, requires_grad=True)
    spans = REPRESENTATIONS[name](5, 32, 4)(states)
    [gradient] = torch.autograd.grad(spans[2, 2].sum(), states)
    expected_tokens = {"endpoints": [2, 4], "markers": [2, 4], "query": [2], "mlp": [2]}.get(name, [2, 3, 4])
    assert (spans.shape, gradient.any(1).nonzero().flatten().tolist()) == ((7, 4, 32), expected_tokens)


@pytest.mark.parametrize(
    ("decay", "min_lr", "expected"),
    [
        ("inverse_time", 0, 1 / 1.4),
        ("exponential", 0, 0.95**8),
        ("exponential", 0.7, 0.7),
        ("linear", 0, 15 / 99),
        ("none", 0, 1),
    ],
)
def test_learning_rate_factor_follows_decay_schedule(decay, min_lr, expected):
    optimizer_config = OptimizerConfig("adam", 1, 0, 0, warmup=0, decay=decay, decay_rate=0.05, min_lr=min_lr)
    assert compute_lr_factor(optimizer_config, 85, step_count=100, epoch_count=10) == pytest.approx(expected)

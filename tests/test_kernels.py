"""The CPU kernels against NumPy and torch."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from seqtag.features.contextual.onnx_product import OnnxProduct
from seqtag.kernels import transformer
from seqtag.kernels.int8_products import Int8Product, compute_norm_limit, quantize_rows
from seqtag.kernels.products import PackedMatrix
from seqtag.kernels.tiles import HAS_INTEGER_TILES
from seqtag.nn.lstm_function import LstmFunction

INT8_PRODUCTS = [OnnxProduct, Int8Product] if HAS_INTEGER_TILES else [OnnxProduct]


def generate_floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(("row_count", "input_dim", "output_dim"), [(0, 3, 2), (1, 1, 1), (7, 5, 3), (203, 130, 70)])
def test_product_matches_numpy_and_does_not_depend_on_the_batch(row_count, input_dim, output_dim):
    inputs = generate_floats(row_count, input_dim) * np.logspace(-6, 6, row_count, dtype=np.float32)[:, None]
    weight = generate_floats(output_dim, input_dim)
    bias = generate_floats(output_dim)
    matrix = PackedMatrix.from_weights(weight, bias)
    actual = matrix.multiply_rows(inputs)
    tolerances = 1e-4 * np.outer(np.linalg.norm(inputs, axis=1), np.linalg.norm(weight, axis=1)) + 1e-6
    assert (np.abs(actual - (inputs @ weight.T + bias)) <= tolerances).all()
    assert all(np.array_equal(matrix.multiply_rows(inputs[row : row + 1])[0], actual[row]) for row in range(row_count))


def test_product_of_parallel_zero_and_nan_rows():
    weight = np.concatenate([np.ones((1, 4096), np.float32), np.zeros((1, 4096), np.float32)])
    actual = PackedMatrix.from_weights(weight).multiply_rows(np.concatenate([weight, weight[:1] * np.nan]))
    assert actual[:2] == pytest.approx(np.array([[4096, 0], [0, 0]]), abs=1) and np.isnan(actual[2]).all()


@pytest.mark.parametrize("product_class", INT8_PRODUCTS)
@pytest.mark.parametrize("zero_point", [16, 128])
def test_int8_product_is_exact_when_inputs_align_with_weights(product_class, zero_point):
    weight = np.random.default_rng(0).integers(-63, 64, (192, 37)).astype(np.int8)
    weight[:, :2] = [63, -63]
    inputs = np.concatenate([weight.T, np.abs(weight.T), generate_floats(5, 192)]).astype(np.float32, order="C")
    ones = np.ones(192, np.float32)
    quantized, scales = quantize_rows(inputs, ones, 0 * ones, zero_point, compute_norm_limit(weight))
    integers = quantized.astype(np.int64) - zero_point
    assert (np.abs(integers * scales[:, None] - inputs) <= 0.501 * scales[:, None]).all()
    actual = product_class(weight, ones[:37], zero_point)(quantized, np.ones_like(scales))
    assert np.array_equal(actual, integers @ weight)


@pytest.mark.parametrize(("head_count", "head_size"), [(3, 5), (2, 64)])
def test_attention_matches_torch(head_count, head_size):
    lengths = np.array([1, 70, 16, 3])
    projections = 2 * generate_floats(90, 3 * head_count * head_size)
    bias = generate_floats(projections.shape[1])
    expected = [
        functional.scaled_dot_product_attention(*rows.view(len(rows), 3, head_count, -1).permute(1, 2, 0, 3))
        .transpose(0, 1)
        .flatten(1)
        for rows in torch.from_numpy(projections + bias).split(lengths.tolist())
    ]
    actual = transformer.compute_attention(projections, bias, lengths, head_count)
    np.testing.assert_allclose(actual, torch.cat(expected), atol=1e-4)


def test_gelu_matches_torch():
    states = np.concatenate([np.linspace(-20, 20, 4000), [-1e6]]).astype(np.float32)[None]
    expected = functional.gelu(torch.from_numpy(states) + 0.5)
    transformer.apply_gelu(states, np.full(states.shape[1], 0.5, np.float32))
    np.testing.assert_allclose(states, expected, atol=2e-4)


def test_layer_norm_matches_torch():
    states, residual = generate_floats(2, 3, 37) + 10
    bias, gain, shift = generate_floats(3, 37)
    expected = functional.layer_norm(torch.from_numpy(states + bias + residual), [37]).numpy() * gain + shift
    transformer.apply_layer_norm(states, bias, residual, gain, shift, 1e-5)
    np.testing.assert_allclose(states, expected, atol=1e-4)


@pytest.mark.parametrize("lengths", [[1], [3, 0, 1, 40, *[5] * 20]])
@pytest.mark.parametrize("hidden_size", [3, 16])
def test_lstm_states_and_gradients_match_torch(lengths, hidden_size):
    torch.manual_seed(0)
    reference = torch.nn.LSTM(7, hidden_size, bidirectional=True)
    inputs = torch.randn(sum(lengths), 7, requires_grad=True)
    expected = torch.cat([reference(rows)[0] for rows in inputs.split(lengths) if len(rows)])
    tensors = [
        tensor
        for input_weights, recurrent_weights, input_bias, recurrent_bias in reference.all_weights
        for tensor in (inputs, input_weights, recurrent_weights, input_bias + recurrent_bias)
    ]
    actual = LstmFunction.apply(torch.tensor(lengths), 0, *tensors)
    gradient = torch.randn_like(expected)
    results = [
        [states, *torch.autograd.grad(states, [inputs, *reference.parameters()], gradient)]
        for states in (actual, expected)
    ]
    for actual_tensor, expected_tensor in zip(*results, strict=True):
        assert (actual_tensor - expected_tensor).norm() <= 5e-4 * expected_tensor.norm()

"""One direction of an LSTM with its gradients, for training on a CPU without padding."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqtag.kernels.activations import compute_tanh
from seqtag.kernels.jit import Floats, Ints, compile_inline, compile_kernel
from seqtag.kernels.lstm import (
    GROUP_SIZE,
    advance_rows,
    convert_to_sigmoid,
    copy_values,
    pack_gate_weights,
    run_direction,
)
from seqtag.kernels.products import PackedMatrix, allocate_operands, multiply_panels, quantize_row, transpose_matrix


class LstmPass(NamedTuple):
    """The results of a forward pass.

    Attributes:
        states: Shape (tokens, hidden_size).
        cells: Shape (tokens, hidden_size).
        gates: Shape (tokens, 4 * hidden_size): the tanh of each gate, halved first if it is a sigmoid gate.
    """

    states: Floats
    cells: Floats
    gates: Floats


def run_forward_pass(
    is_reversed: int, lengths: Ints, inputs: Floats, input_weights: Floats, recurrent_weights: Floats, bias: Floats
) -> LstmPass:
    """Return the states of concatenated sentences, and what their gradients need. All arrays are float32.

    Args:
        is_reversed: 1 to read each sentence from its end, or 0.
        lengths: Shape (sentences,).
        inputs: Shape (tokens, input_dim).
        input_weights: Shape (4 * hidden_size, input_dim).
        recurrent_weights: Shape (4 * hidden_size, hidden_size).
        bias: Shape (4 * hidden_size,).
    """
    size = recurrent_weights.shape[1]
    gates = pack_gate_weights(input_weights, bias, size).multiply_rows(inputs)
    states, cells = np.empty((2, len(inputs), size), np.float32)
    matrix = pack_gate_weights(recurrent_weights, None, size)
    run_direction(is_reversed, 0, states, gates, np.arange(len(inputs)), lengths, *matrix, cells)
    return LstmPass(states, cells, gates)


def run_backward_pass(
    is_reversed: int,
    lengths: Ints,
    inputs: Floats,
    input_weights: Floats,
    recurrent_weights: Floats,
    results: LstmPass,
    state_gradients: Floats,
    frozen_dim: int,
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the gradients of the inputs, the input weights, the recurrent weights and the bias.

    Args:
        is_reversed: As in `run_forward_pass`.
        lengths: As in `run_forward_pass`.
        inputs: As in `run_forward_pass`.
        input_weights: As in `run_forward_pass`.
        recurrent_weights: As in `run_forward_pass`.
        results: What `run_forward_pass` returned.
        state_gradients: Shape (tokens, hidden_size).
        frozen_dim: The number of final input columns whose gradient is not computed, and is returned as zero.
    """

    def pack_columns(matrix: Floats) -> PackedMatrix:
        return PackedMatrix.from_weights(transpose_matrix(matrix))

    panels, column_values, _ = pack_columns(recurrent_weights)
    gate_gradients, previous_states = _propagate_gradients(
        is_reversed, lengths, *results, state_gradients, panels, column_values
    )
    gradients_by_gate = transpose_matrix(gate_gradients)
    input_gradients = np.zeros_like(inputs)
    if learned_dim := inputs.shape[1] - frozen_dim:
        learned_weights = np.ascontiguousarray(input_weights[:, :learned_dim])
        input_gradients[:, :learned_dim] = pack_columns(learned_weights).multiply_rows(gate_gradients)
    return (
        input_gradients,
        pack_columns(inputs).multiply_rows(gradients_by_gate),
        pack_columns(previous_states).multiply_rows(gradients_by_gate),
        gate_gradients.sum(0),
    )


@compile_inline
def _differentiate_step(
    gates: Floats, cells: Floats, previous_cells: Floats, state_gradients: Floats, cell_gradients: Floats, out: Floats
) -> None:
    """Write the gradient of one token's gates to `out`, and turn `cell_gradients` into the previous token's."""
    size = len(cells)
    one = np.float32(1)
    input_gates = gates[:size]
    forget_gates = gates[size:]
    candidates = gates[2 * size :]
    output_gates = gates[3 * size :]
    output_out = out[3 * size :]
    for index in range(size):
        activation = compute_tanh(cells[index])
        gate = convert_to_sigmoid(output_gates[index])
        output_out[index] = state_gradients[index] * activation * gate * (one - gate)
        cell_gradients[index] += state_gradients[index] * gate * (one - activation * activation)
    candidate_out = out[2 * size :]
    for index in range(size):
        gate = convert_to_sigmoid(input_gates[index])
        out[index] = cell_gradients[index] * candidates[index] * gate * (one - gate)
        candidate_out[index] = cell_gradients[index] * gate * (one - candidates[index] * candidates[index])
    forget_out = out[size:]
    for index in range(size):
        gate = convert_to_sigmoid(forget_gates[index])
        forget_out[index] = cell_gradients[index] * previous_cells[index] * gate * (one - gate)
        cell_gradients[index] *= gate


@compile_kernel
def _propagate_gradients(
    is_reversed: int,
    lengths: Ints,
    states: Floats,
    cells: Floats,
    gates: Floats,
    state_gradients: Floats,
    panels: NDArray[Any],
    column_values: Floats,
) -> tuple[Floats, Floats]:
    """Return the gradient of each token's gates, and the state that they read."""
    size = states.shape[1]
    gate_gradients = np.empty_like(gates)
    previous_states = np.empty_like(states)
    operands, scales = allocate_operands(GROUP_SIZE, panels)
    carried_gradients = np.empty((GROUP_SIZE, column_values.shape[1]), np.float32)
    cell_gradients = np.empty((GROUP_SIZE, size), np.float32)
    zeros = np.zeros(size, np.float32)
    cursor = np.zeros(2, np.int64)
    tokens = np.zeros((3, GROUP_SIZE), np.int64)
    remaining_counts = np.zeros(GROUP_SIZE, np.int64)
    while True:
        row_count = advance_rows(lengths, 1 - is_reversed, cursor, tokens, remaining_counts)
        if row_count == 0:
            break
        multiply_panels(carried_gradients[:row_count], operands, scales, panels, column_values)
        for row in range(row_count):
            if remaining_counts[row]:
                token = tokens[0, row]
                previous = token - 1 + 2 * is_reversed
                gradients = carried_gradients[row]
                if tokens[1, row]:
                    gradients.fill(0)
                    cell_gradients[row].fill(0)
                for index in range(size):
                    gradients[index] += state_gradients[token, index]
                copy_values(zeros if tokens[2, row] else states[previous], previous_states[token])
                previous_cells = zeros if tokens[2, row] else cells[previous]
                out = gate_gradients[token]
                _differentiate_step(gates[token], cells[token], previous_cells, gradients, cell_gradients[row], out)
                scales[row] = quantize_row(out, operands[row])
    return gate_gradients, previous_states

"""The forward pass of an LSTM on a CPU.

torch's LSTM projects the input of every token, which is two thirds of its arithmetic. Here that projection is a
separate step, so a caller computes it once per distinct word. Sentences are never padded.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqtag.core.threads import run_jobs
from seqtag.kernels.activations import compute_tanh
from seqtag.kernels.jit import Floats, Ints, compile_inline, compile_kernel
from seqtag.kernels.products import (
    MIN_WORK_PER_THREAD,
    OPERAND_DTYPE,
    PackedMatrix,
    allocate_operands,
    multiply_panels,
    quantize_row,
)
from seqtag.kernels.tiles import TILE_ROWS

RESET_INPUT_COUNT = 2
"""The last inputs of a saved layer, which only `Recurrent` uses. One is enough, but bf16 needs an even input size."""

GROUP_SIZE = 2 * TILE_ROWS
_GATE_FACTORS = np.array([0.5, 0.5, 1, 0.5], np.float32)
_NO_CELLS = np.empty((0, 0), np.float32)


def pack_gate_weights(
    weight: Floats, bias: Floats | None, hidden_size: int, dtype: type[np.generic] = OPERAND_DTYPE
) -> PackedMatrix:
    """Pack weights with their sigmoid gates halved: sigmoid(x) = (1 + tanh(x / 2)) / 2, so all gates can use tanh.

    Args:
        weight: Shape (a multiple of 4 * hidden_size, input_dim), in torch's order of gates.
        bias: Shape (len(weight),), or None.
        hidden_size: The size of a state.
        dtype: As for `PackedMatrix.from_weights`.
    """
    matrix = PackedMatrix.from_weights(weight, bias, dtype)
    matrix.column_values[:, : len(weight)] *= np.resize(_GATE_FACTORS.repeat(hidden_size), len(weight))
    return matrix


class LstmKernel:
    """A unidirectional or bidirectional LSTM layer.

    Args:
        directions: For each direction, forward first, the four parameters of its `torch.nn.LSTM`, in torch's order.
        separate: Whether each direction reads only its own half of the input.
        dtype: As for `PackedMatrix.from_weights`.

    Attributes:
        input_projection: Maps input vectors to the `gates` of `compute_states`.
    """

    def __init__(
        self, directions: Sequence[Sequence[Floats]], *, separate: bool = False, dtype: type[np.generic] = OPERAND_DTYPE
    ) -> None:
        input_matrices, recurrent_weights, *biases = zip(*directions, strict=True)
        input_weights = np.concatenate(input_matrices)[:, :-RESET_INPUT_COUNT]
        if separate:
            forward, backward = np.split(input_weights, 2)
            input_weights = np.block([[forward, np.zeros_like(forward)], [np.zeros_like(backward), backward]])
        bias = np.concatenate(biases[0]) + np.concatenate(biases[1])
        self.hidden_size = recurrent_weights[0].shape[1]
        self.recurrent_matrices = [
            pack_gate_weights(matrix, None, self.hidden_size, dtype) for matrix in recurrent_weights
        ]
        self.input_projection = pack_gate_weights(input_weights, bias, self.hidden_size, dtype)

    def compute_states(self, gates: Floats, index: Ints, lengths: Ints) -> Floats:
        """Return the states, shape (tokens, directions * hidden_size).

        Args:
            gates: Shape (rows, directions * 4 * hidden_size): the projection of each distinct input vector.
            index: Shape (tokens,): the row of each token.
            lengths: Shape (sentences,): the number of tokens in each sentence.
        """
        out = np.empty((len(index), len(self.recurrent_matrices) * self.hidden_size), np.float32)
        jobs = [
            partial(run_direction, direction, direction, out, gates, index, lengths, *matrix, _NO_CELLS)
            for direction, matrix in enumerate(self.recurrent_matrices)
        ]
        run_jobs(jobs, use_threads=out.size * 4 * self.hidden_size > 2 * MIN_WORK_PER_THREAD)
        return out


@compile_inline
def convert_to_sigmoid(tanh_of_half: np.float32) -> np.float32:
    """Return sigmoid(x).

    Args:
        tanh_of_half: tanh(x / 2).
    """
    return np.float32(0.5) * tanh_of_half + np.float32(0.5)


@compile_inline
def _update_state(gates: Floats, word_gates: Floats, cells: Floats, states: Floats) -> None:
    """Add the word's part to the recurrent part of the gates, and compute one sentence's next state."""
    size = len(cells)
    for index in range(4 * size):
        gates[index] = compute_tanh(gates[index] + word_gates[index])
    input_gates = gates[:size]
    forget_gates = gates[size:]
    candidates = gates[2 * size :]
    output_gates = gates[3 * size :]
    for index in range(size):
        update = convert_to_sigmoid(input_gates[index]) * candidates[index]
        cells[index] = convert_to_sigmoid(forget_gates[index]) * cells[index] + update
        states[index] = convert_to_sigmoid(output_gates[index]) * compute_tanh(cells[index])


@compile_inline
def advance_rows(lengths: Ints, is_reversed: int, cursor: Ints, tokens: Ints, remaining_counts: Ints) -> int:
    """Move each row of a group to its next token. When its sentence has ended, it takes the next one.

    Returns the number of leading rows among which all active ones are, or 0 at the end.

    Args:
        lengths: Shape (sentences,).
        is_reversed: 1 to read each sentence from its end, or 0.
        cursor: The next sentence and its first token, initially zero.
        tokens: Shape (3, GROUP_SIZE): each row's token, whether that starts its sentence, and whether it ends it.
        remaining_counts: Shape (GROUP_SIZE,), initially zero: the tokens left in each row, with the current one.
    """
    row_count = 0
    for row in range(GROUP_SIZE):
        remaining_counts[row] = max(remaining_counts[row] - 1, 0)
        tokens[0, row] += 1 - 2 * is_reversed
        tokens[1, row] = remaining_counts[row] == 0
        while remaining_counts[row] == 0 and cursor[0] < len(lengths):
            remaining_counts[row] = lengths[cursor[0]]
            tokens[0, row] = cursor[1] + is_reversed * (remaining_counts[row] - 1)
            cursor[0] += 1
            cursor[1] += remaining_counts[row]
        tokens[2, row] = remaining_counts[row] == 1
        row_count = row + 1 if remaining_counts[row] else row_count
    return row_count


@compile_inline
def copy_values(source: Floats, out: Floats) -> None:
    """Copy the first `len(out)` values. numba's slice assignment is several times slower.

    Args:
        source: Shape (at least count,).
        out: Shape (count,).
    """
    for index in range(len(out)):
        out[index] = source[index]


@compile_kernel
def run_direction(
    is_reversed: int,
    part: int,
    out: Floats,
    word_gates: Floats,
    index: Ints,
    lengths: Ints,
    panels: NDArray[Any],
    column_values: Floats,
    gate_count: int,
    saved_cells: Floats,
) -> None:
    """Run one direction, `GROUP_SIZE` sentences at a time.

    Args:
        is_reversed: 1 to read each sentence from its end, or 0.
        part: Which of the directions' columns of `out` and `word_gates` to use.
        out: Shape (tokens, directions * hidden_size). It receives the states.
        word_gates: Shape (rows, at least directions * gate_count): the input projections.
        index: Shape (tokens,): each token's row in `word_gates`.
        lengths: Shape (sentences,).
        panels: With the next two arguments, the result of `pack_gate_weights` for the recurrent weights.
        column_values: See `panels`.
        gate_count: 4 * hidden_size.
        saved_cells: If it has rows, it receives each token's cell, and `word_gates` the tanh of its gates.
    """
    size = gate_count // 4
    operands, scales = allocate_operands(GROUP_SIZE, panels)
    gates = np.empty((GROUP_SIZE, column_values.shape[1]), np.float32)
    cells = np.empty((GROUP_SIZE, size), np.float32)
    cursor = np.zeros(2, np.int64)
    tokens = np.zeros((3, GROUP_SIZE), np.int64)
    remaining_counts = np.zeros(GROUP_SIZE, np.int64)
    while True:
        row_count = advance_rows(lengths, is_reversed, cursor, tokens, remaining_counts)
        if row_count == 0:
            break
        multiply_panels(gates[:row_count], operands, scales, panels, column_values)
        for row in range(row_count):
            if remaining_counts[row]:
                token = tokens[0, row]
                if tokens[1, row]:
                    gates[row].fill(0)
                    cells[row].fill(0)
                states = out[token, part * size : (part + 1) * size]
                inputs = word_gates[index[token], part * gate_count : (part + 1) * gate_count]
                _update_state(gates[row], inputs, cells[row], states)
                scales[row] = quantize_row(states, operands[row])
                if len(saved_cells):
                    copy_values(gates[row], inputs)
                    copy_values(cells[row], saved_cells[token])

"""Recurrent layers over concatenated sentences."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from seqtag.kernels.lstm import RESET_INPUT_COUNT, LstmKernel
from seqtag.nn.blocks import PackedBlock, pack_sequences
from seqtag.nn.lstm_function import LstmFunction
from seqtag.nn.packed_sequences import is_exporting
from seqtag.nn.precision import disable_rnn_autocast

_RESET_WEIGHT = -1e4  # saturates a gate at exactly 0, in any precision
_CELLS: dict[str, type[nn.LSTM | nn.GRU]] = {"lstm": nn.LSTM, "gru": nn.GRU}


class Recurrent(nn.Module):
    """A unidirectional or bidirectional LSTM or GRU layer.

    Args:
        input_dim: The size of each input vector.
        hidden_size: The state size of each direction.
        cell: "lstm" or "gru".
        bidirectional: Whether the layer is bidirectional.
        separate: Whether each direction reads only its own half of the input.
        weight_dropout: The dropout rate of the hidden-to-hidden weights. It regularizes as state dropout would, and
            still allows the fused kernel.
        frozen_dim: The number of final input columns whose gradient is not needed. The CPU kernels leave it at zero.
    """

    def __init__(
        self,
        *,
        input_dim: int,
        hidden_size: int,
        cell: str = "lstm",
        bidirectional: bool = True,
        separate: bool = False,
        weight_dropout: float = 0.0,
        frozen_dim: int = 0,
    ) -> None:
        super().__init__()
        self.separate = separate
        self.weight_dropout = weight_dropout
        self.frozen_dim = frozen_dim
        width = (input_dim // 2 if separate else input_dim) + RESET_INPUT_COUNT
        self.forward_rnn = _CELLS[cell](width, hidden_size)
        self.backward_rnn = _CELLS[cell](width, hidden_size) if bidirectional else None
        self.cells = [self.forward_rnn] if self.backward_rnn is None else [self.forward_rnn, self.backward_rnn]
        self.output_dim = len(self.cells) * hidden_size
        self.kernel: LstmKernel | None = None
        self._restore_reset_weights()

    def prepare_inference(self) -> None:
        """Pack the weights for `LstmKernel`, if it supports the layer. Training mode discards them."""
        self.kernel = None
        if isinstance(self.forward_rnn, nn.LSTM) and self.forward_rnn.get_parameter("weight_ih_l0").is_cpu:
            directions = [[tensor.detach().numpy() for tensor in cell.parameters()] for cell in self.cells]
            # The export of a model on torch runs its graph in float32, and must give the same confidences.
            self.kernel = LstmKernel(directions, separate=self.separate, dtype=np.float32)

    @override
    def train(self, mode: bool = True) -> Self:
        self.kernel = None if mode else self.kernel
        return super().train(mode)

    @property
    def uses_kernel(self) -> bool:
        """Whether `forward` runs `LstmKernel` instead of torch's layer."""
        return self.kernel is not None and torch.is_inference_mode_enabled()

    def forward(self, table: Tensor, index: Tensor, lengths: Tensor, block: PackedBlock | None = None) -> Tensor:
        """Return the states of the tokens `table[index]`, shape (tokens, output_dim).

        Args:
            table: Shape (rows, input_dim). The distinct input vectors.
            index: Shape (tokens,). The row of each token.
            lengths: Shape (sentences,). The number of tokens in each sentence.
            block: The packing of those sentences, if it is already computed.
        """
        if self.uses_kernel:
            return self.run_from_gates(self.compute_gates(table), index, lengths)
        if self.training:
            self._restore_reset_weights()
        if self._can_train_on_kernel(table):
            return self._train_on_kernel(table.index_select(0, index), lengths)
        if table.is_cuda:
            table = table.float()
        elif table.is_cpu and torch.is_autocast_enabled("cpu"):
            # For a float32 input torch selects oneDNN, which then fails on a CPU without bf16 instructions.
            table = table.to(torch.get_autocast_dtype("cpu"))
        block = block or pack_sequences(lengths, index)
        outputs = []
        for cell, rows, positions in zip(self.cells, self._build_inputs(table), block.positions, strict=False):
            sources = (positions.new_zeros(block.time * block.batch) + table.shape[0]).scatter_(0, positions, index)
            inputs = rows.index_select(0, sources).view(block.time, block.batch, cell.input_size)
            with disable_rnn_autocast(table.device):
                outputs.append(self._run_cell(cell, inputs).flatten(0, 1).index_select(0, positions))
        return torch.cat(outputs, dim=1)

    def compute_gates(self, table: Tensor) -> Tensor:
        """Return each row's input to the gates, shape (rows, 4 * output_dim). Requires `prepare_inference`.

        Args:
            table: Shape (rows, input_dim). The distinct input vectors.
        """
        assert self.kernel is not None
        return torch.from_numpy(self.kernel.input_projection.multiply_rows(table.contiguous().numpy()))

    def run_from_gates(self, gates: Tensor, index: Tensor, lengths: Tensor) -> Tensor:
        """Run the kernel, and return the states (tokens, output_dim). Requires `prepare_inference`.

        Args:
            gates: Shape (rows, 4 * output_dim). The gate inputs of the distinct input vectors.
            index: Shape (tokens,). The row of each token.
            lengths: Shape (sentences,). The number of tokens in each sentence.
        """
        assert self.kernel is not None
        return torch.from_numpy(self.kernel.compute_states(gates.contiguous().numpy(), index.numpy(), lengths.numpy()))

    def _can_train_on_kernel(self, table: Tensor) -> bool:
        """Under bf16 autocast, which a CPU uses only if it has instructions for it, oneDNN's layer is used."""
        is_plain_tensor = type(table) is Tensor and table.is_cpu and table.dtype is torch.float32
        is_eager = not (torch.is_autocast_enabled("cpu") or is_exporting() or torch.compiler.is_compiling())
        return self.training and isinstance(self.forward_rnn, nn.LSTM) and is_plain_tensor and is_eager

    def _train_on_kernel(self, inputs: Tensor, lengths: Tensor) -> Tensor:
        parts = inputs.chunk(2, dim=1) if self.separate else [inputs, inputs]
        tensors: list[Tensor] = []
        for cell, part in zip(self.cells, parts, strict=False):
            input_weights, recurrent_weights, input_bias, recurrent_bias = cell.parameters()
            dropped_weights = functional.dropout(recurrent_weights, self.weight_dropout)
            tensors += part, input_weights[:, :-RESET_INPUT_COUNT], dropped_weights, input_bias + recurrent_bias
        states: Tensor = LstmFunction.apply(lengths, self.frozen_dim, *tensors)
        return states

    def _build_inputs(self, table: Tensor) -> list[Tensor]:
        """Return the input table of each direction, with one extra row for the reset step between sentences."""
        width = self.forward_rnn.input_size
        reset_values = functional.pad(table.new_ones(1, 1), (width - 1, 0))
        parts = table.split(width - RESET_INPUT_COUNT, dim=1) if self.separate else [table]
        padded = [torch.cat([functional.pad(part, (0, RESET_INPUT_COUNT)), reset_values]) for part in parts]
        return padded if self.separate else [padded[0] for _ in self.cells]

    def _run_cell(self, cell: nn.LSTM | nn.GRU, inputs: Tensor) -> Tensor:
        drops_weights = self.training and self.weight_dropout > 0
        if isinstance(cell, nn.LSTM) and not drops_weights:
            states: Tensor = cell(inputs)[0]
            return states
        input_weights, recurrent_weights, *biases = list[Tensor](cell.parameters())
        recurrent_weights = (
            functional.dropout(recurrent_weights, self.weight_dropout) if drops_weights else recurrent_weights
        )
        initial_state = inputs.new_zeros(1, inputs.shape[1], cell.hidden_size)
        layer_options = True, 1, 0.0, self.training, False, False
        if isinstance(cell, nn.LSTM):
            return torch.lstm(
                inputs, (initial_state, initial_state), (input_weights, recurrent_weights, *biases), *layer_options
            )[0]
        # No GRU gate zeroes the state, so the reset step cancels the bias of the candidate state.
        gate_row_count = 2 * cell.hidden_size
        reset_values = torch.cat([input_weights[:gate_row_count, -1], -biases[0][gate_row_count:]])
        input_weights = torch.cat([input_weights[:, :-1], reset_values[:, None]], dim=1)
        return torch.gru(inputs, initial_state, (input_weights, recurrent_weights, *biases), *layer_options)[0]

    def _restore_reset_weights(self) -> None:
        """Set the weights of the reset input again. They receive no gradient, but weight decay would shrink them."""
        for cell in self.cells:
            cell.get_parameter("weight_ih_l0").data[:, -1].fill_(_RESET_WEIGHT)

"""A model's network as an ONNX graph."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Passage
from seqtag.models.features import get_vector_table
from seqtag.models.model import Model

_OPSET = 18  # The first opset with a scatter that reduces by maximum.


class _PositionalWrapper(nn.Module):
    """Gives a model positional inputs and outputs, which the exporter requires."""

    def __init__(self, model: Model, input_names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.input_names = input_names

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model(dict(zip(self.input_names, inputs, strict=True))).values())


def write_graph(model: Model, passages: Sequence[Passage], path: Path) -> None:
    """Trace a model to an ONNX graph, which takes the arrays of `Model.arrays` and returns the model's named outputs.

    Args:
        model: A model in evaluation mode.
        passages: The input to trace with.
        path: The file to write.
    """
    arrays = model.build_input_arrays(passages) | get_vector_table(model.embedder.features)
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    input_axes = {name: {axis: f"{name}_{axis}" for axis in range(array.ndim)} for name, array in arrays.items()}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # They warn that a trace may fix a size, which the export then verifies.
        output_names = list(model(tensors))
        try:
            # The newer exporter cannot take a recurrent layer whose length comes from the data.
            torch.onnx.export(
                _PositionalWrapper(model, list(arrays)).eval(),
                tuple(tensors.values()),
                str(path),
                input_names=list(arrays),
                output_names=output_names,
                dynamic_axes=input_axes | {name: {0: f"{name}_0"} for name in output_names},
                opset_version=_OPSET,
                dynamo=False,
            )
        except (RuntimeError, TypeError, IndexError) as error:
            raise SeqtagError(f"torch cannot export this model: {str(error).strip().splitlines()[0][:300]}") from None


def quantize_graph(path: Path) -> None:
    """Quantize the weights of matrix products to int8, in place.

    Recurrent layers are excluded: the large weights that reset their state between sentences would dominate the scale.

    Args:
        path: The ONNX graph.
    """
    from onnxruntime.quantization import quantize_dynamic

    # The library logs through the root logger, which would get a permanent handler if it had none.
    logging.root.addHandler(null_handler := logging.NullHandler())
    try:
        quantize_dynamic(path, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
    finally:
        logging.root.removeHandler(null_handler)

"""`Int8Product` on ONNX Runtime, which has kernels for the 8-bit instructions of each CPU: VNNI, AMX and Arm's."""

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from seqtag.features.batches import Arrays
from seqtag.kernels.jit import Floats

_OPSETS = {"": 18, "com.microsoft": 1}
_IR_VERSION = 9


class OnnxProduct:
    """Has the interface and the results of `Int8Product`. It runs on the calling thread.

    Args:
        weight: Shape (input_dim, output_dim), from -63 to 63.
        scales: Shape (output_dim,).
        zero_point: The integer that stands for an input of zero.
    """

    def __init__(self, weight: NDArray[np.int8], scales: Floats, zero_point: int) -> None:
        constants: Arrays = {
            "weight": weight,
            "one": np.ones((), np.float32),
            "scales": scales,
            "zero_point": np.array(zero_point, np.uint8),
        }
        nodes = [
            helper.make_node("MatMulIntegerToFloat", ["inputs", *constants], ["products"], domain="com.microsoft"),
            helper.make_node("Mul", ["products", "row_scales"], ["outputs"]),
        ]
        graph = helper.make_graph(
            nodes,
            "product",
            [
                helper.make_tensor_value_info("inputs", TensorProto.UINT8, None),
                helper.make_tensor_value_info("row_scales", TensorProto.FLOAT, None),
            ],
            [helper.make_tensor_value_info("outputs", TensorProto.FLOAT, None)],
            [numpy_helper.from_array(array, name) for name, array in constants.items()],
        )
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # It plans the memory of each input shape, and shapes rarely repeat.
        options.enable_cpu_mem_arena = False  # Each layer would keep an arena of its own.
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

    def __call__(self, inputs: NDArray[np.uint8], row_scales: Floats) -> Floats:
        """Return the product, shape (rows, output_dim)."""
        outputs: Floats = self.session.run(["outputs"], {"inputs": inputs, "row_scales": row_scales[:, None]})[0]
        return outputs

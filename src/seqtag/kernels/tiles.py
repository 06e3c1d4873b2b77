"""The innermost loop of a matrix product, which keeps a tile of the result in vector registers.

One step broadcasts 32 bits of each input row, and multiplies them with 32 bits of each of the tile's columns. Those
bits hold one float32, two int16 or four 8-bit integers, so the three types differ only in one instruction.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from seqtag.kernels.simd import CPU_FEATURES, emit_broadcast, intrinsic

REGISTER_BYTES = 64 if "+avx512bw" in CPU_FEATURES else 32 if "+avx2" in CPU_FEATURES else 16
HAS_INTEGER_TILES = "+avx2" in CPU_FEATURES
_LANE_COUNT = REGISTER_BYTES // 4
TILE_ROWS = 6  # With two registers per row, the sums and the operands fill the 16 registers of AVX2.
TILE_COLUMNS = 2 * _LANE_COUNT
BLOCK_STEPS = 16
"""The number of steps over which 8-bit products are summed in int16, before they are widened."""

_INT8 = ir.IntType(8)
_INT16 = ir.IntType(16)
_INT32 = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), _LANE_COUNT)
_INT32S = ir.VectorType(_INT32, _LANE_COUNT)
_INT16S = ir.VectorType(_INT16, 2 * _LANE_COUNT)
_INT8S = ir.VectorType(_INT8, 4 * _LANE_COUNT)
# Each instruction multiplies its operands, and adds adjacent products.
_INT16_INSTRUCTION = "llvm.x86.avx512.pmaddw.d.512" if REGISTER_BYTES == 64 else "llvm.x86.avx2.pmadd.wd"
_INT8_INSTRUCTION = "llvm.x86.avx512.pmaddubs.w.512" if REGISTER_BYTES == 64 else "llvm.x86.avx2.pmadd.ub.sw"


class _TileEmitter:
    """Emits the code of one tile. The arguments are those of `define_tile_product`'s result."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any, row_count: int) -> None:
        self.builder = builder
        self.rows = range(row_count)
        self.dtype = signature.args[1].dtype
        self.out, self.inputs, self.row_scales, self.panels, self.column_values = (
            context.make_array(array_type)(context, builder, array)
            for array_type, array in zip(signature.args[:5], args, strict=False)
        )
        self.first_row, self.panel_index = args[5:]
        self.panel = self._get_row_address(self.panels, self.panel_index)
        self.input_rows = [self._get_row_address(self.inputs, self.first_row, row) for row in self.rows]
        self.step_count = builder.extract_value(self.panels.shape, 1)

    def emit_tile(self) -> None:
        builder = self.builder
        zero = self.step_count.type(0)
        if self.dtype == types.uint8:
            sums = self._sum_blocks()
        else:
            initial = ir.Constant(_FLOATS if self.dtype == types.float32 else _INT32S, None)
            sums = self._sum_steps([initial, initial], zero, zero, self.step_count)
        column_offset = builder.mul(self.panel_index, zero.type(4 * TILE_COLUMNS))
        scales, biases = (
            self._load_pair(builder.gep(self._get_row_address(self.column_values, zero, row), [column_offset]), _FLOATS)
            for row in range(2)
        )
        for row in self.rows:
            row_scale = self._load_value(self._get_row_address(self.row_scales, self.first_row, row), _FLOATS.element)
            address = builder.gep(self._get_row_address(self.out, self.first_row, row), [column_offset])
            for half, total in enumerate(sums[2 * row : 2 * row + 2]):
                total = total if total.type == _FLOATS else builder.sitofp(total, _FLOATS)
                total = builder.fmul(builder.fmul(total, scales[half]), emit_broadcast(builder, row_scale, _LANE_COUNT))
                pointer = builder.bitcast(builder.gep(address, [_INT32(half * REGISTER_BYTES)]), _FLOATS.as_pointer())
                builder.store(builder.fadd(total, biases[half]), pointer, align=1)

    def _sum_blocks(self) -> list[Any]:
        """Each block of the panel starts with the initial value of its int16 sums, which cancels the zero point."""
        builder = self.builder
        index_type = self.step_count.type
        totals = [cgutils.alloca_once_value(builder, ir.Constant(_INT32S, None)) for _ in range(2 * len(self.rows))]
        with cgutils.for_range(builder, builder.udiv(self.step_count, index_type(BLOCK_STEPS + 1))) as loop:
            panel_step = builder.mul(loop.index, index_type(BLOCK_STEPS + 1))
            initial = self._load_pair(self._get_step_address(panel_step), _INT16S)
            input_step = builder.mul(loop.index, index_type(BLOCK_STEPS))
            sums = self._sum_steps(initial, input_step, builder.add(panel_step, index_type(1)), index_type(BLOCK_STEPS))
            for total, block_sum in zip(totals, sums, strict=True):
                widened = self._call_instruction(_INT16_INSTRUCTION, _INT32S, block_sum, _INT16S([1] * _INT16S.count))
                builder.store(builder.add(builder.load(total), widened), total)
        return [builder.load(total) for total in totals]

    def _sum_steps(self, initial: list[Any], input_step: Any, panel_step: Any, step_count: Any) -> list[Any]:
        builder = self.builder
        sums = [cgutils.alloca_once_value(builder, value) for _ in self.rows for value in initial]
        operand_type = {types.float32: _FLOATS, types.int16: _INT16S, types.uint8: _INT8S}[self.dtype]
        with cgutils.for_range(builder, step_count) as loop:
            weights = self._load_pair(self._get_step_address(builder.add(panel_step, loop.index)), operand_type)
            input_offset = builder.mul(builder.add(input_step, loop.index), step_count.type(4))
            for row, address in enumerate(self.input_rows):
                bits = self._load_value(builder.gep(address, [input_offset]), _FLOATS.element)
                inputs = builder.bitcast(emit_broadcast(builder, bits, _LANE_COUNT), operand_type)
                for total, weight in zip(sums[2 * row : 2 * row + 2], weights, strict=True):
                    builder.store(self._add_product(builder.load(total), inputs, weight), total)
        return [builder.load(total) for total in sums]

    def _add_product(self, total: Any, inputs: Any, weights: Any) -> Any:
        if self.dtype == types.float32:
            return self.builder.fadd(total, self.builder.fmul(inputs, weights, flags=["contract"]), flags=["contract"])
        name = _INT16_INSTRUCTION if self.dtype == types.int16 else _INT8_INSTRUCTION
        return self.builder.add(total, self._call_instruction(name, total.type, inputs, weights))

    def _call_instruction(self, name: str, result_type: Any, *operands: Any) -> Any:
        function_type = ir.FunctionType(result_type, [operand.type for operand in operands])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, function_type, name), operands)

    def _get_row_address(self, array: Any, index: Any, increment: int = 0) -> Any:
        builder = self.builder
        offset = builder.mul(builder.add(index, index.type(increment)), builder.extract_value(array.strides, 0))
        return builder.gep(builder.bitcast(array.data, _INT8.as_pointer()), [offset])

    def _get_step_address(self, step: Any) -> Any:
        return self.builder.gep(self.panel, [self.builder.mul(step, step.type(4 * TILE_COLUMNS))])

    def _load_value(self, address: Any, value_type: Any) -> Any:
        return self.builder.load(self.builder.bitcast(address, value_type.as_pointer()), align=1)

    def _load_pair(self, address: Any, vector_type: Any) -> list[Any]:
        addresses = address, self.builder.gep(address, [_INT32(REGISTER_BYTES)])
        return [self._load_value(half, vector_type) for half in addresses]


def define_tile_product(row_count: int) -> Callable[..., None]:
    """Return `multiply_tile(out, inputs, row_scales, panels, column_values, first_row, panel_index)`.

    It computes `row_count` rows and `TILE_COLUMNS` columns of `products.multiply_panels`, and checks no bounds.

    Args:
        row_count: The number of rows in the tile.
    """

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _TileEmitter(context, builder, signature, args, row_count).emit_tile()

    def infer_signature(
        _: Any, out: Any, inputs: Any, row_scales: Any, panels: Any, column_values: Any, row: Any, panel_index: Any
    ) -> Any:
        return types.void(out, inputs, row_scales, panels, column_values, types.intp, types.intp), generate_code

    return intrinsic(infer_signature)

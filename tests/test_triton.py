"""The Triton kernels without a GPU: their tests in Triton's interpreter, and compilation for a GPU target."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

triton = pytest.importorskip("triton")


@pytest.mark.slow
@pytest.mark.parametrize("file_name", ["test_crf.py", "test_span_losses.py", "test_devices.py"])
def test_the_kernel_tests_pass_in_the_interpreter(file_name):
    # The largest cases take minutes in the interpreter. `make test-gpu` runs them.
    selection_arguments = [
        "-m",
        "any_kernel",
        "-k",
        "not 2000 and not 7-300 and not half_precision",
        "-p",
        "no:cacheprovider",
    ]
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name(file_name), *selection_arguments]
    environment = os.environ | {"TRITON_INTERPRET": "1", "SEQTAG_CRF_KERNEL": "triton"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("float_pointer_type", ["*fp32", "*fp64"])
def test_the_kernels_compile_for_hopper(float_pointer_type, tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget

    from seqtag.structs.chain import triton_kernels

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    argument_types = {
        "log_z": "*fp64",
        "back_pointers": "*i32",
        "tag_count": "i32",
        "width": "constexpr",
        "gradient_level": "constexpr",
    }
    argument_types |= dict.fromkeys(["offsets", "lengths", "paths"], "*i64")
    for kernel, constants in [
        (triton_kernels._run_forward_backward, {"width": 32, "gradient_level": 2}),
        (triton_kernels._find_best_paths, {"width": 32}),
    ]:
        signature = {name: argument_types.get(name, float_pointer_type) for name in kernel.arg_names}
        source = triton.compiler.ASTSource(kernel, signature, constants)
        assert triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]


def test_the_span_kernel_compiles_for_hopper(tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget

    from seqtag.structs.span.triton_kernels import _run_forward_backward as kernel

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    constants = {"padded_width": 8, "padded_state_count": 8}
    signature = dict.fromkeys(kernel.arg_names, "*fp64") | dict.fromkeys(["offsets", "lengths", "windows"], "*i64")
    signature |= dict.fromkeys(["max_width", "state_count"], "i32") | dict.fromkeys(constants, "constexpr")
    source = triton.compiler.ASTSource(kernel, signature, constants)
    assert triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]

"""The kernels' own math functions, and the runtime's check that the host has the same."""

import ctypes

import pytest
from llvmlite import ir

from gpujit import _runtime
from gpujit._jit.image import Image
from passes.codegen.device import libm
from passes.model.arithmetic import MATCHED_FUNCTIONS


def matches(name, address):
    return _runtime.library().polly_matchesLibm(
        MATCHED_FUNCTIONS.index(name), ctypes.c_void_p(address)
    )


@pytest.fixture(scope="module")
def kernels_versions():
    module = ir.Module(context=ir.Context())
    for name in MATCHED_FUNCTIONS:
        type_ = ir.FloatType() if name.endswith("f") else ir.DoubleType()
        count = 2 if name.startswith(("pow", "hypot")) else 1
        function = ir.Function(module, ir.FunctionType(type_, [type_] * count), f"own_{name}")
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(libm.call(builder, name, function.args, 0))
    return Image(str(module), speed_level=1)


@pytest.mark.parametrize("name", MATCHED_FUNCTIONS)
def test_the_runtime_expects_the_kernels_results(kernels_versions, name):
    assert matches(name, kernels_versions.addresses[f"own_{name}"])


def test_the_runtime_refuses_other_results(kernels_versions):
    assert not matches("sinf", kernels_versions.addresses["own_cosf"])

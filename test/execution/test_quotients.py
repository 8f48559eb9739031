"""A recurrence's quick quotients are the correctly rounded ones, or else are computed again."""

import itertools

import numpy as np
import pytest
from llvmlite import ir

import gpujit
from passes.codegen.targets.quotients import refined
from support import check, compile_c, offload

TYPES = {"float64": ir.DoubleType(), "float32": ir.FloatType()}


def on_the_host(type_):
    """Returns `f(n, dividends, divisors, guesses, quotients, doubts)`."""
    module, word, pointer = ir.Module(), ir.IntType(32), ir.PointerType()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [word, *[pointer] * 5]), "f")
    entry, loop, end = (function.append_basic_block() for _ in range(3))
    ir.IRBuilder(entry).branch(loop)
    builder = ir.IRBuilder(loop)
    number = builder.phi(word)
    places = [builder.gep(each, [number], source_etype=type_) for each in function.args[1:5]]
    quotient, doubt = refined(builder, *(builder.load(each, typ=type_) for each in places[:3]))
    builder.store(quotient, places[3])
    builder.store(doubt, builder.gep(function.args[5], [number], source_etype=word))
    number.add_incoming(word(0), entry)
    number.add_incoming(following := builder.add(number, word(1)), loop)
    builder.cbranch(builder.icmp_signed("<", following, function.args[0]), loop, end)
    ir.IRBuilder(end).ret_void()
    module.triple = ""
    return gpujit.load(str(module))["f"]


def edges(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, info.eps, 1, 2, 3, info.max, np.inf, np.nan]
    sizes = np.array(sizes, dtype)
    sizes = np.concatenate([sizes, np.nextafter(sizes, 0), np.nextafter(sizes, np.inf)])
    return np.concatenate([sizes, -sizes])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("error", [0, 1e-6, 1e-5, 0.01, 0.9])
def test_no_wrong_quotient_goes_undoubted(dtype, error):
    random, count = np.random.default_rng(0), 100_000
    usual = random.normal(size=(2, count)).astype(dtype)
    anything = np.frombuffer(random.bytes(usual.nbytes), dtype).reshape(2, count)
    with np.errstate(all="ignore"):
        pairs = np.array([*itertools.product(edges(dtype), repeat=2)]).T
        a, b = np.concatenate([usual, anything, pairs], axis=1).copy()
        guesses, expected = (1 / b * (1 - error)).astype(dtype), a / b
    found, doubts = np.empty_like(a), np.empty(len(a), np.int32)
    on_the_host(TYPES[dtype])(len(a), *(e.ctypes.data for e in (a, b, guesses, found, doubts)))
    assert found[doubts >= 0].tobytes() == expected[doubts >= 0].tobytes()
    assert error > 1e-6 or (doubts[:count] >= 0).mean() > 0.999


@pytest.mark.parametrize(("type_", "dtype"), [("double", "float64"), ("float", "float32")])
def test_lines_with_any_values(device, type_, dtype):
    module = compile_c(f"""typedef {type_} real;
      void f(int m, int n, real x[m][n], real a[m][n], real b[m][n]) {{
        for (int i = 0; i < m; i++) {{
          real last = 1;
          for (int j = 0; j < n; j++) x[i][j] = last = a[i][j] / (b[i][j] + (last > 0)); }} }}""")
    assert any("rcp.approx" in each.ptx for each in offload(module, cuda_version="sm_90").kernels)
    random = np.random.default_rng(1)
    a, b = random.normal(size=(2, 50, 400)).astype(dtype)
    with np.errstate(all="ignore"):
        for each in (a, b):
            odd = random.random(each.shape) < 0.004
            each[odd] = random.choice(edges(dtype), odd.sum())
    a[:5], a[5:10] = 0, -0.0
    check(device, module, "f", 50, 400, np.zeros_like(a), a, b)

"""A tiny compiler for index notation, such as "ik,kj->ij", that gets the GPU from opt-py.

It only writes sequential loops with llvmlite. POLLY_DEVICE=emulator runs it without a GPU.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from llvmlite import ir

import gpujit
import passes

INDEX, REAL, POINTER = ir.IntType(64), ir.DoubleType(), ir.PointerType()


@contextmanager
def loop(builder: ir.IRBuilder, name: str, count: ir.Value) -> Iterator[ir.Value]:
    """`for name in range(count)`, around what is built inside the `with`."""
    before = builder.block
    test, body, after = (builder.append_basic_block(part) for part in ("test", "body", "after"))
    builder.branch(test)
    builder.position_at_end(test)
    counter = builder.phi(INDEX, name)
    counter.add_incoming(INDEX(0), before)
    builder.cbranch(builder.icmp_signed("<", counter, count), body, after)
    builder.position_at_end(body)
    yield counter
    counter.add_incoming(builder.add(counter, INDEX(1)), builder.block)
    builder.branch(test)
    builder.position_at_end(after)


def generate(inputs: list[str], output: str, letters: list[str]) -> ir.Module:
    """`contract(size of each letter..., result, inputs...)`, which adds to the result."""
    module = ir.Module()
    types = [INDEX] * len(letters) + [POINTER] * (1 + len(inputs))
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), types), "contract")
    sizes = dict(zip(letters, function.args, strict=False))
    result, *operands = function.args[len(letters) :]
    builder = ir.IRBuilder(function.append_basic_block())

    with ExitStack() as nest:
        counters = {each: nest.enter_context(loop(builder, each, sizes[each])) for each in letters}

        def cell(array: ir.Value, subscripts: str) -> ir.Value:
            offset = INDEX(0)
            for each in subscripts:
                offset = builder.add(builder.mul(offset, sizes[each]), counters[each])
            return builder.gep(array, [offset], source_etype=REAL)

        product, *factors = (builder.load(each, typ=REAL) for each in map(cell, operands, inputs))
        for factor in factors:
            product = builder.fmul(product, factor)
        target = cell(result, output)
        builder.store(builder.fadd(builder.load(target, typ=REAL), product), target)
    builder.ret_void()
    return module


def einsum(notation: str) -> Callable[..., Any]:
    """Compiles the notation into a function on NumPy arrays."""
    left, output = notation.split("->")
    inputs = left.split(",")
    letters = list(dict.fromkeys(output + "".join(inputs)))

    options = passes.Options(min_compute=0, emulate=os.environ.get("POLLY_DEVICE") == "emulator")
    offloaded = gpujit.offload(generate(inputs, output, letters), options)
    for remark in offloaded.remarks:
        print(f"{notation}: {remark.message}")
    contract = gpujit.load(offloaded).contract

    def call(*arrays: Any) -> Any:
        sizes: dict[str, int] = {}
        for subscripts, array in zip(inputs, arrays, strict=True):
            for letter, size in zip(subscripts, array.shape, strict=True):
                if sizes.setdefault(letter, size) != size:
                    raise ValueError(f"'{letter}' is both {sizes[letter]} and {size}")
        result = np.zeros([sizes[each] for each in output])
        contract(*(sizes[each] for each in letters), result, *map(np.ascontiguousarray, arrays))
        return result

    return call


if __name__ == "__main__":
    a, cube = np.arange(1500.0).reshape(50, 30), np.arange(3000.0).reshape(20, 5, 30)
    assert np.array_equal(einsum("ik,kj->ij")(a, a.T), a @ a.T)
    assert np.array_equal(einsum("ijk->ki")(cube), cube.sum(axis=1).T)
    print(f"same as NumPy, launches: {gpujit.stats()['launches']}")

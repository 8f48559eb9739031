"""The library leaves its process as it found it, and has the limits of the commands."""

import sys
from importlib import metadata

import gpujit
import passes
from support import command, compile_c


def test_the_packages_state_their_version():
    assert passes.__version__ == gpujit.__version__ == metadata.version("opt-py")


def test_a_long_chain_is_offloaded_whatever_the_recursion_limit():
    steps = "v = v * v + 0.25;" * 300
    source = f"void f(int n, double *x) {{ while (n--) {{ double v = x[n]; {steps} x[n] = v; }} }}"
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(400)
    try:
        assert passes.offload(compile_c(source)).kernels
        assert sys.getrecursionlimit() == 400
    finally:
        sys.setrecursionlimit(before)


def test_loading_unoptimised_code_sets_no_option_of_llvm():
    script = """if True:
        import gpujit, llvmlite.binding
        llvmlite.binding.set_option = None
        print(gpujit.load("define i32 @f() noinline optnone { ret i32 7 }").f())"""
    assert command("python", "-c", script).stdout == "7\n"


def test_a_module_may_die_in_a_reference_cycle():
    script = """if True:
        import gc, passes.ir.llvm
        for _ in range(50):
            cycle = [passes.ir.llvm.parse("define void @f() { ret void }")]
            cycle.append(cycle)
            del cycle
            gc.collect()
        print("collected")"""
    assert command("python", "-c", script).stdout == "collected\n"

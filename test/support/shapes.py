"""What the tests of kernel shapes have in common."""

from tools.dev.data import random_array

from .execution import offload

FUSED = "-march=x86-64-v3"


def shapes(device, ir):
    """The shapes of the kernels that `check` runs in copy mode."""
    result = offload(ir, managed_memory=False, emulate=device == "emulator")
    return {kernel._shape for kernel in result.kernels}


def matrices(*sizes, dtype="float64", specials=0.0):
    """`specials` is the share of zeros of either sign, and of infinities."""
    return [random_array(s, dtype, seed=n, specials=specials) for n, s in enumerate(sizes)]

"""The arguments with which each function of loops.py is called."""

import numpy as np


def arguments():
    random = np.random.default_rng(1)

    def reals(*shape):
        return random.uniform(-1, 1, shape)

    def integers(*shape):
        return random.integers(-1000, 1000, shape, dtype=np.int32)

    return {
        "product": (reals(37, 45), reals(37, 21), reals(21, 45)),
        "stencil": (reals(37, 21), reals(37, 21)),
        "row_sums": (reals(37, 21),),
        "integer_sum": (integers(300),),
        "axpy": (reals(300), 0.3, reals(300)),
        "distances": (reals(40, 3),),
        "ratios": (reals(300), reals(300), reals(300)),
        "periodic": (reals(300), reals(300)),
        "transpose": (reals(37, 21),),
        "clip": (reals(300), -0.5, 0.5),
        "count_positive": (reals(300),),
        "dot": (integers(300), integers(300)),
        "diffuse": (reals(300), 3),
        "convolve": (reals(37, 21), reals(3, 3)),
        "column_means": (reals(37, 45),),
        "grey": (integers(17, 21, 3).astype(np.uint8),),
        "mandelbrot": (integers(32, 48), 20),
        "red_sweep": (reals(300),),
        "row_views": (reals(37, 21), reals(37)),
    }

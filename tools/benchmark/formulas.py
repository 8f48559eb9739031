"""The programs' mathematics as a user of an array library would write it, free to reorder sums.

Each function has the name of its C program, takes the library and then the program's arguments,
and returns what the program leaves in its first array.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .libraries import Library

_INSIDE, _BEFORE, _AFTER = slice(1, -1), slice(None, -2), slice(2, None)


def _product(_lib: Library, *arguments: Any) -> Any:
    return arguments[-2] @ arguments[-1]


product_ijk = product_ikj = product_scalar = product_flat = product_vla = _product
product_large = product_float = batched = matrix_vector = _product


def product_transposed(lib: Library, n: int, c: Any, a: Any, b: Any) -> Any:
    return a @ b.T


def triangular(lib: Library, n: int, c: Any, lower: Any, b: Any) -> Any:
    return lib.xp.tril(lower) @ b


def min_plus(lib: Library, n: int, d: Any, a: Any, b: Any) -> Any:
    return lib.xp.minimum(d, lib.xp.amin(a[:, :, None] + b[None], 1))


def vector_matrix(lib: Library, n: int, y: Any, a: Any, x: Any) -> Any:
    return x @ a


def sums(lib: Library, n: int, moments: Any, samples: Any) -> Any:
    return lib.xp.stack([samples.sum(), (samples * samples).sum()])


def dot(lib: Library, n: int, result: Any, x: Any, y: Any) -> Any:
    return (x @ y).reshape(1)


def sparse(lib: Library, n: int, y: Any, row: Any, column: Any, a: Any, x: Any) -> Any:
    return lib.sparse_product(row, column, a, x)


def mesh_scatter(
    lib: Library, edges: int, force: Any, start: Any, end: Any, stiffness: Any, place: Any
) -> Any:
    pull = stiffness * (place[end] - place[start])
    return force + lib.bincount(start, pull, len(force)) - lib.bincount(end, pull, len(force))


def histogram(lib: Library, n: int, count: Any, values: Any) -> Any:
    return lib.bincount(values, None, len(count))


def prefix_sum(lib: Library, n: int, totals: Any, x: Any) -> Any:
    return lib.xp.cumsum(x, 0, dtype=x.dtype)


def _stencil(centre: float, neighbour: float) -> Callable[..., Any]:
    def formula(lib: Library, steps: int, n: int, u: Any, v: Any) -> Any:
        inside = (_INSIDE,) * u.ndim

        def sweep(source: Any, target: Any) -> Any:
            first, *others = (
                source[(*inside[:axis], side, *inside[axis + 1 :])]
                for axis in range(u.ndim)
                for side in (_BEFORE, _AFTER)
            )
            value = centre * source[inside] + neighbour * sum(others, first)
            return lib.assign(target, inside, value)

        def step(_: Any, grids: Any) -> Any:
            second = sweep(*grids)
            return sweep(second, grids[0]), second

        return lib.repeat(0, steps, step, (u, v))[0]

    return formula


stencil_1d, stencil_2d, stencil_3d = _stencil(0.5, 0.25), _stencil(0.2, 0.2), _stencil(0.4, 0.1)


def line_solver(lib: Library, lines: int, n: int, x: Any, d: Any) -> Any:
    def eliminate(i: Any, state: Any) -> Any:
        x, d = state
        factor = 1 / d[i - 1]
        return lib.assign(x, i, x[i] + factor * x[i - 1]), lib.assign(d, i, d[i] - factor)

    def substitute(back: Any, x: Any) -> Any:
        i = n - back
        return lib.assign(x, i, (x[i] + x[i + 1]) / pivots[i])

    # Copies, in which all the lines take each step side by side.
    state = tuple(each.T.reshape(-1).reshape(n, lines) for each in (x, d))
    x, pivots = lib.repeat(1, n, eliminate, state)
    return lib.repeat(2, n + 1, substitute, lib.assign(x, n - 1, x[n - 1] / pivots[n - 1])).T


def factorisation(lib: Library, n: int, lower: Any, a: Any) -> Any:
    return lib.cholesky(a)


def convolution(lib: Library, _c: int, n: int, m: int, out: Any, planes: Any, filters: Any) -> Any:
    return lib.convolve(planes, filters).clip(0, None)


def n_body(lib: Library, n: int, pull: Any, place: Any, mass: Any) -> Any:
    gaps = [place[None, :, axis] - place[:, None, axis] for axis in range(3)]
    square = sum((gap * gap for gap in gaps), 0.01)
    weight = mass / (square * lib.xp.sqrt(square))
    return lib.xp.stack([(weight * gap).sum(1) for gap in gaps], 1)


def attention(lib: Library, _h: int, n: int, _d: int, out: Any, queries: Any, keys: Any) -> Any:
    scores = (queries * 0.125) @ keys.swapaxes(1, 2)
    return scores - lib.xp.amax(scores, 2)[:, :, None]


def image(lib: Library, n: int, edges: Any, rgb: Any, *_: Any) -> Any:
    colour = lib.convert(rgb, edges)
    grey = 0.3 * colour[..., 0] + 0.6 * colour[..., 1] + 0.1 * colour[..., 2]
    grey = 0.5 * grey[:, _INSIDE] + 0.25 * (grey[:, _BEFORE] + grey[:, _AFTER])
    grey = 0.5 * grey[_INSIDE] + 0.25 * (grey[_BEFORE] + grey[_AFTER])
    across = grey[_INSIDE, _AFTER] - grey[_INSIDE, _BEFORE]
    down = grey[_AFTER, _INSIDE] - grey[_BEFORE, _INSIDE]
    return lib.assign(edges, (slice(2, -2),) * 2, lib.xp.sqrt(across * across + down * down))

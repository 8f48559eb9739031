"""Functions in NumPy's style. Their arithmetic is exact on small whole numbers."""

import numpy as np


def relax(steps, a, b):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
        a[1:-1, 1:-1] = b[1:-1, 1:-1]


def with_temporaries(steps, a, b):
    while steps > 0:
        steps -= 1
        old = a.copy()
        flux = old[1:] - old[:-1]
        b[1:] += flux * np.abs(flux) / 64
        a[1:, 0] = old[:-1, -2]


def _doubled(x):
    return np.maximum(x + x, 1.0)


def through(helper):
    def with_a_helper(steps, a, b):
        for _ in range(steps):
            b[:] = helper(a)
            a -= b / 4

    return with_a_helper


def swapped(steps, a, b):
    for _ in range(steps):
        b[1:-1] = (a[:-2] + a[2:]) / 2
        a, b = b, a


def triangles(a, b):
    for i in range(len(a)):
        for k in range(b.shape[1]):
            a[i, : i + 1] += b[i, k] * b[: i + 1, k]


def shifted(a, b):
    a[1:] = a[:-1] + b[1:]
    b += np.flip(b) * 2


def row_statistics(a, b):
    least, where = np.empty(len(a)), np.empty(len(a), np.int64)
    for i in range(len(a)):
        least[i] = a[i].min() + np.max(b[i] * 2) + np.sum(a[i] ** 2)
        where[i] = np.argmax(a[i])
    return least, where


def along_axes(a, b):
    centred = a - np.sum(a, axis=0) / 4
    return centred.sum(axis=-1), np.argmin(b, axis=0), np.cumsum(b, axis=0)


def of_everything(a, b):
    return (a * b).sum(), b.T.max(), np.argmin(a.ravel())


def choices(a, b):
    return np.where(a > b, a, 0) + np.clip(b, -2, 3), np.triu(a, 1), a.astype(np.int32).T.copy()


def new_arrays(a, b):
    column = a[:, 0].copy().reshape((-1, 1))
    return np.outer(a[0], b[1]) + np.eye(len(a)) + column * np.full(b.shape, 3.0)


def masks(a, b):
    x, places = a.ravel(), np.abs(b[0]).astype(np.int64) - 3
    kept = x[x > 0]
    x[x < -2] = 7
    return kept, x[x < 1].sum(), x[places] * 2, np.cumsum(places)


def complex_squares(a, b):
    z = a + 1j * b
    for i in range(z.shape[0]):
        for j in range(z.shape[1]):
            if a[i, j] > 0:
                z[i, j] = z[i, j] ** 2
    return z**2


def products(a, b):
    return a @ b, np.dot(a[0], b), b.T @ a[:, 1], a[2] @ b[3]

"""Loops as Numba's users write them. test_numba.py decorates and calls each."""

import math

import numpy as np
from numba import prange


def product(c, a, b):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total


def stencil(b, a):
    n, m = a.shape
    for i in range(1, n - 1):
        for j in range(1, m - 1):
            b[i, j] = 0.2 * (a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


def row_sums(a):
    sums = np.zeros(a.shape[0])
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            sums[i] += a[i, j]
    return sums


def integer_sum(values):
    total = 0
    for i in range(len(values)):
        total += values[i]
    return total


def axpy(y, a, x):
    for i in prange(x.size):
        y[i] += a * x[i]


def distances(points):
    n, dimensions = points.shape
    result = np.empty((n, n))
    for i in range(n):
        for j in range(n):
            total = 0.0
            for k in range(dimensions):
                total += (points[i, k] - points[j, k]) ** 2
            result[i, j] = math.sqrt(total)
    return result


def ratios(out, a, b):
    for i in range(len(out)):
        out[i] = a[i] / b[i]


def periodic(out, u):
    for i in range(len(u)):
        out[i] = u[i] - u[i - 1]


def transpose(a):
    out = np.empty((a.shape[1], a.shape[0]), a.dtype)
    for i, j in np.ndindex(a.shape):
        out[j, i] = a[i, j]
    return out


def clip(values, low, high):
    for i, value in enumerate(values):
        values[i] = min(max(value, low), high)


def count_positive(values):
    count = 0
    for value in values:
        if value > 0:
            count += 1
    return count


def dot(p, q):
    total = 0
    for a, b in zip(p, q):  # noqa: B905 - Numba's zip has no `strict`
        total += a * b
    return total


def diffuse(u, steps):
    new = u.copy()
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            new[i] = u[i] + 0.25 * (u[i - 1] - 2 * u[i] + u[i + 1])
        u, new = new, u
    return u


def convolve(image, weights):
    size = weights.shape[0]
    out = np.zeros((image.shape[0] - size + 1, image.shape[1] - size + 1))
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            for p in range(size):
                for q in range(size):
                    out[i, j] += image[i + p, j + q] * weights[p, q]
    return out


def column_means(a):
    means = np.empty(a.shape[1])
    for j in range(a.shape[1]):
        total = 0.0
        for i in range(a.shape[0]):
            total += a[i, j]
        means[j] = total / a.shape[0]
    return means


def grey(image):
    height, width, _ = image.shape
    out = np.empty((height, width), np.uint8)
    for y in range(height):
        for x in range(width):
            out[y, x] = (77 * image[y, x, 0] + 150 * image[y, x, 1] + 29 * image[y, x, 2]) // 256
    return out


def mandelbrot(counts, limit):
    for y in range(counts.shape[0]):
        for x in range(counts.shape[1]):
            c, z, n = complex(x / 16 - 2, y / 16 - 1), 0j, 0
            while n < limit and z.real * z.real + z.imag * z.imag < 4:
                z = z * z + c
                n += 1
            counts[y, x] = n


def red_sweep(u):
    for i in range(len(u) - 2, 0, -2):
        u[i] = 0.5 * (u[i - 1] + u[i + 1])


def row_views(a, scales):
    for i in range(len(a)):
        row = a[i]
        for j in range(len(row)):
            row[j] *= scales[i]

"""Dynamic programmes over intervals run in tiles, if their terms may be regrouped."""

import numpy as np
import pytest

from support import check, compile_c
from support.shapes import shapes

BY_ROWS = "for (int i = n - 1; i >= 0; i--) for (int j = i + 1; j < n; j++)"
TILED = {
    "folding": f"""{BY_ROWS} {{
        t[i][j] = MAX(t[i + 1][j], t[i][j - 1]);
        if (i < j - 1) t[i][j] = MAX(t[i][j], t[i + 1][j - 1] + (w[i] == w[j]));
        for (int k = i + 1; k < j; k++) t[i][j] = MAX(t[i][j], t[i][k] + t[k + 1][j]); }}""",
    "a chain, by length": """for (int length = 1; length < n; length++)
        for (int i = 0; i + length < n; i++) {
          int j = i + length;
          t[i][j] = 1 << 30;
          for (int k = i; k < j; k++) {
            int cost = t[i][k] + t[k + 1][j] + w[i] * w[k + 1] * w[j + 1];
            if (cost < t[i][j]) t[i][j] = cost; } }""",
    "counts below the diagonal": """for (int j = 0; j < n; j++) for (int i = j - 1; i >= 0; i--) {
        unsigned count = w[i];
        for (int k = i + 1; k < j; k++) count += (unsigned)t[k][i] * t[j][k];
        t[j][i] = count ^ w[j]; }""",
}
UNTILED = {
    "the order matters": f"""{BY_ROWS} for (int k = i; k < j; k++)
        t[i][j] = (t[i][j] >> 1) + (t[i][k] ^ t[k + 1][j]);""",
    "it reads its own cell": f"""{BY_ROWS} for (int k = i; k < j; k++)
        t[i][j] ^= t[i][k] & t[k][j];""",
    "it reads a longer interval": f"""{BY_ROWS} {{
        t[i][j] ^= t[i + 1][j + 1 < n ? j + 1 : j];
        for (int k = i; k < j; k++) t[i][j] ^= t[i][k] & t[k + 1][j]; }}""",
}


def function(body):
    return compile_c(f"""#define MAX(a, b) ((a) > (b) ? (a) : (b))
        void f(int n, int t[n][n], int *w) {{ {body} }}""")


def operands(n):
    random = np.random.default_rng(n)
    return n, random.integers(0, 4, (n, n), np.int32), random.integers(0, 9, n + 1, np.int32)


@pytest.mark.parametrize("name", TILED)
def test_intervals_go_in_tiles(device, name):
    ir = function(TILED[name])
    assert {"blockwise", "contraction"} <= shapes(device, ir)
    for n in (3, 33, 64, 139):
        stats = check(device, ir, "f", *operands(n))
    assert stats["launches"] <= 12


@pytest.mark.parametrize("name", UNTILED)
def test_other_loops_over_intervals_keep_their_order(device, name):
    ir = function(UNTILED[name])
    assert "contraction" not in shapes(device, ir)
    check(device, ir, "f", *operands(70))

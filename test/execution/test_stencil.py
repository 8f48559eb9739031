"""A time-stepped 2-D stencil gives the plain program's bits."""

import pytest

from support import check, compile_c, random_array

HEAT = """
void heat(int steps, int h, int w, double rate, double u[h][w], double v[h][w]) {
  for (int t = 0; t < steps; t++) {
    for (int y = 1; y < h - 1; y++)
      for (int x = 1; x < w - 1; x++)
        v[y][x] = u[y][x] + rate * (u[y - 1][x] + u[y + 1][x] + u[y][x - 1] + u[y][x + 1]);
    for (int y = 1; y < h - 1; y++)
      for (int x = 1; x < w - 1; x++)
        u[y][x] = v[y][x] - rate * (v[y - 1][x] + v[y + 1][x] + v[y][x - 1] + v[y][x + 1]);
  }
}
"""

FUSED = "-march=x86-64-v3"
# The interior is two cells smaller each way.
EDGES = [(3, 3), (9, 33), (10, 34), (11, 35), (33, 65), (34, 66), (35, 67), (5, 129), (6, 130)]
EDGES += [(7, 131), (131, 3), (4, 259)]


def grids(h, w, specials=0.0):
    return [random_array((h, w), seed=seed, specials=specials) for seed in (1, 2)]


@pytest.mark.parametrize("size", EDGES, ids=str)
def test_sizes_around_the_tile_edges(device, managed, size):
    check(device, compile_c(HEAT, FUSED), "heat", 3, *size, 0.1, *grids(*size), managed=managed)


@pytest.mark.parametrize("size", [(0, 9, 9), (3, 0, 0), (3, 2, 9), (3, 9, 2), (-1, 9, 9)], ids=str)
def test_no_steps_or_no_interior_launches_nothing(device, managed, size):
    ir = compile_c(HEAT, FUSED)
    check(device, ir, "heat", *size, 0.1, *grids(9, 9), managed=managed, on_cpu="work")


def test_without_fused_multiply_add_on_zeros_and_infinities(device, managed):
    arrays = grids(37, 70, specials=0.005)
    check(device, compile_c(HEAT), "heat", 2, 37, 70, 0.1, *arrays, managed=managed)


def test_transfers_stay_outside_the_time_loop(device):
    ir, arrays = compile_c(HEAT, FUSED), grids(20, 40)
    short, long = (check(device, ir, "heat", steps, 20, 40, 0.1, *arrays) for steps in (1, 9))
    for direction in ("bytes_to_device", "bytes_to_host"):
        assert short[direction] == long[direction] > 0


def test_managed_mode_copies_nothing(device):
    stats = check(
        device, compile_c(HEAT, FUSED), "heat", 4, 20, 40, 0.1, *grids(20, 40), managed=True
    )
    assert stats["bytes_to_device"] == stats["bytes_to_host"] == 0


def test_one_grid_passed_twice_stays_on_the_cpu(device, managed):
    grid, _ = grids(12, 12)
    ir = compile_c(HEAT, FUSED)
    check(device, ir, "heat", 2, 12, 12, 0.1, grid, grid, managed=managed, on_cpu="overlap")

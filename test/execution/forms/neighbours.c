// Offsets that come from constant tables, as in lattice methods.

static const int along[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1};
static const int across[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};

void pull_from_neighbours(int n, int m, double *a, double *b) {
  for (int y = 1; y < n / 2; y++)
    for (int x = 1; x < m - 1; x++)
      for (int q = 0; q < 9; q++) a[(y * m + x) * 9 + q] = b[((y - across[q]) * m + x - along[q]) * 9 + q];
}

void push_to_neighbours(int n, int m, double *a, double *b) {
  for (int y = 1; y < n / 2; y++)
    for (int x = 1; x < m - 1; x++)
      for (int q = 0; q < 9; q++) a[((y + across[q]) * m + x + along[q]) * 9 + q] = b[(y * m + x) * 9 + q];
}

void pull_round_the_edges(int n, int m, double *a, double *b) {
  for (int y = 0; y < n; y++)
    for (int x = 0; x < m; x++)
      for (int q = 0; q < 9; q++) a[y * m + x] += b[(y + across[q] + n) % n * m + (x + along[q] + m) % m];
}

void local_table_of_pairs(int n, int m, double *a, double *b) {
  int steps[4][2] = {{0, 2}, {1, 0}, {0, -2}, {-1, 0}};
  for (int y = 1; y < n - 1; y++)
    for (int x = 2; x < m - 2; x++)
      for (int q = 0; q < 4; q++) a[y * m + x] += b[(y + steps[q][0]) * m + x + steps[q][1]];
}

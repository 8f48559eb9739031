/* The running total of some integers. */
void prefix_sum(int n, int *totals, const int *x) {
  int total = 0;
  for (int i = 0; i < n; i++) {
    total += x[i];
    totals[i] = total;
  }
}

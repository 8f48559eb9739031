/* The sum and the sum of squares of integer samples. */
void sums(int n, long moments[2], const int samples[n]) {
  long sum = 0, squares = 0;
  for (int i = 0; i < n; i++) {
    sum += samples[i];
    squares += samples[i] * samples[i];
  }
  moments[0] = sum;
  moments[1] = squares;
}

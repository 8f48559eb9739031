static int larger(int a, int b) { return a > b ? a : b; }

/* Scores the alignments of two sequences. The first row and column of the table are given. */
void wavefront(int n, int score[n][n], const int a[n], const int b[n]) {
  for (int i = 1; i < n; i++)
    for (int j = 1; j < n; j++) {
      int paired = score[i - 1][j - 1] + (a[i] == b[j] ? 3 : -1);
      score[i][j] = larger(paired, larger(score[i - 1][j], score[i][j - 1]) - 2);
    }
}

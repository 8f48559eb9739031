/* Scaled scores of queries against keys, less each row's largest: the input of a softmax. */
void attention(int heads, int n, int depth, float scores[heads][n][n],
               const float queries[heads][n][depth], const float keys[heads][n][depth]) {
  for (int h = 0; h < heads; h++)
    for (int i = 0; i < n; i++) {
      for (int j = 0; j < n; j++) {
        float sum = 0;
        for (int d = 0; d < depth; d++)
          sum += queries[h][i][d] * keys[h][j][d];
        scores[h][i][j] = sum * 0.125f;
      }
      float top = scores[h][i][0];
      for (int j = 1; j < n; j++)
        top = scores[h][i][j] > top ? scores[h][i][j] : top;
      for (int j = 0; j < n; j++)
        scores[h][i][j] -= top;
    }
}

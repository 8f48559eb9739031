/* One layer of a convolutional network: 3 x 3 filters across all channels, then a rectifier. */
void convolution(int channels, int n, int m, float out[channels][m][m],
                 const float in[channels][n][n], const float filters[channels][channels][3][3]) {
  for (int o = 0; o < channels; o++)
    for (int y = 0; y < m; y++)
      for (int x = 0; x < m; x++) {
        float sum = 0;
        for (int c = 0; c < channels; c++)
          for (int dy = 0; dy < 3; dy++)
            for (int dx = 0; dx < 3; dx++)
              sum += in[c][y + dy][x + dx] * filters[o][c][dy][dx];
        out[o][y][x] = sum > 0 ? sum : 0;
      }
}

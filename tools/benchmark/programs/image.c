#include <math.h>

/* Colour to grey, a blur along each axis, and the strength of the edges that remain. */
void image(int n, float edges[n][n], const unsigned char rgb[n][n][3], float grey[n][n],
           float blurred[n][n]) {
  for (int y = 0; y < n; y++)
    for (int x = 0; x < n; x++)
      grey[y][x] = 0.3f * rgb[y][x][0] + 0.6f * rgb[y][x][1] + 0.1f * rgb[y][x][2];
  for (int y = 0; y < n; y++)
    for (int x = 1; x < n - 1; x++)
      blurred[y][x] = 0.5f * grey[y][x] + 0.25f * (grey[y][x - 1] + grey[y][x + 1]);
  for (int y = 1; y < n - 1; y++)
    for (int x = 1; x < n - 1; x++)
      grey[y][x] = 0.5f * blurred[y][x] + 0.25f * (blurred[y - 1][x] + blurred[y + 1][x]);
  for (int y = 2; y < n - 2; y++)
    for (int x = 2; x < n - 2; x++) {
      float across = grey[y][x + 1] - grey[y][x - 1], down = grey[y + 1][x] - grey[y - 1][x];
      edges[y][x] = sqrtf(across * across + down * down);
    }
}

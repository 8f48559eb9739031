#include <math.h>

/* The softened gravitational pull of all bodies on each. */
void n_body(int n, double pull[n][3], const double place[n][3], const double mass[n]) {
  for (int i = 0; i < n; i++) {
    double x = 0, y = 0, z = 0;
    for (int j = 0; j < n; j++) {
      double dx = place[j][0] - place[i][0];
      double dy = place[j][1] - place[i][1];
      double dz = place[j][2] - place[i][2];
      double square = dx * dx + dy * dy + dz * dz + 0.01;
      double weight = mass[j] / (square * sqrt(square));
      x += weight * dx;
      y += weight * dy;
      z += weight * dz;
    }
    pull[i][0] = x;
    pull[i][1] = y;
    pull[i][2] = z;
  }
}

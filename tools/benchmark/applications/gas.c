/* A blast wave in a periodic box: Euler's equations by finite volumes, with limited slopes,
 * Rusanov's flux and Heun's method. The fields share one flat array, with two ghost cells a side.
 *
 *   gas CELLS STEPS */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { DENSITY, MOMENTUM_X, MOMENTUM_Y, ENERGY, FIELDS };
#define GHOSTS 2
#define GAMMA 1.4
#define CELL(f, y, x) ((f) * side * side + ((y) + GHOSTS) * side + (x) + GHOSTS)
#define FACE(f, y, x) ((f) * (n + 1) * (n + 1) + (y) * (n + 1) + (x))

static int n, side;
static double *gas, *stage, *flux_x, *flux_y;

static void fill_ghosts(double *u) {
  for (int f = 0; f < FIELDS; f++)
    for (int y = 0; y < n; y++)
      for (int g = 0; g < GHOSTS; g++) {
        u[CELL(f, y, -1 - g)] = u[CELL(f, y, n - 1 - g)];
        u[CELL(f, y, n + g)] = u[CELL(f, y, g)];
      }
  for (int f = 0; f < FIELDS; f++)
    for (int g = 0; g < GHOSTS; g++)
      for (int x = 0; x < n; x++) {
        u[CELL(f, -1 - g, x)] = u[CELL(f, n - 1 - g, x)];
        u[CELL(f, n + g, x)] = u[CELL(f, g, x)];
      }
}

static double minmod(double a, double b) { return a * b <= 0 ? 0 : fabs(a) < fabs(b) ? a : b; }

static double pressure(const double *q) {
  double squares = q[MOMENTUM_X] * q[MOMENTUM_X] + q[MOMENTUM_Y] * q[MOMENTUM_Y];
  return (GAMMA - 1) * (q[ENERGY] - 0.5 * squares / q[DENSITY]);
}

/* Computes the fluxes through the faces whose normal is (dx, dy). */
static void find_fluxes(const double *u, double *flux, int dx, int dy) {
  for (int y = 0; y < n + dy; y++)
    for (int x = 0; x < n + dx; x++) {
      double left[FIELDS], right[FIELDS];
      for (int f = 0; f < FIELDS; f++) {
        double a = u[CELL(f, y - 2 * dy, x - 2 * dx)], b = u[CELL(f, y - dy, x - dx)];
        double c = u[CELL(f, y, x)], d = u[CELL(f, y + dy, x + dx)];
        left[f] = b + 0.5 * minmod(b - a, c - b);
        right[f] = c - 0.5 * minmod(c - b, d - c);
      }
      double pl = pressure(left), pr = pressure(right);
      double vl = (dx * left[MOMENTUM_X] + dy * left[MOMENTUM_Y]) / left[DENSITY];
      double vr = (dx * right[MOMENTUM_X] + dy * right[MOMENTUM_Y]) / right[DENSITY];
      double speed = fmax(fabs(vl) + sqrt(GAMMA * pl / left[DENSITY]),
                          fabs(vr) + sqrt(GAMMA * pr / right[DENSITY]));
      double work[FIELDS] = {0, dx * (pl + pr), dy * (pl + pr), pl * vl + pr * vr};
      for (int f = 0; f < FIELDS; f++)
        flux[FACE(f, y, x)] =
            0.5 * (left[f] * vl + right[f] * vr + work[f] - speed * (right[f] - left[f]));
    }
}

/* Blends `base` with one Euler step from `from`. Any of the three arrays may be the same. */
static void advance(const double *base, double *from, double *to, double weight, double courant) {
  fill_ghosts(from);
  find_fluxes(from, flux_x, 1, 0);
  find_fluxes(from, flux_y, 0, 1);
  for (int f = 0; f < FIELDS; f++)
    for (int y = 0; y < n; y++)
      for (int x = 0; x < n; x++) {
        double outflow = flux_x[FACE(f, y, x + 1)] - flux_x[FACE(f, y, x)] +
                         flux_y[FACE(f, y + 1, x)] - flux_y[FACE(f, y, x)];
        to[CELL(f, y, x)] = (1 - weight) * base[CELL(f, y, x)] +
                            weight * (from[CELL(f, y, x)] - courant * outflow);
      }
}

static void report(int step) {
  double mass = 0, heat = 0;
  for (int y = 0; y < n; y++)
    for (int x = 0; x < n; x++) {
      double q[FIELDS];
      for (int f = 0; f < FIELDS; f++)
        q[f] = gas[CELL(f, y, x)];
      mass += q[DENSITY];
      heat += pressure(q) / (GAMMA - 1);
    }
  printf("step %d: mass %.17g, heat %.17g\n", step, mass, heat);
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  n = atoi(argv[1]);
  side = n + 2 * GHOSTS;
  int steps = atoi(argv[2]);
  gas = calloc(FIELDS * side * side, sizeof(double));
  stage = calloc(FIELDS * side * side, sizeof(double));
  flux_x = calloc(FIELDS * (n + 1) * (n + 1), sizeof(double));
  flux_y = calloc(FIELDS * (n + 1) * (n + 1), sizeof(double));
  for (int y = 0; y < n; y++)
    for (int x = 0; x < n; x++) {
      double across = (x + 0.5) / n - 0.5, up = (y + 0.5) / n - 0.4;
      gas[CELL(DENSITY, y, x)] = 1;
      gas[CELL(ENERGY, y, x)] = across * across + up * up < 0.04 ? 5 : 1;
    }
  clock_t start = clock();
  for (int step = 1; step <= steps; step++) {
    advance(gas, gas, stage, 1, 0.1);
    advance(gas, stage, gas, 0.5, 0.1);
    if (step % 50 == 0 || step == steps)
      report(step);
  }
  fprintf(stderr, "%.3f s of CPU time\n", (double)(clock() - start) / CLOCKS_PER_SEC);
  free(gas);
  free(stage);
  free(flux_x);
  free(flux_y);
  return 0;
}

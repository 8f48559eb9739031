/* Each edge of a mesh pulls its two nodes together. */
void mesh_scatter(int edges, double *force, const int *from, const int *to, const double *stiffness,
                  const double *place) {
  for (int e = 0; e < edges; e++) {
    double pull = stiffness[e] * (place[to[e]] - place[from[e]]);
    force[from[e]] += pull;
    force[to[e]] -= pull;
  }
}

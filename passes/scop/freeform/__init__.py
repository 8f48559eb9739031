"""Builds the model of a free-form nest, for loops that have no polyhedral one.

Such a nest skips dependence analysis and scheduling. Its model (`model/freeform.py`) is a grid of
up to three axes, and three programs of plain steps: the body for one point, and slices of it that
compute only addresses, for the first point and for every point.

1. `grid.py` picks the axes, and `roles.py` guesses from the form of its accesses how the points
   share each written array: each owns its cells, updates them atomically, or logs its updates.
2. `slicing.py` cuts the body down to the inspector, which hands each access to the runtime's
   traces. Their verdict replaces the proof of independence, so a wrong guess costs only the
   offload.
3. `summary.py` sums the nest up as a `Scop` with its arrays and parameters, and no order.
4. `mapping/freeform/plan.py` makes an ordinary plan of that, so copies, residency, the cost model
   and code generation treat all regions alike. The regions inside the nest become its fallbacks.
"""
